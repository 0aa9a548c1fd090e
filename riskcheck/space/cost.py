"""What an edit costs the attacker: how perceptible it is.

    cost(old, new) = ‖ size_j ‖, over the features j

A feature's size follows from its `Tariff`, and is 0 if it is unchanged. A suite gives the sizes and the norm in one of
three ways:

- Tolerances. A size is the change over its tolerance, and the largest counts.
- Costs. A size is what the change is said to cost, and they add up.
- Importances. A size is importance · move, in the suite's norm. A move is |new − old| / scale, or 1 for a change of
  category or to or from a gap. This is the perceptibility of Ballet et al. (2019), without their square, and with
  categories and gaps added.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from riskcheck.space.blocks import Blocks
from riskcheck.space.constraints.expressions import TOLERANCE
from riskcheck.space.feature import Feature, changed


class Cost:
    def __init__(self, features: Sequence[Feature], norm: float) -> None:
        tariffs = [feature.tariff for feature in features]
        self.norm = norm
        self.jumps = np.array([tariff.jump for tariff in tariffs], float)  # the size of a change to or from a gap
        self.fixed = np.array([tariff.fixed for tariff in tariffs], float)
        self.tolls = {index: np.array(tariff.tolls) for index, tariff in enumerate(tariffs) if tariff.tolls}
        self._rates = np.array([tariff.rate for tariff in tariffs], float)
        self._shares = np.array([tariff.share for tariff in tariffs], float)
        self._scales = np.array([feature.scale for feature in features], float)
        self._blocks = Blocks(features)
        self._features = features
        ordered = np.array([feature.changeable and feature.kind != "category" for feature in features], bool)
        tolled = np.isin(np.arange(len(features)), list(self.tolls))
        # The ordered features whose size is not in proportion to their change.
        self.lumpy = ordered & ((self.fixed > 0) | (self._rates == 0) | tolled)
        self.flat = ordered & (self._rates == 0) & ~tolled  # those of them for which distance costs nothing
        usual = np.where(self._rates > 0, self.rates(self._scales), self.fixed)
        self.units = np.where(usual > 0, usual, 1)  # coordinates for a search: about the size of one encoded unit

    def __call__(self, old: np.ndarray, new: np.ndarray) -> np.ndarray:
        return self.total(self.sizes(old, new))

    def sizes_of(self, index: int, old: np.ndarray, new: np.ndarray) -> np.ndarray:
        """`sizes`, for values of one feature."""
        return self._alone[index].sizes(old[..., None], new[..., None])[..., 0]

    @cached_property
    def _alone(self) -> list["Cost"]:
        return [Cost([feature], self.norm) for feature in self._features]

    def moves(self, old: np.ndarray, new: np.ndarray) -> np.ndarray:
        """Each feature's move as a share of its scale, whatever it costs."""
        return self._blocks.apply(Feature.move, old, new)

    def rates(self, old: np.ndarray) -> np.ndarray:
        """The size of a change by one encoded unit, beyond its fixed part. It broadcasts against `old`."""
        if not self._shares.any():
            return self._rates
        with np.errstate(divide="ignore"):
            rates = np.fmin(self._rates, 1 / (self._shares * np.abs(old)))
        return np.where(rates < np.inf, rates, 1 / self._scales)  # a gap or a frozen zero makes no such change

    def units_at(self, old: np.ndarray) -> np.ndarray:
        """`units` for given rows, whose own values count under a tolerance in percent. It is never 0."""
        rates = self.rates(old)
        return np.broadcast_to(np.where(rates > 0, rates, self.units), old.shape)

    def sizes(self, old: np.ndarray, new: np.ndarray) -> np.ndarray:
        """What each feature's change would cost by itself."""
        sizes = self.sizes_before_tolls(old, new)
        for index, tolls in self.tolls.items():
            level = new[..., index]
            toll = tolls.take(np.nan_to_num(level).clip(0, len(tolls) - 1).astype(int))
            sizes[..., index] += np.where((level != old[..., index]) & ~np.isnan(level), toll, 0)
        return sizes

    def sizes_before_tolls(self, old: np.ndarray, new: np.ndarray) -> np.ndarray:
        """A lower bound on `sizes`, which never falls as a value moves away from the row's own."""
        with np.errstate(invalid="ignore"):
            shifts = np.abs(new - old)
            sizes = shifts * self.rates(old)
        if self.fixed.any():
            sizes += self.fixed * (shifts > 0)
        gaps = np.isnan(sizes)
        return np.where(gaps, self.jumps * changed(old, new), sizes) if gaps.any() else sizes

    def reach(self, old: np.ndarray, sizes: np.ndarray | float) -> np.ndarray:
        """The farthest that each value can move for a size, before tolls; inf if distance costs nothing."""
        left = sizes - self.fixed
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.where(left < 0, 0, np.where(self._rates > 0, left / self.rates(old), np.inf))

    def total(self, sizes: np.ndarray) -> np.ndarray:
        return length(sizes, self.norm)

    def room(self, sizes: np.ndarray, ceiling: np.ndarray) -> np.ndarray:
        """The largest size that each feature may have under the ceiling, while the others have `sizes`."""
        if self.norm == np.inf:
            return np.broadcast_to(ceiling, sizes.shape)
        spent = sizes**self.norm
        by_others = spent.sum(axis=-1, keepdims=True) - spent
        return np.maximum(ceiling**self.norm - by_others, 0) ** (1 / self.norm)


def max_cost(budget: float) -> float:
    """The most that an edit within a budget may cost, with room for rounding, which grows with a sum of money."""
    return budget + TOLERANCE * max(budget / 1000, 1)


def length(vectors: np.ndarray, norm: float) -> np.ndarray:
    """The norm along the last axis. NumPy's own Euclidean one is three times slower on a short axis."""
    if norm == 2:
        return np.sqrt(np.einsum("...i,...i->...", vectors, vectors))
    return np.linalg.norm(vectors, norm, axis=-1)
