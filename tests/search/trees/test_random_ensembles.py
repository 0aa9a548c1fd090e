from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from riskcheck.models import Goal, Victim
from riskcheck.models.structure import Ensemble, Link
from riskcheck.problem import Problem
from riskcheck.search.region import Region
from riskcheck.space import Feature, Space
from tests.fixtures.drawn import Drawn, draw_problem
from tests.fixtures.forests import least_flips, random_region, solve


@pytest.mark.parametrize("seed", range(120))
@pytest.mark.parametrize("in_pairs", [False, True])
def test_the_search_equals_brute_force(in_pairs, seed):
    problem = draw_problem(seed, in_pairs)
    region = random_region(problem, seed) if seed % 5 == 0 else Region.whole(problem)
    least, answer = least_flips(problem, region), solve(problem, region)
    assert_allclose(answer.costs, np.where(least < region.ceiling, least, np.inf))
    assert (answer.lower_bounds <= least * (1 + 1e-9)).all()
    if not problem.victim.structure().link.error:
        assert_allclose(answer.lower_bounds, np.minimum(least, region.ceiling))
    for effort in (3e-5, 3e-4):
        assert (solve(replace(problem, effort=effort), region).lower_bounds <= least * (1 + 1e-9)).all()


def test_leaves_that_cancel_may_still_flip_by_rounding():
    """0.3 + 0.2 + 0.1 is 0.6, but 0.1 + 0.2 + 0.3 is a little more."""
    nodes = [(0, 1, 2, 1), (-1,) * 4, (-1,) * 4, (-1,) * 4, (0, 5, 6, 1), (-1,) * 4, (-1,) * 4]
    values = np.array([[0, 0.3, 0.1, 0.2, 0, 0.1, 0.3]]).T
    link = Link("monotone", lambda sums: np.column_stack([sums <= 0.6, sums > 0.6]) * 1.0, 1e-12)
    splits = *np.array(nodes, np.int32).T, np.full(7, -1, np.int32), np.zeros(7, bool)
    roots = np.array([0, 3, 4], np.int32)
    ensemble = Ensemble([np.array([0.5])], np.zeros(1), link, roots, np.empty(0, bool), *splits, values)
    space, rows = Space((Feature("x", "integer", 0, 1, 1),)), np.zeros((1, 1))
    victim = Victim(Drawn(kind="drawn", inputs=["x"], margin=0, ensemble=ensemble), space, [0, 1], None, rows, rows)
    answer = solve(Problem(victim, space, rows, np.arange(1), Goal(victim.decision, np.array([[False, True]])), 2))
    assert answer.costs == answer.lower_bounds == 1
