"""`riskcheck ui`: MLflow's interface on the store in use, on this machine only."""

import json
import os
import socket
import subprocess
import sys
import tempfile
import time
import webbrowser
from contextlib import closing, suppress
from http.client import HTTPConnection, HTTPException
from urllib.parse import quote, urlsplit

from riskcheck.errors import AuditError, InputError
from riskcheck.results.tracking import artifacts, store
from riskcheck.stores.databases import database_file
from riskcheck.stores.mlflow2 import is_mlflow2
from riskcheck.text import without_credentials

HOST = "127.0.0.1"
USUAL_PORT = 5000
MOST_EXPERIMENTS = 20


def ui(port: int | None, tracking_uri: str | None) -> int:
    uri = store.tracking_uri(tracking_uri)
    if uri.startswith(("http://", "https://")):
        parts = urlsplit(uri)  # a password would show in the browser's command line and history
        address = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"
        print(f"The store in use is a server with its own interface: {without_credentials(address)}")
        webbrowser.open(address)
        return 0
    place = database_file(uri) or (None if ":" in uri or uri == "databricks" else uri)
    if place and not os.path.exists(place):
        raise InputError(f"{place}: no runs here yet. Run an audit in this folder first, or pass --tracking-uri")
    port = _free_port(port)
    with (connected := store.Store.connect(uri)).speaking():
        experiments = connected.client.search_experiments(max_results=MOST_EXPERIMENTS)
        artifacts.relink(connected)
    page = _runs_page([each.experiment_id for each in experiments if each.name != "Default"] or ["0"])
    with suppress(KeyboardInterrupt):
        _serve(uri, port, f"The audits are at http://{HOST}:{port}/#/{page}\nPress Ctrl-C to stop.")
    return 0


def _free_port(asked: int | None) -> int:
    for port in (USUAL_PORT, 0) if asked is None else (asked,):
        with suppress(OSError, OverflowError), socket.create_server((HOST, port)) as probe:
            return int(probe.getsockname()[1])
    raise InputError(f"port {asked} is in use, or not yours to use. Choose another, or leave --port out")


def _runs_page(experiments: list[str]) -> str:
    """Without the query, MLflow opens on its pages for traces, which show no runs."""
    if len(experiments) == 1:
        return f"experiments/{experiments[0]}" + "/runs?workflowType=machine_learning" * (not is_mlflow2())
    chosen = quote(json.dumps(experiments, separators=(",", ":")))
    return f"compare-experiments/s?experiments={chosen}&workflowType=machine_learning"


def _serve(uri: str, port: int, announcement: str) -> None:
    """MLflow's own log would bury the link, so it is shown only if the server fails."""
    # The URI may hold a password, so it travels in the environment and not on the command line.
    environment = os.environ | {"MLFLOW_BACKEND_STORE_URI": uri, "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    options = ["--host", HOST, "--port", str(port), "--workers", "1", "--no-serve-artifacts"]
    if is_mlflow2():  # it insists on a place for the files of new experiments
        options += ["--default-artifact-root", "mlruns"]
    print("Starting MLflow.", flush=True)
    command = [sys.executable, "-m", "mlflow", "server", *options]
    with tempfile.TemporaryFile() as log, subprocess.Popen(command, env=environment, stdout=log, stderr=log) as server:
        try:
            while server.poll() is None and not _answers(port):
                time.sleep(0.2)
            if server.poll() is None:
                print(announcement, flush=True)
            status = server.wait()
        finally:
            server.terminate()
            server.wait()
        log.seek(0)
        raise AuditError(f"MLflow stopped with status {status}:\n{log.read()[-2000:].decode(errors='replace')}")


def _answers(port: int) -> bool:
    with suppress(OSError, HTTPException), closing(HTTPConnection(HOST, port, timeout=5)) as connection:
        connection.request("GET", "/health")
        return connection.getresponse().status == 200
    return False
