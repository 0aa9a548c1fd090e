"""Linear models and scorecards, against closed forms and brute force."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize
from scipy.special import softmax
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, KBinsDiscretizer, OneHotEncoder, StandardScaler

from riskcheck.attacks.minimal import minimal
from riskcheck.problem.judge import judge
from riskcheck.testing.problems import brute_force
from tests.fixtures.answers import assert_exact
from tests.fixtures.audits import problem_for
from tests.fixtures.estimators import linear
from tests.fixtures.threats import FORMS, restated

NORMS = [1, 2, "inf"]


def normal_table(columns, rows=60, seed=0):
    return pd.DataFrame(np.random.default_rng(seed).normal(size=(rows, len(columns))), columns=list(columns))


def unbounded(columns, **more):
    return {name: {"type": "number", "step": 0, "min": -50, "max": 50, "scale": 1, **more} for name in columns}


@pytest.mark.parametrize(("norm", "dual"), [(1, np.inf), (2, 2), ("inf", 1)])
@pytest.mark.quick
def test_continuous_features_match_the_distance_to_a_plane(norm, dual):
    table, weights, importances = normal_table("abcd"), np.array([1.5, -0.7, 0.2, 0.0]), np.array([1, 0.3, 0.5, 2])
    features = {
        name: spec | {"importance": i} for (name, spec), i in zip(unbounded("abcd").items(), importances, strict=True)
    }
    problem = problem_for(linear(table, weights, -3), table, features=features, norm=norm)
    assert_exact(problem, (3 - problem.rows @ weights) / np.linalg.norm(weights / importances, dual))


@pytest.mark.parametrize("norm", NORMS)
def test_a_search_within_the_budget_proves_nothing_beyond_it(norm):
    table = pd.DataFrame({"a": [0, 5, 9]})
    problem = problem_for(linear(table, [1], -7.5), table, features={"a": {"scale": 1}}, norm=norm, budget=0.5)
    bounds = minimal(replace(problem, budget_only=True)).lower_bounds
    assert ((bounds > 0.5 + 1e-9) & (bounds <= 9)).all()


@pytest.mark.parametrize("budget_only", [False, True])
def test_a_flip_at_exactly_the_budget_is_found_under_the_largest_move(budget_only):
    table = pd.DataFrame({"a": np.linspace(-0.2, 0.2, 20), "flag": [0] * 19 + [1]})
    features = unbounded("a") | {"flag": {"importance": 0.3, "scale": 1}}
    model = linear(table, [1, 5], -5)
    problem = problem_for(model, table, features=features, constraints=["a <= 9"], norm="inf", budget=0.3)
    problem = replace(problem, budget_only=budget_only)
    assert judge(problem, minimal(problem).rows).within(0.3).all()


def mixed_table(rows=300):
    random = np.random.default_rng(1)
    return pd.DataFrame(
        {
            "count": random.integers(0, 9, rows),
            "amount": random.integers(1, 40, rows) * 25.0 + 10 * (random.random(rows) < 0.2),
            "term": random.choice([12, 36, 60], rows),
            "age": np.where(random.random(rows) < 0.2, np.nan, random.integers(20, 26, rows)),
            "purpose": random.choice(["car", "house", "other"], rows),
        }
    )


MIXED = {
    "count": {"type": "integer", "max_change": 3},
    "amount": {"type": "number", "step": 100, "min": 100, "max": 1000, "importance": 1.7},
    "term": {"values": [12, 36, 60], "change": "increase", "importance": 0.6},
    "age": {"type": "integer", "optional": True, "importance": 0.45},
    "purpose": {"importance": 0.35},
}
NUMBERS = {
    "scaled": StandardScaler,
    "logged": lambda: FunctionTransformer(np.log1p),
    "binned": lambda: KBinsDiscretizer(3, strategy="uniform"),
}


def mixed_model(table, numbers, classes):
    random = np.random.default_rng(2)
    score = (
        table["count"] / 3
        - table["amount"] / 400
        + table["term"] / 30
        + (table["purpose"] == "car")
        + table["age"].isna()
    )
    labels = pd.qcut(score + random.normal(size=len(table)), classes, labels=False)
    labels = np.where((classes > 2) & (table["age"] > 23), random.integers(classes, size=len(table)), labels)
    columns = make_column_transformer(
        (NUMBERS[numbers](), ["count", "amount", "term"]),
        (SimpleImputer(strategy="constant", fill_value=15), ["age"]),
        (OneHotEncoder(), ["purpose"]),
    )
    return make_pipeline(columns, LogisticRegression(max_iter=2000)).fit(table, labels)


@pytest.mark.parametrize("norm", NORMS)
@pytest.mark.parametrize("numbers", NUMBERS)
@pytest.mark.parametrize(
    ("classes", "goal", "threshold"),
    [(2, 1, None), (2, "any", {1: 0.8}), (3, "any", None), (4, 1, None), (3, 2, {2: 0.6}), (3, 1, {0: 0.15})],
)
def test_discrete_features_match_brute_force(norm, numbers, classes, goal, threshold):
    table = mixed_table()
    spec = {"threshold": threshold} if threshold else {}
    problem = problem_for(mixed_model(table, numbers, classes), table, spec=spec, features=MIXED, norm=norm, goal=goal)[
        :6
    ]
    assert_exact(problem, brute_force(problem))


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("numbers", NUMBERS)
def test_tolerances_costs_and_max_fields_match_brute_force(numbers, form, seed):
    table, random = mixed_table(), np.random.default_rng([seed, len(numbers)])
    features = MIXED | {"purpose": {"type": "category", "levels": ["car", "house", "other"], "optional": False}}
    features["term"] = [MIXED["term"], {"type": "ordinal", "levels": [12, 36, 60]}][seed % 2]
    keys = restated(features, form, random) | {"norm": NORMS[seed % 3], "goal": "any", "budget": 1}
    problem = problem_for(mixed_model(table, numbers, classes=2 + seed // 4), table, **keys)[:8]
    assert_exact(problem, brute_force(problem))


@pytest.mark.parametrize("most", [1, 2, 4])
def test_percentages_on_a_few_fields_match_the_closed_form(most):
    table, weights = normal_table("abcd"), np.array([1.5, -0.7, 0.2, 0.4])
    features = {name: {"step": 0, "min": -1e4, "max": 1e4, "tolerance": "10%"} for name in table}
    problem = problem_for(linear(table, weights, -3), table, features=features, budget=1, threat={"max_fields": most})
    gains = np.sort(np.abs(0.1 * problem.rows * weights))[:, -most:].sum(axis=1)  # from a multiple of 1
    assert_exact(problem, (3 - problem.rows @ weights) / gains)


def test_fixed_costs_on_continuous_fields_match_the_closed_form():
    table, weights = normal_table("abc"), np.array([1.5, -0.7, 0.2])
    fixed, per_unit = np.array([9, 2, 0]), np.array([1, 2, 1.5])
    costs = ({"fixed": float(a), "per_unit": float(b)} for a, b in zip(fixed, per_unit, strict=True))
    features = {name: {"step": 0, "min": -99, "max": 99, "cost": cost} for name, cost in zip(table, costs, strict=True)}
    problem = problem_for(linear(table, weights, -3), table, features=features, budget=5)
    alone = fixed + per_unit * (3 - problem.rows @ weights)[:, None] / np.abs(weights)
    assert_exact(problem, alone.min(axis=1))


@pytest.mark.parametrize("goal", [0, 1])
def test_a_logarithm_of_continuous_features_matches_a_scan_of_the_boundary(goal):
    table = np.exp(normal_table("ab", 200) / 2)
    model = make_pipeline(FunctionTransformer(np.log).fit(table), linear(table, [2.0, 1.0], 0))
    problem = problem_for(model, table, features=unbounded("ab", min=0.05, max=20), goal=goal)
    problem = problem[np.abs(np.log(problem.rows) @ [2, 1]) > 0.5][:20]
    a = np.geomspace(0.23, 4.4, 200_000)
    assert_exact(problem, np.array([np.hypot(a - x, a**-2 - y).min() for x, y in problem.rows]))


@pytest.mark.parametrize("threshold", [None, {1: 0.6}, {0: 0.1}])
def test_several_classes_on_continuous_features_match_a_general_optimiser(threshold):
    table, random = normal_table("abc"), np.random.default_rng(3)
    model = linear(table, weights := random.normal(size=(3, 3)), np.zeros(3))
    spec = {"threshold": threshold} if threshold else {}
    problem = problem_for(model, table, spec=spec, features=unbounded("abc"))[:4]

    def leads(row):
        shares = softmax(weights @ row)
        if not threshold:
            return shares[1] - shares[[0, 2]]
        return np.array(
            [shares[1] - threshold[1]] if 1 in threshold else [threshold[0] - shares[0], shares[1] - shares[2]]
        )

    def distance(row):
        rules = {"type": "ineq", "fun": leads}
        runs = [
            minimize(lambda x: ((x - row) ** 2).sum(), start, constraints=rules, tol=1e-12)
            for start in random.normal(size=(3, 3))
        ]
        return min(run.fun for run in runs if leads(run.x).min() > -1e-8) ** 0.5

    assert_exact(problem, np.array([distance(row) for row in problem.rows]))


def many_integers(effort, norm):
    random = np.random.default_rng(4)
    table = pd.DataFrame(random.integers(0, 30, (60, 25)), columns=[f"x{i}" for i in range(25)])
    weights = random.uniform(0.08, 0.12, 25)
    return problem_for(linear(table, weights, -15 * weights.sum() - 3), table, norm=norm, effort=effort)[:10]


@pytest.mark.parametrize("norm", [1, 2])
def test_a_search_cut_short_brackets_the_optimum(norm):
    full, short = many_integers(1, norm), many_integers(1e-5, norm)
    optimum, proposal = judge(full, minimal(full).rows).perceptibility, minimal(short)
    found = judge(short, proposal.rows).perceptibility
    assert np.isfinite(optimum).all()
    assert (proposal.lower_bounds <= optimum).all()
    assert (proposal.lower_bounds < found * 0.9999).any()


@pytest.mark.parametrize("threshold", [None, {0: 0.5}])
def test_a_lead_of_billions_over_one_rival_may_be_spent(threshold):
    # As in a model fitted on unscaled amounts. Class 1 wins from 6 on, while its lead over class 2 falls.
    table = pd.DataFrame({"a": [0, 3, 9]})
    model = linear(table, [[0], [1e9], [2e9]], [0, -5.5e9, -14e9])
    spec = {"threshold": threshold} if threshold else {}
    problem = problem_for(model, table, spec=spec, features={"a": {"type": "integer", "scale": 1}})
    assert_exact(problem, [6, 3, 1])


def test_a_rival_far_behind_may_fall_further():
    table = pd.DataFrame({"a": [0, 9]})
    model, features = linear(table, [[0], [1], [-1e6]], [0, -5.5, -3]), {"a": {"type": "integer", "scale": 1}}
    assert_exact(problem_for(model, table, spec={"threshold": {0: 0.5}}, budget=7, features=features), [6])


@pytest.mark.parametrize("goal", [0, 1])
def test_curved_terms_under_a_cut_off_and_a_constraint_are_solved_without_the_pipeline(goal):
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.integers(1, 30, (400, 3)), columns=list("abc"))
    labels = (np.log(table) @ [[2, 0, -1], [-1, 2, 0], [0, -1, 2]] + random.gumbel(size=(400, 3))).idxmax(axis=1)
    model = make_pipeline(FunctionTransformer(np.log), LogisticRegression()).fit(table, labels)
    features = {"c": {"max_change": 4}}
    keys = {"goal": goal, "spec": {"threshold": {0: 0.3}}, "features": features, "constraints": ["a + b <= 2 * c + 9"]}
    problem = problem_for(model, table, **keys)[:8]
    assert_exact(problem, brute_force(problem))
    calls = []
    model[0].func = lambda columns: calls.append(len(columns)) or np.log(columns)
    minimal(problem)
    assert 0 < len(calls) < 40
