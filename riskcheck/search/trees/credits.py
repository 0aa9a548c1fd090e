"""A bound on the trees' gain that is linear in which tests a point takes the far side of.

**The bound.** A leaf's *gain* is its score less that of the leaf which the cheapest point reaches in the same tree.
Give the root and each branch (one side of a split) a *level*, such that

    (a) no branch's level is below that of the branch above it, and
    (b) no leaf's gain is above the level of the branch that ends in it.

Let rise(b) = level(b) − level(above b), and let far_t(x) be 1 if the point x takes the far side of test t. Then

    gain(x) ≤ constant + Σ_t credit_t · far_t(x)

    constant = Σ over trees of level(root) + Σ over splits of rise(near branch)
    credit_t = Σ over the splits that use t of (rise(far branch) − rise(near branch))

**Why it holds.** By (b), a tree gains at most the level at the end of x's path, which is the root's level plus the
rises along that path. By (a) no rise is negative, so we may also add, for each split off the path, the rise of the side
that x would take there. The sum no longer depends on paths, only on the side of each test. Taking the near side
everywhere gives the constant, and each far side adds its credit.

**Choosing the levels.** Any levels with (a) and (b) are sound, so what follows affects only the bound's strength. Given
a *chance* that each test's far side is taken, we want the levels with the least expected bound. That linear program is
the dual of a flow: send one unit from the root to the leaves for the greatest gain, with each branch's chance as its
capacity. The best flow serves the best leaves first. Each leaf lifts the branch that it fills, or that it finds full,
to its own gain. That branch lies on the leaf's path, so handing the levels downward gives (a) and (b), however the
flow was rounded. The rounding of the sums themselves is left to the margin in `targets`.
"""

import numpy as np
from numpy import inf

from riskcheck.search.compiled import kernel, merged
from riskcheck.search.trees.layout import Workspace, bears_on

# For strength only.
ROOT_CAPACITY = 1 - 1e-9  # just below 1, so that rounding in the flow cannot leave the root unfilled


@merged
def rank_leaves(work: Workspace, depth: int, weights: np.ndarray) -> float:
    """Ranks each tree's leaves by their gain over the cheapest point's. Returns the sum of the greatest gains."""
    routes = work.routes
    leaves = work.leaves
    box = work.boxes[depth]
    most = 0.0
    weighty = 0
    for tree in range(box.trees_end - box.trees):
        first = work.starts[tree]
        end = work.starts[tree + 1]
        own = routes[first].leaf
        span = work.spans[own]
        if not bears_on(span, weights):
            continue
        work.weighty[weighty] = tree
        weighty += 1
        for at in range(first, end):
            gain = 0.0
            for column in range(span.start, span.end):
                gain += weights[column] * (work.values[routes[at].leaf, column] - work.values[own, column])
            leaves[at].gain = gain
            leaves[at].twig = routes[at].twig
        _sort(leaves[first:end])
        most += leaves[first].gain
        work.task[0].work += 2 * (end - first)
    work.weighty[weighty] = -1
    return most


@kernel
def _sort(leaves: np.ndarray) -> None:
    """By Shell's method, since NumPy's sort allocates."""
    stride = len(leaves)
    while stride > 1:
        stride = stride // 5 | 1
        for at in range(stride, len(leaves)):
            gain = leaves[at].gain
            twig = leaves[at].twig
            place = at
            while place >= stride and leaves[place - stride].gain < gain:
                leaves[place].gain = leaves[place - stride].gain
                leaves[place].twig = leaves[place - stride].twig
                place -= stride
            leaves[place].gain = gain
            leaves[place].twig = twig


@merged
def credit_tests(work: Workspace, share: float) -> float:
    """Adds `share` of each test's credit and stake, at the present chances. Returns the bound's constant."""
    tests = work.tests
    routes = work.routes
    branches = work.branches
    constant = 0.0
    visits = 0
    for tree in work.weighty:
        if tree < 0:
            break
        first = work.starts[tree]
        end = work.starts[tree + 1]
        splits = range(first + 1, end)  # each route but the first begins at one

        # Empty the flow. The root starts at the gain of the worst leaf.
        root = branches[2 * first]
        root.capacity = ROOT_CAPACITY
        root.level = work.leaves[end - 1].gain
        for split in splits:
            far = branches[2 * split]
            near = branches[2 * split + 1]
            chance = tests[routes[split].test].chance
            far.capacity = chance
            near.capacity = 1 - chance
            far.level = near.level = -inf

        # Serve the leaves, best first, until the root's level covers all the rest.
        for leaf in work.leaves[first:end]:
            if leaf.gain <= root.level:
                break
            visits += _send_flow(branches, leaf.twig, leaf.gain)

        # Hand the levels down, parents first, and collect the rises.
        constant += root.level
        for split in splits:
            far = branches[2 * split]
            near = branches[2 * split + 1]
            above = branches[far.above].level
            far.level = max(far.level, above)
            near.level = max(near.level, above)
            test = tests[routes[split].test]
            test.credit += share * (far.level - near.level)
            test.stake += share * (far.level + near.level - 2 * above)
            constant += near.level - above
        visits += 4 * (end - first)
    work.task[0].work += visits // 3
    return constant


@kernel
def _send_flow(branches: np.ndarray, twig: int, gain: float) -> int:
    """Sends what fits down to a leaf, and lifts the branch that fills to its gain. Returns the branches visited."""
    flow = inf
    bottleneck = at = twig
    visits = 0
    while at >= 0 and flow > 0:
        branch = branches[np.uint32(at)]
        if branch.capacity <= flow:
            flow = branch.capacity
            bottleneck = at
        at = branch.above
        visits += 1
    branches[bottleneck].level = max(branches[bottleneck].level, gain)
    at = twig
    while at >= 0 and flow > 0:
        branch = branches[np.uint32(at)]
        branch.capacity -= flow
        at = branch.above
    return visits
