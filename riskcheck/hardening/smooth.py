"""How far an edit can move a smooth model's sums, given how far each probe does.

To first order a field's effect grows with its part of the budget. So if costs combine as the norm p, the best edit
gains the dual norm of what the fields gain alone (Hölder's inequality). For a linear model that is exact, grids aside.
"""

from collections.abc import Callable

import numpy as np

from riskcheck.hardening.probes import Probes

MOST_POWER = 3.0  # a higher one would leave all but one field without a gradient

# From the slopes by each row's rises and falls to those by each probe's change.
Backward = Callable[[np.ndarray, np.ndarray], np.ndarray]


class Combiner:
    def __init__(self, probes: Probes) -> None:
        self.rows = len(probes.rows)
        keys = probes.owners * probes.rows.shape[1] + probes.fields
        _, self.firsts, self.field_of = np.unique(keys, return_index=True, return_inverse=True)
        self.owners = probes.owners[self.firsts]
        two_fields = float(probes.space.cost.total(np.ones(2)))  # 2^(1/p)
        self.power = 1 / max(1 - np.log2(two_fields), 1 / MOST_POWER)

    def __call__(self, changes: np.ndarray) -> tuple[np.ndarray, np.ndarray, Backward]:
        """The rises and the falls, from what each probe `changes` in each sum."""
        rises, by_rise = self._gain(changes)
        falls, by_fall = self._gain(-changes)
        owners = self.owners[self.field_of]
        return rises, falls, lambda up, down: up[owners] * by_rise - down[owners] * by_fall

    def _gain(self, changes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each row's gain, and its slope in each probe's change."""
        if not len(changes):
            return np.zeros((self.rows, changes.shape[1])), changes
        best = np.maximum(np.maximum.reduceat(changes, self.firsts), 0)
        totals = np.column_stack([np.bincount(self.owners, each, self.rows) for each in (best**self.power).T])
        gains = totals ** (1 / self.power)
        slopes = (best / np.maximum(gains[self.owners], 1e-300)) ** (self.power - 1)
        is_best = (changes > 0) & (changes == best[self.field_of])
        ties = np.add.reduceat(is_best, self.firsts, dtype=int)
        return gains, is_best * (slopes / np.maximum(ties, 1))[self.field_of]
