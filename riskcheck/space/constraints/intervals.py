"""Interval arithmetic over expressions: the values that one can take over a box of rows.

Each operation ∘ has an interval version, with a ∘ b ∈ A ∘ B for every a ∈ A and b ∈ B. For example,

    A + B = [A.low + B.low, A.high + B.high]        A × B = the hull of the four products of their ends

By induction over the tree, the root's interval holds the expression's value at every row of the box. That is Moore's
fundamental theorem of interval arithmetic, as the manual of GNU Octave's interval package states it.

What must be enclosed is the float that `Expression.evaluate` computes, since that decides what is legal. The four
basic operations need no outward rounding for this: they are correctly rounded, and rounding keeps order, so their
results at the ends enclose those in between. The same goes for `single`, which only rounds to float32.
Curves and `**` promise less, and are rounded outward by `padded`.
Comparisons put the ends to the very test that `evaluate` uses, tolerance included. A result that may be infinite or
undefined is marked `wild`, and a comparison that reads one may go either way.

Everything is batched: `low` and `high` hold one box of rows in each line, and finite numbers only.
"""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from riskcheck.space.constraints.expressions import OPERATIONS, Column, Constant, Expression, Node, Swap

# Proofs need all of these.
HUGE = float(np.finfo(float).max)
ROUNDING = 2e-15  # relative; covers a few operations, `log` and `**` among them
SINGLE_ROUNDING = 2.0**-23  # relative; twice what rounding to float32 can be off by
SINGLE_UNDERFLOW = 2.0**-149


class Interval(NamedTuple):
    low: Any  # on every finite result
    high: Any
    wild: Any = np.False_  # the result may also be infinite or undefined
    operands: tuple["Interval", ...] = ()


def enclose(expression: Expression, low: np.ndarray, high: np.ndarray, blank: np.ndarray | None = None) -> Interval:
    """The values of an expression over each box. One that fills gaps must be told where a feature may be `blank`."""
    with np.errstate(all="ignore"):
        return _enclose(expression.root, low, high, blank)


def outcomes(formula: Expression, low: np.ndarray, high: np.ndarray, blank: np.ndarray) -> tuple[Any, Any]:
    """Whether a formula may have a value in each box, and whether it may be a gap."""
    valued = (low[:, formula.unfilled] <= high[:, formula.unfilled]).all(axis=1)
    gap = blank[:, formula.unfilled].any(axis=1)
    for index, swap in formula.swaps:
        read = _swapped(swap, low[:, index], high[:, index], blank[:, index])
        valued &= read.low <= read.high
        gap |= swap.touches(low[:, index], high[:, index]) & (swap.for_hole is None)
    return valued, gap


def may_hold(found: Interval) -> Any:
    return found.wild | (found.low != 0) | (found.high != 0)


def may_fail(found: Interval) -> Any:
    return found.wild | ((found.low <= 0) & (found.high >= 0))


def _enclose(node: Node, low: np.ndarray, high: np.ndarray, blank: np.ndarray | None) -> Interval:
    if isinstance(node, Constant):
        return Interval(np.float64(node.value), np.float64(node.value))
    if isinstance(node, Column):
        if node.swap:
            assert blank is not None
            return _swapped(node.swap, low[:, node.index], high[:, node.index], blank[:, node.index])
        if node.table is None:
            return Interval(low[:, node.index], high[:, node.index])
        inside = levels_within(node, low, high)
        return Interval(np.where(inside, node.table, HUGE).min(1), np.where(inside, node.table, -HUGE).max(1))
    operands = tuple(_enclose(operand, low, high, blank) for operand in node.operands)
    least, most, wild, _ = _FORWARD[node.name](*operands)
    wild = wild | ~np.isfinite(most - least)
    return Interval(np.fmin(np.fmax(least, -HUGE), HUGE), np.fmax(np.fmin(most, HUGE), -HUGE), wild, operands)


def _swapped(swap: Swap, low: np.ndarray, high: np.ndarray, blank: np.ndarray) -> Interval:
    below, _, above = swap.parts(low, high)
    put = (swap.for_hole, swap.touches(low, high)), (swap.for_gap, blank)
    return spanning([below, above, *((np.where(used, new, np.inf), new) for new, used in put if new is not None)])


def spanning(ranges: list[tuple[Any, Any]]) -> Interval:
    """The least interval that holds those of the ranges that are not empty. It is empty if they all are."""
    least = reduce(np.minimum, (np.where(low <= high, low, HUGE) for low, high in ranges))
    return Interval(least, reduce(np.maximum, (np.where(low <= high, high, -HUGE) for low, high in ranges)))


