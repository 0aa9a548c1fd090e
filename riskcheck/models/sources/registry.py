"""MLflow models: from the registry, a run or a folder."""

import atexit
import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit
from urllib.request import url2pathname

import mlflow
import numpy as np
from mlflow.exceptions import MlflowException

from riskcheck.errors import AuditError, InputError
from riskcheck.models.base import Origin
from riskcheck.models.objects import qualified
from riskcheck.models.readers.reader import readers
from riskcheck.models.signature import Signature
from riskcheck.models.sources.digests import digest_of_files, digest_of_stored, files_in
from riskcheck.models.sources.earlier import earlier_files
from riskcheck.models.sources.factories import importable
from riskcheck.models.sources.files import read_file, require_trust
from riskcheck.models.sources.versions import note_version
from riskcheck.stores.connection import client_for, patience, registry_client_for, registry_uri
from riskcheck.stores.databases import database_file
from riskcheck.stores.hosts import lends_credentials
from riskcheck.stores.mlflow2 import download_artifacts, is_mlflow2
from riskcheck.suite.uris import REGISTERED, is_remote, version_uri
from riskcheck.text import brief, without_credentials

# The key of the model file in each flavour that has no reader of its own.
# The file is read as any other, since MLflow takes its word on what to trust.
DATA_KEYS = {"sklearn": "pickled_model", "pytorch": "model_data", "onnx": "data"}
THRESHOLDS = ("sklearn.FixedThresholdClassifier", "sklearn.TunedThresholdClassifierCV")
NOT_THERE = ("RESOURCE_DOES_NOT_EXIST", "INVALID_PARAMETER_VALUE", "NOT_FOUND")


