"""Tolerances, costs and `max_fields`, from the suite's text to the result's."""

import numpy as np
import pandas as pd
import pytest
from ruamel.yaml import YAML
from sklearn.tree import DecisionTreeRegressor

import riskcheck
from riskcheck.cli import main
from riskcheck.errors import InputError
from riskcheck.results.reports import wording
from riskcheck.suite import load_suite
from tests.fixtures.audits import audited, problem_for

MODEL = """
import numpy as np

def make():
    def predict(table):
        points = table["income"] / 100 + table["savings"] / 100 + 8 * (table["housing"] == "own") + table["years"]
        return np.asarray(points >= 62, int)
    return predict
"""
HEAD = """name: forms
model: {uri: "python:model.py:make", classes: [refused, repaid], output: labels, trust_pickle: true}
data: {reference: rows.csv, audit: rows.csv}
gates: [flip_rate <= 0.1]
"""
TOLERANCES = """threat: {goal: repaid, max_fields: 2}
features:
  income: {tolerance: 10%, change: increase, max: 9000}
  savings: {tolerance: {percent: 10, at_least: 50}}
  housing: {tolerance: any}
  "*": {change: never}
"""
COSTS = """threat: {goal: repaid, budget: 300}
features:
  income: {cost: {per_unit: 0.5, fixed: 5}, max: 9000}
  savings: {cost: 0}
  housing: {cost: {to: {own: 250}}}
  "*": {change: never}
"""


def applicants():
    random = np.random.default_rng(0)
    columns = {"income": random.integers(20, 60, 40) * 100, "savings": random.integers(0, 20, 40) * 10}
    table = pd.DataFrame(columns | {"housing": random.choice(["own", "rent", "free"], 40), "years": np.arange(40) % 9})
    table.loc[:3, "income"] = 0
    return table


@pytest.fixture
def written(tmp_path):
    (tmp_path / "model.py").write_text(MODEL)
    applicants().to_csv(tmp_path / "rows.csv", index=False)

    def write(threat):
        (tmp_path / "suite.yaml").write_text(HEAD + threat)
        return tmp_path / "suite.yaml"

    return write


def points(table):
    return table["income"] / 100 + table["savings"] / 100 + 8 * (table["housing"] == "own") + table["years"]


def flips_within_tolerances(table):
    gains = [
        np.floor(table["income"] / 10) / 100,
        (table["savings"] + 50).clip(upper=190) / 100 - table["savings"] / 100,
    ]
    gains.append(8 * (table["housing"] != "own"))
    return points(table) + np.sort(gains, axis=0)[1:].sum(axis=0) >= 62


def flips_for_300(table):
    by_housing = np.where(table["housing"] == "own", 0, 8 + 0.9)
    return points(table) + (190 - table["savings"]) / 100 + np.maximum(5.9, by_housing) >= 62


@pytest.mark.parametrize(
    ("threat", "flips", "words"),
    [
        (TOLERANCES, flips_within_tolerances, "within the tolerances, on at most 2 fields"),
        (COSTS, flips_for_300, "for a cost of at most 300"),
    ],
)
def test_an_audit_speaks_the_suites_terms_and_can_be_repeated_and_verified(written, tmp_path, threat, flips, words):
    uri = f"sqlite:///{tmp_path}/runs.db"
    result = riskcheck.audit(written(threat), out=tmp_path / "out", tracking_uri=uri)
    table = applicants()
    assert result.metrics["flip_rate"] == pytest.approx(flips(table)[points(table) < 62].mean())
    assert words in wording.headline(result)
    assert "mportance" not in (tmp_path / "out" / "report.html").read_text()
    again = riskcheck.audit(tmp_path / "out" / "suite.yaml", tracking_uri=uri)
    assert (again.hashes["threat"], again.metrics["flip_rate"]) == (
        result.hashes["threat"],
        result.metrics["flip_rate"],
    )
    assert main(["verify", str(tmp_path / "out"), "--trust-pickle"]) == 0


def test_check_gives_the_share_of_rows_that_a_percentage_freezes(written, capsys):
    assert main(["check", str(written(TOLERANCES))]) == 0
    refused = applicants()[points(applicants()) < 62]
    shown = capsys.readouterr().out
    assert f"up to +10% of its value; frozen at 0 in {(refused['income'] == 0).mean():.1%} of rows" in shown
    assert "up to ±10% of its value, or ±50 if that is more" in shown


