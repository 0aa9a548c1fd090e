"""Spatial branch and bound over boxes of the features that constraints tie together, for all rows at once.

The method is the textbook one (Zhuang 2015, "Spatial branch and bound method", Northwestern University's open
optimization wiki): bound each region by a relaxation, prune it by the incumbent, or else split it. Here the relaxation
is the model's own solver, which searches a box as if there were no constraints. For each row,

    lower bound = min(ceiling, the least bound of the boxes that were left)

where the ceiling is the incumbent's cost, or just above the budget if only that matters. It is sound, whenever the
search stops, because every legal flip below the ceiling lies in a box that is still open or was left:

- The first box holds every edit, and the two halves of a box together hold all of it.
- `Boxes.contracted` removes only edits that are illegal or above the ceiling, and the ceiling never rises.
- A box's bound is the greatest of its parent's, the solver's, and one that counts the planes which the constraints
  imply: for a linear model the solver's within `enclosing_planes`, and for trees that of `projection`. Each of these
  is a bound over a set that holds all the box's legal flips.

No bound is computed here, only compared, so the allowances for rounding are those of the modules that do.
"""

from dataclasses import replace

import numpy as np

from riskcheck.models.structure import Additive, Ensemble
from riskcheck.problem import Problem
from riskcheck.search.constrained.heuristics import aim, complete, extrapolate
from riskcheck.search.constrained.nodes import Nodes
from riskcheck.search.constrained.oracle import Oracle
from riskcheck.search.constrained.projection import Projection, project
from riskcheck.search.constrained.splitting import blame, cells_of, split
from riskcheck.search.region import Answer, Solver
from riskcheck.space.constraints import repair
from riskcheck.space.constraints.boxes import Boxes

# These decide when a box is left. Its bound still counts, so no proof depends on them.
WORK_ONCE_DECIDED = 0.15  # the share of its allowance after which a row whose side of the budget is known is left
PRECISION_WITH_PROOFS = 5e-5  # a box is left once its bound is within this share of the incumbent
PRECISION_WITHOUT_PROOFS = 5e-3  # and for a blend of linear models, whose solver gets little closer
WIDEST_ROUND = 32  # boxes of one row
REPAIRS_A_ROUND = 2  # for one row
LEAST_ROUND = 64  # boxes of all rows, since a round of fewer takes almost as long
REPAIR_EVERY = 8  # rounds, where aiming usually does as well
MOST_SLOPES = 10_000  # of all planes together, for trees


def search_under_constraints(problem: Problem, solver: Solver, structure: Ensemble | Additive) -> Answer:
    return _Search(Oracle(problem, solver, structure)).run()


