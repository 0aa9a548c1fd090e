"""Constraint propagation: the values left to an expression's inputs, given what its result must be.

This is the backward step of HC4-revise, whose forward step is `intervals.enclose`. It follows the account under
"Forward-Backward" in the manual of the Ibex library, which refers to Benhamou et al. (1999), "Revising hull and box
consistency". From the root down, each node's interval is cut to what its parent needs, and the operation is then
inverted for each operand. If c = a + b must lie in C, for example, then

    A ← A ∩ (C − B)        B ← B ∩ (C − A)

No row with a wanted value is lost. Its value at the root lies in the root's interval. If its value at a node does in
the node's, then each operand's value solves the node's equation with the other inside its enclosure, and so lies in
what the inverse gives. At the leaves those values are the row's own.

An inverse does not undo rounding, so the result is rounded outward before it, and its answer after. The slack of a
comparison is widened by a thousandth where it admits values, and shrunk where it excludes them. Where an inverse is
not known, or the other operand may be undefined, the need is `wild` and nothing is cut.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from riskcheck.space.constraints.expressions import Column, Constant, Expression, Node, Swap, slack
from riskcheck.space.constraints.intervals import (
    HUGE,
    ROUNDING,
    Interval,
    difference,
    hull,
    levels_within,
    magnitude,
    may_fail,
    may_hold,
    padded,
    product,
    quotient,
    single_rounding,
    spanning,
    total,
)


def propagate(expression: Expression, found: Interval, wanted: Interval, low: np.ndarray, high: np.ndarray) -> None:
    """Shrinks the boxes in place, keeping each row whose value is `wanted`. `found` is their enclosure.

    Where `wanted` is wild, the box is left as it is.
    """
    with np.errstate(all="ignore"):
        _propagate(expression.root, found, wanted, low, high)


def _propagate(node: Node, found: Interval, wanted: Interval, low: np.ndarray, high: np.ndarray) -> None:
    if isinstance(node, Constant) or np.all(wanted.wild):
        return
    least = np.where(wanted.wild, found.low, np.fmax(found.low, wanted.low))
    most = np.where(wanted.wild, found.high, np.fmin(found.high, wanted.high))
    if isinstance(node, Column):
        if node.swap:
            own = low[:, node.index], high[:, node.index]
            least, most = np.where(wanted.wild, own, _undo_swap(node.swap, Interval(least, most), *own)[:2])
        if node.table is not None:
            table = np.array(node.table)
            levels = np.arange(len(node.table))
            fits = levels_within(node, low, high) & (table >= least[:, None]) & (table <= most[:, None])
            least = np.where(fits, levels, HUGE).min(1)
            most = np.where(fits, levels, -HUGE).max(1)
        low[:, node.index] = np.maximum(low[:, node.index], least)
        high[:, node.index] = np.minimum(high[:, node.index], most)
        return
    needs = _BACKWARD[node.name](Interval(least, most), *found.operands)
    for operand, its_values, need in zip(node.operands, found.operands, needs, strict=True):
        _propagate(operand, its_values, need._replace(wild=need.wild | wanted.wild), low, high)


def _undo_swap(swap: Swap, result: Interval, low: np.ndarray, high: np.ndarray) -> Interval:
    """The values of a range that are read as one in `result`."""
    below, _, above = swap.parts(np.maximum(low, result.low), np.minimum(high, result.high))
    first, last = swap.parts(low, high)[1]
    serves = swap.for_hole is not None and (result.low <= swap.for_hole) & (swap.for_hole <= result.high)
    return spanning([below, above, (np.where(serves, first, np.inf), last)])


# Each inverse takes the result and the operands, and gives what each operand must be; wild if anything goes.
_ANYTHING = Interval(-HUGE, HUGE, np.True_)


def _undo(inverse: Callable[..., Interval], result: Interval, other: Interval) -> Interval:
    need = padded(inverse(padded(result), other))
    return need._replace(wild=other.wild | np.isnan(need.low) | np.isnan(need.high))


def _factor(result: Interval, other: Interval) -> Interval:
    """What gives `result` when multiplied by `other`."""
    need = _undo(quotient, result, other)
    zero_serves = (other.low <= 0) & (other.high >= 0) & (result.low <= 0) & (result.high >= 0)
    return need._replace(wild=need.wild | zero_serves)


def _undo_quotient(result: Interval, a: Interval, b: Interval) -> tuple[Interval, Interval]:
    divisor = _factor(a._replace(wild=np.False_), padded(result))
    return _undo(product, result, b), divisor._replace(wild=divisor.wild | b.wild)


def _undo_remainder(result: Interval, a: Interval, b: Interval) -> tuple[Interval, Interval]:
    """Each end of `a` moves inward to the next value whose remainder is wanted, for a fixed, positive divisor."""
    period = b.low
    error = 4 * ROUNDING * (magnitude(a).high + period)
    least, most = result.low - error, result.high + error
    first, last = np.mod(a.low, period), np.mod(a.high, period)
    rise = np.where(first > most, period - first + least, np.maximum(least - first, 0))
    fall = np.where(last < least, period + last - most, np.maximum(last - most, 0))
    unknown = a.wild | b.wild | (b.low != b.high) | ~(error < period / 4)
    return Interval(a.low + rise - error, a.high - fall + error, unknown), _ANYTHING


def _undo_power(result: Interval, a: Interval, b: Interval) -> tuple[Interval, Interval]:
    size = padded(magnitude(result))
    roots = padded(hull([np.maximum(size.low, 0) ** (1 / b.low), size.high ** (1 / b.low)], np.False_), 1e-12)
    unknown = a.wild | b.wild | (b.low != b.high) | (np.abs(b.low) < 0.01)
    return _undo_magnitude(roots, a)[0]._replace(wild=unknown), _ANYTHING


def _undo_magnitude(result: Interval, a: Interval) -> tuple[Interval]:
    low = np.where(a.low > -result.low, result.low, -result.high)
    return (Interval(low, np.where(a.high < result.low, -result.low, result.high)),)


def _undo_rising(inverse: Any, result: Interval, a: Interval) -> tuple[Interval]:
    return (padded(Interval(inverse(result.low), inverse(result.high)), 1e-12),)


def _undo_single(result: Interval, a: Interval) -> tuple[Interval]:
    below, above = (single_rounding(Interval(end, end)) for end in result[:2])
    return (Interval(result.low - below, result.high + above),)


def _undo_minimum(result: Interval, a: Interval, b: Interval) -> tuple[Interval, ...]:
    highs = (np.where(other.low > result.high, result.high, HUGE) for other in (b, a))
    return tuple(Interval(result.low, high, a.wild | b.wild) for high in highs)


def _undo_maximum(result: Interval, a: Interval, b: Interval) -> tuple[Interval, ...]:
    return tuple(map(_negated, _undo_minimum(_negated(result), _negated(a), _negated(b))))


def _negated(a: Interval) -> Interval:
    return Interval(-a.high, -a.low, a.wild)


def _undo_order(result: Interval, a: Interval, b: Interval, strict: bool) -> tuple[Interval, Interval]:
    """`a < b` is the opposite of `b <= a`."""
    true = result.low > 0
    false = result.high < 1
    unknown = a.wild | b.wild | ~(true | false)
    tolerant = false if strict else true

    def beyond(end: Any, way: int) -> Any:
        return end + way * (np.where(tolerant, 1.001, -0.999) * slack(end, end) + ROUNDING * np.abs(end))

    return (
        Interval(np.where(true, -HUGE, beyond(b.low, -1)), np.where(true, beyond(b.high, 1), HUGE), unknown),
        Interval(np.where(true, beyond(a.low, -1), -HUGE), np.where(true, HUGE, beyond(a.high, 1)), unknown),
    )


def _undo_equal(result: Interval, a: Interval, b: Interval) -> tuple[Interval, ...]:
    unknown = a.wild | b.wild
    true = result.low > 0

    def near(own: Interval, other: Interval) -> Interval:
        below = slack(other.low, other.low)
        above = slack(other.high, other.high)
        equal = padded(Interval(other.low - 1.001 * below, other.high + 1.001 * above))
        # To differ from a single value that is one of its own ends, it must give up that end.
        avoided = np.where((result.high < 1) & (other.low == other.high), other.low, np.nan)
        low = np.where(own.low == avoided, own.low + below / 2, own.low)
        high = np.where(own.high == avoided, own.high - above / 2, own.high)
        return Interval(np.where(true, equal.low, low), np.where(true, equal.high, high), unknown)

    return near(a, b), near(b, a)


def required(found: Interval, true: Any, false: Any = np.False_) -> Interval:
    """What a value must be in order to count as true, or as false."""
    true = true & ~found.wild & (found.low >= 0)
    return Interval(np.where(true, 5e-324, 0.0), np.where(true, HUGE, 0.0), ~(true | false))


def _undo_and(result: Interval, a: Interval, b: Interval) -> tuple[Interval, Interval]:
    true = result.low > 0
    false = result.high < 1
    return required(a, true, false & ~may_fail(b)), required(b, true, false & ~may_fail(a))


def _undo_or(result: Interval, a: Interval, b: Interval) -> tuple[Interval, Interval]:
    true = result.low > 0
    false = result.high < 1
    return required(a, true & ~may_hold(b), false), required(b, true & ~may_hold(a), false)


_BACKWARD: dict[str, Callable[..., tuple[Interval, ...]]] = {
    "+": lambda result, a, b: (_undo(difference, result, b), _undo(difference, result, a)),
    "-": lambda result, a, b: (_undo(total, result, b), _undo(total, _negated(result), a)),
    "*": lambda result, a, b: (_factor(result, b), _factor(result, a)),
    "/": _undo_quotient,
    "%": _undo_remainder,
    "**": _undo_power,
    "min": _undo_minimum,
    "max": _undo_maximum,
    "abs": _undo_magnitude,
    "log": partial(_undo_rising, np.exp),
    "log1p": partial(_undo_rising, np.expm1),
    "sqrt": partial(_undo_rising, np.square),
    "single": _undo_single,
    "<=": partial(_undo_order, strict=False),
    "<": partial(_undo_order, strict=True),
    "==": _undo_equal,
    "and": _undo_and,
    "or": _undo_or,
    "not": lambda result, a: (required(a, result.high < 1, result.low > 0),),
}