@pytest.mark.parametrize(
    ("threat", "old", "new", "message"),
    [
        (TOLERANCES, "tolerance: any", "cost: 5", r":9: features.housing.cost: .*do not mix"),
        (TOLERANCES, "tolerance: any", "importance: 1", r":9: features.housing.importance: .*do not mix"),
        (TOLERANCES, "max: 9000", "scale: 100", r":7: features.income.scale: .*do not mix"),
        (TOLERANCES, "max_fields: 2", "norm: 2", r":5: threat.norm: .*do not mix"),
        (TOLERANCES, "features:", "importance: uniform\nfeatures:", r":6: importance: .*do not mix"),
        (TOLERANCES, '"*": {change: never}', "", r"give `years` a `tolerance`, or `change: never`"),
        (TOLERANCES, "change: increase", "change: never", r":7: features.income.tolerance: `income` is locked"),
        (TOLERANCES, "tolerance: any", "tolerance: 1", r":9: .*has no distances"),
        (TOLERANCES, "10%", "0", r":7: features.income.tolerance: expected an amount above 0"),
        (TOLERANCES, "10%", "-10%", r":7: features.income.tolerance.*greater than 0"),
        (TOLERANCES, "10%", "yes", r":7: features.income.tolerance: expected an amount above 0"),
        (TOLERANCES, "at_least", "atleast", r":8: .*Did you mean `at_least`"),
        (TOLERANCES, "max_fields: 2", "max_fields: 0", r":5: threat.max_fields"),
        (COSTS, ", budget: 300", "", r":5: threat.budget: this key is required"),
        (COSTS, "cost: 0", "cost: -1", r":8: features.savings.cost: expected an amount of 0 or more"),
        (COSTS, "cost: 0", "cost: {}", r":8: features.savings.cost: expected an amount"),
        (COSTS, "cost: 0", "cost: {to: {10: 1}}", r":8: .*`to` prices levels"),
        (COSTS, "per_unit", "perunit", r":7: .*Did you mean `per_unit`"),
        (COSTS, "own: 250", "owns: 250", r":9: .*no level `owns`. Did you mean `own`"),
        (COSTS, "to: {own: 250}", "per_unit: 1", r":9: .*has no units"),
    ],
)
def test_a_threat_with_no_clear_meaning_is_bad_input_at_its_line(written, threat, old, new, message):
    with pytest.raises(InputError, match=message):
        riskcheck.audit(written(threat.replace(old, new)))


@pytest.mark.parametrize(
    ("entries", "edit", "cost"),
    [
        ("{a: {tolerance: 10%}, b: {tolerance: 4}, c: {tolerance: any}}", [-180, 11, 1], 1),
        ("{a: {tolerance: 10%}, b: {tolerance: 4}, c: {tolerance: any}}", [-200, 20, 1], 2.5),
        ("{a: {tolerance: {percent: 10, at_least: 50}}, b: {tolerance: 4}, c: {tolerance: any}}", [-175, 10, 0], 0.5),
        ("{a: {tolerance: 1, optional: true}, b: {tolerance: 4}, c: {tolerance: any}}", [np.nan, 10, 0], 1),
        ("{a: {cost: {fixed: 5, per_unit: 0.5}}, b: {cost: 20}, c: {cost: {to: {y: 7}}}}", [-190, 30, 1], 37),
        ("{a: {cost: {fixed: 5, per_unit: 9}, optional: true}, b: {cost: 20}, c: {cost: 0}}", [np.nan, 10, 2], 5),
        ("{a: {cost: 1}, b: {cost: 1}, c: {cost: {to: {y: 7}}}}", [-200, 10, 2], np.inf),
    ],
)
def test_what_an_edit_costs(entries, edit, cost):
    table = pd.DataFrame({"a": [-200, *range(20)], "b": range(10, 31), "c": list("xyz") * 7})
    features = YAML(typ="safe").load(entries)
    problem = problem_for(lambda rows: 1 * (rows["b"] > 25), table, spec={"output": "labels"}, features=features)
    row, edit = problem.rows[0], np.array(edit, float)
    assert problem.space.perceptibility(row, edit) == pytest.approx(cost)
    assert problem.space.legal(row, edit) == (cost < np.inf)


@pytest.mark.parametrize("count", [8, 60], ids=["few values", "a grid"])
@pytest.mark.parametrize(
    ("dtype", "entry", "budget"),
    [
        ("float32", {"tolerance": 0.1}, 1),
        ("float32", {"cost": {"per_unit": 300}}, 30),
        ("float64", {"cost": {"per_unit": 7e9}}, 7e8),
    ],
)
def test_an_edit_exactly_at_the_limit_is_a_flip(count, dtype, entry, budget):
    steps = np.arange(count)
    table = pd.DataFrame({"ratio": (steps / 10).astype(dtype)})
    model = DecisionTreeRegressor().fit(table, steps)
    result = audited(
        model, table[1:], table, features={"ratio": entry}, goal="lower", budget=budget, threat={"gain": 1}
    )
    assert result.metrics["flip_rate"] == 1


def test_a_child_may_lock_a_field_but_not_give_a_tolerance_to_one_left_locked(written, tmp_path):
    written(TOLERANCES + "  years: {change: never}\n")
    child = tmp_path / "child.yaml"
    child.write_text("name: child\nextends: suite.yaml\nfeatures:\n  housing: {change: never}\n")
    assert load_suite(child).features["housing"].stated == {"change"}
    child.write_text("name: child\nextends: suite.yaml\nfeatures:\n  years: {tolerance: 2}\n")
    with pytest.raises(InputError, match=r"child.yaml:4: features.years.tolerance: `years` is locked"):
        load_suite(child)


def test_a_pattern_outranks_the_one_for_the_rest():
    table = pd.DataFrame({"bureau_a": range(20), "bureau_b": range(20), "age": range(20)})
    features = {"*": {"change": "never"}, "bureau_*": {"tolerance": 2}}
    problem = problem_for(lambda rows: 1 * (rows["age"] > 9), table, spec={"output": "labels"}, features=features)
    assert problem.space.changeable.tolist() == [True, True, False]