class _Search:
    def __init__(self, oracle: Oracle) -> None:
        structure = oracle.structure
        self.oracle = oracle
        self.space = oracle.space
        self.linear = isinstance(structure, Additive)
        space = self.space
        slopes = (len(space.constraints) + len(space.formulas)) * len(space.features)
        self.projects = not self.linear and space.norm != 1 and slopes <= MOST_SLOPES
        # From a centre, going back to the row's own value would count as a change of field.
        self.recentres = self.projects and space.norm == 2 and not oracle.problem.space.limits_fields
        is_loose = (self.linear and structure.link.blend) or not oracle.problem.proofs
        self.precision = PRECISION_WITHOUT_PROOFS if is_loose else PRECISION_WITH_PROOFS
        self.rounds = 0
        self.cells = [cells_of(structure, index, oracle.problem.space) for index in oracle.tied]
        self.closed = np.full(len(oracle.problem), np.inf)  # the least bound of each row's boxes that were left

    def run(self) -> Answer:
        oracle = self.oracle
        count = len(self.closed)
        width = 2.0
        nodes = Nodes(Boxes.whole(self.space, oracle.problem.rows[:, oracle.tied]), np.arange(count), np.zeros(count))
        while len(nodes := self._keep(nodes, self._worthwhile(nodes))):
            self.rounds += 1
            taken = nodes.ranks() < max(width, LEAST_ROUND / len(np.unique(nodes.owners)))
            nodes = nodes[~taken] + self._expand(nodes[taken])
            width = min(width + 0.5, WIDEST_ROUND)
        bounds = np.minimum(self.closed, oracle.ceilings)
        return Answer(oracle.best.rows, oracle.best.costs, bounds, oracle.work, oracle.work_to_budget)

    def _worthwhile(self, nodes: Nodes) -> np.ndarray:
        oracle = self.oracle
        problem = oracle.problem
        bounds = self.closed.copy()
        np.minimum.at(bounds, nodes.owners, nodes.bounds)
        decided = (oracle.best.costs <= oracle.budget) | (bounds > oracle.budget)
        has_work = oracle.work < np.where(decided, 0 if problem.budget_only else WORK_ONCE_DECIDED, 1)
        target = oracle.best.costs * (1 - self.precision)
        deciding = ~decided[nodes.owners] & (nodes.bounds <= oracle.budget)
        return has_work[nodes.owners] & (deciding | (nodes.bounds < target[nodes.owners])) & ~problem.stop

    def _keep(self, nodes: Nodes, kept: np.ndarray) -> Nodes:
        """The others are left, and their bounds go into the result."""
        np.minimum.at(self.closed, nodes.owners[~kept], nodes.bounds[~kept])
        return nodes[kept]

    def _expand(self, nodes: Nodes) -> Nodes:
        oracle = self.oracle
        np.add.at(oracle.boxes_seen, nodes.owners, 1)
        nodes = replace(nodes, boxes=nodes.boxes.contracted(self.space, oracle.ceilings[nodes.owners]))
        nodes = nodes[~nodes.boxes.empty]
        projection = Projection.none(nodes.boxes)
        if self.projects and len(nodes):
            projection = project(self.space, nodes.boxes, self.recentres)
            np.maximum(nodes.bounds, projection.bounds, out=nodes.bounds)
            kept = nodes.bounds < oracle.ceilings[nodes.owners]
            nodes, projection = self._keep(nodes, kept), projection.of(kept)
        if not len(nodes):
            return nodes
        answers, blamed, kept = self._relax(nodes, projection)
        if not len(nodes := self._keep(nodes, kept)):
            return nodes
        answers, blamed, projection = answers[kept], blamed[kept], projection.of(kept)
        self._look_for_flips(nodes, answers)
        boxes = nodes.boxes
        if self.recentres:
            boxes = projection.narrowed(self.space, boxes, oracle.ceilings[nodes.owners])
        halves = split(self.space, boxes, answers[:, oracle.tied], blamed, self.cells, projection)
        return Nodes(halves, np.tile(nodes.owners, 2), np.tile(nodes.bounds, 2))

    def _look_for_flips(self, nodes: Nodes, answers: np.ndarray) -> None:
        oracle = self.oracle
        tied_answers = answers[:, oracle.tied]
        leading = repairing = nodes.ranks() < REPAIRS_A_ROUND
        if self.projects:
            aim(oracle, nodes[leading], tied_answers[leading], self.cells)
            repairing = leading & (np.isinf(oracle.best.costs[nodes.owners]) | (self.rounds % REPAIR_EVERY == 0))
        if repairing.any():
            edits = repair.within_boxes(self.space, nodes.boxes[repairing], tied_answers[repairing])
            complete(oracle, nodes[repairing], edits)
        if (leading := leading & (self.linear | np.isinf(oracle.ceilings[nodes.owners]))).any():
            extrapolate(oracle, nodes[leading], answers[leading])

    def _relax(self, nodes: Nodes, projection: Projection) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Raises the bounds. Returns each box's answer, the features to cut at, and whether it is still unsolved."""
        oracle = self.oracle
        answer = oracle.solve_from_centres(nodes, projection) if self.recentres else oracle.solve(nodes)
        answers = answer.rows
        found = np.isfinite(answer.costs)
        np.maximum(nodes.bounds, answer.lower_bounds, out=nodes.bounds)
        old = nodes.boxes.old
        loose = projection.pulled(nodes.boxes).any(axis=1)
        solved = oracle.offer(nodes.owners, answers) & found & ~loose
        tied_answers = answers[:, oracle.tied]
        blamed = np.where(found[:, None], blame(self.space, nodes.boxes, tied_answers, self.cells), ~nodes.boxes.fixed)
        stuck = ~blamed.any(axis=1) & ~loose
        # Features with no choice left break a constraint, where intervals could not tell (as on dividing by zero).
        nodes.bounds[found & stuck & ~self.space.obeys(old, self.space.derive(old, tied_answers))] = np.inf
        answers[np.ix_(~found, oracle.tied)] = nodes.boxes.nearest(projection.points)[~found]
        if self.linear and len(which := np.flatnonzero(found & ~solved & ~stuck)):
            self._tighten(nodes, which, answers, blamed)
        return answers, blamed, ~solved & ~stuck & (nodes.bounds < oracle.ceilings[nodes.owners])

    def _tighten(self, nodes: Nodes, which: np.ndarray, answers: np.ndarray, blamed: np.ndarray) -> None:
        """Raises some bounds, and brings their answers nearer to legal, by the planes that the constraints imply."""
        part = nodes[which]
        answer = self.oracle.solve_within_planes(part)
        self.oracle.offer(part.owners, answer.rows)
        nodes.bounds[which] = np.maximum(part.bounds, answer.lower_bounds)
        still_blamed = blame(self.space, part.boxes, answer.rows[:, self.oracle.tied], self.cells)
        better = np.isfinite(answer.costs) & still_blamed.any(axis=1)
        answers[which[better]] = answer.rows[better]
        blamed[which[better]] = still_blamed[better]
