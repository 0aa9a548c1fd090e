from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from riskcheck.search.region import Region
from tests.fixtures.forests import MODELS, inside, least_flips, random_problem, random_region, solve
from tests.fixtures.threats import FORMS


@pytest.mark.parametrize(("seed", "classes"), [(0, 2), (1, 2), (2, 2), (3, 3), (4, 3), (5, 4), (6, 7), (7, 7)])
@pytest.mark.parametrize("kind", MODELS)
def test_the_search_equals_brute_force(kind, classes, seed):
    hold_to_brute_force(random_problem(seed, kind, classes))


@pytest.mark.parametrize(("seed", "classes"), [(10, 2), (11, 2), (12, 3)])
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("kind", MODELS)
def test_tolerances_costs_and_max_fields_equal_brute_force(kind, form, classes, seed):
    hold_to_brute_force(random_problem(seed, kind, classes, form=form))


def hold_to_brute_force(problem):
    least, answer = least_flips(problem, Region.whole(problem)), solve(problem)
    assert_allclose(answer.costs, least, rtol=1e-7)
    assert_allclose(answer.lower_bounds, least, rtol=1e-7)

    for effort in (1e-6, 1e-5, 1e-4, 1e-3):
        cut_short = solve(replace(problem, effort=effort))
        assert (cut_short.lower_bounds <= least * (1 + 1e-7)).all()

    decided = solve(replace(problem, budget_only=True))
    assert_array_equal(decided.costs <= problem.budget + 1e-9, least <= problem.budget + 1e-9)
    assert_array_equal(decided.lower_bounds > problem.budget + 1e-9, least > problem.budget + 1e-9)


@pytest.mark.parametrize(("seed", "form"), [(6, None), (7, None), (8, None), (13, "tolerance"), (14, "cost")])
@pytest.mark.parametrize("kind", MODELS)
def test_regions_floors_and_ceilings_are_honoured(kind, seed, form):
    problem = random_problem(seed, kind, rows=4, form=form)[np.repeat(np.arange(4), 3)]
    region = random_region(problem, seed)
    least = least_flips(problem, region)
    region = replace(region, floor=np.minimum(least, 1) * np.tile([0, 0.5, 1], 4))
    answer = solve(problem, region)
    assert_allclose(answer.costs, np.where(least < region.ceiling, least, np.inf), rtol=1e-7)
    assert_allclose(answer.lower_bounds, np.minimum(least, region.ceiling), rtol=1e-7)
    assert all(inside(region, row, answer.rows[row]) for row in np.flatnonzero(answer.costs < np.inf))
