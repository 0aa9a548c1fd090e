"""`data.weight`: flips counted by what is at stake in each row."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pandas as pd
from scipy.special import betaincinv

from riskcheck.evaluation.measures import Measure
from riskcheck.problem.subject import Setup


@dataclass(frozen=True)
class WeightedRate(Measure):
    """The flipped rows' share of the weight. Both arrays cover the whole audit table, so also the rows not sampled."""

    stakes: np.ndarray = field(kw_only=True)  # `data.weight`, or 0 for a row that the measure does not stand for
    heaviest: np.ndarray = field(kw_only=True)  # the weight that a draw of this row, or of its group, would carry
    absent: str = "none of its attacked rows has any weight"

    def among(self, chosen: np.ndarray) -> Self:
        return replace(super().among(chosen), stakes=self.stakes * chosen, heaviest=self.heaviest * chosen)

    def losing_heaviest(self, count: int) -> Self:
        """The metric if this many more rows flipped, and those were the heaviest that have no proof."""
        flips = self.values.astype(float)
        open_rows = np.flatnonzero((flips == 0) & (True if self.proved is None else self.proved == 1))
        flips[open_rows[np.argsort(-self._drawn[open_rows])[:count]]] = 1
        return replace(self, values=flips)

    @property
    def value(self) -> float | None:
        return float(np.average(self.values, weights=self._drawn)) if self._drawn.any() else None

    def bounds(self, confidence: float) -> tuple[float, float]:
        """Clopper-Pearson adds one adverse row. This adds one as heavy as the heaviest, drawn or not."""
        flipped, kept = (self._by_group(self._drawn * (self.values == outcome)) for outcome in (1, 0))
        adverse = max(self.heaviest.max(), (flipped + kept).max(initial=0))
        return (
            1 - _upper_share(np.append(kept, adverse), flipped, confidence),
            _upper_share(np.append(flipped, adverse), kept, confidence),
        )

    @property
    def _drawn(self) -> np.ndarray:
        """The weight that each attacked row stands for."""
        return self.stakes[self.positions] * (1 if self.weights is None else self.weights)

    def _by_group(self, amounts: np.ndarray) -> np.ndarray:
        return amounts if self.groups is None else np.bincount(self.groups, amounts)


@dataclass(frozen=True)
class Exposure(WeightedRate):
    """That share of the whole weight. Where no row was drawn, all of the weight may be lost."""

    @property
    def value(self) -> float:
        return (super().value or 0.0) * float(self.stakes.sum())

    def bounds(self, confidence: float) -> tuple[float, float]:
        low, high = np.multiply(super().bounds(confidence), self.stakes.sum())
        return float(low), float(high)


def _upper_share(own: np.ndarray, other: np.ndarray, confidence: float) -> float:
    """A quantile of A / (A + B), where each weight in `own` (A) and `other` (B) counts a random Exp(1) times.

    That is the Bayesian bootstrap. Each sum is taken as the gamma variable with its mean and variance: shape
    (Σw)² / Σw² and scale Σw² / Σw. The two gammas without their scales then give a beta variable.
    Equal weights give Clopper-Pearson exactly.
    """
    if not (own.any() and other.any()):
        return 1.0
    own_scale, other_scale = (np.average(each, weights=each) for each in (own, other))
    beta = betaincinv(own.sum() / own_scale, other.sum() / other_scale, confidence)
    return float(own_scale * beta / (own_scale * beta + other_scale * (1 - beta)))


def exposure_measures(setup: Setup, flip_rate: Measure) -> dict[str, Measure]:
    if not setup.suite.data.weight:
        return {}
    subject = setup.candidate
    stakes = stakes_of(setup)
    heaviest = stakes * subject.sampling_factors
    if setup.groups is not None:
        heaviest = np.maximum(heaviest, np.bincount(setup.groups, stakes)[setup.groups] * subject.attackable)
    by_row = {name: each for name, each in vars(flip_rate).items() if name != "absent"}
    return {
        "weighted_flip_rate": WeightedRate(**by_row, stakes=stakes, heaviest=heaviest),
        "exposure": Exposure(**by_row, stakes=stakes, heaviest=heaviest),
    }


def stakes_of(setup: Setup) -> np.ndarray:
    """Each audit row's `data.weight`, or 0 if it cannot be attacked."""
    name = setup.suite.data.weight
    cells = setup.audit.frame[name]
    numbers = pd.to_numeric(cells.astype(object), errors="coerce").to_numpy(float, na_value=np.nan)
    faults = {"blank": cells.isna().to_numpy(), "not a finite number": ~np.isfinite(numbers), "negative": numbers < 0}
    for fault, found in faults.items():
        if len(rows := np.flatnonzero(found & setup.candidate.eligible)):
            problem = (
                f"expected a weight of 0 or more in every row; `{name}` is {fault} in row {rows[0]} of "
                f"{setup.audit.name}{f' and in {len(rows) - 1:,} more' * (len(rows) > 1)}. "
                "Correct the table, or leave such rows out with `data.where`"
            )
            raise setup.suite.error("data", "weight", message=problem)
    stakes = np.where(setup.candidate.attackable, numbers, 0.0)
    if not stakes.any():
        raise setup.suite.error("data", "weight", message=f"`{name}` is 0 in every row to attack")
    return stakes
