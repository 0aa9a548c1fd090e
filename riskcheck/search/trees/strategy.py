"""How the work is shared out: among the rows of a call, and between finding flips and proving that there are none.

Each row climbs a ladder of price limits. Its lower bound, `floor`, rises only to a limit that `exhaust` has searched to
the end, so nothing else here bears on soundness.

The rows draw on one pool of work, in laps. Each lap lets a row try a rung that takes twice as long, so what easy rows
leave goes to hard ones. A row is *undecided* until it is known whether it flips within the budget. Undecided rows get
longer turns, and a reserve of work that the others may not touch.
"""

from typing import Any

import numpy as np
from numpy import inf

from riskcheck.search.compiled import entry_point, inlined, kernel
from riskcheck.search.trees.branching import exhaust
from riskcheck.search.trees.cells import Grid, cells_of, list_options, tolls_of, value_in
from riskcheck.search.trees.flips import Found, Target, is_decided, is_done
from riskcheck.search.trees.greedy import climb
from riskcheck.search.trees.layout import Workspace

# For strength and speed only.
FIRST_TURN = 1 / 4  # a row's turn ends at a rung that is foreseen to take more work than this, in allowances
LAPS = 8  # of all rows; each doubles that
URGENCY = 4  # and it is this much more while a row is undecided
PATIENCE = 6  # a rung is given up once it has taken this many turns
RESERVE = 16  # allowances, for each row that its first turn leaves undecided
RESTARTS = 3  # of the local search, one a lap, from the bound's picks
TURNS_A_LAP = 4  # that the bound takes for them; more each time, so that they differ
RESTART_WITHIN = 1.5  # in budgets: an undecided row with no flip as near as this needs a proof, not another restart
SPARE_ROWS = 8  # allowances added to a call's, so that a few rows alone are not starved
WIDEST_STRIDE = np.log(1.6)  # between limits, in perceptibility
NARROWEST_STRIDE = np.log(1.03)
GROWTH = 3.0  # the stride aims to multiply the work by this
BOLDNESS = 1.25  # where the bound falls far short, the next limit leaps by the shortfall to this power
LONGEST_LEAP = 6.0


@entry_point
def search_rows(
    work: Workspace,
    grid: Grid,
    target: Target,
    lines: np.ndarray,
    reaches: np.ndarray,
    tasks: np.ndarray,
    found: Found,
    allowance: float,
    stop: np.ndarray,
) -> None:
    """Works on each task, with `allowance` for each on average. `found` has an axis for them, and ends in values.

    `lines` has that axis too: each row's own are written into the `target` for its turn.
    """
    task = work.task[0]
    pool = allowance * (len(tasks) + SPARE_ROWS)
    reserve = 0.0
    for lap in range(LAPS):
        for row in range(len(tasks)):
            work.task[0] = tasks[row]
            turn = allowance * FIRST_TURN * 2**lap
            if lap and is_decided(task):
                turn = min(turn, pool / PATIENCE)
            elif lap:
                turn = min(turn * URGENCY, (pool + reserve) / PATIENCE)
            climbs = not lap or (lap <= RESTARTS and turn >= allowance * FIRST_TURN and not _far_off(task))
            if is_done(task) or stop[0] or not (climbs or task.next_work <= turn):
                continue
            for line in range(len(target.lines)):
                target.lines[line] = lines[row, line]
            mine = Found(found.points[row], found.prices[row])
            dearest = list_options(work, grid, reaches[row])
            _ascend(work, target, mine, dearest, turn, stop)
            if climbs and not is_done(task):
                climb(work, target, mine, TURNS_A_LAP * lap, allowance, stop)
            # Where no single move helps, a dive with no limit still finds some flip, or proves that there is none.
            if task.best == inf and not is_done(task) and exhaust(work, target, mine, inf, 2 * turn, stop):
                task.floor = task.best
            pool -= task.work - tasks[row].work
            if lap == 0 and not is_decided(task):
                reserve += RESERVE * allowance
            tasks[row] = task
    for row in range(len(tasks)):
        for entry, point in enumerate(found.points[row]):
            if found.prices[row, entry] < inf:
                for feature, may in enumerate(reaches[row]):
                    point[feature] = value_in(
                        cells_of(grid, feature), tolls_of(grid, feature), may, np.int64(point[feature])
                    )


@kernel
def _far_off(task: Any) -> bool:
    return not is_decided(task) and task.budget * RESTART_WITHIN**task.power < task.best < inf


@inlined
def _ascend(work: Workspace, target: Target, found: Found, dearest: float, turn: float, stop: Any) -> None:
    """Exhausts ever higher limits, while the next is foreseen to take no more than a `turn` of work."""
    task = work.task[0]
    power = task.power
    retries = 2
    while not is_done(task) and task.next_work <= turn and not stop[0]:
        milestone = task.best if is_decided(task) else task.budget
        limit = max(task.limit, task.floor * np.exp(task.stride * power))
        if limit * np.exp(task.stride * power / 2) >= min(milestone, dearest):
            limit = milestone
        start = task.work
        task.nearness = 0.0
        patience = turn * (PATIENCE if task.last_work else 1)
        if not exhaust(work, target, found, limit, patience, stop):
            if not task.last_work and retries:  # the budget was no guide to this row's scale
                task.limit = min(limit, task.best, dearest) / 8**power
                retries -= 1
                continue
            task.stride = max(task.stride / 2, NARROWEST_STRIDE)
            task.next_work = turn * PATIENCE / 2
            return
        spent = task.work - start + 1.0
        climbed = max(task.stride, np.log(limit / task.floor) / power)
        steepness = np.log(max(spent / task.last_work, 1.1)) / climbed if task.last_work else 0.0
        task.stride = min(max(np.log(GROWTH) / steepness, NARROWEST_STRIDE), WIDEST_STRIDE)
        task.floor = min(limit, task.best)
        task.limit = task.floor * min(task.nearness**-BOLDNESS, LONGEST_LEAP) ** power
        task.last_work = spent
        task.next_work = spent * np.exp(steepness * task.stride)
