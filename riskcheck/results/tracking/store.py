"""Reaching the tracking store, quickly or not at all."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from riskcheck.errors import AuditError, InputError
from riskcheck.stores.connection import client_for, patience
from riskcheck.stores.mlflow2 import files_of
from riskcheck.text import without_credentials

BRIEF_SECONDS = 5


def tracking_uri(given: str | None) -> str:
    """The store's URI, in a form that means the same from any folder."""
    from_environment = os.environ.get("MLFLOW_TRACKING_URI", "")
    if not given or given == public_address(from_environment):  # as printed, without the credentials that it needs
        given = from_environment or "sqlite:///mlruns/mlflow.db"
    if os.path.isfile(file := Path(given, "mlflow.db")) and not is_file_store(file.parent):
        given = f"sqlite:///{file}"  # the folder of a default store
    if given.startswith("sqlite:///") and not given.startswith(("sqlite:////", "sqlite:///:", "sqlite:///file:")):
        return f"sqlite:///{Path(given.removeprefix('sqlite:///')).absolute()}"
    return given


def is_file_store(folder: Path) -> bool:
    return any(folder.glob("[0-9]*/meta.yaml"))


def public_address(uri: str) -> str:
    """Without its user, password and query."""
    return without_credentials(uri).replace("://***@", "://").removesuffix("?***")


@dataclass(frozen=True)
class Store:
    uri: str
    client: Any

    @staticmethod
    def connect(given: str | None) -> "Store":
        uri = tracking_uri(given)
        with speaking_to(uri, briefly=True):
            client = client_for(uri)
            _probe(client)
        return Store(uri, client)

    def speaking(self, briefly: bool = False) -> AbstractContextManager[None]:
        return speaking_to(self.uri, briefly)

    @property
    def backend(self) -> Any:
        """The store beneath the client, which heeds none of the caller's settings."""
        return self.client._tracking_client.store


def _probe(client: Any) -> None:
    """A store that withholds this experiment, or rejects its name, has answered all the same."""
    from mlflow.exceptions import MlflowException

    try:
        client.get_experiment_by_name("Default")
    except MlflowException as error:
        if error.error_code not in ("PERMISSION_DENIED", "INVALID_PARAMETER_VALUE"):
            raise


@contextmanager
def speaking_to(uri: str, briefly: bool = False) -> Iterator[None]:
    """Turns MLflow's failures into one plain message."""
    try:
        with patience(BRIEF_SECONDS, retries=0) if briefly else patience(), files_of(uri):
            yield
    except (InputError, AuditError):
        raise
    except Exception as error:
        cause = (str(error).splitlines() or [type(error).__name__])[0]
        raise AuditError(without_credentials(f"the MLflow store at {uri} failed: {cause}")) from None
