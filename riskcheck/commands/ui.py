"""`riskcheck ui`: MLflow's interface on the store in use, on this machine only."""

import os
import sys
import webbrowser

from riskcheck.errors import InputError, without_credentials
from riskcheck.tracking import store


def ui(port: int, tracking_uri: str | None) -> int:
    uri = store.tracking_uri(tracking_uri)
    if uri.startswith(("http://", "https://")):
        print(f"The store in use is a server with its own interface: {without_credentials(uri)}")
        webbrowser.open(uri)
        return 0
    if (file := store.database_file(uri)) and not file.exists():
        raise InputError(f"{file}: no runs here yet. Run an audit in this folder first, or pass --tracking-uri")
    # Without the query, MLflow opens on its pages for traces, which show no runs.
    address = f"http://127.0.0.1:{port}/#/experiments?workflowType=machine_learning"
    print(f"MLflow is starting at {address}\nPress Ctrl-C to stop it.", flush=True)
    # The URI may hold a password, so it travels in the environment and not on the command line.
    environment = os.environ | {"MLFLOW_BACKEND_STORE_URI": uri, "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    options = ["--host", "127.0.0.1", "--port", str(port), "--workers", "1", "--no-serve-artifacts"]
    return os.execve(sys.executable, [sys.executable, "-m", "mlflow", "server", *options], environment)
