"""A local search for a cheap flip, on the exact effect of moving each feature alone.

Single moves miss what several gain only together, as they do in deep trees. The bound sees that, so later searches
start from its picks.

It walks the whole trees, with the options of box 1. There a test's `near` is the side that the point in hand takes.
"""

import numpy as np
from numpy import inf

from riskcheck.search.compiled import combined, inlined, kernel
from riskcheck.search.trees.blends import blend_deficit, range_members
from riskcheck.search.trees.bounds import most_gain
from riskcheck.search.trees.boxes import narrow, price_tests, side_of
from riskcheck.search.trees.flips import SAME_PRICE, Found, Target, is_done, keep_flip, neediest, take_up
from riskcheck.search.trees.layout import Workspace, open_choices
from riskcheck.search.trees.routes import prune_trees
from riskcheck.search.trees.survey import survey

# For strength and speed only: no bound rests on this search.
MOST_STEPS = 64  # without any flip
PATIENCE = 6  # steps without a better one
BOLDNESS = 0.8  # the share of the deficit that one step aims to make up
SETBACKS = 2  # steps whose moves got in each other's way, after which they are made one at a time
OVERTIME = 4  # times its allowance that the search may take while it has no flip
AIM = 0.65  # the share of the best price that the bound's picks may spend


@kernel
def climb(work: Workspace, target: Target, found: Found, turns: int, allowance: float, stop: np.ndarray) -> None:
    """Moves toward a flip while there is none, and back toward the row while there is.

    It starts from what the bound picks after `turns` turns, or with none from the cheapest point.
    """
    task = work.task[0]
    box = work.boxes[1]
    for way in range(len(target.ways)):
        take_up(work, target, way)
        _pick_start(work, target, way, turns)
        if not narrow(work, np.int64(1), task.best * SAME_PRICE) or box.choices == box.choices_end:
            return
        price_tests(work, np.int64(1), inf)
        stances = work.stances[: box.choices_end - box.choices]
        for index, choice in enumerate(open_choices(work, 1)):
            stance = stances[index]
            stance.at = stance.proposed = choice.cheapest
            stance.rests = 0
            for option in range(choice.options, choice.options_end):
                if work.options[option].cell == stance.start:
                    stance.proposed = option
            work.stances[choice.feature].choice = box.choices + index
        _move(work, stances)
        step = 0
        last = MOST_STEPS
        start = task.work
        setbacks = 0
        before = -inf
        while step < last and not is_done(task) and not stop[0]:
            if (task.work - start) * len(target.ways) > allowance * (1 if task.best < inf else OVERTIME):
                break
            step += 1
            margin = survey(work, target, way)
            price = box.settled
            for stance in stances:
                price = combined(task.additive, price, work.options[stance.at].price)
            if margin > 0 and price < task.best * SAME_PRICE and _spare_fields(work, stances) >= 0:
                keep_flip(work, found, price)
                last = step + PATIENCE
            if margin <= before <= 0:
                setbacks += 1
            before = margin
            if margin > 0:
                _retreat(work, stances, margin, step)
            else:
                _advance(work, stances, -margin, setbacks >= SETBACKS, step)
                _keep_to_max_fields(work, stances)
            if not _move(work, stances):
                break


@inlined
def _pick_start(work: Workspace, target: Target, number: int, turns: int) -> None:
    """Sets each stance's `start` to the bound's pick for the condition that the cheapest point lacks most."""
    task = work.task[0]
    box = work.boxes[1]
    depth = np.int64(1)
    for stance in work.stances:
        stance.start = -1
    if not (turns and narrow(work, depth, task.best * AIM)):
        return
    room = task.best * AIM - box.price if task.additive else inf
    price_tests(work, depth, room)
    prune_trees(work, depth, room)
    weights = target.hopeful[neediest(target, number, work.sums, inf)]
    if len(target.stairs):
        range_members(work, depth, target)
        if blend_deficit(work, depth, target) < inf:
            weights = work.slopes
    most_gain(work, depth, weights, room, -inf, turns)
    for index, choice in enumerate(open_choices(work, depth)):
        work.stances[index].start = work.options[choice.picked].cell


