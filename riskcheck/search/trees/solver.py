"""Between a problem and the compiled search."""

from collections import defaultdict
from copy import deepcopy
from queue import Empty, SimpleQueue
from threading import Lock

import numpy as np
from numpy import inf

from riskcheck.models import Goal, Victim
from riskcheck.models.decision import as_logits
from riskcheck.models.structure import Ensemble
from riskcheck.problem import Problem
from riskcheck.search.region import Answer, Region, Solver
from riskcheck.search.trees.cells import Grid, grid_of, reach_of
from riskcheck.search.trees.flips import SAME_PRICE, Found, Target
from riskcheck.search.trees.layout import TASK, Layout, Workspace
from riskcheck.search.trees.pairs import Tables, search_tables, tables_of
from riskcheck.search.trees.strategy import WIDEST_STRIDE, search_rows
from riskcheck.search.trees.targets import Targets

# For strength and speed only.
ROWS_A_CALL = 128  # enough to outweigh one call of the model itself, which holds the GIL
ALLOWANCE = 2_400_000  # nodes, options and tests visited for the average row, at an effort of 1
MOST_DOUBTS = 24  # kept for each row
FIRST_LIMIT = 1 / 6  # of the budget


def tree_solver(ensemble: Ensemble, faithful: bool = True) -> Solver:
    """`faithful`: the model itself scores all values of a cell alike, so its answer at one settles the cell."""
    return _TreeSolver(ensemble, faithful)


class _TreeSolver:
    def __init__(self, ensemble: Ensemble, faithful: bool) -> None:
        self.faithful = faithful
        self.targets = Targets(ensemble)
        self.layout = Layout(self.targets.ensemble)
        self.tables = tables_of(self.layout)
        self.weighted: dict[float, Tables] = {}
        self.grid: Grid | None = None
        self.target_of: dict[bytes, Target] = {}
        self.idle: SimpleQueue[Workspace] = SimpleQueue()  # fresh memory is slow to touch, so threads hand it on
        self.lock = Lock()

    def __call__(self, problem: Problem, region: Region) -> Answer:
        tasks = _tasks(problem, region)
        reaches = reach_of(problem, region)
        allowance = ALLOWANCE * problem.effort * (1.0 if problem.proofs else 0.5)
        edits = problem.rows.copy()
        prices = np.full(len(problem), inf)
        for these, targets in self._batches(problem):
            own = tasks[these]
            found = self._search(problem, targets, reaches[these], own, allowance)
            if self.faithful:
                _settle_doubts(problem.victim, problem.goal[these], found, own)
            else:  # the model's answer would settle nothing
                own["unsettled"] = np.minimum(own["unsettled"], found.prices[:, 1:].min(axis=1))
                found.prices[:, 1:] = inf
            best = np.arange(len(own)), found.prices.argmin(axis=1)
            tasks[these] = own
            edits[these] = found.points[best]
            prices[these] = found.prices[best]
        edits = np.where((prices < inf)[:, None], edits, problem.rows)
        costs = np.where(prices < inf, problem.space.cost(problem.rows, edits), inf)
        # A doubtful point that the model was not asked about may be a flip, so no bound passes it.
        floors = np.minimum(tasks["floor"], tasks["unsettled"])
        ceilings = np.minimum(costs, region.ceiling)
        closed = floors >= np.minimum(prices, tasks["best"]) * SAME_PRICE
        bounds = np.where(closed, ceilings, np.minimum(floors ** (1 / _power(problem)), ceilings))
        to_budget = np.where(tasks["best"] < tasks["budget"], tasks["work_to_budget"], tasks["work"])
        to_budget = np.where(costs <= problem.max_cost, to_budget, np.nan)
        return Answer(edits, costs, bounds, tasks["work"] / allowance, to_budget / allowance)

    def _batches(self, problem: Problem) -> list[tuple[np.ndarray, list[Target]]]:
        """The rows whose targets differ at most in their lines, and so can share one call and its pool of work."""
        batches = defaultdict[bytes, dict[int, Target]](dict)
        for these, goal in problem.goal.distinct():
            target = self._target(problem, goal)
            shape = b"".join(part.tobytes() for part in (target.ways, target.hopeful, target.wary))
            batches[shape] |= dict.fromkeys(these.tolist(), target)
        return [(np.array(list(batch)), list(batch.values())) for batch in batches.values()]

    def _search(
        self, problem: Problem, targets: list[Target], reaches: np.ndarray, tasks: np.ndarray, allowance: float
    ) -> Found:
        self.grid = self.grid or grid_of(problem.victim.space, self.layout.ensemble.edges)
        try:
            work = self.idle.get_nowait()
        except Empty:
            work = self.layout.workspace()
        entries = (len(tasks), 1 + MOST_DOUBTS)
        found = Found(np.zeros((*entries, reaches.shape[1])), np.full(entries, inf))
        lines = np.array([target.lines for target in targets])
        target = targets[0]._replace(lines=lines[0].copy())
        if self.tables and lines.shape[1] == 1 and not len(target.stairs):
            tables, own = self._tabled(self.tables, target, lines[:, 0])
            scratch = tables.scratch()
            search_tables(work, tables, scratch, self.grid, own, reaches, tasks, found, allowance, problem.stop)
        search_rows(work, self.grid, target, lines, reaches, tasks, found, allowance, problem.stop)
        self.idle.put(work)
        return found

    def _tabled(self, tables: Tables, target: Target, lines: np.ndarray) -> tuple[Tables, np.ndarray]:
        """The tables and the lines, restated so that a flip needs the tables alone to add up to enough."""
        [[weight]] = target.hopeful
        if weight not in self.weighted:
            self.weighted[weight] = tables.times(weight)
        lines = lines.copy()
        for level in ("needed", "enough"):
            lines[level] -= weight * self.layout.ensemble.base[0]
        return self.weighted[weight], lines

    def _target(self, problem: Problem, goal: Goal) -> Target:
        with self.lock:
            if goal.key not in self.target_of:
                target = self.targets.plain(problem.victim, goal)
                if not goal.differs_by_row and self.targets.open_ties(target, problem.victim).any():
                    self._probe_ties(problem, goal, target)
                self.target_of[goal.key] = target
            return self.target_of[goal.key]

    def _probe_ties(self, problem: Problem, goal: Goal, target: Target) -> None:
        """Looks for ties among the cheapest near-flips of the first audit rows, which are the same for every call."""
        victim = problem.victim
        lenient = deepcopy(target)
        lenient.lines["enough"] = target.lines["needed"]
        rows = victim.audit[:4096]
        rows = rows[~victim.grants(rows, goal, victim.scores(rows))][:256]
        each = goal[np.zeros(len(rows), int)]
        positions = np.arange(len(rows))
        spent = 0
        for part in Problem(victim, victim.space, rows, positions, each, problem.budget, stop=problem.stop).parts(4):
            region = Region.whole(part)
            tasks = _tasks(part, region)
            found = self._search(part, [lenient] * len(part), reach_of(part, region), tasks, ALLOWANCE / 8)
            if len(points := found.points[found.prices < inf]):
                self.targets.settle_ties(target, victim, goal, points)
            spent += tasks["work"].sum()
            if spent > 16 * ALLOWANCE or not self.targets.open_ties(target, victim).any():
                return


