"""The tape against each expression by itself, and tangents against differences."""

import numpy as np
import pytest

from riskcheck.space import Feature, Space
from riskcheck.space.constraints.expressions import Expression
from riskcheck.space.constraints.parsing import Variable, parse
from riskcheck.space.constraints.tangents import pull_back
from riskcheck.space.constraints.tape import Tape
from tests.fixtures.expressions import AWKWARD, random_node

SCOPE = {name: Variable(index) for index, name in enumerate("abcd")}
FREE = tuple(Feature(name, "number", -10, 10) for name in "ab")


def test_a_tape_gives_each_expressions_own_value():
    random = np.random.default_rng(0)
    expressions = [Expression("", random_node(random, random.integers(5))) for _ in range(300)]
    rows = random.choice([*AWKWARD, np.nan], (200, 3))
    found = Tape([expression.root for expression in expressions])(rows)
    both = np.array([found, [expression.evaluate(rows) for expression in expressions]])
    np.testing.assert_allclose(*np.where(np.isfinite(both), both, np.nan), rtol=1e-12)  # (-inf) ** 0.5 may be either


@pytest.mark.parametrize(
    ("text", "normals", "distances"),
    [
        ("3 * a + 4 * b <= 10", [[-0.6, -0.8]], [-0.2]),
        ("not (a > 4 or b >= 5)", [[-1, 0], [0, -1]], [3, 3]),
        ("a <= 0 or b < 7", [[0, -1]], [5]),
        ("a == 0 or b > 9", [[1, 0]], [1]),
        ("a == 1 or b <= 2", [[0, -1]], [0]),
        ("a != 3", [[-1, 0]], [2]),
    ],
)
def test_the_planes_follow_the_logic_of_a_constraint(text, normals, distances):
    tangents = Space(FREE, (parse(text, SCOPE),)).tangents
    planes = tangents.at(np.array([[1.0, 2]]))
    dense = np.zeros((len(planes.rooms), 2))
    dense[tangents.entries[:2]] = planes.normals[:, 0]
    followed = planes.followed[:, 0]
    np.testing.assert_allclose((dense / planes.lengths)[followed], normals, atol=1e-6)
    np.testing.assert_allclose(planes.distances[followed, 0], distances, atol=1e-6)


def test_slopes_pass_through_derived_features():
    formulas = {"c": "a ** b / max(a, 2 * b) + log(a) % 7", "d": "abs(c - 3 * a) * min(c, b)"}
    derived = tuple(Feature(name, "derived", formula=parse(text, SCOPE)) for name, text in formulas.items())
    space = Space(FREE + derived, (parse("d + c * a >= 0", SCOPE),))
    points = space.derive(np.zeros(4), np.random.default_rng(0).uniform(1.1, 3, (50, 4)))

    def room(shift):
        a, _, c, d = space.derive(np.zeros(4), points + shift).T
        return d + c * a

    differences = np.array([(room(shift) - room(-shift)) / 2e-6 for shift in 1e-6 * np.eye(4)[:2]])
    np.testing.assert_allclose(space.tangents.at(points).slopes, differences, rtol=1e-5)
    direct = np.column_stack([points[:, 2], np.zeros(50), points[:, 0], np.ones(50)])
    np.testing.assert_allclose(pull_back(space, points, direct)[:, :2].T, differences, rtol=1e-5)
