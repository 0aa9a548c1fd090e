"""Dense sampling with local refinement, for a network with few free numbers.

In a few dimensions, samples cover the ball around a row well enough to find narrow regions that no gradient leads to.
Each round scatters points over the ball that would beat the best flip, and breeds those that come nearest to flipping.
"""

from dataclasses import replace

import numpy as np
import torch

from riskcheck.models.decision import as_logits
from riskcheck.problem import Problem, Proposal
from riskcheck.problem.incumbent import Incumbent
from riskcheck.search.gradients import Gradients

MOST_FEATURES = 8
ROWS_A_PART = 16
ROUNDS = 3
SCATTERED = 2048  # points of each row, in each round
PARENTS = 12
CHILDREN = 16  # of each parent
SPREADS = np.geomspace(0.25, 0.004, 10)  # of each generation, as a share of the ball
GAIN = 0.003  # a flip must beat the best by this share
NEAR = 100  # margins
FARTHEST = 10  # scales, for a feature without limits


def has_few_numbers(problem: Problem) -> bool:
    space = problem.space
    free = space.changeable & ~space.is_category
    return bool(1 < free.sum() <= MOST_FEATURES and (space.spacings[free] < 0.02 * space.scales[free]).any())


def sample_flips(problem: Problem, network: torch.nn.Module, best: np.ndarray) -> np.ndarray:
    """The `best` edits, bettered where a sample can."""
    numbered = replace(problem, positions=np.arange(len(problem)))
    return numbered.map(lambda part: Proposal(_Sampler(part, network, best[part.positions]).run()), ROWS_A_PART).rows


class _Sampler:
    """Arrays of points have a line for each row, and then an entry for each of its points."""

    def __init__(self, problem: Problem, network: torch.nn.Module, best: np.ndarray) -> None:
        self.problem = problem
        self.space = problem.space
        self.random = problem.random()
        self.gradients = Gradients(problem, network)
        self.best = Incumbent(problem.rows)
        self.best.offer(best, problem.costs(best))
        self.old = problem.rows[:, None]

    def run(self) -> np.ndarray:
        shape = len(self.problem), SCATTERED, self.old.shape[-1]
        for _ in range(max(round(ROUNDS * self.problem.effort), 1)):
            if self.problem.stop[0]:
                break
            low, high = self.box()
            # Some fall outside the box, and so come to lie on its faces, where the least flips are.
            parents = self.fittest(low + (high - low) * self.random.uniform(-0.15, 1.15, shape))
            for spread in SPREADS:
                low, high = self.box()
                children = np.repeat(parents, CHILDREN, axis=1)
                steps = spread * (high - low) * self.random.standard_normal(children.shape)
                steps[:, ::CHILDREN] = 0
                parents = self.fittest(children + steps)
        for index in np.flatnonzero(np.isfinite(self.best.costs)).tolist():
            self.retreat(index)
        return self.best.rows

    def retreat(self, index: int) -> None:
        """Draws a flip back until it only just clears the margin, for a row so near the boundary that this matters.

        Batches round differently, so it must clear it both alone and among others, by more than the two differ.
        """
        problem, space = self.problem[[index]], self.space
        row, margin = problem.rows[0], problem.victim.model.margin
        if self.gradients.leads(problem.rows, problem.goal)[0] < -NEAR * margin:
            return

        def spare(edits: np.ndarray) -> np.ndarray:
            return np.asarray(problem.goal.lead(as_logits(problem.victim.scores(edits))) - margin)

        edits = space.snap(row, row + np.geomspace(0.7, 1, 256)[:, None] * (self.best.rows[index] - row))
        together = spare(edits)
        for at in np.flatnonzero(space.obeys(row, edits) & (together > 0.005 * margin))[:8]:
            edit = edits[[at]]
            if together[at] > 4 * abs(spare(edit)[0] - together[at]) and problem.victim.flips(edit, problem.goal)[0]:
                self.best.offer(edit, problem.costs(edit), np.array([index]))
                return

    @property
    def radii(self) -> np.ndarray:
        """No point beyond these is of any use."""
        radii = (1 - GAIN) * self.best.costs
        return (np.minimum(radii, self.problem.budget) if self.problem.budget_only else radii)[:, None, None]

    def box(self) -> tuple[np.ndarray, np.ndarray]:
        space, old = self.space, self.old
        low, high = space.limits(old)
        reach = np.minimum(
            space.cost.reach(old, self.radii), np.where(high - low < np.inf, np.inf, FARTHEST * space.scales)
        )
        free = (low <= high) & ~space.is_category & ~np.isnan(old)
        return np.where(free, np.fmax(low, old - reach), old), np.where(free, np.fmin(high, old + reach), old)

    def fittest(self, points: np.ndarray) -> np.ndarray:
        """Brings the points into the ball, offers each row's cheapest flip, and returns those that lead most."""
        problem, space, old = self.problem, self.space, self.old
        points = np.clip(points, *self.box())
        shares = self.radii / np.maximum(space.cost(old, points), 1e-300)[..., None]
        points = space.snap(old, old + np.minimum(shares, 1) * (points - old))
        points = np.where(space.obeys(old, points)[..., None], points, old)
        owners = np.repeat(np.arange(len(problem)), points.shape[1])
        leads = self.gradients.leads(points.reshape(len(owners), -1), problem.goal[owners]).reshape(points.shape[:2])
        costs = np.where(leads > 1.2 * problem.victim.model.margin, space.cost(old, points), np.inf)
        if len(better := np.flatnonzero(costs.min(axis=1) < self.best.costs)):
            edits = points[better, costs[better].argmin(axis=1)]
            flips = problem.victim.flips(edits, problem.goal[better])
            self.best.offer(edits[flips], costs[better[flips]].min(axis=1), better[flips])
        return np.take_along_axis(points, np.argsort(-leads, axis=1)[:, :PARENTS, None], axis=1)
