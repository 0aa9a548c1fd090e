"""Tangent planes against distances worked out by hand."""

import numpy as np
import pytest

from riskcheck.space import Feature, Space
from riskcheck.space.constraints.linearising import OUT_OF_REACH, tangent_planes
from riskcheck.space.constraints.parsing import Variable, parse


@pytest.mark.parametrize(
    ("text", "normals", "distances"),
    [
        ("3 * a + 4 * b <= 10", [[-0.6, -0.8]], [-0.2]),
        ("not (a > 4 or b >= 5)", [[-1, 0], [0, -1]], [3, 3]),
        ("a <= 0 or b < 7", [[0, -1]], [5]),
        ("a == 0 or b > 9", [[-1, 0], [1, 0]], [-1, 1]),
        ("a != 3", [[-1, 0]], [2]),
        ("a >= 1", [[1, 0]], [OUT_OF_REACH]),  # the row itself breaks it, so it does not bind
    ],
)
def test_tangent_planes_follow_the_logic_of_a_constraint(text, normals, distances):
    features = tuple(Feature(name, "number", -10, 10) for name in "ab")
    space = Space(features, (parse(text, {"a": Variable(0), "b": Variable(1)}),))
    found = tangent_planes(
        space, np.zeros((1, 2)), np.array([[1.0, 2]]), np.ones((1, 2), bool), np.zeros(1), space.cost.units
    )
    np.testing.assert_allclose(found[0][0], normals, atol=1e-6)
    np.testing.assert_allclose(found[1][0], distances, atol=1e-6)
