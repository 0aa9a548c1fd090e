"""Every question put to the solver or the model goes through here, which keeps each row's best flip and its work."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from riskcheck.models.structure import Additive, Ensemble
from riskcheck.problem import Problem
from riskcheck.problem.incumbent import Incumbent
from riskcheck.search.constrained.nodes import Nodes
from riskcheck.search.constrained.projection import Projection
from riskcheck.search.linear import CutRegion
from riskcheck.search.region import Answer, Region, Solver
from riskcheck.search.verdicts import flips
from riskcheck.space import Space
from riskcheck.space.constraints.linearising import enclosing_planes
from riskcheck.space.feature import changed

# These limit the work, and so how tight a bound gets, never whether it holds.
BOXES_A_ROW = 4000  # at effort 1
SOLVES_A_ROW = 40  # times the solver's own allowance
EFFORT_WITH_PLANES = 5e-3  # some tens of nodes, since each costs far more than without
BOXES_A_PLANED_SOLVE = 2


class Oracle:
    def __init__(self, problem: Problem, solver: Solver, structure: Ensemble | Additive) -> None:
        self.problem = problem
        self.solver = solver
        self.structure = structure
        self.budget = problem.max_cost
        self.tied, self.space = problem.space.tied
        self.best = Incumbent(problem.rows)
        self.boxes_seen = np.zeros(len(problem))
        self.solver_work = np.zeros(len(problem))
        self.work_to_budget = np.full(len(problem), np.nan)

    @property
    def ceilings(self) -> np.ndarray:
        """For each row, the cost above which a flip is of no interest."""
        return np.minimum(self.best.costs, self.budget * (1 + 1e-6) if self.problem.budget_only else np.inf)

    @property
    def work(self) -> np.ndarray:
        """The share of each row's allowance that is spent."""
        return np.maximum(self.boxes_seen / (BOXES_A_ROW * self.problem.effort), self.solver_work / SOLVES_A_ROW)

    def solve(self, nodes: Nodes) -> Answer:
        """Each box's cheapest flip, constraints aside."""
        answer = self.solver(*self._question(nodes))
        np.add.at(self.solver_work, nodes.owners, answer.work)
        return answer

    def solve_from_centres(self, nodes: Nodes, projection: Projection) -> Answer:
        """The same, with bounds that count the planes too: cost² ≥ offset + (the cost from the centre)²."""
        problem, region = self._question(nodes)
        offsets = projection.offsets
        centres = problem.rows.copy()
        centres[:, self.tied] = projection.centres
        floor, ceiling = np.sqrt((np.square([region.floor, region.ceiling]) - offsets).clip(0))
        recentred = replace(problem, rows=centres, space=self._without_own_limits)
        answer = self.solver(recentred, replace(region, floor=floor, ceiling=ceiling))
        np.add.at(self.solver_work, nodes.owners, answer.work)
        bounds = np.sqrt((offsets + answer.lower_bounds**2).clip(0))
        return replace(answer, lower_bounds=np.where(answer.lower_bounds >= ceiling, region.ceiling, bounds))

    def solve_within_planes(self, nodes: Nodes) -> Answer:
        """The same, but within the planes that the constraints imply. Only the solver for linear models can do this."""
        problem, region = self._question(nodes)
        tied_slopes, least = enclosing_planes(self.space, nodes.boxes)
        slopes = np.zeros((*least.shape, problem.rows.shape[1]))
        slopes[..., self.tied] = tied_slopes
        np.add.at(self.boxes_seen, nodes.owners, BOXES_A_PLANED_SOLVE)
        brief = replace(problem, effort=problem.effort * EFFORT_WITH_PLANES)
        return self.solver(brief, CutRegion(**vars(region), slopes=slopes, least=least))

    def offer(self, owners: np.ndarray, edits: np.ndarray) -> np.ndarray:
        """Recomputes the derived features of edits. Returns which are then legal flips, and no worse than the best."""
        space = self.problem.space
        old = self.problem.rows[owners]
        edits = space.derive(old, edits)
        costs = space.cost(old, edits)
        good = changed(old, edits).any(axis=1) & (costs <= self.best.costs[owners])
        good[good] = space.legal(old[good], edits[good])
        good[good] = flips(self.problem[owners[good]], self.structure, edits[good])
        found = np.flatnonzero(good)
        self.best.offer(edits[found], costs[found], owners[found], ranks=-found)
        self.work_to_budget = np.where(self.best.costs <= self.budget, np.fmin(self.work_to_budget, self.work), np.nan)
        return good

    @cached_property
    def _without_own_limits(self) -> Space:
        """A centre must not shift the limits that follow from a row's own value. The boxes hold those already."""
        features = list(self.problem.space.features)
        for index in self.tied:
            if features[index].changeable:
                features[index] = replace(features[index], change="any", max_change=np.inf, relative=False)
        return replace(self.problem.space, features=tuple(features))

    def _question(self, nodes: Nodes) -> tuple[Problem, Region]:
        problem = self.problem[nodes.owners]
        region = replace(Region.whole(problem), floor=nodes.bounds, ceiling=self.ceilings[nodes.owners])
        region.low[:, self.tied] = nodes.boxes.low
        region.high[:, self.tied] = nodes.boxes.high
        region.blank[:, self.tied] = nodes.boxes.blank
        return problem, region
