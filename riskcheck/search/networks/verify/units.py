"""A network's units as a table, and the straight lines that enclose each one's activation between its limits.

A ReLU that can change sign lies below its chord, and above α y for any α in [0, 1].

A smooth activation lies within its table's error of that table's pieces. For any slope s, the most that such a piece
exceeds s y is at one of its two ends. So the largest excess over all the ends makes s y + excess a line above the
function, whatever s is. The slopes are those of the concave hull, which makes the lines as low as they can be. The
lines below are found in the same way. A mixture of two lines on the same side is on that side too.
"""

import numpy as np

from riskcheck.models.networks.activations import ERROR, HEIGHT, KNOT, SLOPE
from riskcheck.search.compiled import compiled, kernel

# The columns of `units`. Only an ENFORCED unit gets a multiplier for its limits. SPREAD, the size of its range, scales
# the descent. A smooth unit has the lines of `tables` from FIRST to before LAST; a ReLU has none. CENTRE and WEIGHT
# state the `ellipsoid`. SERIAL is the unit's place in the whole network, or -1 if it stands for none.
OFFSET, NOISE, LOW, HIGH, SPREAD, ENFORCED, FIRST, LAST, CENTRE, WEIGHT, LAYER, SERIAL = range(12)
COLUMNS = 12

ABOVE, BELOW = 0, 1
TANGENTS = 9  # on each side of a smooth unit, at even distances between its limits


@kernel
def chord(low: float, high: float) -> tuple[float, float]:
    """The slope and intercept of the line above a ReLU."""
    slope = 1.0 * (high > 0) if low >= 0 or high <= 0 else high / (high - low)
    return slope, -slope * min(low, 0.0)


@compiled
def tangents(units: np.ndarray, tables: np.ndarray) -> np.ndarray:
    """(units, side, tangent, slope and intercept), for the smooth units."""
    lines = np.empty((len(units), 2, TANGENTS, 2))
    ends = np.empty((len(tables) + 1, 3))
    hull = np.empty(len(ends), np.int64)
    for i in range(len(units)):
        if units[i, LAST]:
            count = _ends(tables[int(units[i, FIRST]) : int(units[i, LAST])], units[i, LOW], units[i, HIGH], ends)
            _touching(ends[:count], 1.0, hull, lines[i, ABOVE])
            _touching(ends[:count], -1.0, hull, lines[i, BELOW])
    return lines


@kernel
def _ends(table: np.ndarray, low: float, high: float, ends: np.ndarray) -> int:
    """Lists the y, height and error of each end of the pieces from `low` to `high`. Returns how many there are."""
    piece, beyond = 0, len(table)
    while beyond - piece > 1:
        middle = (piece + beyond) // 2
        piece, beyond = (middle, beyond) if table[middle, KNOT] <= low else (piece, middle)
    count = 0
    y = low
    while True:
        ends[count, 0] = y
        ends[count, 1] = table[piece, HEIGHT] + (y - table[piece, KNOT]) * table[piece, SLOPE]
        ends[count, 2] = max(table[piece, ERROR], table[max(piece - 1, 0), ERROR])
        count += 1
        if count > 1 and y >= high:
            return count
        if piece + 1 < len(table) and table[piece + 1, KNOT] < high:
            piece += 1
            y = table[piece, KNOT]
        else:
            y = high


@kernel
def _touching(ends: np.ndarray, side: float, hull: np.ndarray, lines: np.ndarray) -> None:
    """Sets lines above the function if `side` is 1, and below it if -1. The hull is Andrew's monotone chain."""
    size = 0
    for k in range(len(ends)):
        while size > 1 and side * (_slope(ends, hull[size - 2], hull[size - 1]) - _slope(ends, hull[size - 1], k)) <= 0:
            size -= 1
        hull[size] = k
        size += 1
    edge = 1
    for t in range(TANGENTS):
        y = ends[0, 0] + (ends[-1, 0] - ends[0, 0]) * t / (TANGENTS - 1)
        while edge < size - 1 and ends[hull[edge], 0] < y:
            edge += 1
        slope = _slope(ends, hull[edge - 1], hull[edge])
        excess = -np.inf
        for k in range(len(ends)):
            excess = max(excess, side * (ends[k, 1] - slope * ends[k, 0]) + ends[k, 2])
        lines[t, 0] = slope
        lines[t, 1] = side * excess


@kernel
def _slope(ends: np.ndarray, start: int, end: int) -> float:
    return float((ends[end, 1] - ends[start, 1]) / max(ends[end, 0] - ends[start, 0], 1e-12))


@kernel
def tangent_at(lines: np.ndarray, i: int, side: int, share: float) -> tuple[float, float]:
    """The slope and intercept of a mixture of the two tangents around this `share` of the way between the limits."""
    place = share * (TANGENTS - 1) if 0 < share <= 1 else 0.0
    t = min(int(place), TANGENTS - 2)
    mix = place - t
    slope = (1 - mix) * lines[i, side, t, 0] + mix * lines[i, side, t + 1, 0]
    return slope, (1 - mix) * lines[i, side, t, 1] + mix * lines[i, side, t + 1, 1]


@compiled
def bands(units: np.ndarray, tables: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """About how steep each unit's activation is, and how far apart its lines are. No proof rests on these."""
    lines = tangents(units, tables)
    slopes = np.empty(len(units))
    gaps = np.empty(len(units))
    for i in range(len(units)):
        low, high = units[i, LOW], units[i, HIGH]
        if units[i, LAST]:
            above, top = tangent_at(lines, i, ABOVE, 0.5)
            below, bottom = tangent_at(lines, i, BELOW, 0.5)
            slopes[i] = (above + below) / 2
            gaps[i] = (above - below) * (low + high) / 2 + top - bottom
        else:
            slopes[i], gaps[i] = chord(low, high)
    return slopes, gaps
