"""Branch and bound over boxes of the features that rules tie together, for all rows at once.

The solver searches a box as if there were no rules, which bounds it from below. If its answer is a legal flip once
the derived features are recomputed, the box is done. If not, the box is cut in two, and the rules shrink each half.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from riskcheck.attacks import Problem
from riskcheck.judge import judge
from riskcheck.search.region import Answer, Region, Solver
from riskcheck.search.rules.splitting import blame, split
from riskcheck.space import TOLERANCE
from riskcheck.space.boxes import Boxes, tied_part

BOXES_A_ROW = 4000  # at effort 1
SOLVES_A_ROW = 8  # of the solver's own allowance
NARROWING = 0.15  # the share of both after which a row whose side of the budget is known is left
PROVED = 5e-5  # the relative gap at which a box is left
CLOSE_ENOUGH = 5e-3  # the same, where no proof is asked for
WIDEST_ROUND = 32  # boxes of one row


def search_under_rules(problem: Problem, solver: Solver, edges: Sequence[np.ndarray]) -> Answer:
    """`edges` are the values of each feature at which the model's behaviour changes."""
    return _Search(problem, solver, edges).run()


@dataclass(frozen=True)
class _Nodes:
    boxes: Boxes
    owners: np.ndarray  # the row of each
    bounds: np.ndarray

    def __len__(self) -> int:
        return len(self.owners)

    def __getitem__(self, which: np.ndarray) -> "_Nodes":
        return _Nodes(self.boxes[which], self.owners[which], self.bounds[which])

    def __add__(self, other: "_Nodes") -> "_Nodes":
        owners, bounds = np.append(self.owners, other.owners), np.append(self.bounds, other.bounds)
        return _Nodes(Boxes.join(self.boxes, other.boxes), owners, bounds)

    def ranks(self) -> np.ndarray:
        """Each one's place among those of its row, the least bound first and, of equals, the newest."""
        order = np.lexsort((-np.arange(len(self)), self.bounds, self.owners))
        ranks = np.empty(len(self), int)
        ranks[order] = np.arange(len(self)) - np.searchsorted(self.owners[order], self.owners[order])
        return ranks


