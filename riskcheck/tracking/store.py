"""Reaching the tracking store, quickly or not at all."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock

from riskcheck.connection import client_for, patience
from riskcheck.errors import AuditError, InputError, without_credentials

BRIEF_SECONDS = 5


def tracking_uri(given: str | None) -> str:
    return given or os.environ.get("MLFLOW_TRACKING_URI") or f"sqlite:///{Path('mlruns/mlflow.db').absolute()}"


@dataclass(frozen=True)
class Store:
    uri: str
    client: Any

    @staticmethod
    def connect(given: str | None) -> "Store":
        uri = tracking_uri(given)
        with speaking_to(uri, briefly=True):
            import mlflow  # noqa: F401 - slow, so not while holding the lock

            with _exclusive(uri):
                client = client_for(uri)
                client.get_experiment_by_name("Default")
        return Store(uri, client)

    def speaking(self, briefly: bool = False) -> AbstractContextManager[None]:
        return speaking_to(self.uri, briefly)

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
def speaking_to(uri: str, briefly: bool = False) -> Iterator[None]:
    """Turns MLflow's failures into one plain message."""
    try:
        with patience(BRIEF_SECONDS, retries=0) if briefly else patience():
            yield
    except (InputError, AuditError):
        raise
    except Exception as error:
        cause = (str(error).splitlines() or [type(error).__name__])[0]
        raise AuditError(without_credentials(f"the MLflow store at {uri} failed: {cause}")) from None
