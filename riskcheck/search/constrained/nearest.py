"""The nearest point of a box that lies within some planes, compiled. Each move is in units of its own size.

**Under L2**, Hildreth's method: the multipliers μ ≥ 0 of the planes are improved one at a time. Given those, the
nearest point is half of the *pull* μ @ slopes, clipped to the box. Any multipliers give a bound (see `projection`).

**Under L∞**, a radius is too small if the box, cut down to it, lies wholly outside one plane. The same holds for any
sum of the planes with weights μ ≥ 0, and Hildreth's method finds such a sum where they cannot all be met.
"""

from typing import NamedTuple

import numpy as np
from numpy import inf

from riskcheck.search.compiled import compiled, dot, entry_point

# For strength and speed only.
SWEEPS = 40  # over all the planes
WIDENINGS = 4  # of the radius
BISECTIONS = 48


class Box(NamedTuple):
    """One box; or with one more axis in front, several."""

    slopes: np.ndarray  # (planes, features)
    least: np.ndarray
    low: np.ndarray
    high: np.ndarray
    steps: np.ndarray  # legal moves are multiples of these; 0 where that is not known


@entry_point
def nearest_points(boxes: Box, by_largest: bool, on_grid: bool) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each box's point, its multipliers, and a lower bound on the largest move: inf if the planes leave nothing."""
    points = np.zeros(boxes.low.shape)
    multipliers = np.zeros(boxes.least.shape)
    radii = np.zeros(len(points))
    for at in range(len(points)):
        box = Box(boxes.slopes[at], boxes.least[at], boxes.low[at].copy(), boxes.high[at].copy(), boxes.steps[at])
        radii[at] = _nearest(box, by_largest, points[at], multipliers[at])
        if on_grid and radii[at] < inf:
            _round(box, by_largest, points[at], multipliers[at])
    return points, multipliers, radii


@compiled
def _nearest(box: Box, by_largest: bool, point: np.ndarray, multipliers: np.ndarray) -> float:
    radius = enough = 0.0
    for plane in range(len(box.least)):
        if _most(box, box.slopes[plane], inf) < box.least[plane]:
            return inf
        if by_largest:
            radius, enough = _radius(box, box.slopes[plane], box.least[plane], radius, enough)
    within = Box(box.slopes, box.least, box.low.copy(), box.high.copy(), box.steps)
    for _ in range(WIDENINGS):
        for feature in range(len(point) if by_largest else 0):
            within.low[feature] = _end(box, feature, -1.0, enough)
            within.high[feature] = _end(box, feature, 1.0, enough)
        pull = _hildreth(within, point, multipliers)
        level = dot(multipliers, box.least)
        if _most(box, pull, inf) < level:
            return inf
        if not by_largest or _most(box, pull, enough) >= level:
            break
        radius, enough = _radius(box, pull, level, radius, enough)
    return radius


@compiled
def _end(box: Box, feature: int, way: float, radius: float) -> float:
    """The farthest legal move one way within a radius, or else the box's nearest."""
    step = box.steps[feature]
    reach = np.floor(radius / step * (1 + 1e-9)) * step if step else radius
    return min(max(way * reach, box.low[feature]), box.high[feature])


@compiled
def _most(box: Box, slopes: np.ndarray, radius: float) -> float:
    total = 0.0
    for feature, slope in enumerate(slopes):
        if slope:
            total += slope * _end(box, feature, 1.0 if slope > 0 else -1.0, radius)
    return total


@compiled
def _radius(box: Box, slopes: np.ndarray, least: float, short: float, enough: float) -> tuple[float, float]:
    """Widens two radii, until a plane cannot be met within the first, and can within the second."""
    if _most(box, slopes, enough) >= least:
        return short, enough
    short = enough
    for feature, slope in enumerate(slopes):
        if slope:
            enough = max(enough, -box.low[feature], box.high[feature])
    for _ in range(BISECTIONS):
        middle = (short + enough) / 2
        short, enough = (short, middle) if _most(box, slopes, middle) >= least else (middle, enough)
    return short, enough


@compiled
def _hildreth(box: Box, point: np.ndarray, multipliers: np.ndarray) -> np.ndarray:
    """Fills in the point and the multipliers, and returns their pull."""
    pull = np.zeros(len(point))
    multipliers[:] = 0.0
    for _ in range(SWEEPS):
        settled = True
        for plane, before in enumerate(multipliers):
            slopes = box.slopes[plane]
            _add(pull, slopes, -before)
            multipliers[plane] = _multiplier(box, pull, slopes, box.least[plane])
            _add(pull, slopes, multipliers[plane])
            settled &= abs(multipliers[plane] - before) <= 1e-12 * before
        if settled:
            break
    pull[:] = 0.0  # afresh, since what was added and taken away has left its rounding
    for plane, multiplier in enumerate(multipliers):
        _add(pull, box.slopes[plane], multiplier)
    for feature in range(len(point)):
        point[feature] = min(max(pull[feature] / 2, box.low[feature]), box.high[feature])
    return pull


@compiled
def _add(pull: np.ndarray, slopes: np.ndarray, multiplier: float) -> None:
    for feature in range(len(pull) if multiplier else 0):
        pull[feature] += multiplier * slopes[feature]


@compiled
def _multiplier(box: Box, pull: np.ndarray, slopes: np.ndarray, least: float) -> float:
    """The least that meets one plane. Its height is straight between those at which a feature reaches an end."""
    short, at_short = 0.0, _height(box, pull, slopes, 0.0)
    if at_short >= least:
        return 0.0
    enough = at_enough = inf
    for feature, slope in enumerate(slopes):
        for end in (box.low[feature], box.high[feature]):
            kink = (2 * end - pull[feature]) / slope if slope else inf
            if short < kink < enough:
                height = _height(box, pull, slopes, kink)
                if height >= least:
                    enough, at_enough = kink, height
                else:
                    short, at_short = kink, height
    return short + (enough - short) * (least - at_short) / (at_enough - at_short) if enough < inf else short


@compiled
def _height(box: Box, pull: np.ndarray, slopes: np.ndarray, multiplier: float) -> float:
    total = 0.0
    for feature, slope in enumerate(slopes):
        if slope:
            total += slope * min(max((pull[feature] + multiplier * slope) / 2, box.low[feature]), box.high[feature])
    return total


@compiled
def _round(box: Box, by_largest: bool, point: np.ndarray, multipliers: np.ndarray) -> None:
    """Pins the features to their grids, the coarsest first, and lets the finer ones make up for it."""
    for _ in range(len(point)):
        coarsest = -1
        for feature, step in enumerate(box.steps):
            off_grid = step > 0 and abs(point[feature] / step - np.rint(point[feature] / step)) > 1e-6
            if off_grid and (coarsest < 0 or step > box.steps[coarsest]):
                coarsest = feature
        if coarsest < 0:
            return
        ticks = point[coarsest] / box.steps[coarsest]
        for tick in (np.rint(ticks), np.floor(ticks) + np.ceil(ticks) - np.rint(ticks)):
            box.low[coarsest] = box.high[coarsest] = tick * box.steps[coarsest]
            if _nearest(box, by_largest, point, multipliers) < inf:
                break
        else:
            return
