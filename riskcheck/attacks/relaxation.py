"""The continuous relaxation of a problem, in which the published gradient attacks move.

An edit is an array of offsets from the rows, one for each feature, in the attack's own units. Grids and
constraints are ignored here; `riskcheck.attacks.rounding` restores them.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import takewhile
from math import ceil
from typing import TYPE_CHECKING

import numpy as np

from riskcheck.models import Goal
from riskcheck.problem import Problem, Proposal
from riskcheck.search.units import FREE_SHARE, search_units
from riskcheck.space import Space
from riskcheck.space.domain import greatest

if TYPE_CHECKING:
    from riskcheck.search.gradients import Gradients

ROWS_A_BATCH = 1024
CELLS_A_BATCH = 65_536
MOST_LEVELS_TRIED = 32


@dataclass(frozen=True)
class ContinuousRelaxation:
    """One point for each row, with every feature continuous.

    A category's offset runs from its own level to its most promising other one, and counts from halfway. `minimal`
    uses a `PartialRelaxation` instead, which has many points for each row and keeps categories discrete.
    """

    problem: Problem
    gradients: "Gradients"
    goal: Goal  # the problem's, or one class of it
    importances: np.ndarray  # (rows, features): the offset of a move of 1
    bias: np.ndarray  # (rows,): added to the network's lead
    low: np.ndarray  # (rows, features): the least and greatest offset allowed
    high: np.ndarray
    other_levels: np.ndarray  # (rows, categories)
    level_gains: np.ndarray  # (rows, categories): what each of those adds to the lead

    @staticmethod
    def of(problem: Problem, gradients: "Gradients", weighted: bool) -> "ContinuousRelaxation":
        """Offsets are moves or, if `weighted`, moves times importance. They have no limits yet."""
        importances = _importances(problem) if weighted else np.ones(problem.rows.shape)
        bias = np.full(len(problem), -2.0 * problem.victim.model.margin)
        none = np.empty((len(problem), 0))
        low, high = (np.broadcast_to(end, problem.rows.shape) for end in (-np.inf, np.inf))
        return ContinuousRelaxation(
            problem, gradients, problem.goal, importances, bias, low, high, none, none
        )._with_other_levels()

    def limited(self) -> "ContinuousRelaxation":
        """With the limits of each row's legal values."""
        per_unit = 1 / self.units
        low, high = ((limit - self.rows) * per_unit for limit in self.space.limits(self.rows))
        free = low <= high
        low, high = np.fmin(low, 0) * free, np.fmax(high, 0) * free
        if which := self.categories:
            low[:, which], high[:, which] = 0, self.importances[:, which] * free[:, which]
        return replace(self, low=low, high=high)

    def toward(self, goal: Goal) -> "ContinuousRelaxation":
        return replace(self, goal=goal)._with_other_levels()

    def __len__(self) -> int:
        return len(self.problem)

    def __getitem__(self, which: np.ndarray) -> "ContinuousRelaxation":
        """The rows at these indices."""
        by_row = (self.importances, self.bias, self.low, self.high, self.other_levels, self.level_gains)
        return ContinuousRelaxation(
            self.problem[which], self.gradients, self.goal[which], *(array.take(which, 0) for array in by_row)
        )

    @property
    def rows(self) -> np.ndarray:
        return self.problem.rows

    @property
    def space(self) -> Space:
        return self.problem.space

    @property
    def native(self) -> bool:
        return self.gradients.native

    @property
    def categories(self) -> list[int]:
        return self.space.free_categories

    @cached_property
    def units(self) -> np.ndarray:
        """The change in each encoded value for an offset of 1."""
        return self.space.scales / self.importances

    @property
    def spacings(self) -> np.ndarray:
        """The offset between neighbouring values of each feature's grid."""
        return self.space.spacings / self.units

    @property
    def start(self) -> np.ndarray:
        return self.clip(0.0)

    def iterations(self, steps: int) -> Iterator[float]:
        """For each of `steps` times the effort, the share that is done. They end early on Ctrl-C."""
        count = ceil(steps * self.problem.effort)
        return (done / count for done in takewhile(lambda _: not self.problem.stop[0], range(count)))

    def clip(self, offsets: np.ndarray | float) -> np.ndarray:
        return np.minimum(np.maximum(offsets, self.low), self.high)

    def unblocked(self, offsets: np.ndarray, gradient: np.ndarray) -> np.ndarray:
        """The gradient, without the features that it pushes against a limit."""
        return gradient * ((gradient > 0) & (offsets < self.high) | (gradient < 0) & (offsets > self.low))

    def point(self, offsets: np.ndarray) -> np.ndarray:
        """The encoded rows at these offsets, with derived features not yet following."""
        point = self.rows + offsets * self.units
        if which := self.categories:
            switched = offsets[..., which] > self.importances[:, which] / 2
            point[..., which] = np.where(switched, self.other_levels, self.rows[:, which])
        return point

    def most_useful(self, offsets: np.ndarray, gradient: np.ndarray) -> np.ndarray:
        """The `max_fields` features on which these offsets, once legal, add most to the lead."""
        rounded = self.offsets(self.space.snap(self.rows, self.point(offsets)))
        gains = gradient * (rounded + 1e-6 * offsets)  # the second term ranks those that round to nothing
        return greatest(np.where(self.space.changeable, gains, -np.inf), self.space.max_fields)

    def legal(self, offsets: np.ndarray) -> np.ndarray:
        """The legal rows nearest to these offsets. Any axes before the rows' hold alternatives."""
        return self.space.project(self.rows, self.point(offsets))

    def offsets(self, rows: np.ndarray) -> np.ndarray:
        """The inverse of `point`."""
        lengths = self.space.cost.moves(self.rows, rows) * self.importances
        offsets = np.copysign(lengths, rows - self.rows)
        offsets[:, self.categories] = lengths[:, self.categories]
        return offsets

    def slope(self, offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each row's lead, which is positive for a flip, and its gradient."""
        point = self.space.derive(self.rows, self.point(offsets))
        lead, gradient = self.gradients.slope(point, self.goal)
        lead = lead + self.bias
        gradient = gradient * self.units
        if which := self.categories:
            way = offsets[:, which] / self.importances[:, which]
            lead = lead + ((way - (way > 0.5)) * self.level_gains).sum(axis=1)
            gradient[:, which] = self.level_gains / self.importances[:, which]
        return lead, gradient

    def _with_other_levels(self) -> "ContinuousRelaxation":
        """With the other level of each category chosen for its goal."""
        if not self.categories:
            return self
        levels, gains = np.stack([self._best_level(index) for index in self.categories], axis=-1)
        return replace(self, other_levels=levels, level_gains=gains)

    def _best_level(self, index: int) -> np.ndarray:
        """For each row, the level of a category that adds most to its lead, and how much."""
        rows = self.rows
        space = self.space
        seen = self.problem.victim.reference[:, index]
        counts = np.bincount(seen[~np.isnan(seen)].astype(int), minlength=len(space.features[index].levels))
        levels = np.argsort(-counts, kind="stable")
        levels = levels[np.isin(levels, space.features[index].values or levels)][:MOST_LEVELS_TRIED]
        chosen = np.arange(rows.shape[1]) == index
        edits = space.derive(rows, np.where(chosen, levels[:, None, None], rows))
        leads = np.array([self.gradients.leads(each, self.goal) for each in (rows, *edits)])
        gains = (leads[1:] - leads[0]) * (space.obeys(rows, edits) & ~np.isnan(rows[:, index]))
        return np.stack([levels[gains.argmax(axis=0)], gains.max(axis=0)])


def _importances(problem: Problem) -> np.ndarray:
    """What a move of 1 costs each row. Under tolerances and costs, that includes the fixed part and the mean toll."""
    space = problem.space
    lumps = space.cost.fixed.copy()
    for index, tolls in space.cost.tolls.items():
        lumps[index] += tolls[np.isfinite(tolls)].mean()
    sizes = lumps + np.where(space.is_category, 0, search_units(problem) * space.scales)
    return np.where(sizes > 0, sizes, FREE_SHARE * problem.max_cost)


def over_relaxation(
    problem: Problem, attack: Callable[[ContinuousRelaxation], np.ndarray], *, weighted: bool
) -> Proposal:
    """Runs an attack that returns encoded rows, in batches, on the model's gradients or else a surrogate's."""
    from riskcheck.models.surrogate import differentiable  # these need torch, which is slow to load
    from riskcheck.search.gradients import Gradients

    gradients = Gradients(problem, differentiable(problem.victim))
    method = "gradients of the model" if gradients.native else "gradients of a surrogate"

    def run(part: Problem) -> Proposal:
        return Proposal(attack(ContinuousRelaxation.of(part, gradients, weighted)), method=method)

    return problem.map(run, min(ROWS_A_BATCH, ceil(CELLS_A_BATCH / problem.rows.shape[1])), compiled=False)
