"""Trees that a box has cut down to one feature, folded into a *rise* at each of their tests.

A stump is its left leaf, plus the rise to its right leaf wherever its test goes right. Any tree that only cuts one
feature is likewise its leftmost leaf, plus the rise at each cut that the point lies to the right of. So

    sums(x) = folded + Σ over trees of leaf(x) + Σ over tests t of rise_t · right_t(x).

The rises of all such trees add up test by test. They then cancel where they can, the bound is exact on them, and no
deeper box visits those trees again. A gap does not lie in order with the cuts, so where one is among the options, only
stumps are folded.
"""

import numpy as np

from riskcheck.search.compiled import add, kernel
from riskcheck.search.trees.layout import Workspace, open_choices


@kernel
def is_foldable(routes: np.ndarray, tests: np.ndarray) -> bool:
    """`routes` are those of one tree that has a split left."""
    feature = tests[routes[1].test].feature
    for route in routes[1:]:
        if tests[route.test].feature != feature or not (tests[route.test].ordered or len(routes) == 2):
            return False
    return True


@kernel
def fold(work: Workspace, root: int, folded: np.ndarray) -> None:
    """Goes through the leaves from left to right, and adds each rise to `new_rises`."""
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
        if crossed < 0:
            add(values[~node], folded)
        else:
            for column in range(len(folded)):
                work.new_rises[crossed, column] += values[~node, column] - values[last_leaf, column]
        if ahead < 0:
            return
        last_leaf = ~node
        crossed = ahead
        cell = work.tests[ahead].cut


@kernel
def keep_live_tests(work: Workspace, depth: int, room: float) -> None:
    """Lists the tests that a tree or a rise still depends on, and adds the cheapest point's rises to its sums."""
    rises = work.rises
    end = work.boxes[depth - 1].tests_end
    for choice in open_choices(work, depth):
        start = end
        for at in range(choice.tests, choice.tests_end):
            number = work.live[at]
            test = work.tests[number]
            if test.extra < room:
                matters = test.seen > 0
                for column in range(len(work.sums)):
                    rises[end, column] = rise = rises[at, column] + work.new_rises[number, column]
                    work.new_rises[number, column] = 0.0
                    work.sums[column] += rise * test.near
                    matters |= rise != 0
                work.live[end] = number
                end += matters
            elif test.near:
                add(rises[at], work.folded[depth])
        choice.tests = start
        choice.tests_end = end
    work.boxes[depth].tests_end = end


@kernel
def weigh_rises(work: Workspace, depth: int, weights: np.ndarray) -> float:
    """Sets what each test's rise gains on its far side. Returns the sum of those that are positive."""
    start = work.boxes[depth - 1].tests_end
    live = work.live[start : work.boxes[depth].tests_end]
    for number in live:
        work.tests[number].gain = 0.0
    for column, weight in enumerate(weights):
        for at in range(len(live) if weight else 0):
            test = work.tests[live[at]]
            test.gain += weight * work.rises[start + at, column] * (1 - 2 * test.near)
    most = 0.0
    for number in live:
        most += max(work.tests[number].gain, 0.0)
    return most
