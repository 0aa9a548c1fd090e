"""A metric as the per-row values behind it, so that any segment of rows gets its own value and bounds."""

from dataclasses import dataclass, field, replace
from typing import Literal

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
    doubts: tuple[str, ...] = ()  # reasons not to trust the search behind it
    certified: tuple[float, float] = (-np.inf, np.inf)  # bounds that hold at the suite's confidence by construction
    absent: str = field(default="it has no rows to be measured on")  # why it has no value, if it has none

    @staticmethod
    def unavailable(reason: str) -> "Measure":
        return Measure(np.empty(0, int), np.empty(0), absent=reason)

    def __len__(self) -> int:
        return len(self.positions)

    def among(self, chosen: np.ndarray) -> "Measure":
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


def clopper_pearson(hits: float, count: int, confidence: float) -> tuple[float, float]:
    low = betaincinv(hits, count - hits + 1, 1 - confidence) if hits > 0 else 0.0
    high = betaincinv(hits + 1, count - hits, confidence) if hits < count else 1.0
    return float(low), float(high)
