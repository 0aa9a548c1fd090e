"""The search of tables, on real explainable boosting machines. `test_random_ensembles` holds it to brute force."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from interpret.glassbox import ExplainableBoostingClassifier
from numpy.testing import assert_allclose, assert_array_equal

from riskcheck.search.region import Region
from riskcheck.search.trees import tree_solver
from riskcheck.search.trees.layout import Layout
from riskcheck.search.trees.pairs import tables_of
from tests.fixtures.audits import problem_for
from tests.fixtures.drawn import draw_problem
from tests.fixtures.forests import solve


@pytest.fixture(scope="module")
def machine():
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(size=(1500, 6)).round(2)).add_prefix("x")
    odds = table["x0"] * table["x1"] + np.sin(3 * table["x2"]) * table["x3"] + table["x4"] - table["x5"] ** 2
    table["kind"] = random.choice(list("abcd"), len(table))
    labels = odds + (table["kind"] == "a") + random.logistic(size=len(table)) > 0
    model = ExplainableBoostingClassifier(
        max_bins=128, max_interaction_bins=16, interactions=15, outer_bags=1, n_jobs=1
    )
    return model.set_params(max_rounds=40, learning_rate=0.2).fit(table, labels.astype(int)), table


@pytest.mark.parametrize("seed", range(20))
def test_the_tables_add_up_to_what_the_trees_do(seed):
    problem = draw_problem(seed, in_pairs=True)
    ensemble = problem.victim.structure()
    tables = tables_of(Layout(ensemble))
    cells = np.nan_to_num(problem.rows, nan=-1).astype(int)
    bins = tables.bins[np.arange(4), cells]
    total = tables.terms[np.arange(4), cells].sum(axis=1)
    for (first, second), entries in zip(tables.pairs, tables.entries, strict=True):
        total += entries[1, bins[:, first], bins[:, second]]
    assert_allclose(ensemble.base + total, ensemble.sums(problem.rows)[:, 0], atol=1e-12)


def test_trees_of_three_features_are_no_tables():
    assert tables_of(Layout(draw_problem(1).victim.structure())) is None


@pytest.mark.parametrize("threat", [{"norm": 1}, {"norm": 2}, {"norm": "inf"}, {"max_fields": 2}], ids=str)
@pytest.mark.parametrize("goal", [0, 1])
def test_tables_and_trees_give_the_same_answers(machine, goal, threat):
    problem = problem_for(*machine, goal=goal, budget=0.02, threat=threat)[:24]
    as_trees = tree_solver(problem.victim.structure())
    as_trees.tables = None
    expected, answer = as_trees(problem, Region.whole(problem)), solve(problem)
    assert_array_equal(expected.lower_bounds, expected.costs)
    assert_allclose(answer.costs, expected.costs, rtol=1e-9)
    assert_array_equal(answer.lower_bounds, answer.costs)
    assert answer.work.sum() < expected.work.sum() / 2

    for effort in (1e-4, 1e-3):
        assert (solve(replace(problem, effort=effort)).lower_bounds <= expected.costs * (1 + 1e-9)).all()
    decided = solve(replace(problem, budget_only=True))
    assert_array_equal(decided.lower_bounds > problem.budget, expected.costs > problem.budget)
