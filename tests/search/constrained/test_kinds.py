"""Each kind of rule, under a tree and a linear model, against brute force."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from riskcheck.attacks.minimal import minimal
from riskcheck.problem.judge import judge
from riskcheck.testing.problems import brute_force
from tests.fixtures.answers import assert_exact
from tests.fixtures.audits import problem_for
from tests.fixtures.threats import FORMS, restated

LOCKED = {"change": "never"}
FEATURES = {
    "a": {"type": "integer"},
    "b": {"type": "integer", "importance": 0.8},
    "net.pay 2": {"type": "number", "step": 0.5, "importance": 1.3},
    "purpose": {"importance": 0.4},
    "grade": {"type": "ordinal", "levels": ["low", "mid", "high"], "importance": 0.9},
    "home": {"type": "category", "one_hot": ["home_own", "home_rent"], **LOCKED},
    "ratio": LOCKED,
    "score": LOCKED,
}


def rule(*constraints, **features):
    return {"constraints": list(constraints), "features": FEATURES | features}


RATIO = {"derived": "a / b", "step": 0.1}
KINDS = {
    "at most": rule("a <= b"),
    "less": rule("a < b + 2"),
    "at least": rule("b - a >= -1"),
    "greater": rule("8 > a * b"),
    "equal": rule("a + b == total"),
    "equal, all free": rule("a + b == total", total={"type": "integer", "importance": 0.5}),
    "unequal": rule("a != b", "a != 5"),
    "quotient through zero": rule("a / (b - 2) <= 1.5"),
    "zero over zero": rule("not a / b > 2"),
    "power": rule("(a - 2) ** 2 <= 4 + b"),
    "negative power": rule("a ** -2 >= 0.06"),
    "variable power": rule("1.5 ** a <= 2 + b ** 0.5"),
    "min": rule("min(a, 6 - b) <= 3"),
    "max": rule("max(a, b, 2) <= 4"),
    "abs": rule("abs(a - b) <= 2"),
    "log": rule("log(b) >= log(a) - 0.5"),
    "and": rule("a <= 4 and b >= 2"),
    "or": rule("a <= 3 or b >= 4"),
    "not": rule("not (a > 3 and b < 3)"),
    "in": rule("a in [0, 1, 2, 6]"),
    "not in": rule("b not in [0, 1, a]"),
    "chain": rule("1 <= b <= a + 1 <= 6 - `net.pay 2`"),
    "backticks": rule("`net.pay 2` + a <= 5"),
    "category": rule("purpose != 'house' or a <= 2", "purpose == 'house' or b >= 1"),
    "category in": rule("purpose in ['car', 'other'] or grade == 'low'"),
    "ordinal": rule("grade <= 'mid' or b >= a"),
    "one_hot": rule("home != 'own' or a <= 3", home=FEATURES["home"] | {"change": "any", "importance": 0.2}),
    "dummy": rule("a + 3 * home_own <= 5", home=FEATURES["home"] | {"change": "any", "importance": 0.2}),
    "values": rule(a={"values": [0, 2, 6]}),
    "pattern": {"features": {name: spec for name, spec in FEATURES.items() if name != "b"} | {"[ab]": LOCKED}},
    "where": rule() | {"data": {"where": "purpose == 'car' and total > 4"}},
    "optional": rule(b={"type": "integer", "optional": True, "importance": 0.2}),
    "optional in a constraint": rule("a <= b", b={"type": "integer", "optional": True, "importance": 0.3}),
    "derived": rule(ratio=RATIO),
    "derived, not rounded": rule(ratio={"derived": "a / b", "step": 0}),
    "derived from an optional": rule(ratio=RATIO, b={"type": "integer", "optional": True, "importance": 0.3}),
    "derived in a constraint": rule("ratio <= 1.5", ratio=RATIO),
    "derived, stored otherwise": rule(ratio={"derived": "a / (b + 2)", "step": 0.25}),
    "derived from derived": rule(ratio=RATIO, score={"derived": "min(ratio, 2) + (purpose == 'car')"}),
    "derived, not read": rule("total <= 6", total={"derived": "a + b"}),
}


@cache
def table():
    random, rows = np.random.default_rng(0), 600
    a, b = random.integers(0, 7, rows), np.where(random.random(rows) < 0.1, np.nan, random.integers(0, 6, rows))
    own, purpose = random.integers(2, size=rows), random.choice(["car", "house", "other"], rows)
    ratio = (a / np.where(b == 0, 0.5, b)).round(1)
    columns = {"a": a, "b": b, "net.pay 2": random.integers(0, 4, rows) / 2, "purpose": purpose}
    columns |= {"grade": random.choice(["low", "mid", "high"], rows), "home_own": own, "home_rent": 1 - own}
    return pd.DataFrame(columns | {"ratio": ratio, "score": np.minimum(ratio, 2) + (purpose == "car"), "total": a + b})


@cache
def model(kind):
    rows = table().drop(columns="total")
    score = rows["a"] / 2 - rows["b"].fillna(-1) / 2 + rows["net.pay 2"] + rows["score"].fillna(1) + rows["home_own"]
    score += (
        2 * (rows["purpose"] == "house") + (rows["grade"] == "high") + np.random.default_rng(1).normal(size=len(rows))
    )
    numbers = "passthrough" if kind == "trees" else SimpleImputer(strategy="constant", fill_value=-1)
    columns = make_column_transformer((OneHotEncoder(sparse_output=False), ["purpose", "grade"]), remainder=numbers)
    last = (
        HistGradientBoostingClassifier(max_iter=20, max_depth=3, learning_rate=0.3)
        if kind == "trees"
        else LogisticRegression(max_iter=500)
    )
    return make_pipeline(columns, last).fit(rows, 1 * (score > 5))


@cache
def unruled_edits(kind):
    problem = problem_for(model(kind), table(), goal="any", **rule())
    return problem.space.decode(minimal(problem).rows).assign(total=table()["total"])


@cache
def problem_and_optimum(kind, name, norm=2):
    """On eight rows, by choice those whose best edit the rule forbids."""
    problem = problem_for(model(kind), table(), goal="any", norm=norm, **KINDS[name])
    edits = problem.space.encode(unruled_edits(kind))[problem.positions]
    allowed = problem.space.legal(problem.rows, problem.space.derive(problem.rows, edits))
    assert not (problem.space.constraints and allowed.all()), "the rule changes nothing"
    problem = problem[np.argsort(allowed, kind="stable")[:8]]
    return problem, brute_force(problem)


@pytest.mark.parametrize("kind", ["trees", "linear"])
@pytest.mark.parametrize("name", KINDS)
def test_the_search_is_exact_under_each_kind_of_rule(kind, name):
    assert_exact(*problem_and_optimum(kind, name))


@pytest.mark.parametrize("kind", ["trees", "linear"])
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    "name", ["at most", "equal, all free", "category", "ordinal", "derived from an optional", "derived from derived"]
)
def test_tolerances_costs_and_max_fields_under_rules(kind, form, name):
    purposes = {"purpose": {"type": "category", "levels": ["car", "house", "other"]}}
    keys = KINDS[name] | restated(KINDS[name]["features"] | purposes, form, np.random.default_rng(len(name)))
    problem = problem_for(model(kind), table(), goal="any", budget=1, **keys)[:8]
    assert_exact(problem, brute_force(problem))


def test_where_chooses_the_rows():
    problem = problem_for(model("linear"), table(), goal="any", **KINDS["where"])
    assert problem.positions.tolist() == table().query(KINDS["where"]["data"]["where"]).index.tolist()


@pytest.mark.parametrize("kind", ["trees", "linear"])
@pytest.mark.parametrize("norm", [1, "inf"])
@pytest.mark.parametrize("name", ["equal, all free", "category", "derived from an optional"])
def test_the_other_norms(kind, name, norm):
    assert_exact(*problem_and_optimum(kind, name, norm))


@pytest.mark.parametrize("kind", ["trees", "linear"])
@pytest.mark.parametrize("effort", [1e-4, 7e-4])
def test_a_search_cut_short_never_overstates_its_bound(kind, effort):
    problem, optimum = problem_and_optimum(kind, "derived from derived")
    bounds = minimal(replace(problem, effort=effort)).lower_bounds
    assert (bounds <= optimum * (1 + 1e-9)).all()
    assert (bounds < optimum * 0.99).any()


@pytest.mark.parametrize("kind", ["trees", "linear"])
def test_asking_only_about_the_budget_decides_every_row(kind):
    problem, optimum = problem_and_optimum(kind, "derived in a constraint")
    budget = np.sort(optimum)[3]
    proposal = minimal(replace(problem, budget=budget, budget_only=True))
    flips = optimum <= budget + 1e-9
    assert (judge(problem, proposal.rows).within(budget) == flips).all()
    assert ((proposal.lower_bounds > budget + 1e-9) == ~flips).all()
