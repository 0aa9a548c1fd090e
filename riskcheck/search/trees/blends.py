"""The linear condition that a blend implies within one box. `search/stairs.py` derives it from the members' ranges.

A member's score lies between the sums of its trees' worst and best reachable leaves, and below its `most_gain`. A box's
flips are among its parent's, so it keeps the parent's range where that is narrower.
"""

import numpy as np
from numpy import inf

from riskcheck.search.compiled import dot, kernel
from riskcheck.search.stairs import straighten
from riskcheck.search.trees.bounds import most_gain
from riskcheck.search.trees.flips import Target
from riskcheck.search.trees.layout import Workspace
from riskcheck.search.trees.rises import rises_of

# For strength and speed only.
MEMBER_TURNS = 2


@kernel
def range_members(work: Workspace, depth: int, target: Target) -> None:
    box = work.boxes[depth]
    for member in range(len(target.stairs)):
        sign = target.hopeful[member, member]
        low = high = sign * work.folded[depth, member]
        for tree in range(box.trees_end - box.trees):
            worst = inf
            best = -inf
            for route in work.routes[work.starts[tree] : work.starts[tree + 1]]:
                score = sign * work.values[route.leaf, member]
                worst = min(worst, score)
                best = max(best, score)
            low += worst
            high += best
        for rise in rises_of(work, depth):
            if rise.column == member:
                low += min(sign * rise.value, 0.0)
                high += max(sign * rise.value, 0.0)
        work.ranges[depth, 0, member] = max(low, work.ranges[depth - 1, 0, member])
        work.ranges[depth, 1, member] = min(high, work.ranges[depth - 1, 1, member])
    work.task[0].work += len(target.stairs) * (64 + work.starts[box.trees_end - box.trees] // 4)


@kernel
def cap_members(work: Workspace, depth: int, target: Target, room: float) -> None:
    """Lowers each member's range to what it can gain within the room."""
    for member in range(len(target.stairs)):
        weights = target.hopeful[member]
        most = dot(weights, work.sums) + most_gain(work, depth, weights, room, -inf, np.int64(MEMBER_TURNS))
        work.ranges[depth, 1, member] = min(work.ranges[depth, 1, member], most)


@kernel
def blend_deficit(work: Workspace, depth: int, target: Target) -> float:
    """Sets `slopes`, and returns what `slopes @ sums` must gain over the cheapest point; inf if nothing flips."""
    way = target.ways[0]
    needed = straighten(target.stairs, way.needed, way.error, work.ranges[depth, 0], work.ranges[depth, 1], work.slopes)
    for member in range(len(target.stairs)):
        work.slopes[member] *= target.hopeful[member, member]
    return needed - dot(work.slopes, work.sums)