def _power(problem: Problem) -> float:
    return 2.0 if problem.space.cost.norm == 2 else 1.0


def _tasks(problem: Problem, region: Region) -> np.ndarray:
    tasks = np.zeros(len(problem), TASK)
    power = _power(problem)
    tasks["power"] = power
    tasks["floor"] = region.floor**power
    tasks["best"] = region.ceiling**power
    tasks["unsettled"] = inf
    # A ceiling within the budget must not pass for a flip within it.
    tasks["budget"] = np.minimum((problem.max_cost * (1 + 1e-10)) ** power, tasks["best"])
    tasks["limit"] = tasks["budget"] * FIRST_LIMIT**power
    tasks["stride"] = WIDEST_STRIDE
    tasks["additive"] = problem.space.cost.norm != inf
    tasks["max_fields"] = min(problem.space.max_fields, problem.rows.shape[1])
    tasks["budget_only"] = problem.budget_only
    return tasks


def _settle_doubts(victim: Victim, goal: Goal, found: Found, tasks: np.ndarray) -> None:
    """Asks the model about the doubtful points that are cheaper than a sure flip, and unprices those that fail."""
    asked = found.prices < found.prices[:, :1]
    if asked.any():
        points = found.points[asked]
        prices = found.prices[asked]
        rows = np.nonzero(asked)[0]
        goal = goal[rows]
        scores = victim.scores(points)
        frail = np.abs(goal.lead(as_logits(scores))) < victim.model.margin  # might flip at another batch size
        np.minimum.at(tasks["unsettled"], rows[frail], prices[frail])
        found.prices[asked] = np.where(victim.grants(points, goal, scores), prices, inf)
