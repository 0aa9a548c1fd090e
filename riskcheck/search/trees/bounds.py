"""The most that a box can gain on one condition.

The first bound adds up each tree's best reachable leaf, and each rise that gains. It ignores that the trees share
features, and that the moves share one room. Each turn then takes a bound from `credits` and `rises`, linear in the far
sides taken, and averages it with those of the earlier turns. An average of upper bounds is an upper bound, so for every
point x within the room

    gain(x) ≤ mean constant + Σ_t mean credit_t · far_t(x) ≤ mean constant + knapsack(mean credits, room).

The result is the least of all these. Between turns the chances move toward the knapsack's picks, so that the next
credits are tight where the last were exploited. The chances steer only the strength of the bound.
"""

import numpy as np
from numpy import inf

from riskcheck.search.compiled import kernel, merged
from riskcheck.search.trees.boxes import side_of
from riskcheck.search.trees.credits import credit_tests, rank_leaves
from riskcheck.search.trees.knapsack import credit_options, knapsack
from riskcheck.search.trees.layout import Workspace, open_choices
from riskcheck.search.trees.rises import weigh_rises

# For strength and speed only.
MOST_TURNS = 12
TURNS_AHEAD = 3  # turns go on while this many more like the last would close the box
CHANCE_STEP = 0.14  # the share of the way to the picks that the chances go in a turn
EVEN_ODDS = 0.012  # a move that costs this share of the room starts with a chance of a half
RISE_STAKE = 0.1  # the bound is exact on a rise, so there is little to win by branching on it


@kernel
def most_gain(work: Workspace, depth: int, weights: np.ndarray, room: float, deficit: float, turns: int) -> float:
    """A bound on the gain within `room`. After `turns`, it is tightened only while it may fall short of `deficit`."""
    live = work.live[work.boxes[depth - 1].tests_end : work.boxes[depth].tests_end]
    if depth == 1:  # a deeper box goes on from the chances of the last one
        for number in live:
            test = work.tests[number]
            test.chance = EVEN_ODDS / (EVEN_ODDS + test.extra / room) if room < inf else 0.5
    bound = rank_leaves(work, depth, weights) + weigh_rises(work, depth, weights)
    before = inf
    constant = 0.0
    for turn in range(MOST_TURNS):
        if turn >= turns and not 0 <= bound - deficit <= TURNS_AHEAD * (before - bound):
            break
        share = 1.5 / (turn + 1.5)  # later turns are tighter, so they weigh more
        for number in live:
            test = work.tests[number]
            test.credit = (1 - share) * test.credit + share * test.gain
            test.stake = (1 - share) * test.stake + share * RISE_STAKE * abs(test.gain)
        constant += share * (credit_tests(work, share) - constant)
        credit_options(work, depth)
        before = bound
        bound = min(bound, constant + knapsack(work, depth, room, deficit - constant))
        _follow_picks(work, depth)
    if depth == 1:
        work.task[0].nearness = max(work.task[0].nearness, bound / deficit if deficit > 0 else 1.0)
    return bound


@merged
def _follow_picks(work: Workspace, depth: int) -> None:
    """The last picks may overspend the room, so the last that did not count as much."""
    for choice in open_choices(work, depth):
        picked = work.options[choice.picked].cell
        affordable = work.options[choice.affordable].cell
        for number in work.live[choice.tests : choice.tests_end]:
            test = work.tests[number]
            right = (side_of(test, picked, work.members) + side_of(test, affordable, work.members)) / 2
            test.chance += CHANCE_STEP * (abs(right - test.near) - test.chance)
