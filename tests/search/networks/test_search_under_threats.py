"""The search along the gradients under tolerances, costs and `max_fields`, with no proof or black box to help it."""

import warnings

import numpy as np
import pandas as pd
import pytest

from riskcheck.problem.judge import judge
from riskcheck.search.networks.attack.flips import search_flips
from riskcheck.testing.problems import brute_force
from tests.fixtures.audits import problem_for
from tests.fixtures.networks import linear, random_network
from tests.fixtures.threats import FORMS, restated
from tests.search.networks.test_minimal import FEATURES, as_indices, mixed_table
from tests.search.networks.test_threats import random_problem

WEIGHTS = np.linspace(1, 3, 12)
NUMBER = {"type": "number", "step": 0, "min": 0, "max": 20}


def least(problem):
    with warnings.catch_warnings(action="error", category=RuntimeWarning):
        return judge(problem, search_flips(problem, problem.victim.network()).rows).perceptibility


def weighted_sum(features, **threat):
    """Twelve numbers between 5 and 10, and by how much each row's weighted sum must rise."""
    table = pd.DataFrame(np.random.default_rng(0).uniform(5, 10, (8, 12))).add_prefix("x")
    problem = problem_for(linear([WEIGHTS / 10], [-22]), table, features=features, threat=threat)
    return problem, 220 - problem.rows @ WEIGHTS


def share_at_the_least(problems):
    return np.mean(np.concatenate([np.isclose(least(each), brute_force(each), rtol=0.01) for each in problems]))


@pytest.mark.parametrize("form", FORMS)
def test_grids_levels_and_gaps_match_brute_force(form):
    assert share_at_the_least(random_problem(form, seed) for seed in range(6)) >= 0.95


@pytest.mark.parametrize("form", FORMS)
def test_constraints_and_derived_features_match_brute_force(form):
    def constrained(seed):
        table = mixed_table(seed, rows=8).eval("load = amount * 12 / term").round(2)
        features = FEATURES | {"load": {"derived": "amount * 12 / term", "step": 0.01}}
        rules = ["load <= count + 1", "term == 12 or amount >= 2", "not (home == 'free' and count > 4)"]
        keys = restated(features, form, np.random.default_rng(seed))
        return problem_for(random_network(as_indices(table), seed=seed), table, constraints=rules, goal="any", **keys)

    assert share_at_the_least(map(constrained, range(4))) >= 0.9


def test_each_row_moves_the_fields_on_which_its_own_percentage_buys_most():
    problem, needed = weighted_sum({"*": NUMBER | {"tolerance": "10%", "max": 99}}, budget=1, max_fields=3)
    gains = np.sort(0.1 * problem.rows * WEIGHTS)[:, -3:]
    assert least(problem) == pytest.approx(needed / gains.sum(axis=1), rel=0.005)


def test_a_fixed_part_is_paid_for_one_field_only():
    problem, needed = weighted_sum({"*": NUMBER | {"cost": {"fixed": 10, "per_unit": 2}, "max": 99}}, budget=30)
    assert least(problem) == pytest.approx(10 + 2 * needed / 3, rel=0.005)


def test_free_fields_go_to_their_ends_before_anything_is_paid():
    features = {"x0": NUMBER | {"cost": 0}, "*": NUMBER | {"cost": {"per_unit": 1}, "max": 99}}
    problem, needed = weighted_sum(features, budget=6)
    assert least(problem) == pytest.approx(np.maximum(needed - (20 - problem.rows[:, 0]), 0) / 3, rel=0.01, abs=0.01)


@pytest.mark.parametrize("seed", range(5))
def test_an_equality_takes_one_of_the_fields(seed):
    table = pd.DataFrame({"a": [50], "b": [50], "c": [50], "total": [100]})
    keys = {"features": {"*": {"type": "integer", "min": 0, "max": 400, "tolerance": 10}}}
    keys |= {"constraints": ["total == a + b"], "threat": {"budget": 1, "max_fields": 2}, "seed": seed}
    assert least(problem_for(linear([[0, 0, 0.05, 0.1]], [-14.45]), table, **keys)) == pytest.approx([2])
