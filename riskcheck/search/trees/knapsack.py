"""The most credit that a box's options can collect within the room.

A test reads one feature, so an option o has a gain g(o): the credits of the tests whose far side it is on. Let p(o) be
its price beyond its feature's cheapest. To take one option of each feature for the most gain, with Σ p ≤ room, is a
multiple-choice knapsack problem. Its Lagrangian bound is, for any multiplier λ ≥ 0,

    Σ g ≤ Σ g + λ · (room − Σ p) ≤ λ · room + Σ over features of max_o (g(o) − λ · p(o)) = L(λ).

The first step adds something that is not negative, and the second lets each feature choose alone. Every λ is sound, so
the search for the best may stop anywhere. With infinite room, λ is 0.

`max_fields` is a second limit of the same kind. With a multiplier μ ≥ 0, the bound gains μ · spare, and each option
that changes an untouched field loses μ. The best μ lets just the spare number of such fields keep a positive value.

To force one option lowers L(λ) by as much as its g − λ · p lies below its feature's best. If that takes L(λ) below the
deficit, no flip in the box uses the option, and it is dropped. This is known as reduced-cost fixing.
"""

from typing import Any

import numpy as np
from numpy import inf

from riskcheck.search.compiled import inlined, kernel, merged
from riskcheck.search.trees.layout import GAP, Workspace, open_choices

# For strength only.
MULTIPLIER_STEPS = 6
MULTIPLIER_TOLERANCE = 0.1  # the search for λ ends once L(λ) could lose no more than this share of its excess


@merged
def credit_options(work: Workspace, depth: int) -> None:
    """Sets each option's gain: the credits of the tests whose far side it is on."""
    options = work.options
    for choice in open_choices(work, depth):
        end = choice.options_end - (options[choice.options_end - 1].cell == GAP)
        # The tests on which an option goes left count for or against it; the cheapest option's total comes off last.
        subsets = choice.tests_end
        while subsets > choice.tests and work.tests[work.live[subsets - 1]].subset >= 0:
            subsets -= 1
        at = subsets - 1
        total = 0.0
        for option in range(end - 1, choice.options - 1, -1):
            while at >= choice.tests and work.tests[work.live[at]].split > option:
                total += _leftward(work.tests[work.live[at]])
                at -= 1
            options[option].gain = total
        if subsets < choice.tests_end and choice.options < end:
            _credit_subsets(work, subsets, choice.tests_end, choice.options, end)
        if end < choice.options_end:
            options[end].gain = 0.0
            for at in range(choice.tests, choice.tests_end):
                test = work.tests[work.live[at]]
                if not test.gap_side:
                    options[end].gain += _leftward(test)
        own = options[choice.cheapest].gain
        for option in range(choice.options, choice.options_end):
            options[option].gain -= own


@kernel
def _leftward(test: Any) -> float:
    return test.credit if test.near else -test.credit


@kernel
def _credit_subsets(work: Workspace, tests: int, tests_end: int, options: int, options_end: int) -> None:
    """Tallies by cell, not by option, so that the inner loop runs over adjacent memory."""
    first = work.options[options].cell
    tally = work.tally[: work.options[options_end - 1].cell + 1 - first]
    tally[:] = 0.0
    for at in range(tests, tests_end):
        test = work.tests[work.live[at]]
        credit = _leftward(test)
        members = work.members[test.subset + first :]
        if credit:
            for cell in range(len(tally)):
                tally[cell] += credit * members[cell]
    for option in range(options, options_end):
        work.options[option].gain += tally[work.options[option].cell - first]
    work.task[0].work += (tests_end - tests) * (32 + len(tally)) // 48


