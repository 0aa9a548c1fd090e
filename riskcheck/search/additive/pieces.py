"""A model's terms as straight pieces, each with the most by which it departs from its term.

Positions count a feature's steps, so that its legal values are whole numbers; without a step they are its values.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from riskcheck.models.structure import Additive, Term
from riskcheck.space import TOLERANCE, Feature, Space

FARTHEST = 1e30  # of a derived feature
CURVE_PIECES = 512  # spread over the data, and as many again over the bounds
CURVE_SAMPLES = 4_000_000  # for all curved terms together
UNKNOWN = 1e12  # the error of a piece on which the term is not finite


class Pieces(NamedTuple):
    first: np.ndarray  # (features + 1,): each feature's first piece
    start: np.ndarray  # (pieces,)
    end: np.ndarray
    anchor: np.ndarray  # the end that is nearer to zero
    gain: np.ndarray  # (pieces, sums): at the anchor
    slope: np.ndarray
    error: np.ndarray  # (pieces,)


def unit(feature: Feature) -> float:
    """The step that positions count, or 0."""
    return 0.0 if feature.values or feature.formula else feature.step


def straighten(structure: Additive, space: Space, known: np.ndarray) -> Pieces:
    free = [feature.change != "never" for feature in space.features]
    curved = sum(is_free and not term.affine for is_free, term in zip(free, structure.terms, strict=True))
    samples = int(np.clip(CURVE_SAMPLES // (2 * CURVE_PIECES * max(curved, 1)), 32, 1024))
    with np.errstate(all="ignore"):
        parts = [
            _chords(term, feature, seen, 1 if term.affine else samples)
            for term, feature, seen in zip(structure.terms, space.features, known.T, strict=True)
        ]
    first = np.cumsum([0, *(len(part[0]) for part in parts)])
    return Pieces(first, *(np.concatenate(arrays) for arrays in zip(*parts, strict=True)))


def _spans(term: Term, feature: Feature, seen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first and last value of each piece."""
    if not (feature.changeable or feature.formula):
        return np.empty(0), np.empty(0)
    if feature.values or feature.kind == "category":
        values = np.array(feature.values or range(len(feature.levels)), float)
        values = values[(values >= feature.low - TOLERANCE) & (values <= feature.high + TOLERANCE)]
        return values, values
    cuts = [term.edges]
    if feature.formula:
        low, high = -FARTHEST, FARTHEST
        powers = np.geomspace(1, FARTHEST, 4) if term.affine else np.geomspace(1 / FARTHEST, FARTHEST, 301)
        cuts += [powers, -powers]
    else:
        low, high = map(float, replace(feature, optional=True).limits(np.array(np.nan)))
    if not term.affine and len(seen):
        reach = np.array([seen.min(), seen.max()] if feature.formula else [feature.low, feature.high])
        fine = np.ptp(seen) / CURVE_PIECES or 1.0
        cuts.append(fine * np.sinh(np.linspace(*np.arcsinh(reach / fine), CURVE_PIECES)))
        cuts.append(np.quantile(seen, np.linspace(0, 1, CURVE_PIECES)))
    inner = np.unique(np.concatenate(cuts))
    inner = inner[(inner > low) & (inner <= high)]
    starts, ends = np.append(low, inner), np.append(np.nextafter(inner, -np.inf), high)
    if unit(feature):
        starts, ends = feature.at_least(starts), feature.at_most(ends)
    return starts[starts <= ends], ends[starts <= ends]


def _chords(term: Term, feature: Feature, seen: np.ndarray, samples: int) -> tuple[np.ndarray, ...]:
    starts, ends = _spans(term, feature, seen[np.isfinite(seen)])
    if step := unit(feature):
        starts, ends = np.rint(starts / step), np.rint(ends / step)
    at = np.linspace(starts, ends, samples + 1, axis=1).clip(starts[:, None], ends[:, None])
    distinct, where = np.unique(at := np.rint(at) if step else at, return_inverse=True)
    values = feature.nearest(distinct * step) if step else distinct
    gains = term.function(values if len(values) else seen[:1])[where.reshape(at.shape)]
    anchor, backward = np.where(abs(ends) < abs(starts), ends, starts), (abs(ends) < abs(starts))[:, None]
    gain = np.where(backward, gains[:, -1], gains[:, 0])
    slope = (gains[:, -1] - gains[:, 0]) / np.where(ends > starts, ends - starts, 1)[:, None]
    error = np.zeros(len(starts))
    if not term.affine:
        # Between two samples a monotone term lies between their gains, unless no legal value lies there.
        line = gain[:, None] + slope[:, None] * (at - anchor[:, None])[..., None]
        across = np.maximum(abs(gains[:, 1:] - line[:, :-1]), abs(gains[:, :-1] - line[:, 1:]))
        across[np.diff(at) <= bool(step)] = 0
        error = np.maximum(abs(gains - line).max(axis=(1, 2)), across.max(axis=(1, 2)))
    finite = np.isfinite(gains).all(axis=(1, 2))
    gain[~finite], slope[~finite], error[~finite] = 0, 0, UNKNOWN
    return starts, ends, anchor, gain, slope, error
