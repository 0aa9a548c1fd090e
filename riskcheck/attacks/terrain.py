"""The smooth view of a problem in which the gradient attacks move.

An edit is an array of offsets from the rows, one for each feature, in the attack's own units. Grids and
constraints are ignored here; `riskcheck.attacks.landing` restores them.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import takewhile
from math import ceil
from typing import TYPE_CHECKING

import numpy as np

from riskcheck.attacks.problem import Problem, Proposal

if TYPE_CHECKING:
    import torch

ROWS_A_BATCH = 1024
CELLS_A_BATCH = 65_536
MOST_LEVELS_TRIED = 32


@dataclass(frozen=True)
class Terrain:
    """A category's offset runs from its own level to its most promising other one, and counts from halfway."""

    problem: Problem
    network: "torch.nn.Module"
    native: bool  # the network is the model itself, and not a surrogate
    importances: np.ndarray  # (features,): the offset of a move of 1
    aim: np.ndarray  # (rows, classes): the classes to head for
    bias: np.ndarray  # (rows,): added to the network's lead
    low: np.ndarray  # (rows, features): the least and greatest offset allowed
    high: np.ndarray
    other_levels: np.ndarray  # (rows, categories)
    level_gains: np.ndarray  # (rows, categories): what each of those adds to the lead

    @staticmethod
    def of(problem: Problem, network: "torch.nn.Module", native: bool, weighted: bool) -> "Terrain":
        """Offsets are moves or, if `weighted`, moves times importance."""
        space, rows = problem.space, problem.rows
        importances = np.where(space.importances > 0, space.importances, 1) if weighted else np.ones(rows.shape[1])
        low, high = ((limit - rows) * (importances / space.scales) for limit in space.limits(rows))
        free, none = low <= high, np.empty((len(rows), 0))
        low, high = np.where(free, np.minimum(low, 0), 0), np.where(free, np.maximum(high, 0), 0)
        bias = np.full(len(rows), -2.0 * problem.victim.model.margin)
        terrain = Terrain(problem, network, native, importances, problem.wanted, bias, low, high, none, none)
        which = terrain.categories
        low[:, which], high[:, which] = 0, importances[which] * free[:, which]
        return terrain.toward(problem.wanted)

    def toward(self, aim: np.ndarray) -> "Terrain":
        aimed = replace(self, aim=aim)
        if not self.categories:
            return aimed
        levels, gains = np.stack([aimed._best_level(index) for index in self.categories], axis=-1)
        return replace(aimed, other_levels=levels, level_gains=gains)

    def __len__(self) -> int:
        return len(self.problem)

    def __getitem__(self, which: np.ndarray) -> "Terrain":
        by_row = ("problem", "aim", "bias", "low", "high", "other_levels", "level_gains")
        return replace(self, **{name: getattr(self, name)[which] for name in by_row})

    @cached_property
    def categories(self) -> list[int]:
        return [j for j, f in enumerate(self.problem.space.features) if f.kind == "category" and f.changeable]

    @cached_property
    def units(self) -> np.ndarray:
        """The change in each encoded value for an offset of 1."""
        return self.problem.space.scales / self.importances

    @property
    def ticks(self) -> np.ndarray:
        """The offset between neighbouring values of each feature's grid; the mean one, if they are uneven."""
        features = self.problem.space.features
        return (
            np.array([np.ptp(f.values) / max(len(f.values) - 1, 1) if f.values else f.step for f in features])
            / self.units
        )

    @property
    def start(self) -> np.ndarray:
        return self.clip(np.zeros_like(self.low))

    def paces(self, steps: int) -> Iterator[float]:
        """`steps` times the effort, each as the share of them done. They end early on Ctrl-C."""
        count = ceil(steps * self.problem.effort)
        return (done / count for done in takewhile(lambda _: not self.problem.stop[0], range(count)))

    def clip(self, offsets: np.ndarray) -> np.ndarray:
        return np.minimum(np.maximum(offsets, self.low), self.high)

    def unblocked(self, offsets: np.ndarray, gradient: np.ndarray) -> np.ndarray:
        """The gradient, without the features that it pushes against a limit."""
        return gradient * ((gradient > 0) & (offsets < self.high) | (gradient < 0) & (offsets > self.low))

    def point(self, offsets: np.ndarray) -> np.ndarray:
        """The encoded rows at these offsets, with derived features not yet following."""
        point = self.problem.rows + offsets * self.units
        if which := self.categories:
            switched = offsets[..., which] > self.importances[which] / 2
            point[..., which] = np.where(switched, self.other_levels, self.problem.rows[:, which])
        return point

    def legal(self, offsets: np.ndarray) -> np.ndarray:
        """The legal rows nearest to these offsets. Any axes before the rows' hold alternatives."""
        return self.problem.space.project(self.problem.rows, self.point(self.clip(offsets)))

    def offsets(self, rows: np.ndarray) -> np.ndarray:
        """The inverse of `point`."""
        signs = np.sign(np.nan_to_num(rows - self.problem.rows))
        signs[:, self.categories] = 1
        return signs * self.problem.space.moves(self.problem.rows, rows) * self.importances

    def slope(self, offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each row's lead, which is positive for a flip, and its gradient."""
        space = self.problem.space
        point = space.derive(self.problem.rows, self.point(offsets))
        lead, gradient = self._differentiate(point)
        lead = lead + self.bias
        for index, formula in reversed(space.formulas.items()):
            for source in formula.inputs:
                if space.features[source].kind != "category":
                    nudge = 1e-6 * space.scales[source] * (np.arange(len(space.features)) == source)
                    with np.errstate(invalid="ignore"):
                        rate = (formula.evaluate(point + nudge) - formula.evaluate(point)) / nudge[source]
                        gradient[:, source] += _finite(gradient[:, index] * rate)
        gradient = _finite(gradient) * self.units
        if which := self.categories:
            way = offsets[:, which] / self.importances[which]
            lead = lead + ((way - (way > 0.5)) * self.level_gains).sum(axis=1)
            gradient[:, which] = self.level_gains / self.importances[which]
        return _finite(lead), gradient

    def _differentiate(self, point: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        import torch

        decision, given = self.problem.victim.decision, torch.from_numpy(point).requires_grad_()
        with torch.enable_grad():
            logits = self.network(given)
            if self.aim.shape[1] == 2:
                # The lead is a difference of the two logits, which spares autograd a dozen small steps.
                signs, adjusted = 2.0 * self.aim - 1, decision.adjust(logits.detach().numpy())
                gradient = torch.autograd.grad(logits, given, torch.from_numpy(signs))[0]
                return np.einsum("ij,ij->i", signs, adjusted), gradient.numpy()
            leads = decision.lead(logits, torch.from_numpy(self.aim), torch)
            return leads.detach().numpy(), torch.autograd.grad(leads.sum(), given)[0].numpy()

    def _best_level(self, index: int) -> np.ndarray:
        """For each row, the level of a category that adds most to its lead, and how much."""
        import torch

        rows, space = self.problem.rows, self.problem.space
        seen = self.problem.victim.reference[:, index]
        counts = np.bincount(seen[~np.isnan(seen)].astype(int), minlength=len(space.features[index].levels))
        levels = np.argsort(-counts, kind="stable")[:MOST_LEVELS_TRIED]
        chosen = np.arange(rows.shape[1]) == index
        edits = (space.derive(rows, np.where(chosen, level, rows)) for level in (rows, *levels))
        with torch.no_grad():
            logits = np.array([self.network(torch.from_numpy(edit)).numpy() for edit in edits])
        leads = self.problem.victim.decision.lead(logits, self.aim)
        gains = _finite(leads[1:] - leads[0])
        return np.stack([levels[gains.argmax(axis=0)], gains.max(axis=0)])


def over_terrain(problem: Problem, attack: Callable[[Terrain], np.ndarray], *, weighted: bool) -> Proposal:
    """Runs an attack that returns encoded rows, in batches, on the model's gradients or else a surrogate's."""
    from riskcheck.models.surrogate import Surrogate, differentiable

    network = differentiable(problem.victim)
    native = not isinstance(network, Surrogate)
    method = "gradients of the model" if native else "gradients of a surrogate"
    size = min(ROWS_A_BATCH, ceil(CELLS_A_BATCH / problem.rows.shape[1]))
    return problem.map(lambda part: Proposal(attack(Terrain.of(part, network, native, weighted)), method=method), size)


def _finite(values: np.ndarray) -> np.ndarray:
    finite = np.isfinite(values)
    return values if finite.all() else np.where(finite, values, 0)
