"""The choices open to one row: a table with a line for each run of positions that a feature may take.

Lines are sorted by feature, and an edit is a line and a position for each feature. On a line from `START` to `END`,

    gain toward a condition = its gain at the anchor + its slope · (position − ANCHOR)
    price                   = FIXED + (RATE · |position − ORIGIN|) ** power

`ORIGIN` is the row's own position, which is never inside the run. Prices are as in `search/compiled.py`. A line that
gains toward no condition is left out if the feature may stay as it is, since staying is then at least as good.
"""

from typing import NamedTuple

import numpy as np

from riskcheck.search.compiled import compiled, inlined, price_of
from riskcheck.search.linear.pieces import Pieces

FEATURE, START, END, WHOLE, ORIGIN, RATE, FIXED, ANCHOR, GAINS = range(9)  # then a gain and a slope a condition
GAP = -1e200  # the position of a missing value

# Proofs rely on this.
SHORTFALL = 1e-10  # by which an edit may miss a condition, for the rounding in here


class Rows(NamedTuple):
    """What each feature of each row may be, in positions, and what that costs."""

    own: np.ndarray  # (rows, features)
    low: np.ndarray
    high: np.ndarray
    may_stay: np.ndarray
    may_blank: np.ndarray
    rates: np.ndarray  # the size of a move by one position
    fixed: np.ndarray  # (features,): what any move adds to that
    jumps: np.ndarray  # (features,): the size of a move to or from a gap
    tolls: np.ndarray  # (pieces,): what a move into each adds
    own_gain: np.ndarray  # (rows, features, sums)
    tilts: np.ndarray  # (rows, further conditions, features): the gain toward each from a move by one position
    charges: np.ndarray  # (further conditions, features): and the loss from any change


class Terms(NamedTuple):
    """What is the same for every problem on one model."""

    pieces: Pieces
    gap_gain: np.ndarray  # (features, sums)
    whole: np.ndarray  # (features,): its positions are whole numbers


@compiled
def list_options(
    terms: Terms, rows: Rows, row: int, weights: np.ndarray, benefit: float, radius: float, power: int
) -> np.ndarray:
    """The options whose moves are within `radius`; with `power` 0 they are all free.

    Gains are over the row's own values, with `benefit` times each piece's error: 1 for a bound, -1 for a sure flip.
    """
    pieces = terms.pieces
    features = len(terms.whole)
    options = np.empty((len(pieces.start) + 3 * features + 1, GAINS + 2 * (len(weights) + rows.tilts.shape[1])))
    count = 0
    flat = np.zeros(weights.shape[1])
    for feature in range(features):
        own = rows.own[row, feature]
        own_gain = rows.own_gain[row, feature]
        stays = rows.may_stay[row, feature]
        whole = terms.whole[feature]
        jump = rows.jumps[feature]
        if stays:
            _describe(options[count], feature, own, own, False, own, 0.0, 0.0, own)
            count += 1
        if rows.may_blank[row, feature] and jump <= radius:
            _describe(options[count], feature, GAP, GAP, False, GAP, 0.0, _fixed_price(jump, power), GAP)
            _weigh(options[count], weights, terms.gap_gain[feature], own_gain, flat, 0.0)
            _charge(options[count], len(weights), rows.charges[:, feature])
            count += _helps(options[count]) or not stays
        low = rows.low[row, feature]
        high = rows.high[row, feature]
        fixed, rate = (jump, 0.0) if own == GAP else (rows.fixed[feature], rows.rates[row, feature])
        if rate:
            low = max(low, own - (radius - fixed) / rate)
            high = min(high, own + (radius - fixed) / rate)
        below = np.nextafter(own, -np.inf)
        above = np.nextafter(own, np.inf)
        for piece in range(pieces.first[feature], pieces.first[feature + 1]):
            if fixed + rows.tolls[piece] > radius:
                continue
            paid = _fixed_price(fixed + rows.tolls[piece], power)
            for side_low, side_high in ((low, min(high, below)), (max(low, above), high)):
                start = max(pieces.start[piece], side_low)
                end = min(pieces.end[piece], side_high)
                if whole:
                    start, end = np.ceil(start), np.floor(end)
                if start <= end:
                    line = options[count]
                    error = benefit * pieces.error[piece]
                    _describe(line, feature, start, end, whole, own, rate if power else 0.0, paid, pieces.anchor[piece])
                    _weigh(line, weights, pieces.gain[piece], own_gain, pieces.slope[piece], error)
                    for extra in range(rows.tilts.shape[1]):
                        column = GAINS + 2 * (len(weights) + extra)
                        tilt = rows.tilts[row, extra, feature]
                        line[column] = tilt * (line[ANCHOR] - (0.0 if own == GAP else own))
                        line[column + 1] = tilt
                    _charge(line, len(weights), rows.charges[:, feature])
                    count += _helps(line) or not stays
    return options[:count]


