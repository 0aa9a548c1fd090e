"""From a box to one half of it: the options that stay affordable, and the trees cut down to them."""

from typing import Any

import numpy as np
from numpy import inf

from riskcheck.search.trees.compiling import kernel
from riskcheck.search.trees.layout import GAP, Workspace


@kernel
def side_of(test: Any, cell: int, members: np.ndarray) -> int:
    if cell == GAP:
        return np.int64(test.gap_side)
    return np.int64(cell >= test.cut if test.subset < 0 else not members[test.subset + cell])


@kernel
def combined(additive: bool, price: float, other: float) -> float:
    return price + other if additive else max(price, other)


@kernel
def narrow(work: Workspace, depth: int, limit: float) -> bool:
    """Makes box `depth` from the side of its parent that is next. False if nothing there is cheaper than `limit`."""
    parent, box, state = work.boxes[depth - 1], work.boxes[depth], work.state[0]
    options, tests, live = work.options, work.tests, work.live
    box.choices = box.choices_end = parent.choices_end
    box.price = box.settled = parent.settled
    end = parent.options_end
    for index in range(parent.choices, parent.choices_end):
        old = work.choices[index]
        branched = parent.test >= 0 and tests[parent.test].feature == old.feature
        mergeable = old.tests == old.tests_end or tests[live[old.tests_end - 1]].subset < 0
        start, cheapest, ahead, next_cut = end, end, old.tests, -1
        for at in range(old.options, old.options_end):
            price, cell = options[at].price, options[at].cell
            if options[at].dropped or price >= limit:
                continue
            if branched and side_of(tests[parent.test], cell, work.members) != parent.side:
                continue
            if cell < next_cut:  # no test tells it from the last one, so only the cheaper matters
                if price >= options[end - 1].price:
                    continue
                end -= 1
            elif mergeable:
                while ahead < old.tests_end and tests[live[ahead]].cut <= cell:
                    ahead += 1
                next_cut = tests[live[ahead]].cut if ahead < old.tests_end else GAP
            options[end].price, options[end].cell, options[end].dropped = price, cell, 0
            if price < options[cheapest].price:
                cheapest = end
            end += 1
        state.work += old.options_end - old.options + old.tests_end - old.tests
        if end == start:
            return False
        work.point[old.feature] = options[cheapest].cell
        box.price = combined(state.additive, box.price, options[cheapest].price)
        if old.tests == old.tests_end:
            box.settled, end = combined(state.additive, box.settled, options[cheapest].price), start
            continue
        new = work.choices[box.choices_end]
        new.feature, new.tests, new.tests_end = old.feature, old.tests, old.tests_end
        new.options, new.options_end, new.cheapest = start, end, cheapest
        box.choices_end += 1
    box.options_end = end
    return box.price < limit


@kernel
def price_tests(work: Workspace, depth: int, room: float) -> None:
    """Drops the options that cost `room` more than their feature's cheapest, and prices each test's far side."""
    box, options = work.boxes[depth], work.options
    for index in range(box.choices, box.choices_end):
        choice = work.choices[index]
        paid, own = options[choice.cheapest].price, options[choice.cheapest].cell
        start = end = dip = choice.options
        gap = inf
        for at in range(choice.options, choice.options_end):
            price, cell = options[at].price, options[at].cell
            if price - paid < room:
                options[end].price, options[end].cell = price, cell
                if cell == own:
                    choice.cheapest = end
                if cell == GAP:
                    gap = price
                elif price < options[dip].price:
                    dip = end
                end += 1
        choice.options_end = end
        end -= gap < inf
        split = start
        for at in range(choice.tests, choice.tests_end):
            test = work.tests[work.live[at]]
            left = right = inf
            if test.subset < 0:  # prices fall as far as `dip` and then rise
                while split < end and options[split].cell < test.cut:
                    split += 1
                left = options[min(split - 1, dip)].price if split > start else inf
                right = options[max(split, dip)].price if split < end else inf
            else:
                for other in range(start, end):
                    if work.members[test.subset + options[other].cell]:
                        left = min(left, options[other].price)
                    else:
                        right = min(right, options[other].price)
                work.state[0].work += end - start
            near = side_of(test, own, work.members)
            gap_is_far = gap < inf and test.gap_side != near
            test.extra = min(left if near else right, gap if gap_is_far else inf) - paid
            test.ray = 2 * choice.feature + near if test.subset < 0 and own != GAP and not gap_is_far else -1
            test.near, test.split, test.reach, test.seen = near, split, -test.cut if near else test.cut, 0


