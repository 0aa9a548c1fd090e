import os
import resource
import signal
import sqlite3
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from mlflow import MlflowClient

import riskcheck
from riskcheck.cli import main
from riskcheck.problem import parallel as execution
from riskcheck.results.folders import ALL_FILES
from tests.fixtures import loans

FUNCTION_SUITE = loans.SUITE.replace("model.ubj", "'python:model.py:load'")


def function_model(body):
    """A suite whose model runs `body` on every call after the first few, which is when the search is under way."""
    Path("model.py").write_text(
        "import itertools, time\nimport numpy as np\ncalls = itertools.count()\n"
        f"def score(rows):\n    if next(calls) > 4:\n        {body}\n    return 1 - rows['income'] / 100\n"
        "def load():\n    return score\n"
    )
    return loans.project(FUNCTION_SUITE)


def last_run():
    client = MlflowClient()
    return client.search_runs([client.get_experiment_by_name("loans").experiment_id], max_results=1)[0]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("raise KeyError('rate')", "the model raised KeyError"),
        ("return np.full(len(rows), np.nan)", "NaN"),
        ("return np.zeros(len(rows) + 1)", "shape"),
        ("raise SystemExit(0)", "SystemExit"),
    ],
)
@pytest.mark.quick
def test_a_model_that_breaks_midway_never_passes(body, message, capsys):
    assert main(["run", function_model(body), "--out", "out"]) == 3
    assert message in capsys.readouterr().err
    assert (last_run().info.status, last_run().data.tags["verdict"]) == ("FAILED", "incomplete")
    assert not Path("out").exists()


@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_marks_the_run_killed_and_leaves_no_verdict(sent):
    riskcheck.audit(loans.project(), out="out")
    suite = function_model("print('searching', flush=True); time.sleep(0.2)")
    process = loans.start("run", suite, "--out", "out", preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
    assert any("searching" in line for line in process.stdout)
    process.send_signal(sent)
    assert "Traceback" not in process.communicate()[0]
    assert (process.returncode, last_run().info.status) == (3, "KILLED")
    assert os.listdir("out") == ["suite.yaml"]


def test_a_full_disk_leaves_no_partial_result():
    result = riskcheck.audit(loans.project(), out="out")
    riskcheck.results.folders.clear(Path("out"))
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (4096, limits[1]))
    try:
        with pytest.raises(OSError):
            riskcheck.results.folders.save(result, Path("out"))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert os.listdir("out") == ["suite.yaml"]


def test_eight_audits_start_together_on_an_empty_store(monkeypatch):
    monkeypatch.delenv("MLFLOW_TRACKING_URI")
    suite = loans.project()
    processes = [loans.start("run", suite, "--out", f"out{n}") for n in range(8)]
    printed = [process.communicate()[0] for process in processes]
    assert [process.returncode for process in processes] == [0] * 8, printed
    assert sqlite3.connect("mlruns/mlflow.db").execute("select status from runs").fetchall() == [("FINISHED",)] * 8
    assert set(os.listdir("out7")) == set(ALL_FILES)


def test_a_cluster_gives_the_same_rows_though_a_worker_dies(monkeypatch):
    from distributed import LocalCluster

    monkeypatch.setattr(execution, "ROWS_A_SHARD", 100)
    suite, marker, parent = loans.project(), Path("died").absolute(), os.getpid()

    def model(rows):
        if os.getpid() != parent and (rows["debt"] == last_debt).any() and not marker.exists():
            marker.touch()
            os._exit(1)
        return 1 / (1 + np.exp((rows["income"] - rows["debt"] / 3 - 30) / 10))

    last_debt = loans.table()["debt"][900]
    alone = riskcheck.audit(suite, model=model, workers=1)
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "worker_dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, threads_per_worker=1, **loopback) as cluster:
        spread = riskcheck.audit(suite, model=model, scheduler=cluster.scheduler_address)
    assert marker.exists()
    pd.testing.assert_frame_equal(alone.rows, spread.rows)
    pd.testing.assert_frame_equal(alone.samples, spread.samples)


@pytest.mark.parametrize("scheme", ["tcp://", ""])
def test_a_scheduler_that_cannot_be_reached_keeps_its_password(scheme, free_port, capfd):
    assert main(["run", loans.project(), "--scheduler", f"{scheme}ann:s3cret@127.0.0.1:{free_port}"]) == 3
    printed = capfd.readouterr().err
    assert "no Dask scheduler" in printed and "s3cret" not in printed