class _Search:
    def __init__(self, problem: Problem, solver: Solver, edges: Sequence[np.ndarray]) -> None:
        self.problem, self.solver = problem, solver
        self.tied, self.space = tied_part(problem.space)
        self.edges = [edges[index] for index in self.tied]
        self.read = np.isin(self.space.names, problem.victim.model.inputs)
        self.budget = problem.budget + TOLERANCE
        self.whole = Boxes.whole(self.space, problem.rows[:, self.tied])
        self.rows = problem.rows.copy()
        self.costs, self.closed = np.full((2, len(problem)), np.inf)  # `closed` bounds the boxes that were left
        self.boxes_solved, self.solver_work = np.zeros((2, len(problem)))
        self.work_to_budget = np.full(len(problem), np.nan)

    @property
    def ceilings(self) -> np.ndarray:
        return np.minimum(self.costs, self.budget * (1 + 2 * PROVED) if self.problem.budget_only else np.inf)

    @property
    def work(self) -> np.ndarray:
        return np.maximum(self.boxes_solved / (BOXES_A_ROW * self.problem.effort), self.solver_work / SOLVES_A_ROW)

    def run(self) -> Answer:
        nodes, width = _Nodes(self.whole, np.arange(len(self.problem)), np.zeros(len(self.problem))), 2.0
        while len(nodes := self._still_open(nodes)):
            taken = nodes.ranks() < width
            nodes = nodes[~taken] + self._expand(nodes[taken])
            width = min(width + 0.5, WIDEST_ROUND)
        return Answer(self.rows, self.costs, np.minimum(self.closed, self.ceilings), self.work, self.work_to_budget)

    def _still_open(self, nodes: _Nodes) -> _Nodes:
        bounds = self.closed.copy()
        np.minimum.at(bounds, nodes.owners, nodes.bounds)
        decided = (self.costs <= self.budget) | (bounds > self.budget)
        allowance = np.where(decided, 0 if self.problem.budget_only else NARROWING, 1)
        gap = PROVED if self.problem.proofs else CLOSE_ENOUGH
        worthwhile = np.where(
            decided, self.costs * (1 - gap), np.maximum(self.costs * (1 - gap), self.budget * (1 + 1e-12))
        )
        return self._keep(nodes, (self.work < allowance)[nodes.owners] & (nodes.bounds < worthwhile[nodes.owners]))

    def _keep(self, nodes: _Nodes, kept: np.ndarray) -> _Nodes:
        np.minimum.at(self.closed, nodes.owners[~kept], nodes.bounds[~kept])
        return nodes[kept]

    def _expand(self, nodes: _Nodes) -> _Nodes:
        np.add.at(self.boxes_solved, nodes.owners, 1)
        boxes = nodes.boxes.contracted(self.space, self.ceilings[nodes.owners])
        if not len(nodes := _Nodes(boxes, nodes.owners, nodes.bounds)[~boxes.empty]):
            return nodes
        answer = self._solve(nodes)
        nodes = _Nodes(nodes.boxes, nodes.owners, np.maximum(nodes.bounds, answer.lower_bounds))
        answered = np.isfinite(answer.costs)
        settled = answered.copy()
        settled[answered] = self._offer(nodes.owners[answered], answer.rows[answered])
        answers = np.where(answered[:, None], answer.rows[:, self.tied], nodes.boxes.nearest(nodes.boxes.old))
        blamed = blame(self.space, nodes.boxes.old, answers, self.read) | ~answered[:, None]
        blamed &= ~nodes.boxes.fixed
        old, stuck = nodes.boxes.old, answered & ~blamed.any(axis=1)
        nodes.bounds[stuck & ~self.space.obeys(old, self.space.derive(old, answers))] = np.inf
        unsettled = ~settled & blamed.any(axis=1) & (nodes.bounds < self.ceilings[nodes.owners])
        nodes, answers, blamed = self._keep(nodes, unsettled), answers[unsettled], blamed[unsettled]
        if not len(nodes):
            return nodes
        leading = nodes.ranks() < 2
        self._repair(nodes[leading], answers[leading])
        halves = split(self.space, nodes.boxes, answers, blamed, self.edges)
        return _Nodes(halves, np.tile(nodes.owners, 2), np.tile(nodes.bounds, 2))

    def _repair(self, nodes: _Nodes, answers: np.ndarray) -> None:
        """Fixes the tied features at legal values near each answer, and leaves the flip to the others."""
        edits = nodes.boxes.settle(self.space, answers)
        old = nodes.boxes.old
        hopeful = self.space.obeys(old, edits) & (self.space.perceptibility(old, edits) < self.ceilings[nodes.owners])
        if len(points := nodes[hopeful]):
            points.boxes.pin(slice(None), edits[hopeful])
            answer = self._solve(_Nodes(points.boxes, points.owners, np.zeros(len(points))))
            found = np.isfinite(answer.costs)
            self._offer(points.owners[found], answer.rows[found])

    def _solve(self, nodes: _Nodes) -> Answer:
        problem = self.problem[nodes.owners]
        region = replace(Region.whole(problem), floor=nodes.bounds, ceiling=self.ceilings[nodes.owners])
        region.low[:, self.tied], region.high[:, self.tied] = nodes.boxes.low, nodes.boxes.high
        region.blank[:, self.tied] = nodes.boxes.blank
        answer = self.solver(problem, region)
        np.add.at(self.solver_work, nodes.owners, answer.work)
        return answer

    def _offer(self, owners: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Keeps each row's best confirmed flip. Returns which of them were confirmed."""
        problem = self.problem[owners]
        edits = judge(problem, problem.space.derive(problem.rows, rows))
        np.minimum.at(self.costs, owners, edits.perceptibility)
        best = edits.found & (edits.perceptibility == self.costs[owners])
        self.rows[owners[best]] = edits.rows[best]
        self.work_to_budget = np.where(self.costs <= self.budget, np.fmin(self.work_to_budget, self.work), np.nan)
        return edits.found