def download(uri: str, tracking_uri: str | None) -> tuple[Path, Origin]:
    """A local copy that lasts as long as the process, since a pyfunc may read its files at any time."""
    folder = tempfile.mkdtemp(prefix="riskcheck-model-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    version = registered_version(uri, tracking_uri)
    uri = version_uri(*version) if version else uri
    with _fetching(uri, tracking_uri):
        location = _location(uri, version, tracking_uri)
        path = download_artifacts(location, folder, tracking_uri, registry_uri(tracking_uri))
    return Path(path), Origin(without_credentials(uri), version=version)


def registered_version(uri: str, tracking_uri: str | None) -> tuple[str, str] | None:
    """The name and version that a registry URI means now; None for any other URI."""
    if not (match := REGISTERED.fullmatch(uri)):
        return None
    with _fetching(uri, tracking_uri):
        client = registry_client_for(tracking_uri)
        return match["name"], _version(client, match["name"], match["alias"], match["version"])


def local_location(uri: str, tracking_uri: str | None) -> str | None:
    """Where a model lies, if that is on this machine. A registry's version may point at any folder."""
    version = registered_version(uri, tracking_uri)
    with _fetching(uri, tracking_uri):
        location = _location(uri, version, tracking_uri)
    if location.startswith("file:"):
        return url2pathname(urlsplit(location).path)
    return None if is_remote(location) else location


def read_folder(folder: Path, origin: Origin, trusted: bool) -> tuple[Any, Origin, Signature]:
    if not (folder / "MLmodel").is_file():
        raise InputError(f"`{origin.uri}` is not an MLflow model: it has no MLmodel file")
    meta = mlflow.models.Model.load(str(folder))
    model = _model(folder, meta, trusted)
    files = files_in(folder)
    origin = replace(
        origin,
        digest=digest_of_stored(files, model) if trusted else digest_of_files(files),
        earlier_digest=digest_of_files(earlier_files(folder)),
        logged_id=getattr(meta, "model_id", None),
    )
    return model, origin, signature_of(meta)


@contextmanager
def _fetching(uri: str, tracking_uri: str | None) -> Iterator[None]:
    try:
        with patience():
            yield
    except AuditError:
        raise
    except Exception as error:
        absent = isinstance(error, MlflowException) and error.error_code in NOT_THERE
        message = f"cannot fetch `{without_credentials(uri)}`: {brief(error)}"
        if absent:
            raise InputError(message.rstrip(".") + _where_searched(uri, tracking_uri)) from None
        raise AuditError(message) from None


def _where_searched(uri: str, tracking_uri: str | None) -> str:
    """MLflow's default store is not riskcheck's, so a model may well lie in the other."""
    store = registry_uri(tracking_uri) if REGISTERED.fullmatch(uri) else tracking_uri
    if not (store and uri.startswith(("models:/", "runs:/"))):
        return ""
    searched = f". The store searched was {without_credentials(store)}"
    if (default := Path("mlflow.db").absolute()).is_file() and default != database_file(store):
        return f"{searched}. For MLflow's own default store, pass --tracking-uri sqlite:///mlflow.db"
    return f"{searched}; --tracking-uri names another"


def _version(client: Any, name: str, alias: str | None, version: str) -> str:
    if alias:
        return str(client.get_model_version_by_alias(name, alias).version)
    if version.isdigit():
        return str(client.get_model_version(name, version).version)
    latest = client.get_registered_model(name).latest_versions or []
    numbers = [int(each.version) for each in latest if version.lower() in ("latest", each.current_stage.lower())]
    if not numbers:
        raise MlflowException.invalid_parameter_value(f"no version of `{name}` is `{version}`")
    return str(max(numbers))


def _location(uri: str, version: tuple[str, str] | None, tracking_uri: str | None) -> str:
    """Where the files lie. MLflow would look a `models:` URI up in its global store, whichever it is given."""
    if not uri.startswith(("models:/", "runs:/")):
        return uri
    if version and lends_credentials(registry_uri(tracking_uri)):
        return uri
    client = registry_client_for(tracking_uri) if uri.startswith("models:/") else client_for(tracking_uri)
    if version:
        uri = client.get_model_version_download_uri(*version)
    if is_mlflow2():  # it keeps a model among its run's files
        return uri
    if logged := re.fullmatch(r"models:/+(m-\w+)/?", uri):
        return client.get_logged_model(logged[1]).artifact_location
    if run := re.fullmatch(r"runs:/+(?P<id>\w+)/(?P<name>[^/']+)/?", uri):
        experiment = client.get_run(run["id"]).info.experiment_id
        with suppress(MlflowException):  # an MLflow 2 server has no logged models, and keeps one among its run's files
            for model in _logged_models(client, experiment, run["name"]):
                if model.source_run_id == run["id"]:  # Databricks cannot filter by this
                    return model.artifact_location
    return uri


def _logged_models(client: Any, experiment: str, name: str) -> Iterator[Any]:
    page = client.search_logged_models([experiment], f"name = '{name}'")
    yield from page
    while page.token:
        page = client.search_logged_models([experiment], f"name = '{name}'", page_token=page.token)
        yield from page


def _model(folder: Path, meta: Any, trusted: bool) -> Any:
    flavours = meta.flavors
    flavour = _readable_flavour(meta)
    if saver := flavours.get("sklearn", {}).get("sklearn_version"):
        note_version(saver)
    with own_code(folder, meta, trusted):
        if flavour is None:
            require_trust(trusted, "it is an MLflow pyfunc")
            return mlflow.pyfunc.load_model(str(folder), suppress_warnings=True).predict
        model = read_file(path := model_file(folder, meta), trusted)
    if flavour == "xgboost":
        wrapper = re.search("(Classifier|Regressor)$", flavours[flavour].get("model_class", ""))
        model.set_attr(served_as=wrapper and wrapper[0].lower())
    if flavour == "catboost" and flavours[flavour]["model_type"] == "CatBoost" and not len(model.classes_):
        import catboost

        model = catboost.CatBoost().load_model(path, flavours[flavour].get("save_format", "cbm"))  # it serves raw sums
        model.served_as = "regressor"
    serves_scores = flavours.get("python_function", {}).get("predict_fn", "predict") != "predict"
    return _without_threshold(model) if serves_scores else model


def own_code(folder: Path, meta: Any, trusted: bool) -> AbstractContextManager[None]:
    """Lets the code that was logged with a model be imported."""
    code = meta.flavors.get(_readable_flavour(meta) or "python_function", {}).get("code")
    return importable(folder / code) if code and trusted else nullcontext()


def model_file(folder: Path, meta: Any) -> Path:
    """The file of a model that is not a pyfunc."""
    flavour = str(_readable_flavour(meta))
    path = folder / meta.flavors[flavour][DATA_KEYS.get(flavour, "data")]
    if not Path(os.path.normpath(path)).is_relative_to(folder):
        raise InputError(f"its MLmodel file names `{path}`, which is outside the model's folder")
    return next(path.glob("model.pt*")) if path.is_dir() else path


def _readable_flavour(meta: Any) -> str | None:
    """The flavour whose file alone says what MLflow serves."""
    loader = meta.flavors.get("python_function", {}).get("loader_module")
    readable = [*(reader.flavour for reader in readers()), *DATA_KEYS]
    flavour = next((name for name in readable if name in meta.flavors and loader in (None, f"mlflow.{name}")), None)
    if flavour in ("xgboost", "pytorch") and meta.get_params_schema():  # their defaults go into every call
        return None
    if flavour == "xgboost" and not meta.flavors[flavour].get("model_class", "xgboost.").startswith("xgboost."):
        return None  # a subclass, with a `predict` of its own
    if flavour == "catboost" and not _is_plain_catboost(meta.flavors[flavour]):
        return None
    return flavour


def _is_plain_catboost(flavour: dict[str, Any]) -> bool:
    in_own_format = flavour.get("save_format", "cbm") in ("cbm", "json")
    return in_own_format and flavour.get("model_type") in ("CatBoostClassifier", "CatBoostRegressor", "CatBoost")


def _without_threshold(model: Any) -> Any:
    """A wrapper's threshold acts only in `predict`."""
    if qualified(model) in THRESHOLDS:
        return getattr(model, "estimator_", model.estimator)
    if qualified(model) == "sklearn.Pipeline":
        name, last = model.steps[-1]
        model.steps[-1] = name, _without_threshold(last)
    return model


def signature_of(meta: Any) -> Signature:
    if (schema := meta.get_input_schema()) is None:
        return Signature()
    if schema.is_tensor_spec() and len(schema.inputs) == 1:
        return Signature(None, {None: schema.inputs[0].type})
    if not schema.has_input_names():
        return Signature()
    types = {column.name: _numpy_type(column.type) for column in schema.inputs}
    return Signature(
        schema.input_names(), {n: own for n, own in types.items() if own is not None and own.kind in "biufUM"}
    )


def _numpy_type(stated: Any) -> np.dtype | None:
    """None for a nested type, such as an array."""
    return stated if isinstance(stated, np.dtype) else getattr(stated, "to_numpy", lambda: None)()
