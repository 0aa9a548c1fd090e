"""A metric as the per-row values behind it, so that any segment of rows gets its own value and bounds."""

from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np
from scipy.special import bdtr, betaincinv, stdtrit


@dataclass(frozen=True)
class Measure:
    positions: np.ndarray  # in the audit table
    values: np.ndarray
    statistic: Literal["rate", "mean", "median"] = "rate"
    flattered: Literal["low", "high"] | None = None  # which way a weak search would move it
    proved: np.ndarray | None = None  # the values if every row that has no proof went the attacker's way
    late: np.ndarray | None = None  # the search was still finding these rows' flips in its second half
    feared: np.ndarray | None = None  # the values if an imprecise search overshot by as much as it often does
    doubts: tuple[str, ...] = ()  # reasons not to trust the search behind it
    certified: tuple[float, float] = (-np.inf, np.inf)  # bounds that hold at the suite's confidence by construction
    capped: bool = False  # the effort, and not the table, limits its rows
    absent: str = "it has no rows to be measured on"  # why it has no value, if it has none

    @staticmethod
    def unavailable(reason: str) -> "Measure":
        return Measure(np.empty(0, int), np.empty(0), absent=reason)

    def __len__(self) -> int:
        return len(self.positions)

    def among(self, chosen: np.ndarray) -> Self:
        """The metric on those audit rows for which `chosen` is true."""
        kept = chosen[self.positions]
        if kept.all():
            return self
        return replace(
            self,
            positions=self.positions[kept],
            values=self.values[kept],
            proved=None if self.proved is None else self.proved[kept],
            late=None if self.late is None else self.late[kept],
            feared=None if self.feared is None else self.feared[kept],
            certified=(-np.inf, np.inf),
        )

    @property
    def value(self) -> float | None:
        if not len(self):
            return None
        return float(np.median(self.values) if self.statistic == "median" else np.mean(self.values))

    def bounds(self, confidence: float) -> tuple[float, float]:
        """A lower and an upper bound, each one-sided at `confidence`."""
        count = len(self)
        if self.statistic == "rate":
            return clopper_pearson(float(self.values.sum()), count, confidence)
        if self.statistic == "median":
            rank = int((bdtr(np.arange(count), count, 0.5) <= 1 - confidence).sum())
            ordered = np.concatenate([[-np.inf], np.sort(self.values), [np.inf]])
            return float(ordered[rank]), float(ordered[-1 - rank])
        if count < 2:
            return -np.inf, np.inf
        reach = stdtrit(count - 1, confidence) * self.values.std(ddof=1) / np.sqrt(count)
        return float(self.values.mean() - reach), float(self.values.mean() + reach)


class BalancedRate(Measure):
    """The mean of each class's own rate. `values` has two columns: the hit, and the class."""

    @property
    def value(self) -> float | None:
        return float(np.mean([hits.mean() for hits in self._by_class()])) if len(self) else None

    def bounds(self, confidence: float) -> tuple[float, float]:
        groups = self._by_class()
        each = [clopper_pearson(hits.sum(), len(hits), 1 - (1 - confidence) / len(groups)) for hits in groups]
        low, high = np.mean(each, axis=0)
        return float(low), float(high)

    def _by_class(self) -> list[np.ndarray]:
        hits, classes = self.values.T
        return [hits[classes == each] for each in np.unique(classes)]


class RateDifference(Measure):
    """One model's rate less another's. `values` has a column for each, NaN where that model's rate skips the row."""

    DRAWS = 20_000

    @property
    def value(self) -> float | None:
        if np.isnan(self.values).all(axis=0).any():
            return None
        first, second = np.nanmean(self.values, axis=0)
        return float(first - second)

    def bounds(self, confidence: float) -> tuple[float, float]:
        """A Bayesian bootstrap of the table's rows, with one adverse row added, as Clopper-Pearson adds one."""
        kinds, counts = np.unique(np.nan_to_num(self.values, nan=-1), axis=0, return_counts=True)
        found = []
        for adverse, quantile in (([0, 1], 1 - confidence), ([1, 0], confidence)):
            cells = np.vstack([kinds, adverse])
            weights = np.random.default_rng(0).standard_gamma(np.append(counts, 1), (self.DRAWS, len(cells)))
            rates = (weights @ (cells == 1)) / (weights @ (cells >= 0))
            found.append(float(np.quantile(rates[:, 0] - rates[:, 1], quantile)))
        return found[0], found[1]


def clopper_pearson(hits: float, count: int, confidence: float) -> tuple[float, float]:
    low = betaincinv(hits, count - hits + 1, 1 - confidence) if hits > 0 else 0.0
    high = betaincinv(hits + 1, count - hits, confidence) if hits < count else 1.0
    return float(low), float(high)
