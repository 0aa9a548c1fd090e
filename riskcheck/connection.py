"""How riskcheck talks to MLflow, whether to fetch a model or to log a result."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


def client_for(tracking_uri: str | None) -> Any:
    from mlflow import MlflowClient

    return MlflowClient(tracking_uri, os.environ.get("MLFLOW_REGISTRY_URI") or tracking_uri)


@contextmanager
def patience(seconds: int = 60, retries: int = 2) -> Iterator[None]:
    """Limits how long a call waits for a server, which is minutes by default, unless the user has set that."""
    settings = {
        "MLFLOW_HTTP_REQUEST_TIMEOUT": seconds,
        "MLFLOW_HTTP_REQUEST_MAX_RETRIES": retries,
        "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",  # its link to a run holds the URI's credentials
    }
    added = {name: str(value) for name, value in settings.items() if name not in os.environ}
    os.environ.update(added)
    disabled = logging.root.manager.disable
    logging.disable(logging.WARNING)  # its retry warnings quote the URI, credentials included
    try:
        yield
    finally:
        logging.disable(disabled)
        for name in added:
            os.environ.pop(name, None)