@compiled
def _fixed_price(size: float, power: int) -> float:
    """A move has both a fixed size and a rate only under L1, where the two prices add up."""
    return price_of(size, power) if power else 0.0


@compiled
def _charge(line: np.ndarray, first: int, charges: np.ndarray) -> None:
    for extra, charge in enumerate(charges):
        line[GAINS + 2 * (first + extra)] -= charge


@compiled
def _describe(line: np.ndarray, *fields: float) -> None:
    line[FEATURE], line[START], line[END], line[WHOLE], line[ORIGIN], line[RATE], line[FIXED], line[ANCHOR] = fields
    line[GAINS:] = 0


@compiled
def _weigh(
    line: np.ndarray, weights: np.ndarray, at_anchor: np.ndarray, own: np.ndarray, slope: np.ndarray, error: float
) -> None:
    for condition in range(len(weights)):
        level = rise = 0.0
        for index, weight in enumerate(weights[condition]):
            level += weight * (at_anchor[index] - own[index]) + abs(weight) * error
            rise += weight * slope[index]
        line[GAINS + 2 * condition] = level
        line[GAINS + 2 * condition + 1] = rise


@compiled
def _helps(line: np.ndarray) -> bool:
    """Whether it can beat leaving the feature alone."""
    for column in range(GAINS, len(line), 2):
        if line[column] + line[column + 1] * (line[END if line[column + 1] > 0 else START] - line[ANCHOR]) > 0:
            return True
    return False


@inlined
def gain(options: np.ndarray, line: int, position: float, condition: int) -> float:
    column = GAINS + 2 * condition
    return options[line, column] + options[line, column + 1] * (position - options[line, ANCHOR])


@inlined
def price(options: np.ndarray, line: int, position: float, power: int) -> float:
    return options[line, FIXED] + price_of(options[line, RATE] * abs(position - options[line, ORIGIN]), power)


@inlined
def nearest(options: np.ndarray, line: int, position: float) -> float:
    position = np.rint(position) if options[line, WHOLE] else position
    return min(max(position, options[line, START]), options[line, END])


@compiled
def measure(
    options: np.ndarray, lines: np.ndarray, positions: np.ndarray, needs: np.ndarray, power: int, surplus: np.ndarray
) -> float:
    """An edit's price. Fills in by how much it exceeds each need."""
    spent = 0.0
    for condition in range(len(needs)):
        surplus[condition] = -needs[condition]
    for feature, line in enumerate(lines):
        spent += price(options, line, positions[feature], power)
        for condition in range(len(needs)):
            surplus[condition] += gain(options, line, positions[feature], condition)
    return spent


@compiled
def repair(options: np.ndarray, lines: np.ndarray, positions: np.ndarray, surplus: np.ndarray, power: int) -> None:
    """Changes the one feature that makes the edit meet every condition most cheaply, if any does."""
    least = np.inf
    chosen = -1
    place = 0.0
    for line in range(len(options)):
        feature = int(options[line, FEATURE])
        start = options[line, START]
        end = options[line, END]
        for condition in range(len(surplus)):
            # The surplus with this feature at the line's anchor, and the positions that keep it from falling below 0.
            rest = surplus[condition] - gain(options, lines[feature], positions[feature], condition) + SHORTFALL / 2
            rest += options[line, GAINS + 2 * condition]
            slope = options[line, GAINS + 2 * condition + 1]
            if slope > 0:
                start = max(start, options[line, ANCHOR] - rest / slope)
            elif slope < 0:
                end = min(end, options[line, ANCHOR] - rest / slope)
            elif rest < 0:
                end = -np.inf
        if options[line, WHOLE]:
            start, end = np.ceil(start), np.floor(end)
        if start <= end:
            position = min(max(options[line, ORIGIN], start), end)
            change = price(options, line, position, power) - price(options, lines[feature], positions[feature], power)
            if change < least:
                least = change
                chosen = line
                place = position
    if chosen >= 0:
        feature = int(options[chosen, FEATURE])
        lines[feature] = chosen
        positions[feature] = place


@compiled
def one_side(options: np.ndarray, feature: int, cut: float, above: bool) -> np.ndarray:
    """The options left when a feature must lie above a cut, or must not."""
    side = np.empty_like(options)
    count = 0
    for line in range(len(options)):
        start = options[line, START]
        end = options[line, END]
        whole = options[line, WHOLE]
        if options[line, FEATURE] == feature and above:
            start = max(start, np.floor(cut) + 1 if whole else np.nextafter(cut, np.inf))
        elif options[line, FEATURE] == feature:
            end = min(end, np.floor(cut) if whole else cut)
        if start <= end:
            for column in range(options.shape[1]):
                side[count, column] = options[line, column]
            side[count, START] = start
            side[count, END] = end
            count += 1
    return side[:count]
