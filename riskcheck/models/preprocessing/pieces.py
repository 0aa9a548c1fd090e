"""The values that a feature may take, divided into pieces, and what it feeds a model in each."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from riskcheck.space import TOLERANCE, Feature, Space
from riskcheck.space.constraints.intervals import enclose, outcomes

UNBOUNDED = 1e30  # past any cut, and still a float32


@dataclass(frozen=True)
class Pieces:
    """Closed intervals, ascending, that hold every value which a feature may take."""

    lows: np.ndarray
    highs: np.ndarray
    gap: bool  # it may also be missing

    @property
    def edges(self) -> np.ndarray:
        return self.lows[1:]

    @property
    def ends(self) -> np.ndarray:
        """Each piece's low end, then each one's high end, then the gap if there is one."""
        return np.concatenate([self.lows, self.highs, [np.nan] * self.gap])

    def split(self, points: np.ndarray) -> "Pieces":
        """Starts a new piece at each of `points`."""
        points = np.setdiff1d(points, self.lows)
        return Pieces(np.union1d(self.lows, points), np.union1d(self.highs, np.nextafter(points, -np.inf)), self.gap)


@dataclass(frozen=True)
class Strand:
    """The columns that one feature drives, and their values at the ends of its pieces."""

    pieces: Pieces
    columns: np.ndarray
    at_lows: np.ndarray  # (pieces, columns)
    at_highs: np.ndarray
    at_gap: np.ndarray  # (columns,); NaN if the feature is never missing

    @property
    def varies(self) -> np.ndarray:
        """For each piece and column, whether the column changes inside the piece."""
        return differ(self.at_lows, self.at_highs)


def differ(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return (first != second) & ~(pd.isna(first) & pd.isna(second))


def spans(space: Space, known: np.ndarray) -> list[Pieces]:
    """For each feature, its values in the `known` rows and in any legal edit of them: one piece, or one a level."""
    found = [_span(feature, known[:, index]) for index, feature in enumerate(space.features)]
    for index, formula in space.formulas.items():
        box = [np.array([each]) for each in zip(*((p.lows[0], p.highs[-1], p.gap) for p in found), strict=True)]
        reach = enclose(formula, *box)
        low, high = space.features[index].nearest(np.clip(np.hstack([reach.low, reach.high]), -UNBOUNDED, UNBOUNDED))
        own = found[index]
        gap = own.gap or bool(outcomes(formula, *box)[1].any())
        found[index] = Pieces(np.minimum(own.lows, low), np.maximum(own.highs, high), gap)
    return found


def _span(feature: Feature, known: np.ndarray) -> Pieces:
    values = known[~np.isnan(known)]
    gap = len(values) < len(known) or (feature.optional and feature.changeable)
    if feature.changeable and feature.levels:
        values = np.arange(len(feature.levels), dtype=float)
    elif feature.changeable:
        leeway = 0 if feature.continuous else TOLERANCE
        low = feature.at_least(np.array(feature.low - leeway))
        high = feature.at_most(np.array(feature.high + leeway))
        values = np.append(values, np.clip([low, high], -UNBOUNDED, UNBOUNDED) if low <= high else [])
    values = values if len(values) else np.zeros(1)
    if feature.levels:
        return Pieces(np.unique(values), np.unique(values), gap)
    return Pieces(values.min(keepdims=True), values.max(keepdims=True), gap)