def levels_within(node: Column, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    levels = np.arange(len(node.table or ()))
    return (levels >= low[:, node.index, None]) & (levels <= high[:, node.index, None])


def hull(values: list[Any], wild: Any, unknown: Any = False) -> Interval:
    """The least interval that holds the values; every number, where it is `unknown`."""
    least = reduce(np.fmin, values)
    most = reduce(np.fmax, values)
    return Interval(np.where(unknown, -np.inf, least), np.where(unknown, np.inf, most), wild)


def _corners(operation: Any, a: Interval, b: Interval) -> list[Any]:
    return [operation(x, y) for x in (a.low, a.high) for y in (b.low, b.high)]


def padded(values: Interval, by: float = ROUNDING) -> Interval:
    """Rounded outward, by the share `by` of each end and by enough to cover underflow."""
    low, high, wild, _ = values
    return Interval(low - by * np.abs(low) - 1e-300, high + by * np.abs(high) + 1e-300, wild)


def total(a: Interval, b: Interval) -> Interval:
    return Interval(a.low + b.low, a.high + b.high, a.wild | b.wild)


def difference(a: Interval, b: Interval) -> Interval:
    return Interval(a.low - b.high, a.high - b.low, a.wild | b.wild)


def product(a: Interval, b: Interval) -> Interval:
    return hull(_corners(np.multiply, a, b), a.wild | b.wild)


def quotient(a: Interval, b: Interval) -> Interval:
    # Dividing by zero gives nothing finite, so an end at zero stands for the least divisor on its side.
    divisor = Interval(np.where(b.low == 0, 5e-324, b.low), np.where(b.high == 0, -5e-324, b.high))
    wild = a.wild | b.wild | ((b.low <= 0) & (b.high >= 0))
    return hull(_corners(np.divide, a, divisor), wild, b.wild | ((b.low < 0) & (b.high > 0)))


def _remainder(a: Interval, b: Interval) -> Interval:
    """It lies between 0 and the divisor, and rises with `a` until it wraps round.

    Over less than one period it has wrapped exactly if it ends below where it began.
    """
    first, last = np.mod(a.low, b.low), np.mod(a.high, b.low)
    rises = (b.low == b.high) & (a.high - a.low <= 0.99 * np.abs(b.low)) & (first <= last)
    low = np.where(rises, first, np.minimum(b.low, 0))
    high = np.where(rises, last, np.maximum(b.high, 0))
    wild = a.wild | b.wild | ((b.low <= 0) & (b.high >= 0))
    return hull([low, high], wild, a.wild | b.wild)


def power(a: Interval, b: Interval) -> Interval:
    """Monotone in each operand for a positive base, and on either side of zero for a fixed exponent."""
    touches_zero = (a.low <= 0) & (a.high >= 0)
    fixed = b.low == b.high
    whole = b.low == np.rint(b.low)
    values = _corners(np.power, a, b)
    values += [np.where(touches_zero, np.power(zero, b.low), np.nan) for zero in (0.0, -0.0)]
    unknown = a.wild | b.wild | ((a.low < 0) & ~fixed)
    wild = unknown | ((a.low < 0) & ~whole) | (touches_zero & (b.low < 0))
    return padded(hull(values, wild, unknown))


def _extreme(pick: Any, a: Interval, b: Interval) -> Interval:
    return hull([pick(a.low, b.low), pick(a.high, b.high)], np.False_, a.wild | b.wild)


def magnitude(a: Interval) -> Interval:
    return Interval(np.maximum(np.maximum(a.low, -a.high), 0), np.maximum(-a.low, a.high), a.wild)


def _rising(curve: Any, first: float, a: Interval) -> Interval:
    """`first` is the least number at which the curve is finite."""
    return padded(Interval(curve(np.maximum(a.low, first)), curve(a.high), a.wild | (a.low < first)))


def _single(a: Interval) -> Interval:
    return Interval(OPERATIONS["single"](a.low), OPERATIONS["single"](a.high), a.wild)


def single_rounding(a: Interval) -> Any:
    """A bound on the distance between a float32 in the interval and any number that rounds to it."""
    return SINGLE_ROUNDING * magnitude(a).high + SINGLE_UNDERFLOW


def _truth(may_be_true: Any, may_be_false: Any) -> Interval:
    return Interval(1.0 - may_be_false, 1.0 * may_be_true)


def _ordered(test: Any, a: Interval, b: Interval) -> Interval:
    wild = a.wild | b.wild
    return _truth(wild | (test(a.low, b.high) != 0), wild | (test(a.high, b.low) == 0))


def _equal(a: Interval, b: Interval) -> Interval:
    wild = a.wild | b.wild
    test = OPERATIONS["=="]
    first = test(a.low, b.high) != 0
    second = test(a.high, b.low) != 0
    overlap = ((a.low <= b.high) | first) & ((b.low <= a.high) | second)
    return _truth(wild | overlap, wild | ~(first & second))


_FORWARD: dict[str, Callable[..., Interval]] = {
    "+": total,
    "-": difference,
    "*": product,
    "/": quotient,
    "%": _remainder,
    "**": power,
    "min": partial(_extreme, np.minimum),
    "max": partial(_extreme, np.maximum),
    "abs": magnitude,
    "log": partial(_rising, np.log, 5e-324),
    "log1p": partial(_rising, np.log1p, np.nextafter(-1, 0)),
    "sqrt": partial(_rising, np.sqrt, 0.0),
    "single": _single,
    "<=": partial(_ordered, OPERATIONS["<="]),
    "<": partial(_ordered, OPERATIONS["<"]),
    "==": _equal,
    "and": lambda a, b: _truth(may_hold(a) & may_hold(b), may_fail(a) | may_fail(b)),
    "or": lambda a, b: _truth(may_hold(a) | may_hold(b), may_fail(a) & may_fail(b)),
    "not": lambda a: _truth(may_fail(a), may_hold(a)),
}
