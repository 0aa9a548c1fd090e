"""How much a box can gain on one condition, and where to split it.

Each tree's gain over the cheapest point is bounded by credits on single tests. That makes the bound a sum over
features, and its maximum within the price limit a multiple-choice knapsack, which is relaxed by a Lagrange multiplier.
"""

import numpy as np
from numpy import inf

from riskcheck.search.trees.boxes import side_of
from riskcheck.search.trees.compiling import kernel
from riskcheck.search.trees.layout import GAP, Workspace

MULTIPLIER_STEPS = 6


@kernel
def credit_tests(work: Workspace, depth: int, weights: np.ndarray) -> float:
    """Credits each route with what it gains beyond its parent. Returns the sum of each tree's greatest gain."""
    tests, routes = work.tests, work.routes
    for at in range(work.boxes[depth - 1].tests_end, work.boxes[depth].tests_end):
        tests[work.live[at]].credit = tests[work.live[at]].weight = 0.0
    most = best = 0.0
    for at in range(work.state[0].routes):
        route, value = routes[at], 0.0
        for column in range(len(weights)):
            value += weights[column] * work.values[route.leaf, column]
        if route.parent < 0:
            route.cap = best = value
            continue
        most, best = most + max(value - best, 0.0), max(value, best)
        gain = value - routes[route.parent].cap
        tests[route.test].weight += abs(gain)
        if route.exact:
            tests[route.test].credit += gain
            if route.outer >= 0:
                tests[route.outer].credit -= gain
        else:  # a loss cannot be counted on, since a point may leave the parent earlier
            gain = max(gain, 0.0)
            tests[route.dearest].credit += gain
        route.cap = routes[route.parent].cap + gain
    return most


@kernel
def credit_options(work: Workspace, depth: int) -> None:
    """Each option's gain: the credits of the tests whose far side it is on."""
    box, options = work.boxes[depth], work.options
    for index in range(box.choices, box.choices_end):
        choice = work.choices[index]
        end = choice.options_end - (options[choice.options_end - 1].cell == GAP)
        at, total, gap = choice.tests, 0.0, 0.0
        for other in range(choice.options, end):
            while at < choice.tests_end:
                test = work.tests[work.live[at]]
                if test.subset >= 0 or test.split > other:
                    break
                total += -test.credit if test.near else test.credit
                at += 1
            options[other].gain = total
        for at in range(choice.tests, choice.tests_end):
            test = work.tests[work.live[at]]
            rightward = -test.credit if test.near else test.credit
            gap += rightward * test.gap_side
            if test.subset >= 0:
                for other in range(choice.options, end):
                    options[other].gain += rightward * (not work.members[test.subset + options[other].cell])
        if end < choice.options_end:
            options[end].gain = gap
        own = options[choice.cheapest].gain
        for other in range(choice.options, choice.options_end):
            options[other].gain -= own


@kernel
def knapsack(work: Workspace, depth: int, room: float, deficit: float) -> float:
    """A bound on the gain within `room`. Drops the options with which it would fall short of `deficit`."""
    box, options = work.boxes[depth], work.options
    rate = over_gain = over_price = under_gain = under_price = bound = 0.0
    for step in range(MULTIPLIER_STEPS):
        gain = price = 0.0
        for index in range(box.choices, box.choices_end):
            choice = work.choices[index]
            picked = choice.cheapest
            value = -rate * options[picked].price
            for at in range(choice.options, choice.options_end):
                other = options[at].gain - rate * options[at].price
                if other > value:
                    value, picked = other, at
            choice.picked, choice.value = picked, value
            gain += options[picked].gain
            price += options[picked].price - options[choice.cheapest].price
        work.state[0].work += (box.options_end - work.boxes[depth - 1].options_end) // 4
        bound = gain + rate * (room - price) if step else gain
        if bound < deficit:
            return bound
        if step == MULTIPLIER_STEPS - 1 or (price <= room and not step):
            break
        if step and bound <= (under_gain + rate * (room - under_price)) * 1.001:
            break
        # The bound is convex in the rate: try where the tangents on either side of its minimum meet.
        if price > room:
            over_gain, over_price = gain, price
        else:
            under_gain, under_price = gain, price
        rate = max((over_gain - under_gain) / (over_price - under_price), 0.0)
    for index in range(box.choices, box.choices_end):
        choice = work.choices[index]
        for at in range(choice.options, choice.options_end):
            options[at].dropped |= options[at].gain - rate * options[at].price < choice.value - (bound - deficit)
    return bound


@kernel
def choose_branch(work: Workspace, depth: int) -> None:
    box, options, best = work.boxes[depth], work.options, -inf
    mode, within = work.knobs[0], work.knobs[1]
    for index in range(box.choices, box.choices_end):
        choice = work.choices[index]
        if choice.tests == choice.tests_end:
            continue
        weight = 0.0
        for at in range(choice.tests, choice.tests_end):
            weight += work.tests[work.live[at]].weight
        most = 0.0
        for at in range(choice.options, choice.options_end):
            if not options[at].dropped:
                most = max(most, options[at].gain)
        score = options[choice.picked].gain + 1e-6 * weight
        if mode == 1:
            score = weight
        elif mode == 2:
            score = most + 1e-6 * weight
        elif mode == 3:
            score = (options[choice.picked].gain + 1e-6) * weight
        elif mode == 4:
            score = (most + 1e-6) * weight
        if score <= best:
            continue
        best = score
        cell, before, top = options[choice.picked].cell, 0.0, -inf
        for at in range(choice.tests, choice.tests_end):
            test = work.tests[work.live[at]]
            side = side_of(test, cell, work.members)
            merit = test.weight
            if test.subset < 0:
                if within == 0:
                    merit = min(before + test.weight, weight - before)
                elif within == 1:
                    merit = (before + test.weight) * (weight - before) * test.weight
                elif within == 2:
                    merit = test.credit * (side != test.near) + 1e-6 * test.weight
                elif within == 3:
                    merit = (before + test.weight) * (weight - before) * test.weight * (1e-3 + (side != test.near))
                elif within == 4:
                    merit = test.weight * np.sqrt(test.extra) * (1e-3 + (side != test.near))
            before += test.weight
            if merit > top:
                top, box.test, box.side = merit, work.live[at], 1 - side
