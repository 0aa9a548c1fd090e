"""Every part of an audit at once, under each way to state a threat."""

import warnings

import numpy as np
import pandas as pd
import pytest
from distributed import LocalCluster

import riskcheck
from riskcheck.cli import main
from riskcheck.plugins import plugin_names
from riskcheck.runner.inputs import prepare
from riskcheck.testing.problems import brute_force
from tests.fixtures.audits import suite

MODELS = """
import numpy as np

def points(table, cut):
    lead = table["income"] / 10 - table["debt"] / 20 + (table["housing"] == "own") + table["load"] / 50 - cut
    return 1 / (1 + np.exp(-lead.to_numpy(float)))

def new():
    return lambda table: points(table, 4)

def old():
    return lambda table: points(table, 3.5)
"""
ATTACKS = [name for name in plugin_names("attacks") if name != "minimal"]
SHARED = {"load": {"derived": "100 * debt / income", "step": 1}}
THREATS = {
    "tolerance": (
        {"income": {"tolerance": "10%"}, "debt": {"tolerance": 5}, "housing": {"tolerance": "any"}},
        {"budget": 1, "max_fields": 2},
    ),
    "cost": (
        {
            "income": {"cost": {"fixed": 5, "per_unit": 2}},
            "debt": {"cost": 0, "max_change": 5},
            "housing": {"cost": {"to": {"own": 20, "rent": 0}}},
        },
        {"budget": 25},
    ),
    "importance": ({"housing": {"importance": 0.2}}, {"budget": 0.25, "max_fields": 1}),
}


def applicants(count, seed):
    random = np.random.default_rng(seed)
    table = pd.DataFrame({"income": random.integers(20, 80, count), "debt": random.integers(0, 60, count)})
    housing = random.choice(["own", "rent", "free"], count)
    return table.assign(housing=housing, load=(100 * table["debt"] / table["income"]).round())


@pytest.fixture(scope="module")
def scheduler():
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "worker_dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=1, threads_per_worker=1, **loopback) as cluster:
        yield cluster.scheduler_address


@pytest.mark.parametrize("form", THREATS)
def test_tuned_attacks_a_baseline_detectors_and_a_cluster_give_a_result_that_verifies(form, scheduler, tmp_path):
    (tmp_path / "models.py").write_text(MODELS)
    applicants(1200, 0).to_csv(tmp_path / "reference.csv", index=False)
    applicants(300, 1).to_csv(tmp_path / "audit.csv", index=False)
    features, threat = THREATS[form]
    model = {"classes": [0, 1], "output": "probabilities", "trust_pickle": True}
    stated = suite(
        effort=0.25,
        threat=threat,
        features=features | SHARED,
        constraints=["debt <= 2 * income"],
        model=model | {"uri": f"python:{tmp_path}/models.py:new"},
        baseline=model | {"uri": f"python:{tmp_path}/models.py:old"},
        data={name: str(tmp_path / f"{name}.csv") for name in ("reference", "audit")},
        attacks={name: {"tune": 2} if name in ("lowprofool", "fgsm", "jsma", "cw") else {} for name in ATTACKS},
        detectors={"use": ["decision_tree", "range_check"], "false_positive_rate": 0.1},
    )
    with warnings.catch_warnings(action="error", category=RuntimeWarning):
        result = riskcheck.audit(stated, out=tmp_path / "out", scheduler=scheduler)
    metrics = result.metrics
    assert result.verdict == "fail"
    assert metrics["flip_rate"] == pytest.approx(flip_rate_by_brute_force(stated))
    assert all(0 < metrics[f"{name}.flip_rate"] <= metrics["flip_rate"] for name in ATTACKS)
    assert metrics["detector.range_check.undetected_flip_rate"] > 0.5 * metrics["flip_rate"]
    assert metrics["baseline.flip_rate"] > 0 and result.remedies
    assert main(["verify", str(tmp_path / "out"), "--trust-pickle"]) == 0


def flip_rate_by_brute_force(stated):
    problem = prepare(stated).candidate.problem
    return np.mean(brute_force(problem) <= problem.max_cost)