@kernel
def _toll(work: Workspace, option: int) -> float:
    """An option's price. Under L∞, where prices do not add up, a high power of it."""
    price = work.options[option].price
    return price if work.task[0].additive else price**4


@kernel
def _advance(work: Workspace, stances: np.ndarray, deficit: float, singly: bool, step: int) -> None:
    """Proposes the moves that gain most for their toll, until they promise a share of the deficit."""
    least = 1e-9 * deficit + 1e-12
    low = -60.0
    high = 120.0
    for _ in range(14):
        middle = (low + high) / 2
        enough = _propose(work, stances, np.exp(middle), least, deficit + 2 * least, step) > BOLDNESS * deficit
        low, high = (middle, high) if enough else (low, middle)
    _propose(work, stances, np.exp(low), least, deficit + 2 * least, step)
    if not singly:
        return
    boldest = stances[0]
    for stance in stances[1:]:
        if stance.gain > boldest.gain:
            boldest.proposed = boldest.at
            boldest = stance
        else:
            stance.proposed = stance.at


@kernel
def _propose(work: Workspace, stances: np.ndarray, multiplier: float, least: float, most: float, step: int) -> float:
    """Proposes each feature's best move for gain − `multiplier` · toll. Returns what they gain together."""
    promised = 0.0
    for stance in stances:
        stance.proposed = stance.at
        stance.gain = best = 0.0
        work.task[0].work += 1 + (stance.front_end - stance.front) // 4
        if stance.rests >= step:
            continue
        for option in work.front[stance.front : stance.front_end]:
            gain = work.options[option].gain
            # No move is quite free, or no multiplier could hold back a crowd of them.
            toll = max(_toll(work, option) - _toll(work, stance.at), 1e-4 * _toll(work, option))
            value = min(gain, most) - multiplier * toll
            if gain > least and value > best:
                stance.proposed = option
                best = value
                stance.gain = gain
        promised += stance.gain
    return promised


@kernel
def _spare_fields(work: Workspace, stances: np.ndarray) -> int:
    """How many more fields may be changed after the proposed moves."""
    spare = work.boxes[1].spare
    for index, choice in enumerate(open_choices(work, 1)):
        spare -= choice.untouched and stances[index].proposed != choice.cheapest
    return spare


@kernel
def _keep_to_max_fields(work: Workspace, stances: np.ndarray) -> None:
    """Withdraws the proposals to change one more field that gain least."""
    for _ in range(-_spare_fields(work, stances)):
        weakest = -1
        for index, choice in enumerate(open_choices(work, 1)):
            stance = stances[index]
            is_new = choice.untouched and stance.at == choice.cheapest != stance.proposed
            if is_new and (weakest < 0 or stance.gain < stances[weakest].gain):
                weakest = index
        if weakest >= 0:
            stances[weakest].proposed = stances[weakest].at


@kernel
def _retreat(work: Workspace, stances: np.ndarray, margin: float, step: int) -> None:
    """Proposes the greatest saving that keeps the flip, or else the one that loses least for what it saves."""
    task = work.task[0]
    best = -inf
    chosen = -1
    target = -1
    for index, stance in enumerate(stances):
        stance.proposed = stance.at
        if not task.additive and work.options[stance.at].price < task.best * SAME_PRICE:
            continue
        for option in work.front[stance.front : stance.front_end]:
            saving = _toll(work, stance.at) - _toll(work, option)
            left = margin + work.options[option].gain
            value = saving if left > 0 else left / saving
            if saving > 0 and value > best:
                best = value
                chosen = index
                target = option
    if chosen >= 0:  # if the flip is lost, other features are to win it back
        stances[chosen].proposed = target
        stances[chosen].rests = step + 2 if best <= 0 else step


@kernel
def _move(work: Workspace, stances: np.ndarray) -> bool:
    """Makes the proposed moves. False if there are none."""
    moved = False
    for index, stance in enumerate(stances):
        if stance.proposed != stance.at:
            choice = work.choices[work.boxes[1].choices + index]
            stance.at = stance.proposed
            cell = work.point[choice.feature] = work.options[stance.at].cell
            for at in range(choice.tests, choice.tests_end):
                test = work.tests[work.live[at]]
                test.near = side_of(test, cell, work.members)
            work.task[0].work += (choice.tests_end - choice.tests) // 4
            moved = True
    return moved
