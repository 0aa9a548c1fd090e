"""From a box to one side of it: the options that stay affordable, and what each test's far side costs.

An option is dropped in only three cases, none of which loses a cheapest flip below the limit: every point with it
costs the limit or more, or changes too many fields; no test left in the box tells it from an option that is no
dearer; or `knapsack` has shown that no point with it gains enough.
"""

from typing import Any

import numpy as np
from numpy import inf

from riskcheck.search.compiled import combined, kernel, merged
from riskcheck.search.trees.layout import GAP, Workspace, open_choices


@kernel
def side_of(test: Any, cell: int, members: np.ndarray) -> Any:
    if cell == GAP:
        return np.int64(test.gap_side)
    return np.int64(cell >= test.cut if test.subset < 0 else not members[test.subset + cell])


@merged
def narrow(work: Workspace, depth: Any, limit: float) -> bool:
    """Makes box `depth` from its parent's side under way. False if no legal point there is cheaper than `limit`."""
    parent = work.boxes[depth - 1]
    box = work.boxes[depth]
    task = work.task[0]
    options = work.options
    tests = work.tests
    live = work.live
    box.choices = box.choices_end = parent.choices_end
    box.multiplier = parent.multiplier
    box.price = box.settled = parent.settled
    box.spare = box.settled_spare = parent.settled_spare
    end = parent.options_end
    for old in open_choices(work, depth - 1):
        only_cuts = old.tests == old.tests_end or tests[live[old.tests_end - 1]].subset < 0
        start = end
        cheapest = end
        ahead = old.tests
        next_cut = -1
        for at in range(old.options, old.options_end):
            price = options[at].price
            cell = options[at].cell
            if options[at].dropped or price >= limit:
                continue
            if old.feature == parent.feature:
                side = cell != parent.cell if parent.test < 0 else side_of(tests[parent.test], cell, work.members)
                if side != parent.side:
                    continue
            if cell < next_cut:  # no test tells it from the last one, so only the cheaper matters
                if price >= options[end - 1].price:
                    continue
                end -= 1
            elif only_cuts:
                while ahead < old.tests_end and tests[live[ahead]].cut <= cell:
                    ahead += 1
                next_cut = tests[live[ahead]].cut if ahead < old.tests_end else GAP
            options[end].price = price
            options[end].cell = cell
            options[end].dropped = False
            if price < options[cheapest].price:
                cheapest = end
            end += 1
        if end == start:
            return False
        work.point[old.feature] = options[cheapest].cell
        box.price = combined(task.additive, box.price, options[cheapest].price)
        touched = old.counts and options[cheapest].price > 0
        box.spare -= touched
        if old.tests == old.tests_end:
            box.settled_spare -= touched
            box.settled = combined(task.additive, box.settled, options[cheapest].price)
            end = start
            continue
        new = work.choices[box.choices_end]
        new.feature = old.feature
        new.counts = old.counts
        new.untouched = old.counts and not touched
        new.tests = old.tests
        new.tests_end = old.tests_end
        new.options = start
        new.options_end = end
        new.cheapest = cheapest
        box.choices_end += 1
        task.work += 4 + end - start + (old.tests_end - old.tests) // 2
    box.options_end = end
    return box.price < limit and box.spare >= 0


@merged
def price_tests(work: Workspace, depth: Any, room: float) -> None:
    """Drops the options that cost `room` more than their feature's cheapest, and prices each test's far side."""
    options = work.options
    visits = 0
    for choice in open_choices(work, depth):
        paid = options[choice.cheapest].price
        own = options[choice.cheapest].cell
        must_stay = choice.untouched and work.boxes[depth].spare == 0
        dip, second = _keep_affordable(choice, options, 0.0 if must_stay else room)
        start = choice.options
        end = choice.options_end
        gap_price = inf
        if options[end - 1].cell == GAP:
            end -= 1
            gap_price = options[end].price
        split = start
        for at in range(choice.tests, choice.tests_end):
            test = work.tests[work.live[at]]
            near = side_of(test, own, work.members)
            far = inf
            while split < end and options[split].cell < test.cut:
                split += 1
            if test.subset < 0 and dip >= 0:  # prices fall as far as `dip` and then rise
                if near and split > start:
                    far = options[min(split - 1, dip)].price
                elif not near and split < end:
                    far = options[max(split, dip)].price
            else:
                other = start
                while other < end and far > second:
                    if side_of(test, options[other].cell, work.members) != near:
                        far = min(far, options[other].price)
                    other += 1
                visits += 4 + other - start
            test.extra = min(far, gap_price if test.gap_side != near else inf) - paid
            test.near = near
            test.split = split
            test.untouched = choice.untouched
            test.ordered = test.subset < 0 and end == choice.options_end
            test.seen = 0
    work.task[0].work += visits // 4


@kernel
def _keep_affordable(choice: Any, options: np.ndarray, room: float) -> tuple[int, float]:
    """Returns the cheapest option that is not the gap, and the second lowest price.

    The first is -1 if prices fall again after a rise, as they may with tolls.
    """
    paid = options[choice.cheapest].price
    own = options[choice.cheapest].cell
    end = dip = choice.options
    second = inf
    dearest = paid
    bumpy = False
    for at in range(choice.options, choice.options_end):
        price = options[at].price
        cell = options[at].cell
        if price - paid < room or cell == own:
            if cell != GAP and end > choice.options and options[dip].price < options[end - 1].price > price:
                bumpy = True
            options[end].price = price
            options[end].cell = cell
            if cell == own:
                choice.cheapest = choice.affordable = end
            else:
                second = min(second, price)
                dearest = max(dearest, price)
            if cell != GAP and price < options[dip].price:
                dip = end
            end += 1
    choice.options_end = end
    choice.flat = second == dearest
    return -1 if bumpy else dip, second