@merged
def knapsack(work: Workspace, depth: int, room: float, deficit: float) -> float:
    """A bound on the gain within `room`. Drops the options with which it would fall short of `deficit`."""
    box = work.boxes[depth]
    options = work.options
    for choice in open_choices(work, depth):
        choice.affordable = choice.cheapest
    multiplier = box.multiplier if room < inf else 0.0
    bound = 0.0
    over_gain = over_price = inf  # of the last picks that overspent the room
    under_gain = under_price = 0.0  # and of the last that did not
    for step in range(MULTIPLIER_STEPS):
        gain, price = pick_options(work, depth, multiplier, inf)
        bound = gain + multiplier * (room - price) if multiplier else gain  # the room may be infinite
        if bound < deficit:
            return bound
        lowest = under_gain + multiplier * (room - under_price) if over_price < inf else -inf
        if price > room:
            over_gain = gain
            over_price = price
        else:
            under_gain = gain
            under_price = price
            for choice in open_choices(work, depth):
                choice.affordable = choice.picked
        if bound - lowest <= MULTIPLIER_TOLERANCE * (bound - max(deficit, 0.0)) or (price <= room and not multiplier):
            break
        # The bound is convex in the multiplier: try where the tangents on either side of its minimum meet.
        if over_price < inf:
            multiplier = max((over_gain - under_gain) / (over_price - under_price), 0.0)
        else:
            multiplier = 0.0 if step else multiplier / 2
    for choice in open_choices(work, depth):
        least = choice.value - (bound - deficit)
        for at in range(choice.options, choice.options_end):
            options[at].dropped |= worth(options[at].gain, options, at, choice, box) < least
    return bound


@inlined
def pick_options(work: Workspace, depth: int, multiplier: float, cap: float) -> tuple[float, float]:
    """Picks each feature's best option at λ, of those cheaper than `cap`. Returns Σ g, with μ's part, and Σ p."""
    options = work.options
    box = work.boxes[depth]
    for choice in open_choices(work, depth):
        picked = choice.cheapest
        paid = options[choice.cheapest].price
        best = 0.0
        for at in range(choice.options, choice.options_end):  # with no branch, which would often be mispredicted
            option = options[np.uint32(at)]
            value = (option.gain - multiplier * (option.price - paid)) * (option.price < cap)
            picked = at if value > best else picked
            best = value if value > best else best
        choice.picked = picked
        choice.value = best
    box.multiplier = multiplier
    box.field_multiplier, unused = _ration_fields(open_choices(work, depth), box.spare)
    gain = box.field_multiplier * unused
    price = 0.0
    for choice in open_choices(work, depth):
        gain += options[choice.picked].gain
        price = price + options[choice.picked].price - options[choice.cheapest].price
    work.task[0].work += (box.options_end - work.boxes[depth - 1].options_end) // 4
    return gain, price


@inlined
def worth(gain: float, options: np.ndarray, at: int, choice: Any, box: Any) -> float:
    """g − λ · p − μ for an option with this gain, at the multipliers of a box."""
    extra = options[at].price - options[choice.cheapest].price
    return gain - box.multiplier * extra - box.field_multiplier * (choice.untouched and at != choice.cheapest)


@kernel
def _ration_fields(choices: np.ndarray, spare: int) -> tuple[float, int]:
    """Takes μ off the values, and with it the picks beyond the `spare` best. Returns μ, and the spare fields unused."""
    wanting = 0
    if spare < len(choices):
        for choice in choices:
            wanting += choice.untouched and choice.value > 0
    if wanting <= spare:
        return 0.0, 0
    multiplier = inf
    worthy = 0
    while worthy <= spare and multiplier > 0:  # down to the next lower value
        above = multiplier
        multiplier = 0.0
        for choice in choices:
            if choice.untouched and multiplier < choice.value < above:
                multiplier = choice.value
        for choice in choices:
            worthy += choice.untouched and choice.value == multiplier
    for choice in choices:
        if choice.untouched and choice.value > multiplier:
            choice.value -= multiplier
            spare -= 1
        elif choice.untouched:
            choice.value = 0.0
            choice.picked = choice.cheapest
    return multiplier, spare
