"""Gradient descent on a loss plus the norm of the edit, as LowProFool and Carlini-Wagner run it."""

import numpy as np

from riskcheck.attacks.deepfool import cross
from riskcheck.attacks.norms import TINY, length, shrink, steepness
from riskcheck.attacks.terrain import Terrain

PROBING_STEPS = 10


class Descent:
    """Starts at the rows and remembers each one's shortest iterate whose lead is above `clearance`.

    Rows differ by orders of magnitude in their distance to the boundary and in its slope. A short DeepFool run
    measures both, so that an attack can state its parameters in each row's own units.
    """

    def __init__(self, terrain: Terrain, clearance: float = 0.0) -> None:
        self.terrain, self.clearance, self.norm = terrain, clearance, terrain.problem.space.norm
        self.offsets = terrain.start
        self.best, self.least = self.offsets.copy(), np.full(len(terrain), np.inf)
        probe, gradient = cross(terrain, 0.02, PROBING_STEPS, clearance)
        self.steepness = steepness(gradient, self.norm)
        # This multiple of the gradient would cover the whole distance.
        self.unit_rate = length(probe - self.offsets, self.norm) * self.steepness / (length(gradient, 2) ** 2 + TINY)

    @property
    def result(self) -> np.ndarray:
        """The best iterate, or the last where none crossed."""
        return np.where(np.isfinite(self.least)[:, None], self.best, self.offsets)

    def look(self) -> tuple[np.ndarray, np.ndarray]:
        """The lead over `clearance` at the current iterate, and its gradient."""
        lead, gradient = self.terrain.slope(self.offsets)
        cost = length(self.offsets, self.norm)
        better = (lead > self.clearance) & (cost < self.least)
        self.best[better], self.least[better] = self.offsets[better], cost[better]
        return lead - self.clearance, gradient

    def move(self, gradient: np.ndarray, rate: np.ndarray, pull: np.ndarray) -> None:
        """Up the lead's gradient at `rate`, and down the norm's by `pull`."""
        self.offsets = self.terrain.clip(shrink(self.offsets + rate[:, None] * gradient, pull, self.norm))
