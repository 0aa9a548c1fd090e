"""Trees drawn at random reach what no library trains: redundant splits, and sets and cuts on the same feature."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import softmax

from riskcheck.models import Decision, Goal, Model, Victim
from riskcheck.models.structure import Ensemble, Link
from riskcheck.problem import Problem
from riskcheck.search.region import Region
from riskcheck.space import Feature, Space
from tests.fixtures.forests import least_flips, random_region, solve


@dataclass(eq=False, kw_only=True)
class Drawn(Model):
    ensemble: Ensemble

    def scores(self, rows, space):
        return self.ensemble.link.probabilities(self.ensemble.sums(rows))

    def structure(self, space, known):
        return self.ensemble


def draw_ensemble(random, features, classes):
    nodes, members, sums = [], [], 1 if classes == 2 else classes

    def grow(depth):
        index, feature = len(nodes), random.integers(len(features))
        nodes.append((-1, -1, -1, 0, -1, False))
        if depth and random.random() < 0.85:
            cells, subset = int(features[feature].high) + 1, len(members) if random.random() < 0.25 else -1
            members.extend(random.random(cells) < 0.5)
            children = grow(depth - 1), grow(depth - 1)
            nodes[index] = (feature, *children, random.integers(cells + 1), subset, random.random() < 0.5)
        return index

    roots = [grow(random.integers(1, 5)) for _ in range(random.integers(1, 10))]
    feature, left, right, cut, subset, missing_left = np.array(nodes, np.int32).T
    # A wide error leaves many points for the model itself to judge.
    error = random.choice([0, 0.02])
    link = Link("softmax", lambda sums: softmax(sums, axis=1), error)
    if sums == 1:
        link = Link("monotone", lambda sums: softmax(np.column_stack([0 * sums, sums]), axis=1), error)
    edges = [np.arange(feature.high) + 0.5 for feature in features]
    structure = np.array(roots, np.int32), np.array(members, bool), feature, left, right, cut, subset, missing_left > 0
    return Ensemble(edges, random.normal(size=sums), link, *structure, random.normal(size=(len(nodes), sums)))


def draw_problem(seed):
    random, classes = np.random.default_rng(seed), [2, 2, 3, 4][seed % 4]
    features = tuple(
        Feature(f"x{index}", kind, 0, high, 1, scale=scale, importance=importance, optional=random.random() < 0.3)
        for index, high in enumerate(random.integers(1, 7, 4).tolist())
        for kind, scale in [("category", 1) if random.random() < 0.3 else ("integer", 3)]
        for importance in [random.choice([1, random.uniform(0.3, 2)])]
    )
    space = Space(features, norm=[1, 2, np.inf][seed % 3])
    rows = random.integers(0, [feature.high + 1 for feature in features], (4, 4)).astype(float)
    rows[random.random(rows.shape) < 0.1] = np.nan
    model = Drawn(kind="drawn", inputs=space.names, margin=0, ensemble=draw_ensemble(random, features, classes))
    cutoff = Decision(random.integers(classes), random.uniform(0.05, 0.95)) if random.random() < 0.6 else None
    victim = Victim(model, space, list(range(classes)), cutoff, rows, rows)
    others = (victim.predict(rows)[:, None] + random.integers(1, classes, (4, 2))) % classes
    wanted = (others[:, :, None] == np.arange(classes)).any(axis=1)
    return Problem(victim, space, rows, np.arange(4), Goal(victim.decision, wanted), random.uniform(0.1, 2))


@pytest.mark.parametrize("seed", range(120))
def test_the_search_equals_brute_force(seed):
    problem = draw_problem(seed)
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
