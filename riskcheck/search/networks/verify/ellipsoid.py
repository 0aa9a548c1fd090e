"""An ellipsoid around the first layer's units, which cannot all be at their limits at once.

The claim. Every edit has Σ_i WEIGHT_i (y_i − CENTRE_i)² ≤ 1.

Why. Each move has (z_j − low_j)(high_j − z_j) ≥ 0, and in the norms 1 and 2 the squared sizes k_j z_j² add up to at
most radius². For any μ ≥ 0, adding μ_j times the first to the second gives a ball:

    Σ_j P_j (z_j − m_j)² ≤ r²,    P = k + μ,    m = μ (low + high) / 2P,    r² = radius² − Σ μ low high + Σ P m².

The units are y = offset + W z + error. So for any positive t, with s the largest singular value of t^−½ W P^−½,

    ‖t^−½ (y − offset − W m)‖  ≤  s r + ‖t^−½ noise‖.

How μ and t are chosen affects only how small the ellipsoid is. The least Σ t is the dual of the max-cut relaxation,
which a power iteration with rows of unit length solves.

Its use. `dual` adds λ (1 − Σ_i WEIGHT_i (y_i − CENTRE_i)²) ≥ 0 to its objective, and so has to put a line above
c relu(y) − q (y − centre)² for each unit, which is lower than the chord. SDP-CROWN (Chiu et al., 2025,
arXiv:2506.06665) uses a round ball in the same way. The weights, and the use of each move's limits, are our own.
"""

import numpy as np

from riskcheck.search.compiled import kernel
from riskcheck.search.networks.verify.support import COSTLY, FIXED, Threat
from riskcheck.search.networks.verify.units import CENTRE, HIGH, LOW, NOISE, OFFSET, WEIGHT

# These affect only how tight a bound is, and how soon.
ITERATIONS = 8
FEWEST = 7  # moves, and units; with fewer, the limits say nearly as much


def enclose(matrix: np.ndarray, units: np.ndarray, moves: np.ndarray, threat: Threat) -> None:
    """Sets the CENTRE and WEIGHT of those ReLUs that can change sign. They must read nothing but the moves."""
    which = np.flatnonzero((units[:, LOW] < 0) & (units[:, HIGH] > 0))
    live = moves[:, HIGH] - moves[:, LOW] > 1e-30
    if min(len(which), live.sum()) < FEWEST:
        return
    radius, norm, _ = threat
    rest = matrix[which, : len(moves)][:, ~live]
    noise = units[which, NOISE] + np.abs(rest).sum(axis=1) * 1e-30
    # Each move is measured in its farther limit, so that a fixed cost is at least FIXED × |z|.
    scales = np.abs(moves[live][:, [LOW, HIGH]]).max(axis=1)
    weights = matrix[which, : len(moves)][:, live] * scales
    low, high = moves[live, LOW] / scales, moves[live, HIGH] / scales
    room = float(norm <= 2)
    k = room * ((moves[live, COSTLY] * scales) ** 2 + moves[live, FIXED] ** 2) / radius**2

    def ball(mu: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
        p = k + mu
        middle = mu * (low + high) / 2 / p
        return p, middle, max(room - mu @ (low * high) + p @ middle**2, 0) + 1e-12 * (1 + mu.sum())

    mu = 0.3 * k + 1 / len(k) * (k < 1 / len(k))
    directions = np.eye(len(which))
    for _ in range(ITERATIONS):
        p, middle, r2 = ball(mu)
        pulls = weights.T @ directions
        directions = weights @ (pulls / p[:, None])
        t = np.linalg.norm(directions, axis=1) + 1e-100
        directions /= t[:, None]
        # A move's μ grows while the ball gives it more variance than its limits can hold.
        shares = (pulls**2).sum(axis=1) / p + 1e-100
        variances = r2 * shares / p / shares.sum()
        mu *= np.clip(variances / np.maximum((high - middle) * (middle - low), 1e-100), 0.25, 4) ** 0.7
    p, middle, r2 = ball(mu)
    scaled = weights / np.sqrt(t[:, None] * p)
    if np.isfinite(scaled).all():
        size = np.linalg.norm(scaled, 2) * np.sqrt(r2) + np.linalg.norm(noise / np.sqrt(t))
        units[which, CENTRE] = units[which, OFFSET] + rest @ moves[~live, LOW] + weights @ middle
        units[which, WEIGHT] = 1 / (t * size**2 * (1 + 1e-9))


@kernel
def contacts(c: float, q: float, low: float, high: float) -> tuple[float, float]:
    """Where one line touches c relu(y) − q (y − centre)² on both sides of 0, for c > 0. No proof rests on it."""
    near = min(-low, high)
    free = max(c / (4 * q), 1e-9 * near)  # were there no limits
    far = free if free < near else 2 * np.sqrt(free * near) - near
    return max(low, -far), min(high, far)


@kernel
def line_above(c: float, q: float, centre: float, low: float, high: float) -> tuple[float, float]:
    """A slope, and the most by which c relu(y) − q (y − centre)² exceeds it. Each side of 0 is a parabola."""
    a, b = contacts(c, q, low, high)
    slope = c * b / (b - a) - q * (a + b - 2 * centre)
    left = min(max(centre - slope / (2 * q), low), 0.0)
    right = min(max(centre + (c - slope) / (2 * q), 0.0), high)
    return slope, max(-slope * left - q * (left - centre) ** 2, (c - slope) * right - q * (right - centre) ** 2)
