import itertools
import json
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from pathlib import Path

import mlflow
import pandas as pd
import pytest
from mlflow import MlflowClient
from mlflow.entities import Dataset, DatasetInput

import riskcheck
from riskcheck.cli import main
from riskcheck.results.folders import ALL_FILES, FILES
from riskcheck.results.tracking.runs import Run
from riskcheck.results.tracking.store import Store
from tests.fixtures import loans
from tests.fixtures.releases import since

SERVER = ["mlflow", "server", "--backend-store-uri", "sqlite:///server.db", "--host", "127.0.0.1", "--workers", "1"]


def test_the_default_store_holds_the_whole_audit_and_the_ui_serves_it(monkeypatch, serve):
    monkeypatch.delenv("MLFLOW_TRACKING_URI")
    result = riskcheck.audit(loans.project(loans.SUITE + "attacks: {fgsm: {tune: 3}}"))
    assert {path.name for path in Path().iterdir() if path.is_dir()} == {"mlruns"}
    with serve("riskcheck", "ui") as (address, _):
        client = MlflowClient(address)
        run = client.get_run(result.run_id)
        assert (run.info.status, run.data.tags["verdict"], run.data.params["threat.budget"]) == (
            "FINISHED",
            "pass",
            "0.05",
        )
        assert {
            name: value for name, value in result.metrics.items() if value is not None
        }.items() <= run.data.metrics.items()
        assert {each.dataset.digest for each in run.inputs.dataset_inputs} == {
            result.hashes[role][:32] for role in ("reference", "audit")
        }
        assert {file.path for file in client.list_artifacts(result.run_id)} == {*ALL_FILES, "samples.json"}
        assert len(client.get_metric_history(result.run_id, "tuning.fgsm.objective")) == 3
        assert run.data.metrics["tuning.fgsm.objective"] == max(trial.value for trial in result.trials["fgsm"])
        curve = {p.step: p.value for p in client.get_metric_history(result.run_id, "curve_to_4x_budget.flip_rate")}
        assert (curve[100], curve[200], run.data.metrics["curve.flip_rate"]) == (0.1, 0.2, 0.1)


@since("mlflow", "3")
def test_a_registry_version_on_a_real_server(serve, monkeypatch, capsys):
    text = loans.SUITE.replace("model.ubj", "'models:/loans@candidate'") + "  - flip_rate_increase <= 0.2\n"
    suite = loans.project(text + "baseline: {uri: 'models:/loans/1'}")
    with serve(*SERVER) as (address, kill):
        monkeypatch.setenv("MLFLOW_TRACKING_URI", address)
        client = MlflowClient(address)
        client.create_registered_model("loans")
        for cut in (25, 50):
            logged = client.create_logged_model("0")
            meta = mlflow.models.Model(model_id=logged.model_id)
            mlflow.xgboost.save_model(loans.model(cut), f"model{cut}", mlflow_model=meta, pip_requirements=[])
            client.log_model_artifacts(logged.model_id, f"model{cut}")
            client.create_model_version("loans", f"models:/{logged.model_id}", model_id=logged.model_id)
        client.set_registered_model_alias("loans", "candidate", "2")

        capsys.readouterr()
        result = riskcheck.audit(suite, tracking_uri=address.replace("//", "//ann:s3cret@"), tag_version=True)
        run = client.get_run(result.run_id)
        assert (run.data.metrics["flip_rate"], run.data.metrics["baseline.flip_rate"]) == (0.1, 0.2)
        assert "s3cret" not in f"{capsys.readouterr()} {run} {result.model_dump()} {result.suite}"
        assert run.data.params["model.uri"] == "models:/loans/2"
        assert [model.model_id for model in run.inputs.model_inputs] == [logged.model_id]
        samples = pd.read_parquet(client.download_artifacts(result.run_id, "samples.parquet"))
        pd.testing.assert_frame_equal(samples, result.samples)
        assert client.get_model_version("loans", "2").tags == {
            "riskcheck.verdict": "pass",
            "riskcheck.run_id": result.run_id,
            "riskcheck.suite_hash": result.hashes["suite"],
        }

        Path("strict.yaml").write_text(loans.SUITE.replace("0.20", "0.01"))
        Path("broken.yaml").write_text("name: [")
        for suites, verdict in [
            (["broken.yaml"], "incomplete"),
            (["strict.yaml", suite], "fail"),
            ([suite, "broken.yaml"], "incomplete"),
        ]:
            main(["run", *suites, "--tag-version", "--model", "models:/loans@candidate"])
            assert client.get_model_version("loans", "2").tags["riskcheck.verdict"] == verdict
        calls = itertools.count()

        def killing_the_server(rows):
            if next(calls) == 5:  # the search is under way
                kill()
            return 0.9 - 0.8 * (rows["income"] >= 50)

        with pytest.raises(riskcheck.AuditError, match=f"`riskcheck upload riskcheck-.* --tracking-uri {address}`"):
            riskcheck.audit(
                loans.project(), model=killing_the_server, tracking_uri=address.replace("//", "//ann:s3cret@")
            )

    (kept,) = Path().glob("riskcheck-*")
    monkeypatch.delenv("MLFLOW_TRACKING_URI")
    assert main(["upload", str(kept)]) == 0
    uploaded = MlflowClient("sqlite:///mlruns/mlflow.db").get_run(riskcheck.load_result(kept).run_id)
    assert uploaded.data.metrics["flip_rate"] == 0.1


