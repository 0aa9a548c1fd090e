"""A pass covers every field, or a person has said why not."""

import itertools
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from ruamel.yaml import YAML
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier

import riskcheck
from riskcheck.attacks.campaign import run_campaign
from riskcheck.cli import main
from riskcheck.evaluation.coverage import frozen_flips
from riskcheck.problem.parallel import run_locally
from riskcheck.process.progress import Progress
from riskcheck.results.reports.markdown import render_summary
from riskcheck.runner.inputs import prepare
from riskcheck.runner.plan import make_plan
from tests.fixtures.audits import audited, suite
from tests.fixtures.incomes import UNIT, boosted, incomes

FLAGS = pd.DataFrame(
    itertools.product(range(50), (0, 1), (0, 1), (0, 1)), columns=["income", "owner", "insured", "idle"]
)
BOTH = FLAGS["owner"] & FLAGS["insured"]
NEITHER = FLAGS.query("owner + insured == 0")
TREE = DecisionTreeClassifier().fit(FLAGS, BOTH)


@pytest.mark.parametrize(
    "model", [TREE, TREE.predict, LogisticRegression().fit(FLAGS, BOTH)], ids=["tree", "labels", "linear"]
)
@pytest.mark.parametrize("gate", ["flip_rate <= 0.1", "median_perceptibility >= 0.1", "proved_safe_rate >= 0.5"])
@pytest.mark.quick
def test_two_flags_that_flip_only_together(model, gate):
    if gate.startswith("proved") and callable(model):
        gate = "flip_rate < 0.5"
    result = audited(model, NEITHER, FLAGS, gates=[gate])
    assert (result.verdict, result.metrics["flip_rate"]) == ("inconclusive", 0)
    assert "`owner`, `insured` out of" in result.gates[0].reason


@pytest.mark.parametrize("statement", [{"change": "never"}, {"importance": 1}])
def test_a_statement_settles_it(statement):
    result = audited(TREE, NEITHER, FLAGS, features={"owner": statement})
    assert result.passed and ("**Locked, so not tested:** `owner`" in render_summary(result)) == ("change" in statement)


def test_a_detector_or_a_baseline_does_not_hide_them():
    Path("watch.py").write_text("def load(): return lambda rows: rows['income'] > 1000")
    keys = {"detectors": {"use": ["python:watch.py:load"]}, "gates": ["detector.load.undetected_flip_rate <= 0.1"]}
    assert "inferred importance" in audited(TREE, NEITHER, FLAGS, **keys).gates[0].reason
    sturdy, gates = DecisionTreeClassifier().fit(FLAGS, FLAGS["income"] > 48), ["flip_rate_increase <= 0.1"]
    assert audited(TREE, NEITHER, FLAGS, baseline=sturdy, gates=gates).verdict == "inconclusive"
    assert audited(TREE, NEITHER, FLAGS, baseline=TREE, gates=gates).passed


@settings(max_examples=25)
@given(st.integers(0, 999), st.sampled_from(["tree", "linear"]))
def test_the_least_changes_are_searched_as_brute_force_would(seed, kind):
    random = np.random.default_rng(seed)
    grids = {"uneven": [0, 1, 2, 40, 100], "late": range(5), "rising": range(4), "stated": range(3)}
    table = pd.DataFrame({name: random.choice(grid, 200) for name, grid in grids.items()})
    risk = (table / table.max()) @ random.normal(size=4) + random.normal(0, 0.2, 200)
    model = DecisionTreeClassifier(max_depth=5) if kind == "tree" else LogisticRegression(max_iter=999)
    model.fit(table, risk > risk.quantile(0.7))
    features = {"uneven": {"scale": 100}, "rising": {"change": "increase"}, "stated": {"importance": 1}}
    setup = prepare(suite(features=features), model=model, audit=table, reference=table)
    findings = run_campaign(setup.candidate, None, make_plan(setup).attacks, run_locally, Progress())

    def options(name, value):
        grid = list(grids[name])
        near = grid[max(grid.index(value) - (name != "rising"), 0) : grid.index(value) + 2]
        return [value] if name == "stated" or (name == "uneven" and value <= 2) else near

    expected = [
        row
        for row in findings.problem.positions[~findings.flipped]
        if model.predict(
            pd.DataFrame(itertools.product(*map(options, grids, table.iloc[row])), columns=list(grids))
        ).any()
    ]
    assert frozen_flips(findings).positions.tolist() == expected


def blanks():
    """Approved from an income of 90, or with `debt` left blank."""
    table = incomes().assign(debt=np.where(np.arange(1000) % 7, np.arange(1000) % 40, np.nan))
    return boosted().fit(table, (table["income"] >= 90) | table["debt"].isna()), table


@pytest.mark.parametrize(
    ("statement", "verdict"),
    [({}, "inconclusive"), ({"optional": False}, "pass"), ({"optional": True}, "pass"), ({"change": "never"}, "pass")],
)
def test_a_blank_that_real_rows_show_must_be_ruled_on(statement, verdict):
    model, table = blanks()
    result = audited(model, table.dropna(), table, budget=0.02, features={"income": UNIT, "debt": UNIT | statement})
    assert result.verdict == verdict and ("leave `debt` blank" in result.gates[0].reason) == (not statement)


def test_any_other_blank_that_flips_many_rows_is_reported():
    model, table = blanks()
    result = audited(model, table.dropna(), budget=0.02, features={"*": UNIT})
    assert result.passed
    assert "blank flips this share of 500 rows:** `income` 100.0%, `debt` 100.0%" in render_summary(result)


def test_nothing_turns_an_inference_into_a_statement(capsys):
    model, table = blanks()
    model.save_model("model.ubj")
    table.assign(y=model.predict(table)).to_csv("table.csv", index=False)
    assert main(["init", "--model", "model.ubj", "--data", "table.csv", "--label", "y", "--goal", "1"]) == 0
    assert "Some rows leave it blank" in Path("suite.yaml").read_text()
    drafted = YAML(typ="safe").load(Path("suite.yaml"))
    assert not any({"importance", "optional"} & set(entry) for entry in drafted["features"].values())
    first = riskcheck.audit(drafted | {"threat": {"goal": 1, "budget": 0.01}}, out="out")
    again = riskcheck.audit("out/suite.yaml")
    assert first.verdict == again.verdict == "inconclusive" and first.gates[0].reason == again.gates[0].reason
    assert main(["verify", "out"]) == 0
    drafted["features"]["debt"] |= {"optional": False, "importance": drafted["features"]["debt"]["inferred_importance"]}
    settled = riskcheck.audit(drafted | {"threat": {"goal": 1, "budget": 0.01}})
    assert settled.passed and settled.hashes["threat"] == first.hashes["threat"]


@pytest.mark.parametrize("stated", [{"max": 20}, {"min": 0, "max": 20}])
def test_stated_bounds_outrank_the_few_values_seen(stated):
    grid = pd.DataFrame({"n": range(21)})
    model = DecisionTreeClassifier().fit(grid, grid["n"] >= 6)
    assert audited(model, grid % 5, features={"n": UNIT | stated}).metrics["flip_rate"] == 1
