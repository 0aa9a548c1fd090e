import os
import shutil
import sys
import tomllib
from functools import partial
from importlib import import_module
from pathlib import Path

import pytest
from hypothesis import settings
from mlflow import MlflowClient

import riskcheck
from riskcheck.results.tracking.store import tracking_uri
from riskcheck.stores.databases import make_ready
from tests.fixtures import hostile
from tests.fixtures.servers import serving, unused_port

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    """The folder of reference cases and public data, where there is one."""
    folder = Path(__file__).parents[2] / "shared"
    if not (folder / "cases").is_dir():
        pytest.skip("no reference cases beside the checkout")
    return folder


@pytest.fixture(autouse=True)
def own_folder(tmp_path, tmp_path_factory, monkeypatch):
    """Each test works in its own folder. They share an MLflow store, since creating one takes seconds."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path_factory.getbasetemp()}/mlruns/mlflow.db")


@pytest.fixture
def free_port():
    return unused_port()


@pytest.fixture
def serve(free_port):
    """`serving`, on the same port each time."""
    return partial(serving, port=free_port)


@pytest.fixture(scope="session")
def store(tmp_path_factory):
    """The store that every test shares, for fixtures that outlive a test."""
    return f"sqlite:///{tmp_path_factory.getbasetemp()}/mlruns/mlflow.db"


@pytest.fixture(scope="session")
def hostile_result(tmp_path_factory, store):
    """The second audit of its kind, so that it has a trend; its gates fail, warn, pass and cannot be computed."""
    suite = {
        "name": hostile.NAME,
        "data": {"label": "label", "id": "key"},
        "features": {hostile.AMOUNT: {"scale": 100}},
        "importance": "uniform",
        "threat": {"goal": hostile.CLASSES[1], "budget": 0.05},
        "gates": [
            "flip_rate <= 0.05",
            {"check": "flip_rate <= 0.11", "by": hostile.SEGMENT, "level": "warn"},
            "flip_rate <= 0.5",
            "accuracy >= 0.5",
            "median_perceptibility >= 0.01",
        ],
    }
    rows = hostile.table()
    given = {"model": hostile.model(), "reference": rows, "audit": rows.drop(columns="label"), "tracking_uri": store}
    riskcheck.audit(suite, **given, workers=1)
    suite |= {"attacks": {"noise": {}}, "detectors": {"use": ["decision_tree"], "tune": 2, "false_positive_rate": 0.1}}
    return riskcheck.audit(suite, **given, workers=1, out=tmp_path_factory.mktemp("hostile"))


@pytest.fixture(scope="session")
def empty_database(tmp_path_factory):
    file = tmp_path_factory.mktemp("empty") / "mlflow.db"
    make_ready(f"sqlite:///{file}")
    return file


@pytest.fixture
def own_store(empty_database, monkeypatch):
    """The default store, copied since creating one takes seconds."""
    monkeypatch.delenv("MLFLOW_TRACKING_URI")
    os.mkdir("mlruns")
    shutil.copy(empty_database, "mlruns/mlflow.db")
    return MlflowClient(tracking_uri(None))


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Installs a module for one test, with the entry points of a `pyproject.toml`, as pip would. Returns the module."""
    site = tmp_path / "site"
    installed = []

    def installing(name, code, project):
        lines = []
        for group, entries in tomllib.loads(project)["project"]["entry-points"].items():
            lines += [f"[{group}]", *(f"{key} = {target}" for key, target in entries.items())]
        record = site / f"{name}-1.dist-info"
        record.mkdir(parents=True)
        (record / "METADATA").write_text(f"Name: {name}\nVersion: 1\n")
        (record / "entry_points.txt").write_text("\n".join(lines))
        (site / f"{name}.py").write_text(code)
        monkeypatch.syspath_prepend(site)
        installed.append(name)
        return import_module(name)

    yield installing
    for name in installed:
        sys.modules.pop(name, None)


@pytest.fixture
def points_card(install):
    """The package of a toy model and its reader."""
    folder = Path(__file__).parent / "fixtures" / "points_card"
    return install("points_card", (folder / "points_card.py").read_text(), (folder / "pyproject.toml").read_text())
