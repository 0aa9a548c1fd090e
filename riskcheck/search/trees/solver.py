"""Between problems and the compiled search."""

from dataclasses import replace
from threading import local

import numpy as np
from numpy import inf

from riskcheck.attacks import Problem
from riskcheck.models.structure import Ensemble
from riskcheck.search.conditions import ways_to_flip
from riskcheck.search.region import Answer, Region, Solver
from riskcheck.search.trees.cells import Grid, grid_of, reach_of
from riskcheck.search.trees.flips import Goal
from riskcheck.search.trees.goals import goal_of
from riskcheck.search.trees.layout import KNOBS, MOST_DOUBTS, Layout
from riskcheck.search.trees.strategy import TASK, search_rows
from riskcheck.space import TOLERANCE

ROWS_A_CALL = 64
ALLOWANCE = 20_000_000  # nodes, options and tests visited for one row, at an effort of 1
KNOBS[:14] = [0, 0, 8, 0.3, 1, 2, 4, 60000, 2, 0.2, 1, 0.7, 0.3, 1.25]
STATS = []


def tree_solver(ensemble: Ensemble) -> Solver:
    return _TreeSolver(ensemble)


class _TreeSolver:
    def __init__(self, ensemble: Ensemble) -> None:
        self.ensemble, self.layout = ensemble, Layout(ensemble)
        self.grid: Grid | None = None
        self.goals: dict[bytes, Goal] = {}
        self.thread = local()

    def __call__(self, problem: Problem, region: Region) -> Answer:
        space, count = problem.space, len(problem)
        grid = self.grid = self.grid or grid_of(space, self.ensemble.edges)
        if not hasattr(self.thread, "work"):
            self.thread.work = self.layout.workspace()
        tasks = np.zeros(count, TASK)
        tasks["floor"], tasks["ceiling"] = region.floor**grid.power, region.ceiling**grid.power
        tasks["budget"] = ((problem.budget + TOLERANCE) * (1 + 1e-12)) ** grid.power
        tasks["allowance"], tasks["additive"] = ALLOWANCE * problem.effort, space.norm != inf
        tasks["budget_only"] = problem.budget_only
        reach = reach_of(space, problem.rows, region)
        points = np.zeros((count, 1 + MOST_DOUBTS, len(space.features)))
        prices = np.full(points.shape[:2], inf)
        for wanted in np.unique(problem.wanted, axis=0):
            these = (problem.wanted == wanted).all(axis=1)
            found = tasks[these], points[these], prices[these]
            search_rows(self.thread.work, grid, self._goal(problem, wanted), reach[these], *found, np.zeros(1, bool))
            tasks[these], points[these], prices[these] = found
        STATS.append(tasks)
        unsure = np.zeros(prices.shape, bool)
        unsure[:, 1:] = prices[:, 1:] < prices[:, :1]
        rows, entries = np.nonzero(unsure)
        prices[:, 1:][~unsure[:, 1:]] = inf
        floors = tasks["floor"]
        if len(rows):
            victim, wanted = problem.victim, problem.wanted[rows]
            scores = victim.scores(points[unsure])
            frail = np.abs(victim.lead(scores, wanted)) < victim.model.margin
            np.minimum.at(floors, rows[frail], prices[unsure][frail])
            prices[unsure] = np.where(victim.flips(points[unsure], wanted, scores), prices[unsure], inf)
        best = np.arange(count), prices.argmin(axis=1)
        found = np.isfinite(prices[best])
        edits = np.where(found[:, None], points[best], problem.rows)
        costs = np.where(found, space.perceptibility(problem.rows, edits), inf)
        bounds = np.where(floors >= tasks["ceiling"], region.ceiling, floors ** (1 / grid.power))
        bounds = np.where(found & (floors >= prices[best]), costs, np.minimum(bounds, costs))
        spent = tasks["work"] / tasks["allowance"]
        to_budget = np.where(tasks["work_to_budget"] < 0, spent, tasks["work_to_budget"] / tasks["allowance"])
        return Answer(edits, costs, bounds, spent, np.where(costs <= problem.budget + TOLERANCE, to_budget, np.nan))

    def _goal(self, problem: Problem, wanted: np.ndarray) -> Goal:
        if (key := wanted.tobytes()) not in self.goals:
            victim, link = problem.victim, self.ensemble.link
            link = replace(link, error=link.error + 1e-9)
            ways = ways_to_flip(link, victim.decision, wanted, victim.model.margin)
            self.goals[key] = goal_of(ways, self.layout.values.shape[1])
        return self.goals[key]
