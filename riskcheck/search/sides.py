"""Bands on a probability that follows from several sums, for which the solvers take one cut-off at a time.

A flip lands in a wanted band above the row's own, or in one below. On either side it has passed the nearest cut-off of
a wanted band. So the cheapest edit that passes it gives a lower bound, and is the answer unless it overshoots.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from riskcheck.models.score_goals import BandGoal
from riskcheck.problem import Problem, Proposal
from riskcheck.problem.incumbent import Incumbent
from riskcheck.problem.judge import judge


def search_each_side(problem: Problem, search: Callable[[Problem], Proposal]) -> Proposal:
    goal = problem.goal
    assert isinstance(goal, BandGoal)
    own = problem.victim.predict(problem.rows)
    best = Incumbent(problem.rows)
    bounds, halfway = np.full((2, len(problem)), np.inf)
    method = ""
    for step in (1, -1):
        onward = goal.onward(own, step)
        if not len(which := np.flatnonzero(onward.wanted.any(axis=1))):
            continue
        found = search(replace(problem, goal=onward)[which])
        assert found.lower_bounds is not None and found.halfway is not None
        edits = judge(problem[which], found.rows)
        best.offer(edits.rows, edits.perceptibility, which)
        bounds[which] = np.minimum(bounds[which], found.lower_bounds)
        halfway[which] = np.minimum(halfway[which], np.where(edits.found, found.halfway, np.inf))
        method = found.method
    return Proposal(best.rows, bounds, halfway, method)
