"""Reaching the tracking store, quickly or not at all."""

import logging
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock

from riskcheck.errors import AuditError, InputError, without_credentials

FIRST_CALL_SECONDS = 5
CALL_SECONDS = 60


def tracking_uri(given: str | None) -> str:
    return given or os.environ.get("MLFLOW_TRACKING_URI") or f"sqlite:///{Path('mlruns/mlflow.db').absolute()}"


@dataclass(frozen=True)
class Store:
    uri: str
    client: Any

    @staticmethod
    def connect(given: str | None) -> "Store":
        uri = tracking_uri(given)
        with speaking_to(uri, FIRST_CALL_SECONDS, retries=0):
            from mlflow import MlflowClient

            with _exclusive(uri):
                client = MlflowClient(uri, os.environ.get("MLFLOW_REGISTRY_URI") or uri)
                client.get_experiment_by_name("Default")
        return Store(uri, client)

    def speaking(self) -> AbstractContextManager[None]:
        return speaking_to(self.uri, CALL_SECONDS, retries=2)

    def experiment(self, name: str) -> str:
        with _exclusive(self.uri):
            found = self.client.get_experiment_by_name(name) or self._create(name)
        if found.lifecycle_stage != "active":
            raise InputError(f"the MLflow experiment `{name}` is deleted. Restore it, or give the suite another `name`")
        return str(found.experiment_id)

    def _create(self, name: str) -> Any:
        from mlflow.exceptions import MlflowException

        # MLflow would put artifacts under the working folder, wherever the database is.
        file = database_file(self.uri)
        try:
            self.client.create_experiment(name, file and (file.parent / "artifacts").as_uri())
        except MlflowException as error:
            if error.error_code != "RESOURCE_ALREADY_EXISTS":  # another audit was quicker
                raise
        return self.client.get_experiment_by_name(name)


def database_file(uri: str) -> Path | None:
    return Path(uri.removeprefix("sqlite:///").partition("?")[0]).absolute() if uri.startswith("sqlite:///") else None


def _exclusive(uri: str) -> AbstractContextManager[Any]:
    """Two processes that create the same SQLite store together corrupt it."""
    if (file := database_file(uri)) is None:
        return nullcontext()
    file.parent.mkdir(parents=True, exist_ok=True)
    return FileLock(f"{file}.lock")


@contextmanager
def speaking_to(uri: str, seconds: int, retries: int) -> Iterator[None]:
    """Limits MLflow's patience, which is minutes by default, and turns its failures into one plain message."""
    limits = {"MLFLOW_HTTP_REQUEST_TIMEOUT": seconds, "MLFLOW_HTTP_REQUEST_MAX_RETRIES": retries}
    added = {name: str(value) for name, value in limits.items() if name not in os.environ}
    os.environ.update(added)
    disabled = logging.root.manager.disable
    logging.disable(logging.WARNING)  # its retry warnings quote the URI, credentials included
    try:
        yield
    except (InputError, AuditError):
        raise
    except Exception as error:
        cause = (str(error).splitlines() or [type(error).__name__])[0]
        raise AuditError(without_credentials(f"the MLflow store at {uri} failed: {cause}")) from None
    finally:
        logging.disable(disabled)
        for name in added:
            os.environ.pop(name, None)
