"""The most that a linear function of the moves can be, over the edits that the threat allows.

The edits. Each move z lies between its LOW and HIGH. The moves of one FEATURE stand together, and at most one of them
is not 0. At most `max_fields` COUNTED moves are not 0. In the norm p = 1 or 2, a move that is not 0 has the price

    FIXED^p + COSTLY × |z|^p,

and the prices add up to at most room = radius^p. In the maximum norm, the limits on each move say all there is to say.

The bound. For any multiplier λ ≥ 0,

    max c @ z  ≤  max over the edits of any price of  c @ z + λ (room − price(z)),

since the added term is not negative within the room. `_best_moves` finds that maximum exactly: each feature takes its
most profitable move, or none, and the `max_fields` most profitable features are kept. So a fixed cost, a toll or a
field is never paid for in part. The search for the best λ affects only how tight the bound is.
"""

import numpy as np

from riskcheck.search.compiled import copy, kernel

# The columns of `moves`. A move is a multiple of its STEP. One that is MADE is its feature's choice, and is paid for
# even at 0. A jump gives its FEATURE a VALUE; any other move has an infinite VALUE.
STEP, COSTLY, LOW, HIGH, FIXED, COUNTED, MADE, FEATURE, VALUE = range(9)
# What a residual has for its FEATURE. A TIED one is 0 unless the last move before it that has a feature is made.
FREE, TIED = -1, -2

Threat = tuple[float, float, float]  # radius, norm, max_fields


@kernel
def support(
    c: np.ndarray, z: np.ndarray, moves: np.ndarray, threat: Threat, warm_start: float, scratch: np.ndarray
) -> tuple[float, float]:
    """An upper bound on c @ z, and the next warm start. Leaves the best moves, or a mixture of two edits, in z.

    We write λ = 1 / (p × reach), and look for the reach at which the price just fills the room.
    """
    radius, norm, max_fields = threat
    profits, short, long = scratch[0], scratch[1], scratch[2]
    if norm > 2:
        return _best_moves(c, z, moves, np.inf, norm, max_fields, profits)[0], 0.0
    room = radius**2 if norm == 2 else radius
    steepness = 1e-100  # of the moves that are free to go uphill: the dual norm, squared if p = 2
    for j in range(len(moves)):
        uphill = moves[j, HIGH if c[j] > 0 else LOW] != 0
        slope = abs(c[j]) * uphill / (moves[j, COSTLY] or moves[j, FIXED] or np.inf)
        steepness = steepness + slope**2 if norm == 2 else max(steepness, slope)
    plain_reach = radius / np.sqrt(steepness) if norm == 2 else 1 / steepness  # right but for the limits and the steps
    reach = plain_reach * (warm_start or 1.001)
    too_short = short_gain = short_price = long_gain = long_price = 0.0
    too_long = np.inf
    best = np.inf
    for turn in range(20):
        gain, price, growth = _best_moves(c, z, moves, reach, norm, max_fields, profits)
        bound = gain + (room - price) / reach / norm
        if bound < best:
            best = bound
            warm_start = reach / plain_reach if reach < 100 * plain_reach else 0.0
        if abs(price - room) < 0.02 * room or (price <= room and reach == np.inf):
            return best, warm_start
        if price > room:
            too_long, long_gain, long_price = reach, gain, price
            copy(z, long)
        else:
            too_short, short_gain, short_price = reach, gain, price
            copy(z, short)
        bracketed = too_short > 0 and long_price > 0
        if bracketed:
            share = (room - short_price) / (long_price - short_price)
            for j in range(len(moves)):
                z[j] = short[j] + share * (long[j] - short[j])
            if best - short_gain - share * (long_gain - short_gain) <= 0.002 * abs(best):
                break
        # Newton's step in reach², if it stays within the bracket; else to where the two ends' bounds are equal.
        newton = np.sqrt(max(reach**2 + (room - price) / growth, 0.0)) if growth and turn < 3 else 0.0
        if too_short < newton < too_long:
            reach = newton
        elif bracketed:
            reach = (long_price - short_price) / max(long_gain - short_gain, 1e-300) / norm
        elif too_short:
            reach = 2 * reach if turn < 2 else np.inf
        else:
            reach /= 2.0 ** (1 + turn)
    return best, warm_start


@kernel
def _best_moves(
    c: np.ndarray, z: np.ndarray, moves: np.ndarray, reach: float, norm: float, max_fields: float, profits: np.ndarray
) -> tuple[float, float, float]:
    """Sets z to maximise c @ z − price(z) / (p × reach). Returns c @ z, the price, and its slope in reach².

    If p = 2, |z|² is charged as |z| × max(|z|, step). That is the same at every multiple of the step, so it excludes no
    legal edit, but it is more for a fraction of one step. The price of a move that is made is convex, so its best value
    is the unconstrained one, clipped to its limits.
    """
    multiplier = 1 / (norm * reach)
    chosen = 0  # the best move so far of the feature at hand
    for j in range(len(moves)):
        size = abs(c[j]) * reach if c[j] else 0.0
        if norm > 2 or not moves[j, COSTLY]:
            size = np.inf if c[j] else 0.0
        elif norm == 1:
            size = np.inf if size > 1 else 0.0
        else:
            size = max(size, moves[j, STEP]) if size > moves[j, STEP] / 2 else 0.0
        z[j] = min(max(np.copysign(size, c[j]), moves[j, LOW]), moves[j, HIGH])
        forced = moves[j, MADE] or moves[j, LOW] > 0 or moves[j, HIGH] < 0
        profits[j] = np.inf if forced else c[j] * z[j] - multiplier * _price(moves, j, z[j], norm)
        if j == 0 or moves[j, FEATURE] < 0 or moves[j, FEATURE] != moves[j - 1, FEATURE]:
            chosen = j
        elif profits[j] > profits[chosen]:
            profits[chosen] = 0.0
            chosen = j
        else:
            profits[j] = 0.0
    if max_fields < len(moves):
        _keep_most_profitable(moves, profits, int(max_fields))

    gain = price = growth = 0.0
    for j in range(len(moves)):
        if profits[j] <= 0:
            z[j] = 0.0
        else:
            gain += c[j] * z[j]
            price += _price(moves, j, z[j], norm)
            growth += c[j] ** 2 * (norm == 2 and abs(z[j]) == abs(c[j]) * reach)
    return gain, price, growth


@kernel
def _price(moves: np.ndarray, j: int, z: float, norm: float) -> float:
    if norm == 2:
        return float(moves[j, FIXED] ** 2 + moves[j, COSTLY] * abs(z) * max(abs(z), moves[j, STEP]))
    return float(moves[j, FIXED] + moves[j, COSTLY] * abs(z))


@kernel
def _keep_most_profitable(moves: np.ndarray, profits: np.ndarray, most: int) -> None:
    """Leaves a profit to no more than `most` of the counted moves."""
    for j in range(len(moves)):
        if moves[j, COUNTED]:  # a negative profit marks a candidate
            profits[j] = -max(profits[j], 0.0)
    for _ in range(most):
        best = -1
        for j in range(len(moves)):
            if moves[j, COUNTED] and profits[j] < (profits[best] if best >= 0 else 0.0):
                best = j
        if best < 0:
            return
        profits[best] *= -1