@kernel
def prune_trees(work: Workspace, depth: int, room: float) -> None:
    """Copies the parent's trees without the branches that cost `room` or more, and lists the routes through them."""
    parent, box = work.boxes[depth - 1], work.boxes[depth]
    links, tests, routes, values = work.links, work.tests, work.routes, work.values
    for column in range(len(work.sums)):
        work.folded[depth, column], work.sums[column] = work.folded[depth - 1, column], 0.0
    box.trees = trees_end = parent.links_end
    top = trees_end + parent.trees_end - parent.trees
    count = visits = 0
    for tree in range(parent.trees, parent.trees_end):
        first = at = count
        root = routes[first]
        root.node, root.slot, root.parent, root.price, root.features = links[tree], trees_end, -1, 0.0, 0
        count += 1
        while at < count:
            route = routes[at]
            node, slot = np.int64(route.node), np.int64(route.slot)
            # While a route has met tests on one ray only, the points that leave it at the next are an exact interval.
            ray, outer, nearest = -1, -1, -GAP
            if at > first and route.exact:
                ray, outer, nearest = tests[route.test].ray, route.outer, tests[route.test].reach
            while node >= 0:
                visits += 1
                number = links[node]
                test = tests[number]
                if test.extra < room:
                    bit = np.uint64(1) << np.uint64(test.feature & 63)
                    price = route.price + test.extra
                    if route.features & bit:
                        price -= min(test.extra, _paid_for(test.feature, at, routes, tests))
                    if price < room:
                        far = routes[count]
                        far.node, far.slot = links[node + 2 - test.near], top + 2 - test.near
                        far.parent, far.test, far.price, far.features = at, number, price, route.features | bit
                        far.dearest = number
                        if at > first and tests[route.dearest].extra > test.extra:
                            far.dearest = route.dearest
                        far.exact = count == first + 1 or (
                            ray >= 0
                            and ray == test.ray
                            and nearest <= test.reach <= (GAP if outer < 0 else tests[outer].reach)
                        )
                        far.outer, outer, ray = outer, np.int64(number), test.ray if far.exact else -1
                        links[slot], links[top], test.seen = top, number, 1
                        slot, top, count = top + 1 + test.near, top + 3, count + 1
                node = np.int64(links[node + 1 + test.near])
            links[slot], route.leaf = node, ~node
            at += 1
        if count == first + 1:
            count = first
            for column in range(len(work.sums)):
                work.folded[depth, column] += values[root.leaf, column]
        else:
            trees_end += 1
            for column in range(len(work.sums)):
                work.sums[column] += values[root.leaf, column]
    for column in range(len(work.sums)):
        work.sums[column] += work.folded[depth, column]
    box.trees_end, box.links_end = trees_end, top
    work.state[0].routes = count
    work.state[0].work += visits + 2 * count
    _keep_seen_tests(work, depth)


@kernel
def _paid_for(feature: int, at: int, routes: np.ndarray, tests: np.ndarray) -> float:
    paid = 0.0
    while routes[at].parent >= 0:
        if tests[routes[at].test].feature == feature:
            paid = max(paid, tests[routes[at].test].extra)
        at = routes[at].parent
    return paid


@kernel
def _keep_seen_tests(work: Workspace, depth: int) -> None:
    box, end = work.boxes[depth], work.boxes[depth - 1].tests_end
    for index in range(box.choices, box.choices_end):
        choice, start = work.choices[index], end
        for at in range(choice.tests, choice.tests_end):
            work.live[end] = work.live[at]
            end += work.tests[work.live[at]].seen
        choice.tests, choice.tests_end = start, end
    box.tests_end = end
