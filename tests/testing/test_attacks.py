"""Every attack keeps the contract, and each way of breaking it is named."""

from dataclasses import replace
from itertools import count

import numpy as np
import pytest

from riskcheck.attacks import Proposal
from riskcheck.plugins import load_plugin, plugin_names
from riskcheck.testing import check_attack

pytestmark = pytest.mark.quick
CALLS = count(1)


@pytest.mark.parametrize("name", plugin_names("attacks"))
def test_a_built_in_attack(name):
    check_attack(load_plugin("attacks", name).function)


def mirror(problem):
    return Proposal(-problem.rows)


def in_place(problem):
    problem.rows[:] *= -1
    return Proposal(problem.rows)


BROKEN = {
    "changed `problem.rows`": in_place,
    "return a `Proposal`": lambda problem: -problem.rows,
    "the shape of": lambda problem: mirror(problem[:5]),
    "illegal": lambda problem: Proposal(problem.rows + 100),
    "no edit flips": lambda problem: Proposal(problem.rows),
    "lower bound": lambda problem: replace(mirror(problem), lower_bounds=np.full(len(problem), 0.1)),
    "`max_fields`": mirror,
    "same seed": lambda problem: Proposal(-problem.rows + 1 / next(CALLS)),
    "more workers": lambda problem: Proposal(-problem.rows / problem.workers),
}


@pytest.mark.parametrize("fault", BROKEN)
def test_a_broken_attack(fault):
    with pytest.raises(AssertionError, match=fault):
        check_attack(BROKEN[fault])


def test_the_closed_form_is_tight():
    def overstating(problem):
        proposal = load_plugin("attacks", "minimal").function(problem)
        return replace(proposal, lower_bounds=proposal.lower_bounds * 1.001)

    with pytest.raises(AssertionError, match="lower bound"):
        check_attack(overstating)
