"""The functions between a network's linear layers. Each smooth one is enclosed by a table of straight pieces.

Between two points h apart, a function strays from its chord by at most h² / 8 times its largest |f″| there. That bounds
its distance from a fine table. The table is then thinned, and each piece that remains is charged the most by which the
fine one leaves it. Beyond ±REACH, each function is within 1e-15 of a straight line.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, partial

import numpy as np
from scipy.special import expit, ndtr

# The proof needs these. torch's float32 functions err by less than OWN_ERROR plus OWN_ROUNDINGS roundings.
OWN_ERROR = 3e-6
OWN_ROUNDINGS = 16
REACH = 40

# These affect only how tight a table is.
FINE_STEP = 2.0**-8
PIECES = 256

# The columns of a table. A line holds from its KNOT to the next; the first and last also hold beyond the knots.
KNOT, HEIGHT, SLOPE, ERROR = range(4)

Function = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Activation:
    name: str
    function: Function = field(compare=False)
    table: np.ndarray = field(default_factory=lambda: np.empty((0, 4)), compare=False)

    def largest(self, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        """A bound on the size of its results between these limits. No function here has a peak or trough beyond ±1."""
        if not len(self.table):
            return np.maximum(high, 0)
        at_ends = np.abs(self.function(np.stack([low, high]))).max(axis=0)
        return 1.001 * np.maximum(at_ends, 1)


def _halves_multiplied(values: np.ndarray) -> np.ndarray:
    return np.multiply(*np.split(values, 2, axis=-1))


RELU = Activation("relu", partial(np.maximum, 0))
PRODUCT = Activation("product", _halves_multiplied)  # of the first half of a layer and the second

# Each function, and a bound on |f″|.
SMOOTH: dict[str, tuple[Function, float]] = {
    "tanh": (np.tanh, 0.78),
    "sigmoid": (expit, 0.1),
    "gelu": (lambda x: x * ndtr(x), 0.8),
    "tanh gelu": (lambda x: x * expit(np.sqrt(8 / np.pi) * (x + 0.044715 * x**3)), 0.81),
    "silu": (lambda x: x * expit(x), 0.51),
    "softplus": (partial(np.logaddexp, 0), 0.26),
    "mish": (lambda x: x * np.tanh(np.logaddexp(0, x)), 0.65),
}


@cache
def smooth(name: str) -> Activation:
    return _tabulated(name, *SMOOTH[name], OWN_ERROR)


@cache
def elu(alpha: float) -> Activation:
    """It may have a corner at 0, which is a point of the fine table."""
    size = max(abs(alpha), 1)
    return _tabulated(
        f"elu {alpha}", lambda x: np.maximum(x, 0) + alpha * np.expm1(np.minimum(x, 0)), size, size * OWN_ERROR
    )


@cache
def square() -> Activation:
    """Its table holds only from −2 to 2."""
    knots = np.linspace(-2, 2, 129)
    return Activation("square", np.square, _table(knots, knots**2, np.diff(knots) ** 2 / 4))


@cache
def inverse_root(least: float) -> Activation:
    """1 / √x, for an x that is known to be at least `least` > 0. f″ = ¾ x^(−5/2) is greatest at a piece's start."""

    def function(x: np.ndarray) -> np.ndarray:
        return np.asarray(np.maximum(x, least) ** -0.5)

    rising = least * 1.02 ** np.arange(np.log(1e12 / least) / np.log(1.02) + 2)
    knots = np.concatenate([[0], rising, 2 * rising[-1:]])
    heights = function(np.minimum(knots, rising[-1]))
    errors = np.concatenate([[0], np.diff(rising) ** 2 / 8 * 0.75 * rising[:-1] ** -2.5, heights[-1:]])
    return Activation(f"inverse root {least}", function, _table(knots, heights, errors))


def _tabulated(name: str, function: Function, curvature: float, own_error: float) -> Activation:
    fine = np.arange(-REACH - 1, REACH + 1 + FINE_STEP, FINE_STEP)
    heights = function(fine)
    # Pieces err alike where their number follows the root of the curvature.
    bends = np.cumsum(np.sqrt(np.abs(np.diff(heights, 2))))
    chosen = 1 + np.searchsorted(bends, np.linspace(0, bends[-1], PIECES, endpoint=False)[1:])
    kept = np.union1d(chosen, np.flatnonzero(np.isin(np.abs(fine), [0, 10, REACH, REACH + 1])))
    thinning = np.maximum.reduceat(np.abs(np.interp(fine, fine[kept], heights[kept]) - heights), kept[:-1])
    table = _table(fine[kept], heights[kept], thinning + curvature * FINE_STEP**2 / 8 + own_error)
    table[[0, -1], SLOPE] *= np.abs(table[[0, -1], SLOPE]) > 1e-12  # a flat tail stays flat
    return Activation(name, function, table)


def _table(knots: np.ndarray, heights: np.ndarray, errors: np.ndarray) -> np.ndarray:
    return np.column_stack([knots[:-1], heights[:-1], np.diff(heights) / np.diff(knots), errors])
