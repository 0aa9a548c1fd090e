"""A scikit-learn 1.5 pipeline that MLflow 2.22 logged, audited beside those libraries and from this environment.

uv really installs them, so these tests need a package index.
"""

import json
import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import riskcheck
from riskcheck.cli import main
from riskcheck.runner.environments.building import Environment
from tests.fixtures.audits import suite

TRAINING = """
import mlflow, pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

table = pd.read_csv("loans.csv")
columns = make_column_transformer((OneHotEncoder(), ["home"]), (StandardScaler(), ["income"]), remainder="passthrough")
model = make_pipeline(columns, HistGradientBoostingClassifier(max_iter=10, learning_rate=0.3))
model.fit(table.drop(columns="good"), table["good"])
mlflow.set_tracking_uri("sqlite:///old.db")
with mlflow.start_run():
    logged = mlflow.sklearn.log_model(model, "model", pip_requirements="old.txt", registered_model_name="loans")
mlflow.artifacts.download_artifacts(logged.model_uri, dst_path="saved")
"""
OLD = "mlflow==2.22.5\nnumpy==1.26.4\npandas==2.2.3\nscikit-learn==1.5.2\nsqlalchemy<2.1\n"


def loans():
    random = np.random.default_rng(0)
    table = pd.DataFrame({"income": random.integers(10, 90, 300), "late": random.integers(0, 6, 300)})
    table["home"] = random.choice(np.array(["own", "rent", np.nan], object), 300)
    score = table["income"] - 8 * table["late"] + 15 * (table["home"] == "own") + random.normal(0, 5, 300)
    return table.assign(good=(score > 35).astype(int))


def suite_in(folder, **model):
    data = {"reference": str(folder / "loans.csv"), "audit": str(folder / "loans.csv"), "label": "good"}
    return suite(model={"uri": str(folder / "saved/model"), "trust_pickle": True, **model}, data=data, budget=0.3)


def written(content, file="suite.yaml"):
    Path(file).write_text(json.dumps(content))
    return str(file)


@pytest.fixture(scope="module")
def team(tmp_path_factory):
    """The team's folder. It holds their model, and in `beside` the result of riskcheck installed in their stack."""
    folder = tmp_path_factory.mktemp("team")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RISKCHECK_CACHE", str(folder / "cache"))
        patch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
        loans().to_csv(folder / "loans.csv", index=False)
        (folder / "old.txt").write_text(OLD)
        stack = Environment(folder / "old.txt", sys.executable)
        stack.install()
        subprocess.run([stack.python, "-c", TRAINING], cwd=folder, check=True)
        file = written(suite_in(folder, uri="models:/loans/1"), folder / "suite.yaml")
        run = ["-m", "riskcheck", "run", file, "--out", "beside", "--tracking-uri", "sqlite:///old.db"]
        assert subprocess.run([stack.python, *run], cwd=folder).returncode == 1
        yield folder


def assert_same_proof(result, team):
    beside = riskcheck.load_result(team / "beside")
    assert result.versions["scikit-learn"] == beside.versions["scikit-learn"] == "1.5.2"
    assert result.versions["mlflow"] == beside.versions["mlflow"] == "2.22.5"
    assert (result.verdict, result.metrics, result.notes) == (beside.verdict, beside.metrics, [])
    assert result.hashes["audit"] == beside.hashes["audit"]
    assert_frame_equal(result.rows, beside.rows)
    assert 0 < result.metrics["flip_rate"] < 1
    np.testing.assert_allclose(result.rows["lower_bound"], result.rows["perceptibility"], rtol=1e-6)


