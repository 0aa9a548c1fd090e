"""Trees that a box has cut down to one feature, folded into a *rise* at each of their tests.

A stump is its left leaf, plus the rise to its right leaf wherever its test goes right. Any tree that only cuts one
feature is likewise its leftmost leaf, plus the rise at each cut that the point lies to the right of. So

    sums(x) = folded + Σ over trees of leaf(x) + Σ over tests t of rise_t · right_t(x).

The rises of all such trees add up test by test. They then cancel where they can, the bound is exact on them, and no
deeper box visits those trees again. A gap does not lie in order with the cuts, so where one is among the options, only
stumps are folded.
"""

from typing import Any

import numpy as np

from riskcheck.search.compiled import inlined, kernel, merged
from riskcheck.search.trees.layout import Workspace


@kernel
def is_foldable(routes: np.ndarray, tests: np.ndarray) -> bool:
    """`routes` are those of one tree that has a split left."""
    feature = tests[routes[1].test].feature
    for route in routes[1:]:
        if tests[route.test].feature != feature or not (tests[route.test].ordered or len(routes) == 2):
            return False
    return True


@merged
def inherit_rises(work: Workspace, depth: int, room: float) -> None:
    """Starts a box's rises with its parent's. One whose test can go only one way has become a constant."""
    parent = work.boxes[depth - 1]
    box = work.boxes[depth]
    box.rises = box.rises_end = parent.rises_end
    for rise in rises_of(work, depth - 1):
        test = work.tests[rise.test]
        if test.extra < room:
            _append(work, box, rise.test, rise.column, rise.value)
        else:
            work.folded[depth, rise.column] += rise.value * test.near


@merged
def fold(work: Workspace, depth: int, root: int) -> None:
    """Goes through a tree's leaves from left to right, and adds each step to the box's rises."""
    links = work.links
    values = work.values
    cell = crossed = last_leaf = -1
    while True:
        node = root
        ahead = -1  # the nearest test that the cell lies to the left of
        while node >= 0:
            number = links[node]
            right = number == crossed or work.tests[number].cut <= cell
            if not right and (ahead < 0 or work.tests[number].cut < work.tests[ahead].cut):
                ahead = number
            node = links[node + 1 + right]
        leaf = ~node
        for column in range(work.spans[leaf].start, work.spans[leaf].end):
            if crossed < 0:
                work.folded[depth, column] += values[leaf, column]
            elif values[leaf, column] != values[last_leaf, column]:
                _add_rise(work, work.boxes[depth], crossed, column, values[leaf, column] - values[last_leaf, column])
        if ahead < 0:
            return
        last_leaf = leaf
        crossed = ahead
        cell = work.tests[ahead].cut


@inlined
def _add_rise(work: Workspace, box: Any, test: int, column: int, value: float) -> None:
    slot = work.slots[test, column]
    if box.rises <= slot < box.rises_end and work.rises[slot].test == test and work.rises[slot].column == column:
        work.rises[slot].value += value
    else:
        _append(work, box, test, column, value)


@inlined
def _append(work: Workspace, box: Any, test: int, column: int, value: float) -> None:
    rise = work.rises[box.rises_end]
    rise.value = value
    rise.test = test
    rise.column = column
    work.slots[test, column] = box.rises_end
    box.rises_end += 1


@merged
def apply_rises(work: Workspace, depth: int) -> None:
    """Adds the rises to the cheapest point's sums, and keeps their tests live.

    That includes a test whose rises cancel: the library adds up other leaves beyond it, and may round another way.
    """
    for rise in rises_of(work, depth):
        test = work.tests[rise.test]
        work.sums[rise.column] += rise.value * test.near
        test.seen = 1


@merged
def weigh_rises(work: Workspace, depth: int, weights: np.ndarray) -> float:
    """Sets what each test's rises gain on its far side. Returns a bound on what all of them gain."""
    for number in work.live[work.boxes[depth - 1].tests_end : work.boxes[depth].tests_end]:
        work.tests[number].gain = 0.0
    most = 0.0
    for rise in rises_of(work, depth):
        test = work.tests[rise.test]
        gain = weights[rise.column] * rise.value * (1 - 2 * test.near)
        test.gain += gain
        most += max(gain, 0.0)
    return most


@inlined
def rises_of(work: Workspace, depth: int) -> np.ndarray:
    return work.rises[work.boxes[depth].rises : work.boxes[depth].rises_end]
