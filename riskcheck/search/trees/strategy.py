"""How one row's allowance is spent: decide the budget first, then narrow the interval."""

from collections.abc import Callable

import numpy as np
from numpy import inf

from riskcheck.search.trees.branching import exhaust
from riskcheck.search.trees.cells import Grid, list_options, value_in
from riskcheck.search.trees.compiling import entry_point, kernel, source_digest
from riskcheck.search.trees.flips import Found, Goal
from riskcheck.search.trees.greedy import climb
from riskcheck.search.trees.layout import Workspace, record

# All in prices. The search raises `floor` to what it has proved.
TASK = record(
    floor="f8",
    ceiling="f8",
    budget="f8",
    allowance="f8",
    work="i8",
    work_to_budget="i8",
    nodes="i8",
    additive="?",
    budget_only="?",
)


@kernel
def search_row(
    work: Workspace, goal: Goal, found: Found, task: np.void, dearest: float, power: float, stop: np.ndarray
) -> None:
    state, K = work.state[0], work.knobs
    allowance, budget = task.allowance, task.budget
    double = K[5] ** power
    end = budget if task.budget_only else inf
    limit = max(budget / K[6] ** power, task.floor * double)
    # Cheap limits first.
    while task.floor < min(state.best, end):
        limit = min(limit, end)
        limit = limit if limit <= dearest else inf
        if not exhaust(work, goal, found, limit, state.work + K[7], stop):
            break
        task.floor = min(limit, state.best)
        limit *= double
    if task.floor >= min(state.best, end) or state.best <= state.content:
        return
    reach = limit * K[8] ** power
    while True:
        climb(work, goal, found, min(reach, state.best), state.work + allowance * K[9], stop)
        if state.best < reach or reach > dearest or reach >= state.best or task.budget_only:
            break
        reach *= 4**power
    if task.floor < budget < state.best and exhaust(work, goal, found, budget, state.work + allowance * K[10], stop):
        task.floor = min(budget, state.best)
    if task.budget_only:
        return
    if exhaust(work, goal, found, inf, state.work + allowance * K[11], stop):
        task.floor = state.best
    deadline = state.work + allowance * K[12]
    while task.floor < state.best:
        if not exhaust(work, goal, found, limit, deadline, stop):
            break
        task.floor = max(task.floor, min(limit, state.best))
        limit = task.floor * K[13] ** power


def _compiled(digest: str) -> Callable[..., None]:
    def search_rows(
        work: Workspace,
        grid: Grid,
        goal: Goal,
        reaches: np.ndarray,
        tasks: np.ndarray,
        points: np.ndarray,
        prices: np.ndarray,
        stop: np.ndarray,
    ) -> None:
        """Fills `points` and `prices` with each row's `Found`, in values, and updates its task."""
        state = work.state[0]
        for row in range(len(tasks) if digest else 0):
            task, found = tasks[row], Found(points[row], prices[row])
            state.best, state.budget, state.additive = task.ceiling, task.budget, task.additive
            state.content = max(task.floor, task.budget) if task.budget_only else task.floor
            state.unsettled, state.work, state.work_to_budget, state.nodes = inf, 0, -1, 0
            dearest = list_options(work, grid, reaches[row], task.ceiling)
            search_row(work, goal, found, task, dearest, grid.power, stop)
            task.floor = min(task.floor, state.unsettled)
            task.work, task.work_to_budget, task.nodes = state.work, state.work_to_budget, state.nodes
            for entry in range(len(found.prices)):
                for feature in range(len(work.point) if found.prices[entry] < inf else 0):
                    cell = np.int64(found.points[entry, feature])
                    found.points[entry, feature] = value_in(grid, reaches[row], feature, cell)

    return entry_point(search_rows)


search_rows = _compiled(source_digest())
