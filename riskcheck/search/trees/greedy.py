"""A local search for a cheap flip, on the exact effect of moving each feature alone."""

import numpy as np
from numpy import inf

from riskcheck.search.trees.boxes import combined, narrow, price_tests, prune_trees, side_of
from riskcheck.search.trees.branching import SAME_PRICE
from riskcheck.search.trees.compiling import kernel
from riskcheck.search.trees.flips import Found, Goal, keep_flip, lead
from riskcheck.search.trees.layout import GAP, Workspace

PATIENCE = 8  # steps without a better flip


@kernel
def climb(work: Workspace, goal: Goal, found: Found, limit: float, deadline: float, stop: np.ndarray) -> None:
    """Moves toward a flip while there is none and back toward the row while there is, in trees pruned to `limit`."""
    state, box = work.state[0], work.boxes[1]
    for way in range(len(goal.ways)):
        work.boxes[0].test = -1
        if not narrow(work, np.int64(1), limit):
            return
        room = limit - box.price if state.additive else inf
        price_tests(work, np.int64(1), room)
        prune_trees(work, np.int64(1), room)
        for index in range(box.choices, box.choices_end):
            choice = work.choices[index]
            choice.picked, choice.rests = choice.cheapest, 0
            work.choices[choice.feature].picked = index  # box 0 has no other use for it
        step, last = 0, 8 * work.knobs[2]
        until = state.work + (deadline - state.work) / (len(goal.ways) - way)
        while step < last and state.work < until and state.best > state.content and not stop[0]:
            step += 1
            margin, price = _survey(work, goal, way), box.settled
            for index in range(box.choices, box.choices_end):
                price = combined(state.additive, price, work.options[work.choices[index].picked].price)
            if margin > 0 and price < min(limit, state.best * SAME_PRICE):  # dearer points lie beyond these trees
                keep_flip(work, found, price)
                last = step + work.knobs[2]
            if not (_retreat(work, margin, step) if margin > 0 else _advance(work, -margin, step)):
                break


@kernel
def _survey(work: Workspace, goal: Goal, way: int) -> float:
    """Returns the point's lead, and sets each option's gain to what it alone would add to it."""
    box, links, tests, options, changes = work.boxes[1], work.links, work.tests, work.options, work.changes
    offset, columns, visits = work.boxes[0].options_end, len(work.sums), 0
    for column in range(columns):
        work.sums[column] = work.folded[1, column]
        for at in range(box.options_end - offset + 1):
            changes[at, column] = 0.0
    for feature in range(len(work.point)):
        work.choices[feature].rests = -1
    for tree in range(box.trees, box.trees_end):
        node = own = links[tree]
        while own >= 0:
            own = links[own + 1 + tests[links[own]].near]
        for column in range(columns):
            work.sums[column] += work.values[~own, column]
        while node >= 0:
            feature = tests[links[node]].feature
            if work.choices[feature].rests != tree:
                work.choices[feature].rests = tree
                choice = work.choices[work.choices[feature].picked]
                ordered_end = choice.options_end - (options[choice.options_end - 1].cell == GAP)
                at = np.int64(choice.options)
                while at < choice.options_end:  # one walk for each run of options that reach the same leaf
                    leaf, end = node, max(ordered_end, at + 1)
                    while leaf >= 0:
                        visits += 1
                        test = tests[links[leaf]]
                        side = np.int64(test.near)
                        if test.feature == feature:
                            side = side_of(test, options[at].cell, work.members)
                            if test.subset >= 0 or not side:
                                end = min(end, at + 1 if test.subset >= 0 else max(test.split, at + 1))
                        leaf = links[leaf + 1 + side]
                    for column in range(columns if leaf != own else 0):
                        change = work.values[~leaf, column] - work.values[~own, column]
                        changes[at - offset, column] += change
                        changes[end - offset, column] -= change
                    at = end
            node = links[node + 1 + tests[links[node]].near]
    margin = lead(goal, way, work.sums, work.scores, np.bool_(True))
    for at in range(offset, box.options_end):
        for column in range(columns):
            work.sums[column] += changes[at - offset, column]
        options[at].gain = lead(goal, way, work.sums, work.scores, np.bool_(True)) - margin
    work.state[0].work += visits + 4 * (box.options_end - offset)
    return margin


@kernel
def _toll(work: Workspace, old: int, new: int) -> float:
    """What a move adds to the price. Under L∞ the squares stand in for it."""
    before, after = work.options[old].price, work.options[new].price
    if after >= work.state[0].best * SAME_PRICE:
        return inf
    return after - before if work.state[0].additive else after**2 - before**2


@kernel
def _advance(work: Workspace, deficit: float, step: int) -> bool:
    """Makes the moves that gain most for their price, until they promise a fair share of the deficit."""
    box, options, rate = work.boxes[1], work.options, 0.0
    least = 1e-9 * deficit + 1e-12
    for index in range(box.choices, box.choices_end):
        choice = work.choices[index]
        for at in range(choice.options, choice.options_end if choice.rests < step else 0):
            toll = _toll(work, choice.picked, at)
            if options[at].gain > least and toll > 0:
                rate = max(rate, min(options[at].gain, deficit + least) / toll)
    rate, promised = 0.999 * rate, 0.0
    for _ in range(24):
        promised = 0.0
        for index in range(box.choices, box.choices_end):
            choice = work.choices[index]
            choice.cheapest, choice.value = choice.picked, 0.0
            for at in range(choice.options, choice.options_end if choice.rests < step else 0):
                if options[at].gain > least:
                    value = min(options[at].gain, deficit + least) - rate * _toll(work, choice.picked, at)
                    if value > choice.value:
                        choice.cheapest, choice.value = at, value
            promised += options[choice.cheapest].gain
        work.state[0].work += (box.options_end - work.boxes[0].options_end) // 2
        if promised >= work.knobs[3] * deficit:
            break
        rate /= 2
    for index in range(box.choices, box.choices_end):
        _move(work, index, np.int64(work.choices[index].cheapest))
    return promised > least


@kernel
def _retreat(work: Workspace, margin: float, step: int) -> bool:
    """Makes the greatest saving that keeps the flip, or else the one that loses least for what it saves."""
    box, state, best, chosen, target = work.boxes[1], work.state[0], -inf, -1, -1
    for index in range(box.choices, box.choices_end):
        choice = work.choices[index]
        if not state.additive and work.options[choice.picked].price < state.best * SAME_PRICE:
            continue
        for at in range(choice.options, choice.options_end):
            saving, left = -_toll(work, choice.picked, at), margin + work.options[at].gain
            value = saving if left > 0 else left / saving
            if saving > 0 and value > best:
                best, chosen, target = value, index, at
    if chosen >= 0:
        _move(work, chosen, target)
        work.choices[chosen].rests = step + work.knobs[4] * (best <= 0)
    return chosen >= 0


@kernel
def _move(work: Workspace, index: int, option: int) -> None:
    choice, cell = work.choices[index], work.options[option].cell
    if option != choice.picked:
        choice.picked, work.point[choice.feature] = option, cell
        for at in range(choice.tests, choice.tests_end):
            work.tests[work.live[at]].near = side_of(work.tests[work.live[at]], cell, work.members)
