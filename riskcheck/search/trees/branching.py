"""Depth-first branch and bound below one price limit."""

import numpy as np
from numpy import inf

from riskcheck.search.trees.bounds import choose_branch, credit_options, credit_tests, knapsack
from riskcheck.search.trees.boxes import narrow, price_tests, prune_trees
from riskcheck.search.trees.compiling import kernel
from riskcheck.search.trees.flips import Found, Goal, curve, dot, keep_doubt, keep_flip, lead
from riskcheck.search.trees.layout import Workspace

SAME_PRICE = 1 - 1e-12  # a flip must be cheaper than this share of the best to be worth finding


@kernel
def exhaust(work: Workspace, goal: Goal, found: Found, limit: float, deadline: float, stop: np.ndarray) -> bool:
    """Finds the cheapest flip below `limit`, or that there is none. False if the work reaches `deadline` first."""
    state = work.state[0]
    for way in range(len(goal.ways)):
        depth = 0
        work.boxes[0].test, work.boxes[0].untried = -1, 1
        while depth >= 0:
            parent = work.boxes[depth]
            if not parent.untried:
                depth -= 1
                continue
            if state.work >= deadline or state.best <= state.content or stop[0] or _is_full(work, depth):
                return False
            parent.untried, parent.side = parent.untried - 1, 1 - parent.side
            limit = min(limit, state.best * SAME_PRICE)
            if not narrow(work, depth + 1, limit):
                continue
            state.nodes += 1
            box = work.boxes[depth + 1]
            room = limit - box.price if state.additive else inf
            price_tests(work, depth + 1, room)
            prune_trees(work, depth + 1, room)
            if lead(goal, way, work.sums, work.scores, np.bool_(False)) >= 0:
                if lead(goal, way, work.sums, work.scores, np.bool_(True)) > 0:
                    keep_flip(work, found, box.price)
                    continue
                keep_doubt(work, found, box.price)
            if state.routes and _may_flip(work, depth + 1, goal, way, room):
                depth, box.untried = depth + 1, 2
    return True


@kernel
def _may_flip(work: Workspace, depth: int, goal: Goal, number: int, room: float) -> bool:
    """Whether the bounds leave the box open. If so, it is set to branch for the condition that it lacks most."""
    way, greatest = goal.ways[number], -inf
    for line in range(way.start, way.end):
        score = dot(goal.hopeful[line], work.sums)
        deficit = goal.lines[line].needed - score
        gain = credit_tests(work, depth, goal.hopeful[line])
        if gain < deficit:
            return False
        credit_options(work, depth)
        gain = min(gain, knapsack(work, depth, room, deficit))
        if gain < deficit:
            return False
        work.scores[line - way.start] = score + gain
        if deficit >= greatest:
            greatest = deficit
            choose_branch(work, depth)
    return not way.terms or curve(work.scores, way.terms, way.side) >= way.needed


@kernel
def _is_full(work: Workspace, depth: int) -> bool:
    """Whether one more box might not fit. None is larger than box 0."""
    box, whole = work.boxes[depth], work.boxes[0]
    return (
        depth + 1 >= len(work.boxes)
        or box.links_end + whole.links_end >= len(work.links)
        or box.tests_end + whole.tests_end >= len(work.live)
        or box.options_end + whole.options_end >= len(work.options)
        or box.choices_end + whole.choices_end >= len(work.choices)
    )
