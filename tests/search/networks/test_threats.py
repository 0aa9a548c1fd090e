"""Bounds under tolerances, costs and `max_fields`, held to brute force."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

from riskcheck.search.networks.verify.bounds import lower_bounds
from riskcheck.testing.problems import brute_force
from tests.fixtures.audits import problem_for
from tests.fixtures.networks import linear, numbers, random_network
from tests.fixtures.threats import FORMS, restated
from tests.search.networks.test_minimal import FEATURES, as_indices, mixed_table


def random_problem(form, seed):
    table = mixed_table(seed, rows=8)
    features = FEATURES
    if seed % 2:
        table.loc[[1, 2], "amount"] = np.nan
        features = FEATURES | {"amount": FEATURES["amount"] | {"optional": True}}
        bend = FunctionTransformer(np.log1p if seed % 4 == 1 else None)
        amounts = make_pipeline(SimpleImputer(add_indicator=True), bend, StandardScaler())
        steps = make_column_transformer((amounts, ["count", "amount", "term"]), (OneHotEncoder(), ["grade", "home"]))
        model = make_pipeline(steps, random_network(steps.fit_transform(table), seed=seed))
    else:
        model = random_network(as_indices(table), classes=2 + seed % 3, seed=seed)
    keys = restated(features, form, np.random.default_rng(seed))
    norm = {"norm": [1, 2, "inf"][seed % 3]} if form == "importance" else {}
    return problem_for(model, table, goal="any", **keys, **norm)


def test_a_huge_budget_is_proved_as_a_small_one_is():
    table = numbers(rows=8)
    model = random_network(table)

    def safe(unit):
        features = {"*": {"cost": {"per_unit": unit}}}
        problem = replace(problem_for(model, table, goal="any", features=features, budget=unit / 20), budget_only=True)
        return (proved(problem, np.full(len(problem), np.inf)) > problem.max_cost).tolist()

    assert any(safe(1)) and safe(1e10) == safe(1)


def proved(problem, costs):
    return lower_bounds(problem, *problem.victim.layers(), costs).lower_bounds


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("seed", range(8))
def test_no_bound_reaches_the_least_flip(form, seed):
    problem = random_problem(form, seed)
    least = brute_force(problem)
    unaided = proved(replace(problem, effort=0.1), np.full(len(problem), np.inf))
    assert ((unaided < least) | (unaided == 0) | np.isinf(least)).all()
    for index in np.flatnonzero(np.isfinite(least)):
        row = replace(problem[[index]], budget=least[index], budget_only=True, effort=0.1)
        assert proved(row, np.array([np.inf])) == 0


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("seed", range(8))
def test_a_budget_just_short_of_the_least_flip_is_proved(form, seed):
    problem = random_problem(form, seed)
    least = brute_force(problem)
    undecided = 0  # a row within rounding of the boundary cannot be proved safe
    for index in np.flatnonzero(least > 0):
        row = replace(problem[[index]], budget=min(0.9 * least[index], 1000), budget_only=True, effort=0.1)
        undecided += proved(row, np.array([np.inf])).item() < row.budget
    assert undecided <= 1


def test_a_fixed_cost_is_not_paid_in_part():
    table = numbers(rows=1, width=30) * 0
    features = {"*": {"type": "number", "step": 0, "min": -1, "max": 1, "cost": {"fixed": 10, "per_unit": 1}}}
    problem = problem_for(linear([[1] * 30], [-2.5]), table, features=features, budget=29.9)
    assert proved(replace(problem, budget_only=True, effort=1e-6), np.array([32.5])) > 29.9  # with no branching


def test_a_row_that_needs_more_fields_than_it_may_change_has_no_flip():
    features = {"*": {"type": "number", "step": 0, "min": -1, "max": 1, "tolerance": 0.5}}
    keys = {"features": features, "budget": 1, "threat": {"max_fields": 2}}
    problem = problem_for(linear([[1] * 30], [-2.5]), numbers(rows=1, width=30) * 0, **keys)
    assert proved(problem, np.array([np.inf])) == np.inf
