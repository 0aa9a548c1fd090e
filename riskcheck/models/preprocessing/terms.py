"""A weighted sum of an estimator's columns, as one term for each raw feature.

A sum of n products passes each product through at most n roundings, in whatever order it is added. To first order,

    error ≤ (n + 16) · ε · (|bias| + Σ over columns of |weight| · magnitude),

where ε is the relative precision of the model's arithmetic, and `_magnitude` bounds a column over all legal values. The
16 is an allowance for the roundings in preprocessing, not a count of them. A derived feature has no bounds, so its
magnitude is taken at `FARTHEST_DERIVED`.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from riskcheck.models.base import Opaque
from riskcheck.models.links import logistic_link
from riskcheck.models.preprocessing.column_map import ColumnMap
from riskcheck.models.preprocessing.pieces import Strand
from riskcheck.models.structure import Additive, Link, Term

FARTHEST_DERIVED = 1e4  # times its largest known value: only there can other terms still balance it


@dataclass(frozen=True)
class Linear:
    """sums = columns @ weights + bias"""

    weights: np.ndarray  # (columns, sums)
    bias: np.ndarray  # (sums,)
    link: Callable[[int, float], Link] = logistic_link  # from the number of sums, and the bound on their rounding

    def restated(self, column_map: ColumnMap) -> Additive:
        weights = self.weights
        bias = self.bias
        mixed = [index for index in sorted(column_map.bent) if not _monotone(column_map.strands[index], weights)]
        column_map = column_map.enumerate(mixed, "a sum of several curves")
        constant = column_map.sources < 0
        base = bias + column_map.resting[constant] @ weights[constant]
        size = np.abs(bias) + np.abs(column_map.resting[constant]) @ np.abs(weights[constant])
        terms = []
        for index, strand in enumerate(column_map.strands):
            own = weights[strand.columns]
            if not np.isfinite([*strand.at_lows, *strand.at_highs, *[strand.at_gap] * strand.pieces.gap]).all():
                raise Opaque(f"its preprocessing has no finite value for some legal `{column_map.space.names[index]}`")
            at_gap = strand.at_gap @ own
            straight = index not in column_map.bent or not strand.varies.any()
            if straight:
                anchors, at_anchors, slopes = column_map.lines(index)
                function = partial(_along_lines, strand.pieces.edges, anchors, at_anchors @ own, slopes @ own, at_gap)
            else:
                function = partial(_probed, column_map, index, own, at_gap)
            terms.append(Term(strand.pieces.edges, function, straight))
            size = size + _magnitude(column_map, index, straight) @ np.abs(own)
        link = self.link(len(bias), float((len(weights) + 16) * column_map.epsilon * size.max()) + 1e-12)
        # With so small an error, every partial sum of whole numbers is one that the arithmetic holds exactly.
        if link.kind == "score" and link.error < 0.25 and _are_whole(weights, bias, column_map.resting[constant]):
            link = replace(link, grain=float(all(_has_whole_columns(column_map, j) for j in range(len(terms)))))
        return Additive(terms, base, link)


def _are_whole(*values: Any) -> bool:
    return not any(np.nan_to_num(np.asarray(each, float) % 1).any() for each in values)


def _has_whole_columns(column_map: ColumnMap, index: int) -> bool:
    """Whether each column is a whole number in each piece, or is the feature itself and that is always whole."""
    strand = column_map.strands[index]
    feature = column_map.space.features[index]
    if not _are_whole(strand.at_lows[~strand.varies], strand.at_gap):
        return False
    if not strand.varies.any():
        return True
    ends = ((strand.at_lows, strand.pieces.lows), (strand.at_highs, strand.pieces.highs))
    is_itself = all((columns == values[:, None])[strand.varies].all() for columns, values in ends)
    stays_whole = not feature.changeable or (not feature.continuous and _are_whole(feature.values or feature.step))
    is_plain = not feature.formula and index not in column_map.bent
    return is_itself and is_plain and stays_whole and _are_whole(column_map.known[:, index])


def _monotone(strand: Strand, weights: np.ndarray) -> bool:
    """Whether, in each piece, the columns pull every sum and every difference of sums one way."""
    if weights.shape[1] > 1:
        return bool((strand.varies.sum(axis=1) <= 1).all())
    pulls = (strand.at_highs - strand.at_lows) * weights[strand.columns, 0]
    return bool(((pulls >= 0).all(axis=1) | (pulls <= 0).all(axis=1)).all())


def _magnitude(column_map: ColumnMap, index: int, straight: bool) -> np.ndarray:
    """For each of a feature's columns, the largest number on which its arithmetic rounds."""
    strand = column_map.strands[index]
    farthest = np.maximum(-strand.pieces.lows, strand.pieces.highs)[:, None]
    largest = np.maximum(np.abs(strand.at_lows), np.abs(strand.at_highs))
    if straight:
        _, at_anchors, slopes = column_map.lines(index)
        if column_map.space.features[index].formula:
            farthest = np.minimum(
                farthest, FARTHEST_DERIVED * np.fmax.reduce(np.abs(column_map.known[:, index]), initial=1)
            )
        largest = np.abs(at_anchors) + 2 * np.abs(slopes) * farthest
    return np.fmax(largest.max(axis=0), np.abs(strand.at_gap))


def _along_lines(
    edges: np.ndarray, anchors: np.ndarray, heights: np.ndarray, slopes: np.ndarray, gap: np.ndarray, values: np.ndarray
) -> np.ndarray:
    piece = np.searchsorted(edges, values, side="right")
    with np.errstate(invalid="ignore", over="ignore"):
        rise = np.where(slopes[piece] == 0, 0, slopes[piece] * (values - anchors[piece])[..., None])
    return np.where(np.isnan(values)[..., None], gap, heights[piece] + rise)


def _probed(column_map: ColumnMap, index: int, weights: np.ndarray, gap: np.ndarray, values: np.ndarray) -> np.ndarray:
    pieces = column_map.pieces[index]
    blank = np.isnan(values)
    inside = np.clip(np.where(blank, -np.inf, values), pieces.lows[0], pieces.highs[-1])
    distinct, which = np.unique(inside, return_inverse=True)
    return np.where(blank[..., None], gap, (column_map.tables({index: distinct})[index] @ weights)[which])