def test_an_unreachable_server_stops_the_audit_and_its_password_stays_secret(free_port, capfd):
    assert main(["run", loans.project(), "--tracking-uri", f"http://ann:s3c@ret@127.0.0.1:{free_port}"]) == 3
    printed = capfd.readouterr().err
    assert "MLflow store" in printed and "minimal" not in printed
    assert "s3c" not in printed and "ret@" not in printed


def test_an_unreachable_registry_leaves_no_old_verdict(free_port):
    riskcheck.audit(suite := loans.project(), out="out")
    dead = ["--tracking-uri", f"http://127.0.0.1:{free_port}"]
    assert main(["run", suite, "--out", "out", "--model", "models:/loans/1", "--tag-version", *dead]) == 3
    assert not Path("out/result.json").exists()


@pytest.mark.quick
def test_without_samples_no_row_value_reaches_mlflow(monkeypatch):
    monkeypatch.delenv("MLFLOW_TRACKING_URI")
    more = "tracking: {samples: false}\ndetectors: {use: [inside, knn], false_positive_rate: 0.1, tune: 0}"
    suite, table = loans.project(loans.SUITE + more), loans.table()
    table.loc[49, ["loan", "debt"]] = ["SECRET", 98765.43]
    result = riskcheck.audit(suite, audit=table, out="out")
    assert "SECRET" in set(result.samples["loan"])
    stored = ["".join(sqlite3.connect("mlruns/mlflow.db").iterdump()), Path("out/report.html").read_text()]
    for file in (path for path in Path("mlruns/artifacts").rglob("*") if path.is_file()):
        is_table = file.suffix == ".parquet"
        stored.append(pd.read_parquet(file).to_csv() if is_table else file.read_text())
    assert len(stored) == 2 + len(FILES)
    assert not [secret for secret in ("SECRET", "L0-0", "98765.4", "98,765") if secret in json.dumps(stored)]


def test_audits_that_first_log_the_same_tables_together_all_succeed():
    store, together = Store.connect(None), threading.Barrier(4)
    runs = [Run.create(store, "together", datetime.now(UTC)) for _ in range(4)]

    def log(run, digest):
        together.wait()
        run.log_tables([DatasetInput(Dataset(role, digest, "local", "{}")) for role in ("reference", "audit")])

    with ThreadPoolExecutor(4) as pool:
        for digest in map(str, range(20)):
            list(pool.map(log, runs, [digest] * 4))
    assert [len(store.client.get_run(run.id).inputs.dataset_inputs) for run in runs] == [40] * 4
