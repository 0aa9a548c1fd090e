"""Depth-first branch and bound over tables, first below the budget and then below the best flip.

A box is left unsplit only if it is empty or too dear, if its cheapest point surely flips, or if the bound on its sum is
less than is needed. A point that only the model could judge ends the search of that row, since the options that it
dominates might be judged another way. The search of the trees keeps those apart.
"""

from typing import Any

import numpy as np
from numpy import inf

from riskcheck.search.compiled import entry_point, inlined, kernel, merged
from riskcheck.search.trees.cells import Grid, list_options
from riskcheck.search.trees.flips import SAME_PRICE, Found, is_done
from riskcheck.search.trees.knapsack import knapsack
from riskcheck.search.trees.layout import Workspace, is_full, open_choices, turn_to_next_side
from riskcheck.search.trees.pairs.boxes import narrow, value_options
from riskcheck.search.trees.pairs.messages import bound_options
from riskcheck.search.trees.pairs.picks import cheapen, try_picks
from riskcheck.search.trees.pairs.tables import Scratch, Tables

# For speed only.
WORTH_NARROWING = 0.2  # a box that has just lost this share of its options is bounded again before it is split


@entry_point
def search_tables(
    work: Workspace,
    tables: Tables,
    scratch: Scratch,
    grid: Grid,
    lines: np.ndarray,
    reaches: np.ndarray,
    tasks: np.ndarray,
    found: Found,
    allowance: float,
    stop: np.ndarray,
) -> None:
    """Gives each task at most `allowance`. Its one line is for the tables alone. `found` is left in cells."""
    task = work.task[0]
    for row in range(len(tasks)):
        work.task[0] = tasks[row]
        mine = Found(found.points[row], found.prices[row])
        list_options(work, grid, reaches[row])
        value_options(work, tables)
        scratch.messages[:] = 0.0
        for limit in (task.budget, inf):
            if task.floor < limit and not is_done(task):
                if not _exhaust(work, tables, scratch, lines[row], mine, limit, allowance, stop):
                    break
                task.floor = min(limit, task.best)
        tasks[row] = task


@kernel
def _exhaust(
    work: Workspace,
    tables: Tables,
    scratch: Scratch,
    line: Any,
    found: Found,
    limit: float,
    deadline: float,
    stop: np.ndarray,
) -> bool:
    """Finds the cheapest flip below `limit`, or that there is none. False if it was cut short."""
    task = work.task[0]
    depth = np.int64(0)
    work.boxes[0].untried = 1
    while True:
        depth = turn_to_next_side(work.boxes, depth)
        if depth < 0:
            break
        if task.work >= deadline or is_done(task) or stop[0] or is_full(work, depth):
            return False
        limit = min(limit, task.best * SAME_PRICE)
        if not narrow(work, tables, scratch, depth + 1, limit):
            continue
        cheapest, _ = try_picks(work, tables, scratch, depth + 1, line, found)
        if cheapest > line.enough:
            continue
        if cheapest >= line.needed:
            return False
        if _stays_open(work, tables, scratch, depth + 1, line, found, limit, cheapest):
            depth += 1
    return True


@inlined
def _stays_open(
    work: Workspace,
    tables: Tables,
    scratch: Scratch,
    depth: int,
    line: Any,
    found: Found,
    limit: float,
    cheapest: float,
) -> bool:
    """Whether the bound leaves the box open. If so, it is set to branch. `cheapest` is its cheapest point's sum."""
    task = work.task[0]
    box = work.boxes[depth]
    options = work.options[work.boxes[depth - 1].options_end : box.options_end]
    if len(options) == box.choices_end - box.choices:  # its cheapest point is its only one
        return False
    deficit = line.needed - bound_options(work, tables, scratch, depth)
    if knapsack(work, depth, limit - box.price if task.additive else inf, deficit) < deficit:
        return False
    best = task.best
    for choice in open_choices(work, depth):
        choice.picked = choice.affordable
    try_picks(work, tables, scratch, depth, line, found)
    if task.best < best:
        cheapen(work, tables, scratch, depth, line, found, cheapest)
    dropped = 0
    for option in options:
        dropped += option.dropped
    if task.best < best or dropped >= WORTH_NARROWING * len(options):
        box.feature = -1
        box.untried = 1
    else:
        _choose_branch(work, scratch, depth)
        box.untried = 2
    return True


@merged
def _choose_branch(work: Workspace, scratch: Scratch, depth: int) -> None:
    """Halves the feature whose gains differ most, and tries the picked side first."""
    box = work.boxes[depth]
    widest = -1.0
    for choice in open_choices(work, depth):
        least = most = 0.0
        for option in work.options[choice.options : choice.options_end]:
            least = min(least, option.gain)
            most = max(most, option.gain)
        if most - least > widest and choice.options + 1 < choice.options_end:
            widest = most - least
            box.feature = choice.feature
    choice = open_choices(work, depth)[box.feature]
    bins = scratch.ranges[depth, box.feature]
    options = work.options[choice.options : choice.options_end]
    for rank, option in enumerate(options):
        if choice.untouched and box.field_multiplier > 0:  # first whether it changes at all
            option.side = rank > 0
        elif bins.paired:
            option.side = 2 * option.bin >= bins.low + bins.high
        else:
            option.side = 2 * rank >= len(options)
    box.side = 1 - work.options[choice.picked].side  # it is turned over before it is tried
