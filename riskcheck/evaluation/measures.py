"""A metric as the per-row values behind it, so that any segment of rows gets its own value and bounds."""

from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self

import numpy as np
from scipy.special import bdtr, betaincinv, stdtrit

_OUTCOMES = ("values", "proved", "pessimistic")


@dataclass(frozen=True)
class Measure:
    positions: np.ndarray  # in the audit table
    values: np.ndarray
    statistic: Literal["rate", "mean", "median"] = "rate"
    proved: np.ndarray | None = None  # the values if every row that has no proof went the attacker's way
    unconverged: np.ndarray | None = None  # the search was still finding these rows' flips in its second half
    pessimistic: np.ndarray | None = None  # the values if an imprecise search missed the least edits by its usual share
    weights: np.ndarray | None = None  # how many rows of the table each one stands for
    groups: np.ndarray | None = None  # a number for each row's `data.group`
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
        by_row = self._arrays("positions", "unconverged", "weights", "groups", *_OUTCOMES)
        return replace(self, **{name: each[kept] for name, each in by_row.items()}, certified=(-np.inf, np.inf))

    def grouped(self, groups: np.ndarray | None) -> Self:
        """With each row's group, from those of the whole audit table."""
        return self if groups is None else replace(self, groups=groups[self.positions])

    def conceding(self, lost: np.ndarray, outcome: float) -> Self:
        """The metric if the `lost` audit rows had this outcome. `lost` has a column for each model."""
        own = lost[self.positions] if self.values.ndim == 2 else lost[self.positions, 0]
        changed: Any = {name: np.where(own, outcome, each) for name, each in self._arrays(*_OUTCOMES).items()}
        return replace(self, **changed)

    @property
    def value(self) -> float | None:
        if not len(self):
            return None
        if self.statistic != "median":
            return float(np.average(self.values, weights=self._row_weights))
        return (self._ranked(0.5) + self._ranked(0.5, from_top=True)) / 2

    @property
    def draws(self) -> float:
        """How many independent rows the sample is worth, if the rows of a group always go the same way.

        This is Kish's effective sample size, (Σw)² / Σw², over each group's total weight w.
        """
        return _effective_size(self._row_weights, self.groups)

    def bounds(self, confidence: float) -> tuple[float, float]:
        """A lower and an upper bound, each one-sided at `confidence`."""
        draws = self.draws
        value = self.value or 0.0
        if self.statistic == "rate":
            return clopper_pearson(value * draws, draws, confidence)
        if self.statistic == "median":
            count = int(draws + 1e-9)
            rank = int((bdtr(np.arange(count), count, 0.5) <= 1 - confidence).sum())
            return (
                (self._ranked(rank / count), self._ranked(rank / count, from_top=True)) if rank else (-np.inf, np.inf)
            )
        if draws < 2:
            return -np.inf, np.inf
        variance = np.average((self.values - value) ** 2, weights=self._row_weights)
        reach = stdtrit(draws - 1, confidence) * np.sqrt(variance / (draws - 1))
        return float(value - reach), float(value + reach)

    @property
    def _row_weights(self) -> np.ndarray:
        """Exactly 1 where all are equal, so that they cost no precision."""
        return np.ones(len(self)) if self.weights is None else self.weights / self.weights.max(initial=1)

    def _ranked(self, share: float, from_top: bool = False) -> float:
        """The value at which this share of the weight is reached."""
        order = np.argsort(-self.values if from_top else self.values)
        reached = np.cumsum(self._row_weights[order])
        return float(self.values[order[np.searchsorted(reached, share * reached[-1] * (1 - 1e-12))]])

    def _arrays(self, *names: str) -> dict[str, Any]:
        return {name: getattr(self, name) for name in names if getattr(self, name) is not None}


@dataclass(frozen=True)
class BalancedRate(Measure):
    """The mean of each class's own rate. `values` has two columns: the hit, and the class."""

    classes: int = field(kw_only=True)
    absent: str = "some class has no labelled row"

    @property
    def value(self) -> float | None:
        rates = [each.value or 0.0 for each in self._by_class()]
        return float(np.mean(rates)) if len(rates) == self.classes else None

    def bounds(self, confidence: float) -> tuple[float, float]:
        """With Bonferroni's correction, so that every class's bound holds at once."""
        low, high = np.mean([each.bounds(1 - (1 - confidence) / self.classes) for each in self._by_class()], axis=0)
        return float(low), float(high)

    def _by_class(self) -> list[Measure]:
        hits, classes = self.values.T
        groups = self.positions if self.groups is None else self.groups
        members = (classes == each for each in np.unique(classes))
        return [Measure(self.positions[own], hits[own], groups=groups[own]) for own in members]


class RateDifference(Measure):
    """One model's rate less another's.

    `values` and `weights` have a column for each model. A value is NaN where that model's rate skips the row.
    """

    DRAWS = 20_000

    @property
    def value(self) -> float | None:
        if np.isnan(self.values).all(axis=0).any():
            return None
        weights = self._relative_weights
        first, second = (weights * (self.values == 1)).sum(axis=0) / weights.sum(axis=0)
        return float(first - second)

    @property
    def totals(self) -> tuple[np.ndarray, np.ndarray]:
        """For each model, the rows of the table that flip and those that it leaves open to attack."""
        weights = np.where(np.isnan(self.values), 0, 1 if self.weights is None else self.weights)
        return (weights * (self.values == 1)).sum(axis=0), weights.sum(axis=0)

    def bounds(self, confidence: float) -> tuple[float, float]:
        """A Bayesian bootstrap of the table's rows, with one adverse row added, as Clopper-Pearson adds one."""
        rows = np.hstack([np.nan_to_num(self.values, nan=-1), self._relative_weights])
        kinds, counts = np.unique(rows, axis=0, return_counts=True)
        independent = np.append(counts * self.draws / len(self), 1)
        found = []
        for adverse, quantile in (([0, 1, 1, 1], 1 - confidence), ([1, 0, 1, 1], confidence)):
            outcomes, weights = np.hsplit(np.vstack([kinds, adverse]), 2)
            drawn = np.random.default_rng(0).standard_gamma(independent, (self.DRAWS, len(independent)))
            rates = (drawn @ (weights * (outcomes == 1))) / (drawn @ weights)
            found.append(float(np.quantile(rates[:, 0] - rates[:, 1], quantile)))
        return found[0], found[1]

    @property
    def _relative_weights(self) -> np.ndarray:
        weights = np.where(np.isnan(self.values), 0, 1 if self.weights is None else self.weights)
        return weights / weights.max(axis=0, initial=1)

    @property
    def _row_weights(self) -> np.ndarray:
        return np.ones(len(self))  # the bootstrap weighs the rows itself


def clopper_pearson(hits: float, count: float, confidence: float) -> tuple[float, float]:
    low = betaincinv(hits, count - hits + 1, 1 - confidence) if hits > 0 else 0.0
    high = betaincinv(hits + 1, count - hits, confidence) if hits < count else 1.0
    return float(low), float(high)


def _effective_size(weights: np.ndarray, groups: np.ndarray | None) -> float:
    totals = weights if groups is None else np.bincount(groups, weights)
    return float(totals.sum() ** 2 / (totals**2).sum()) if len(weights) else 0.0