def test_the_same_proof_beside_the_model_and_through_its_environment(team, capfd):
    # This store is too new for MLflow 2, so the model can only reach the environment as a copy.
    client = mlflow.MlflowClient(registry_uri=os.environ["MLFLOW_TRACKING_URI"])
    client.create_registered_model("old")
    client.create_model_version("old", (team / "saved/model").as_uri())
    file = written(suite_in(team, uri="models:/old/1", environment="auto"))
    assert main(["run", file, "--out", "out", "--tag-version"]) == 1
    result = riskcheck.load_result("out")
    assert_same_proof(result, team)
    assert client.get_run(result.run_id).data.metrics["flip_rate"] == result.metrics["flip_rate"]
    assert client.get_model_version("old", "1").tags["riskcheck.verdict"] == "fail"
    assert not [*team.glob("cache/**/site-packages/torch"), *team.glob("cache/**/site-packages/xgboost")]
    capfd.readouterr()

    assert main(["verify", "out"]) == 2
    assert "--trust-pickle" in capfd.readouterr().err
    assert main(["verify", "out", "--trust-pickle"]) == 0
    assert "installing" not in capfd.readouterr().err


def test_frames_and_a_requirements_file(team):
    stated = suite_in(team, environment=str(team / "old.txt"))
    result = riskcheck.audit(stated | {"data": {"label": "good"}}, audit=loans(), reference=loans())
    assert_same_proof(result, team)


def test_detectors_and_the_pytest_plug_in_with_numpy_1_beside_the_newest_mlflow(team):
    Path("pins.txt").write_text("numpy==1.26.4\nscikit-learn==1.5.2")
    stated = suite_in(team, environment="pins.txt") | {"gates": ["flip_rate <= 0.01", "accuracy >= 0.5"]}
    file = written(stated | {"detectors": {"use": ["logistic_regression"], "false_positive_rate": 0.3, "tune": 0}})
    done = subprocess.run([sys.executable, "-m", "pytest", "--riskcheck", file], capture_output=True, text=True)
    assert "1 failed, 1 passed" in done.stdout, done.stdout
    (run_id,) = set(re.findall(r"MLflow run (\w+)", done.stdout))
    detector = mlflow.pyfunc.load_model(f"runs:/{run_id}/detectors/logistic_regression")
    assert detector.predict(loans().drop(columns="good").assign(_predicted=1))["score"].notna().all()


def test_the_old_libraries_harden_their_own_model(team):
    stated = suite_in(team, environment=str(team / "old.txt"))
    new_rows = loans().assign(income=lambda table: table["income"] + 0.5)
    found = riskcheck.harden(stated, audit=new_rows, out="new", max_loss=0.2)
    assert found.after.versions["scikit-learn"] == "1.5.2"
    assert found.after.hashes["model"] != found.before.hashes["model"] and found.path == Path("new/model")


def test_init_and_check(team, capfd):
    model = ["--model", str(team / "saved/model"), "--trust-pickle", "--environment", str(team / "old.txt")]
    assert main(["init", *model, "--data", str(team / "loans.csv"), "--label", "good", "--out", "new/suite.yaml"]) == 0
    assert main(["check", "new/suite.yaml"]) == 0
    assert "is ready to run: 300 rows" in capfd.readouterr().out


@pytest.mark.skipif(sys.platform != "linux", reason="it looks for the process in /proc")
def test_ctrl_c_stops_the_other_process(team):
    Path("model.py").write_text(
        "import os, pathlib, time\n"
        "def make():\n"
        "    pathlib.Path('pid.new').write_text(str(os.getpid()))\n"
        "    os.rename('pid.new', 'pid')\n"
        "    time.sleep(600)\n"
    )
    file = written(suite_in(team, uri="python:model.py:make", environment=str(team / "old.txt")))
    with subprocess.Popen([sys.executable, "-m", "riskcheck", "run", file], stderr=subprocess.PIPE, text=True) as run:
        while not Path("pid").exists() and run.poll() is None:
            time.sleep(0.1)
        run.send_signal(signal.SIGINT if signal.getsignal(signal.SIGINT) != signal.SIG_IGN else signal.SIGTERM)
        assert "stopped before a verdict" in run.communicate(timeout=30)[1]
    assert run.returncode == 3
    assert not Path("/proc", Path("pid").read_text(), "cwd").exists()


def test_a_library_is_added_when_the_audit_imports_it(team, capfd):
    Path("model.py").write_text("import lightgbm\ndef make(): return lambda rows: rows['income'] / 100")
    assert main(["check", written(suite_in(team, uri="python:model.py:make", environment=str(team / "old.txt")))]) == 0
    assert "installing lightgbm" in capfd.readouterr().err
