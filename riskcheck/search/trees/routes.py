"""The trees cut down to a box, and the routes that are left through them.

A point that follows a route takes the far side of every test at which that route or one of its ancestors branched off.
One move may cross several tests of its feature, so beyond the cheapest point it pays at least

    price(route) = Σ over features of the largest `extra` among those tests of the feature.

It also changes each untouched field among those features. A branch is cut off only where its price fills the room, or
it needs more than the spare fields. Under L∞ the room is infinite, and only a test that no option crosses fills it.
"""

import numpy as np

from riskcheck.search.compiled import add, copy, kernel, merged
from riskcheck.search.trees.layout import Workspace, bears_on, open_choices
from riskcheck.search.trees.rises import apply_rises, fold, inherit_rises, is_foldable


@merged
def prune_trees(work: Workspace, depth: int, room: float) -> None:
    """Copies the parent's trees without the branches that cost `room` or more, and sums up the cheapest point.

    The routes of a tree lie together, parents first; a tree with only one, or with one feature, is folded away.
    Trees that add only to sums which the way does not read are left out.
    """
    parent = work.boxes[depth - 1]
    box = work.boxes[depth]
    links = work.links
    tests = work.tests
    routes = work.routes
    branches = work.branches
    folded = work.folded[depth]
    copy(work.folded[depth - 1], folded)
    inherit_rises(work, depth, room)
    work.sums[:] = 0.0
    box.trees = trees_end = parent.links_end
    top = trees_end + parent.trees_end - parent.trees
    count = visits = 0
    for tree in range(parent.trees, parent.trees_end):
        if depth == 1 and not bears_on(work.tree_spans[tree], work.read):
            continue
        first = at = count
        bottom = top
        root = routes[first]
        root.node = links[tree]
        root.slot = trees_end
        root.parent = -1
        root.price = 0.0
        root.features = root.fields = 0
        work.starts[trees_end - box.trees] = first
        branches[2 * first].above = -1
        count += 1
        while at < count:
            route = routes[at]
            node = route.node
            slot = route.slot
            twig = 2 * at
            while node >= 0:
                visits += 1
                number = np.uint32(links[np.uint32(node)])
                test = tests[number]
                if test.extra < room:
                    bit = np.uint64(1) << np.uint64(test.feature & 63)
                    price = route.price + test.extra
                    fields = route.fields + test.untouched
                    if route.features & bit:
                        price -= min(test.extra, _paid_for(test.feature, at, routes, tests))
                        fields = route.fields
                    if price < room and fields <= box.spare:
                        far = routes[count]
                        far.node = links[np.uint32(node + 2 - test.near)]
                        far.slot = top + 2 - test.near
                        far.parent = at
                        far.test = number
                        far.price = price
                        far.fields = fields
                        far.features = route.features | bit
                        branches[2 * count].above = branches[2 * count + 1].above = twig
                        twig = 2 * count + 1
                        links[slot] = top
                        links[top] = number
                        slot = top + 1 + test.near
                        top += 3
                        count += 1
                node = links[np.uint32(node + 1 + test.near)]
            links[slot] = node
            route.leaf = ~node
            route.twig = twig
            at += 1
        if count == first + 1:
            count = first
            add(work.values[root.leaf], folded)
        elif is_foldable(routes[first:count], tests):
            fold(work, depth, links[trees_end])
            visits += 2 * (count - first)
            count = first
            top = bottom
        else:
            trees_end += 1
            add(work.values[root.leaf], work.sums)
            for route in routes[first + 1 : count]:
                tests[route.test].seen = 1
    apply_rises(work, depth)
    add(folded, work.sums)
    box.trees_end = trees_end
    box.links_end = top
    work.starts[trees_end - box.trees] = count
    work.task[0].work += visits + count
    _keep_seen_tests(work, depth)


@kernel
def _paid_for(feature: int, at: int, routes: np.ndarray, tests: np.ndarray) -> float:
    paid = 0.0
    while routes[at].parent >= 0:
        if tests[routes[at].test].feature == feature:
            paid = max(paid, tests[routes[at].test].extra)
        at = routes[at].parent
    return paid


@merged
def _keep_seen_tests(work: Workspace, depth: int) -> None:
    end = work.boxes[depth - 1].tests_end
    for choice in open_choices(work, depth):
        start = end
        for at in range(choice.tests, choice.tests_end):
            work.live[end] = work.live[at]
            end += work.tests[work.live[at]].seen
        choice.tests = start
        choice.tests_end = end
    work.boxes[depth].tests_end = end
