"""Depth-first branch and bound below one price limit.

If `exhaust` runs to its end, every flip below the limit costs at least as much as the best flip or a doubtful point
that it reported. Each way to flip is searched by itself. A box's two sides together hold all of its points, and a box
is left unsplit only for one of these reasons:

- Its cheapest point costs the limit or more, or changes too many fields, and then so do all its points.
- Its cheapest point surely flips. Nothing else in the box is cheaper, and the limit falls to that price.
- No test is left, so all its points score alike. If rounding might let them flip, the cheapest is kept as
  a doubtful point, for the model itself to judge.
- For some condition, score(cheapest point) + `most_gain` < needed.
- The curve is below what it needs even with each term at its own bound. That is sound as it grows with every term.
- The linear condition that a blend implies there, by `blends`, cannot be met.
"""

import numpy as np
from numpy import inf

from riskcheck.search.compiled import dot, inlined, kernel, merged
from riskcheck.search.trees.blends import blend_deficit, cap_members, range_members
from riskcheck.search.trees.bounds import most_gain
from riskcheck.search.trees.boxes import narrow, price_tests
from riskcheck.search.trees.flips import (
    SAME_PRICE,
    Found,
    Target,
    curve,
    deficit_of,
    is_done,
    keep_doubt,
    keep_flip,
    may_flip,
    neediest,
    sure_lead,
    take_up,
)
from riskcheck.search.trees.layout import Workspace, is_full, turn_to_next_side
from riskcheck.search.trees.picks import try_affordable
from riskcheck.search.trees.routes import prune_trees
from riskcheck.search.trees.splits import choose_branch

# For strength and speed only.
CAP_EVERY = 8  # levels of boxes, between those at which a blend's members are bounded one by one
MOST_LINES = 3  # of a way's conditions, the neediest so many are bounded in each box


@kernel
def exhaust(work: Workspace, target: Target, found: Found, limit: float, allowance: float, stop: np.ndarray) -> bool:
    """Finds the cheapest flip below `limit`, or that there is none. False if it was cut short."""
    task = work.task[0]
    deadline = task.work + allowance
    for way in range(len(target.ways)):
        take_up(work, target, way)
        depth = np.int64(0)
        work.boxes[0].untried = 1
        while True:
            depth = turn_to_next_side(work.boxes, depth)
            if depth < 0:
                break
            if task.work >= deadline or is_done(task) or stop[0] or _is_full_of_trees(work, depth):
                return False
            limit = min(limit, task.best * SAME_PRICE)
            if not narrow(work, depth + 1, limit):
                continue
            box = work.boxes[depth + 1]
            room = limit - box.price if task.additive else inf
            price_tests(work, depth + 1, room)
            prune_trees(work, depth + 1, room)
            if may_flip(target, way, work.sums, work.scores):
                if sure_lead(target, way, work.sums, work.scores) > 0:
                    keep_flip(work, found, box.price)
                    continue
                keep_doubt(work, found, box.price)
            has_tests = work.boxes[depth].tests_end < box.tests_end
            if has_tests and _stays_open(work, depth + 1, target, way, room):
                depth += 1
                box.untried = 2
                try_affordable(work, depth, target, way, found, limit)
    return True


@inlined
def _stays_open(work: Workspace, depth: int, target: Target, number: int, room: float) -> bool:
    """Whether the bounds leave the box open. If so, it is set to branch for the condition that it lacks most."""
    if len(target.stairs):
        return _blend_stays_open(work, depth, target, room)
    if target.ways[number].terms:
        return _curve_stays_open(work, depth, target, number, room)
    deficit = inf
    for rank in range(MOST_LINES):
        line = neediest(target, number, work.sums, deficit)
        deficit = deficit_of(target, line, work.sums)
        if rank and (line < 0 or deficit < 0):  # a condition that the cheapest point meets rules out no box
            break
        if most_gain(work, depth, target.hopeful[line], room, deficit, np.int64(0)) < deficit:
            return False
        if rank == 0:
            choose_branch(work, depth, room)
    return True


@kernel
def _curve_stays_open(work: Workspace, depth: int, target: Target, number: int, room: float) -> bool:
    way = target.ways[number]
    greatest = -inf
    for line in range(way.start, way.end):
        score = dot(target.hopeful[line], work.sums)
        deficit = target.lines[line].needed - score
        gain = most_gain(work, depth, target.hopeful[line], room, deficit, np.int64(0))
        if gain < deficit:
            return False
        work.scores[line - way.start] = score + gain
        if deficit >= greatest:
            greatest = deficit
            choose_branch(work, depth, room)
    return curve(work.scores, way.terms, way.side) >= way.needed


@kernel
def _blend_stays_open(work: Workspace, depth: int, target: Target, room: float) -> bool:
    range_members(work, depth, target)
    for capped in range(1 + (depth % CAP_EVERY == 1)):
        if capped:
            cap_members(work, depth, target, room)
        deficit = blend_deficit(work, depth, target)
        if deficit == inf or most_gain(work, depth, work.slopes, room, deficit, np.int64(0)) < deficit:
            return False
    choose_branch(work, depth, room)
    return True


@merged
def _is_full_of_trees(work: Workspace, depth: int) -> bool:
    """As `is_full`, and for what is left of the trees too."""
    box = work.boxes[depth]
    whole = work.boxes[0]
    return (
        is_full(work, depth)
        or box.links_end + whole.links_end >= len(work.links)
        or box.tests_end + whole.tests_end >= len(work.live)
        or box.rises_end + whole.rises_end >= len(work.rises)
    )
