"""Upper bounds on the units of a relaxed network, by gradient descent on the Lagrangian dual.

The problem. The moves z are those that `support` allows. Unit i has the value

    y_i = matrix_i @ (z, f(y)) + offset_i + error_i,    |error_i| ≤ noise_i,    low_i ≤ y_i ≤ high_i,

where f is each unit's activation, and reads only units of earlier layers. We want the most that sign × y can be, for a
target unit.

The bound. Between low_i and high_i, `units` gives lines above and below f, among which α_i in [0, 1] chooses. For any
multiplier β_i,

    β_i (y_i − limit_i) ≥ 0,    where limit_i is low_i if β_i > 0, and else high_i.

Write the target out, add these last terms to it, and go back through the layers. If the objective has the coefficient
c_i on f(y_i), replace that by a line above where c_i > 0, and by a line below elsewhere. Then y_i has the weight

    w_i = c_i slope_i + β_i,

and writing y_i out gives the coefficients of the earlier layers. What is left is linear in z:

    sign × y  ≤  the target's own terms  +  Σ_i (w_i offset_i + |w_i| noise_i + c_i intercept_i − β_i limit_i)
                 +  max_z c_z @ z.

In the first layer, the `ellipsoid` adds its multiplier λ to this, and lowers the lines above.

Where the last layer holds several conditions y ≥ 0, the target may instead be their MIXTURE: an objective of 0, with β
adding up to 1 over those units. If that bound is below 0, they cannot all hold.

Why it is sound. No step lowers the objective at any feasible point, whatever α, β and λ ≥ 0 are. So the descent on them
may stop at any time, and its own errors cost only tightness. The network's rounding enters through `noise`.

Sources.
- Wong and Kolter, arXiv:1711.00851, bound a network through the dual of a convex relaxation.
- CROWN (Zhang et al., 2018, arXiv:1811.00866) passes a linear bound back through linearly relaxed activations.
  One step here is such a pass.
- α-CROWN (Xu et al., 2021, arXiv:2011.13824) optimises α. It does so jointly with the units' limits, whereas here
  those are fixed during a descent and tightened between descents.
- β-CROWN (Wang et al., 2021, arXiv:2103.06624) enforces the splits of a branch and bound through β. Here β also
  enforces the conditions of a flip.
The terms for rounding are our own.
"""

import numpy as np

from riskcheck.search.compiled import compiled, entry_point, kernel
from riskcheck.search.networks.verify.ellipsoid import contacts, line_above
from riskcheck.search.networks.verify.support import Threat, support
from riskcheck.search.networks.verify.units import (
    ABOVE,
    BELOW,
    CENTRE,
    ENFORCED,
    HIGH,
    LAST,
    LAYER,
    LOW,
    NOISE,
    OFFSET,
    SPREAD,
    WEIGHT,
    chord,
    tangent_at,
    tangents,
)

# These affect only how tight a bound is.
LEARNING_RATE = 0.3
MOMENTUM = 0.5

MIXTURE = -1  # as a target, with the sign 0

# The planes of `state`, each with a line for every unit and a column for every target.
ALPHA, VELOCITY, BETA, W = range(4)
# The lines of `totals`, each with a column for every target. CONSTANT is the part of the bound that does not depend on
# the moves, and SCALE how much they can change it. LAMBDA is KAPPA times what it would be if no unit had limits, and
# FILLED is how much of the ellipsoid the best point takes up.
CONSTANT, SCALE, LAMBDA, KAPPA, FILLED = range(5)


