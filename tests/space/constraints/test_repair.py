"""Each way to repair an edit gives a legal one."""

import numpy as np
import pytest

from riskcheck.space import Feature, Space
from riskcheck.space.constraints import repair
from riskcheck.space.constraints.newton import by_newton
from riskcheck.space.constraints.parsing import Variable, parse

SCOPE = {name: Variable(index) for index, name in enumerate("abc")}
WAYS = {
    "propagation": repair.by_propagation,
    "newton": lambda space, old, edits: by_newton(space.tangents, old, edits),
    "random": lambda space, old, edits: by_newton(space.tangents, old, edits, np.random.default_rng(0)),
    "retreat": repair.by_retreat,
}


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("text", ["a + b == c", "a * b <= 600", "a <= 20 or b < 30", "(a > 20) + (b > 30) <= 1"])
def test_most_broken_edits_become_legal(way, text):
    space = Space(tuple(Feature(name, "integer", 0, 200, 1, scale=100) for name in SCOPE), (parse(text, SCOPE),))
    old = np.tile([20.0, 30, 50], (200, 1))
    edits = old + np.random.default_rng(0).integers(1, 9, old.shape) * [1, 1, 0]
    assert not space.legal(old, edits).any()
    assert space.legal(old, WAYS[way](space, old, edits)).mean() > 0.7
