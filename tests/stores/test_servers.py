"""MLflow as teams run it. Databricks and Azure ML are never contacted: only what would be sent to them is checked."""

import os
from contextlib import contextmanager
from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
import pytest
import requests
from mlflow.exceptions import MlflowException
from mlflow.tracking._model_registry.utils import _resolve_registry_uri
from xgboost import XGBClassifier

import riskcheck
from riskcheck.errors import InputError
from riskcheck.models.sources import registry
from riskcheck.results.tracking import entries
from riskcheck.results.tracking.experiments import experiment_named
from riskcheck.results.tracking.parameters import parameters_of
from riskcheck.results.tracking.store import Store
from riskcheck.stores.connection import registry_uri
from riskcheck.stores.hosts import limits_of
from tests.fixtures.audits import audited, suite
from tests.fixtures.releases import since
from tests.fixtures.servers import serving

TABLE = pd.DataFrame({"income": np.arange(100), "debt": np.arange(100) * 37 % 100})
PASSWORD = "a-long-password"


def approve(frame):
    return (frame["income"] >= 60).astype(int)


@contextmanager
def server_with_logins():
    """MLflow's own, on loopback, where a user has no right to anything that is not theirs."""
    Path("auth.ini").write_text(
        "[mlflow]\ndefault_permission = NO_PERMISSIONS\ndatabase_uri = sqlite:///auth.db\n"
        f"admin_username = admin\nadmin_password = {PASSWORD}\n"
    )
    settings = {"MLFLOW_AUTH_CONFIG_PATH": "auth.ini", "MLFLOW_FLASK_SERVER_SECRET_KEY": "for-this-test"}
    command = "mlflow server --app-name basic-auth --backend-store-uri sqlite:///runs.db --workers 1"
    with serving(*command.split(), **settings) as (address, _):
        yield address.removeprefix("http://")


def test_a_user_with_no_right_to_the_default_experiment_can_audit():
    with server_with_logins() as host:
        user = {"username": "ann", "password": PASSWORD}
        requests.post(f"http://admin:{PASSWORD}@{host}/api/2.0/mlflow/users/create", json=user).raise_for_status()
        client = mlflow.MlflowClient(uri := f"http://ann:{PASSWORD}@{host}")
        with pytest.raises(MlflowException, match=r"403|PERMISSION_DENIED"):
            client.get_experiment_by_name("Default")
        result = riskcheck.audit(suite(), model=approve, audit=TABLE[52:60], reference=TABLE, tracking_uri=uri)
        assert client.get_run(result.run_id).data.tags["riskcheck.verdict"] == "fail"


def test_a_missing_model_names_the_store_that_was_searched():
    store = os.environ["MLFLOW_TRACKING_URI"]
    with pytest.raises(InputError, match=f"The store searched was {store}; --tracking-uri names another"):
        registry.download("models:/absent/1", store)
    Path("mlflow.db").touch()
    with pytest.raises(InputError, match=r"pass --tracking-uri sqlite:///mlflow\.db"):
        registry.download("models:/absent/1", store)


@since("mlflow", "3")
def test_a_runs_model_is_told_from_its_namesakes_in_other_runs():
    client = Store.connect(None).client
    experiment = client.create_experiment("namesakes", str(Path("files").absolute()))
    runs = {}
    for rounds in (1, 2):
        with mlflow.start_run(experiment_id=experiment) as run:
            model = XGBClassifier(n_estimators=rounds).fit(TABLE, approve(TABLE))
            mlflow.xgboost.log_model(model, name="model", pip_requirements=[])
        runs[rounds] = run.info.run_id
    for rounds, run_id in runs.items():
        folder, origin = registry.download(f"runs:/{run_id}/model", os.environ["MLFLOW_TRACKING_URI"])
        assert registry.read_folder(folder, origin, False)[0].num_boosted_rounds() == rounds


@pytest.mark.parametrize("workspace", ["databricks", "databricks://profile"])
def test_on_databricks_mlflow_chooses_the_registry_and_finds_the_files(workspace, monkeypatch):
    assert registry_uri(workspace) == _resolve_registry_uri(tracking_uri=workspace)
    assert registry._location("models:/a.b.c/1", ("a.b.c", "1"), workspace) == "models:/a.b.c/1"
    monkeypatch.setenv("MLFLOW_REGISTRY_URI", "databricks://other")
    assert registry_uri(workspace) == "databricks://other"


def test_on_databricks_the_name_must_be_a_workspace_path():
    with pytest.raises(InputError, match="/Users/YOU/loans"):
        experiment_named(Store("databricks", client=None), "loans")


def test_a_run_fits_the_limits_of_azure():
    gates = [f"flip_rate <= 0.{n}" for n in range(10, 70)] + ["noise.mean_norm >= 0"]
    result = audited(approve, TABLE[52:60], TABLE, gates=gates, attacks={"noise": {}})
    result.metrics = {f"detector.{n}": 0.0 for n in range(60)} | result.metrics
    result.suite["attacks"]["noise"] |= {f"setting{n}": n for n in range(200)}
    azure, own = limits_of("azureml://workspace"), limits_of("http://127.0.0.1")
    tags, parameters = entries.tags(result, azure), parameters_of(result, azure)
    names = {metric.key for metric in entries.metrics(result, azure)}
    assert len(tags) < 45 and max(len(tag.value) for tag in tags) <= 1000
    assert len(parameters) == 200 and max(map(len, parameters.values())) == 500
    assert "hash.threat" in parameters
    assert len(names) == 50 and {"flip_rate", "noise.mean_norm"} <= names
    assert len(entries.tags(result, own)) > 60 and len(parameters_of(result, own)) > 200