@entry_point
def maximise(
    matrix: np.ndarray,
    units: np.ndarray,
    tables: np.ndarray,
    moves: np.ndarray,
    threat: Threat,
    targets: np.ndarray,
    signs: np.ndarray,
    count: int,
    iterations: int,
    explained: bool,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """A bound on `sign × y` for each target unit, from the first `count` units, which must hold all that it reads.

    If `explained`, it also returns a line for each target of: the constant and the coefficients c of its best pass, for
    every move and then every unit; and the mean of the moves that were best in each pass.
    """
    width = len(moves)
    size = len(targets)
    starts = [i for i in range(count + 1) if i in (0, count) or units[i, LAYER] != units[i - 1, LAYER]]
    layers = [(starts[k], starts[k + 1]) for k in range(len(starts) - 1)]
    # BLAS needs each block of the matrix in one piece.
    into_layer = [_block(matrix, start, end, 0, width + start) for start, end in layers]
    out_of_layer = [_block(matrix, end, count, width + start, width + end) for start, end in layers]
    out_of_moves = _block(matrix, 0, count, 0, width)
    lines = tangents(units[:count], tables)

    objective = np.empty((width + count, size))
    for j in range(width + count):
        for t in range(size):
            objective[j, t] = signs[t] * matrix[targets[t], j]
    state = np.zeros((4, count, size))
    for i in range(count):
        slope, intercept = chord(units[i, LOW], units[i, HIGH])
        # With no descent to follow, take the lower line that leaves the least area under the ReLU.
        alpha = slope if iterations > 1 or intercept == 0 else 1.0 * (slope > 0.5)
        state[ALPHA, i] = 0.5 if units[i, LAST] else alpha
    mixed = count > 0 and targets[-1] == MIXTURE
    if mixed:
        state[BETA, starts[-2] :, -1] = 1 / (count - starts[-2])
    weights = state[W]
    totals = np.zeros((5, size))
    totals[SCALE] = 1e-300
    totals[KAPPA] = 0.5 if iterations > 1 else 0.0
    coefficients = np.zeros((width + count, size))
    point = np.zeros((width + count, size))
    best_constants = np.zeros(size)
    best_coefficients = np.zeros((size * explained, width + count))
    mean_moves = np.zeros((size, width))
    best = np.full(size, np.inf)
    warm_starts = np.zeros(size)
    c, z = np.empty(width), np.empty(width)
    scratch = np.empty((3, width))

    for iteration in range(iterations):
        for t in range(size):
            totals[CONSTANT, t] = signs[t] * units[targets[t], OFFSET] + abs(signs[t]) * units[targets[t], NOISE]
        for k in range(len(layers) - 1, -1, -1):
            start, end = layers[k]
            own = slice(width + start, width + end)
            _product(out_of_layer[k].T, weights[end:], objective[own], coefficients[own])
            _backward(units, lines, start, end, coefficients[width:], state, totals)
        _product(out_of_moves.T, weights, objective[:width], coefficients[:width])

        for t in range(size):
            for j in range(width):
                c[j] = coefficients[j, t]
            gain, warm_starts[t] = support(c, z, moves, threat, warm_starts[t], scratch)
            unknown = 0.0  # NaN if any coefficient is not finite
            for j in range(width):
                point[j, t] = z[j]
                mean_moves[t, j] += (z[j] - mean_moves[t, j]) * 3 / (iteration + 3)
                totals[SCALE, t] += abs(c[j]) * min(abs(z[j]), moves[j, HIGH] - moves[j, LOW]) * (iteration == 0)
                unknown += 0 * c[j]
            if -np.inf < totals[CONSTANT, t] + gain + unknown < best[t]:  # an overflow proves nothing
                best[t] = totals[CONSTANT, t] + gain
                best_constants[t] = totals[CONSTANT, t]
                for j in range((width + count) * explained):
                    best_coefficients[t, j] = coefficients[j, t]

        if iteration < iterations - 1:
            rate = LEARNING_RATE * (1 - iteration / iterations)
            for k, (start, end) in enumerate(layers):
                np.dot(into_layer[k], point[: width + start], point[width + start : width + end])
                if mixed and end == count:
                    _remix(units[start:end], point[width + start :], state[BETA, start:], rate)
                _descend(units, lines, start, end, coefficients[width:], point[width:], state, totals, targets, rate)
    return best, best_constants, best_coefficients, mean_moves


@compiled
def _block(matrix: np.ndarray, top: int, bottom: int, left: int, right: int) -> np.ndarray:
    block = np.empty((bottom - top, right - left))
    for i in range(top, bottom):
        row = matrix[i, left:right]
        for j in range(right - left):
            block[i - top, j] = row[j]
    return block


@compiled
def _product(matrix: np.ndarray, weights: np.ndarray, added: np.ndarray, into: np.ndarray) -> None:
    """into = matrix @ weights + added."""
    if len(weights):
        np.dot(matrix, weights, into)
    for i in range(len(into)):
        for t in range(into.shape[1]):
            into[i, t] = added[i, t] + (into[i, t] if len(weights) else 0.0)


@kernel
def _in_ellipsoid(units: np.ndarray, i: int) -> bool:
    return bool(units[i, WEIGHT] > 0 and units[i, LOW] < 0 < units[i, HIGH])


@kernel
def _backward(
    units: np.ndarray, lines: np.ndarray, start: int, end: int, c: np.ndarray, state: np.ndarray, totals: np.ndarray
) -> None:
    """Sets one layer's weights from its coefficients, and adds its terms to the constants."""
    size = c.shape[1]
    constants, lambdas = totals[CONSTANT], totals[LAMBDA]
    if start == 0:
        for t in range(size):
            lambdas[t] = 0.0
        for i in range(end):
            if _in_ellipsoid(units, i):
                variance = 1 / units[i, WEIGHT]
                for t in range(size):
                    lambdas[t] += max(c[i, t], 0.0) ** 2 * variance
        for t in range(size):
            lambdas[t] = totals[KAPPA, t] * np.sqrt(lambdas[t]) / 4 + 1e-100
            constants[t] += lambdas[t]

    for i in range(start, end):
        low, high = units[i, LOW], units[i, HIGH]
        own, alphas, betas, weights = c[i], state[ALPHA, i], state[BETA, i], state[W, i]
        if units[i, LAST]:
            for t in range(size):
                slope, intercept = tangent_at(lines, i, ABOVE if own[t] > 0 else BELOW, alphas[t])
                weights[t] = own[t] * slope
                constants[t] += own[t] * intercept
        elif start == 0 and _in_ellipsoid(units, i):
            centre, weight = units[i, CENTRE], units[i, WEIGHT]
            for t in range(size):
                slope, intercept = line_above(own[t], lambdas[t] * weight, centre, low, high)
                weights[t] = slope if own[t] > 0 else own[t] * alphas[t]
                constants[t] += intercept if own[t] > 0 else 0.0
        else:
            slope, intercept = chord(low, high)
            for t in range(size):
                weights[t] = own[t] * (slope if own[t] > 0 else alphas[t])
                constants[t] += intercept * max(own[t], 0.0)
        offset, noise = units[i, OFFSET], units[i, NOISE]
        for t in range(size):
            weights[t] = w = weights[t] + betas[t]
            constants[t] += w * offset + abs(w) * noise - betas[t] * (low if betas[t] > 0 else high)


@kernel
def _remix(conditions: np.ndarray, values: np.ndarray, betas: np.ndarray, learning_rate: float) -> None:
    """Shifts the mixture, which is the last target, toward the conditions that its best point meets least."""
    mean = variance = total = 0.0
    for i in range(len(conditions)):
        mean += betas[i, -1] * (values[i, -1] + conditions[i, OFFSET])
    for i in range(len(conditions)):
        variance += betas[i, -1] * (values[i, -1] + conditions[i, OFFSET] - mean) ** 2
    for i in range(len(conditions)):
        lag = (mean - values[i, -1] - conditions[i, OFFSET]) / np.sqrt(variance + 1e-300)
        betas[i, -1] *= np.exp(2.5 * learning_rate * min(lag, 2.0))
        total += betas[i, -1]
    for i in range(len(conditions)):
        betas[i, -1] /= total


@kernel
def _descend(
    units: np.ndarray,
    lines: np.ndarray,
    start: int,
    end: int,
    c: np.ndarray,
    values: np.ndarray,
    state: np.ndarray,
    totals: np.ndarray,
    targets: np.ndarray,
    learning_rate: float,
) -> None:
    """Runs one layer's `values` through its lines. They give the bound's gradient in α, β and λ."""
    size = c.shape[1]
    scales, filled = totals[SCALE], totals[FILLED]
    for i in range(start, end):
        offset, low, high = units[i, OFFSET], units[i, LOW], units[i, HIGH]
        own, ys, alphas, velocities, betas = c[i], values[i], state[ALPHA, i], state[VELOCITY, i], state[BETA, i]
        rate = learning_rate / units[i, SPREAD] ** 2
        if units[i, ENFORCED]:  # β's positive part grows while y is below `low`, and its negative part above `high`
            for t in range(size):
                y = ys[t] + offset
                stride = 2 * rate * scales[t] * (targets[t] != i)
                positive = max(max(betas[t], 0.0) + stride * (low - y), 0.0)
                negative = min(min(betas[t], 0.0) + stride * (high - y), 0.0)
                betas[t] = positive + negative
        if units[i, LAST]:  # the tangent follows y
            for t in range(size):
                y = ys[t] + offset
                slope, intercept = tangent_at(lines, i, ABOVE if own[t] > 0 else BELOW, alphas[t])
                ys[t] = slope * y + intercept
                alphas[t] += 1.5 * learning_rate * (min(max((y - low) / (high - low + 1e-300), 0.0), 1.0) - alphas[t])
            continue
        slope, intercept = chord(low, high)
        unstable = 1.0 * (intercept > 0)  # a factor, since a branch would keep the loop from being vectorised
        curved = start == 0 and _in_ellipsoid(units, i)
        for t in range(size):
            y = ys[t] + offset
            ys[t] = (y if curved else slope * y + intercept) if own[t] > 0 else alphas[t] * y
            push = min(max(rate * scales[t] * y / max(-own[t], 1e-300), -0.3), 0.3)
            velocities[t] = MOMENTUM * velocities[t] + (push if own[t] < 0 else 0.0)
            alphas[t] = min(max(alphas[t] + unstable * velocities[t], 0.0), 1.0)
        if curved:  # y stands for a mixture of the two contacts
            centre, weight, lambdas = units[i, CENTRE], units[i, WEIGHT], totals[LAMBDA]
            for t in range(size):
                y = ys[t]
                a, b = contacts(own[t], lambdas[t] * weight, low, high)
                ys[t] = b * (y - a) / (b - a) if own[t] > 0 else y
                filled[t] += weight * ((y - centre) ** 2 + (b - y) * (y - a)) if own[t] > 0 else 0.0
    if start == 0:
        for t in range(size):
            totals[KAPPA, t] *= min(max(filled[t], 0.5), 1.5) ** 2
            filled[t] = 0.0
