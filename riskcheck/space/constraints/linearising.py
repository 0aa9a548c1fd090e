"""Constraints as half-spaces that hold for every legal edit in a box, so that a proof may rest on them.

A comparison of a with b is a condition on the sign of f = a − b, which is made linear.
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from riskcheck.space.constraints.boxes import Boxes
from riskcheck.space.constraints.expressions import (
    COMPARISONS,
    Column,
    Expression,
    Node,
    Operation,
    excess,
    inputs_of,
    slack,
)
from riskcheck.space.constraints.intervals import (
    ROUNDING,
    Interval,
    magnitude,
    may_hold,
    power,
    product,
    quotient,
    single_rounding,
    total,
)
from riskcheck.space.domain import Domain

_ONE = Interval(1.0, 1.0)
_MINUS_ONE = Interval(-1.0, -1.0)


class Slab(NamedTuple):
    """Over each box, an expression is within `error` of `height + slopes @ (edit - old)`. A gap counts as 0."""

    slopes: np.ndarray  # (boxes, features)
    height: np.ndarray
    error: np.ndarray  # not finite where nothing is known


def enclosing_planes(space: Domain, boxes: Boxes) -> tuple[np.ndarray, np.ndarray]:
    """`slopes` (boxes, planes, features) and `least`: every legal edit has `slopes @ (edit - old) >= least`.

    If a legal edit has sign · f ≥ 0, and f lies in a slab, then sign · slopes @ (edit − old) ≥ −sign · height − error.
    Where the slab is unknown, or the condition need not hold, the plane is 0 ≥ −1, which excludes nothing.
    """
    with np.errstate(all="ignore"):
        conditions = [*constraint_conditions(space, boxes), *_formula_conditions(space, boxes)]
        slopes = np.zeros((len(boxes.old), len(conditions), len(space.features)))
        least = np.full(slopes.shape[:2], -1.0)
        for number, (slab, sign, needed) in enumerate(conditions):
            size = np.abs(slab.slopes * space.scales).max(axis=1)
            usable = needed & np.isfinite(slab.error + slab.height + size) & (size > 0)
            slopes[usable, number] = (sign * slab.slopes / size[:, None])[usable]
            least[usable, number] = ((-sign * slab.height - slab.error) / size)[usable]
    return slopes, least


def constraint_conditions(space: Domain, boxes: Boxes) -> Iterator[tuple[Slab, int, Any]]:
    """Each condition sign · f ≥ 0, as the slab of f, the sign, and the boxes in which every legal edit meets it."""
    for number, constraint in enumerate(space.constraints):
        truth = boxes.enclose(constraint)
        applies = boxes.bound_by(number, constraint.inputs)
        for comparison, found, needed in _needed_comparisons(constraint.root, truth, applies):
            size = magnitude(found.operands[0]).high
            slab = mean_value_form(excess(*comparison.operands), boxes, slack(size, size))
            yield slab, -1, needed
            if comparison.name == "==":
                yield slab, 1, needed


def _formula_conditions(space: Domain, boxes: Boxes) -> Iterator[tuple[Slab, int, Any]]:
    for index, formula in space.formulas.items():
        slab = mean_value_form(excess(formula.root, Column(index)), boxes, formula_tolerance(space, boxes, index))
        for sign in (-1, 1):
            yield slab, sign, ~boxes.blank[:, [*formula.unfilled, index]].any(axis=1)


def formula_tolerance(space: Domain, boxes: Boxes, index: int) -> np.ndarray:
    """A derived feature equals its formula, but for rounding to its step, or for keeping a stale stored value."""
    formula = space.formulas[index]
    stored = boxes.holds_own[:, [*formula.inputs, index]].all(axis=1)
    stale = np.where(stored, np.abs(formula.evaluate(boxes.old) - boxes.old[:, index]), 0)
    return np.maximum(stale, space.features[index].step / 2)


def _needed_comparisons(node: Node, found: Interval, needed: Any) -> Iterator[tuple[Operation, Interval, Any]]:
    """Each comparison of several features, with the boxes in which it must be true for `node` to be.

    Both sides of `and` must be true. A side of `or` must be where the other cannot. Leaving any out is sound.
    """
    if not isinstance(node, Operation):
        return
    if node.name in COMPARISONS and len(inputs_of(node)) > 1:
        yield node, found, needed
    elif node.name in ("and", "or"):
        for operand, own, other in zip(node.operands, found.operands, reversed(found.operands), strict=True):
            yield from _needed_comparisons(operand, own, needed & ((node.name == "and") | ~may_hold(other)))


def mean_value_form(expression: Expression, boxes: Boxes, tolerance: np.ndarray) -> Slab:
    """The slab that holds an expression f over each box, widened by `tolerance`.

    Let the box have centre c and radius r, and let [l, u] enclose the gradient of f over it. By the mean value
    theorem, f(x) = f(c) + g · (x − c) for some g in [l, u]. With the slopes s = (l + u) / 2, that gives

        |f(x) − f(c) − s · (x − c)| ≤ Σ_j r_j (u_j − l_j) / 2

    This is the mean value form f(c) + f'(X) (X − c) of interval analysis (`MeanValueEnclosure` in
    RangeEnclosures.jl), with its linear part kept apart. The error is nil for a linear f. For a smooth one it falls
    with the square of the box's size, where propagation gains only linearly.

    [l, u] comes from the chain rule, run in interval arithmetic from the root down. At a kink of `abs`, `min` or
    `max` it holds the slopes of both sides. Two things have no slope, and go into `drift` instead. Each operation
    rounds, by at most ROUNDING times its value, or to float32. A truth value, a level's number or a value that may be
    swapped jumps, at most half its range from the middle. Either moves f by its own size times the slope of f against
    it. The drift counts twice, since both f(x) and f(c) have it. If any part may be undefined, the error is infinite.
    """
    centre = np.where(boxes.valued, boxes.low / 2 + boxes.high / 2, 0)
    radius = np.where(boxes.valued, boxes.high / 2 - boxes.low / 2, 0)
    least = np.zeros_like(centre)
    most = np.zeros_like(centre)
    drift = np.zeros(len(centre))

    def descend(node: Node, found: Interval, rate: Interval) -> None:
        """`found` encloses the node's value, and `rate` the slope of f against it. That is 0 where it cannot vary."""
        nonlocal drift
        steepest = magnitude(rate).high
        drift += np.where(found.wild | rate.wild, np.inf, ROUNDING * steepest * magnitude(found).high)
        varies = found.low < found.high
        if not varies.any():
            return
        jumps: Any = np.False_
        if isinstance(node, Column) and node.table is None:
            if node.swap:
                jumps = node.swap.touches(boxes.low[:, node.index], boxes.high[:, node.index])
                jumps |= boxes.blank[:, node.index]
            least[:, node.index] += np.where(jumps, 0, rate.low)
            most[:, node.index] += np.where(jumps, 0, rate.high)
        elif isinstance(node, Operation) and node.name in _SLOPES:
            if node.name == "single":
                drift += steepest * single_rounding(found)
            slopes = _SLOPES[node.name](found, *found.operands)
            for operand, own, slope in zip(node.operands, found.operands, slopes, strict=True):
                low, high, wild, _ = product(rate, slope)
                matters = varies & (own.low < own.high)
                descend(operand, own, Interval(np.where(matters, low, 0), np.where(matters, high, 0), wild & matters))
        else:
            jumps = np.True_
        if jumps.any():
            drift += np.where(varies & jumps, steepest * (found.high - found.low) / 2, 0)

    descend(expression.root, boxes.enclose(expression), _ONE)
    slopes = (least + most) / 2
    shifts = slopes * (np.nan_to_num(boxes.old) - centre)  # the height is taken at `old`, which rounds once more
    error = ((most - least) / 2 * radius + ROUNDING * np.abs(shifts)).sum(axis=1) + 2 * drift
    if expression.swaps:
        centre = np.where(boxes.valued, centre, np.nan)
        error[expression.reads_gap(centre)] = np.inf
    return Slab(slopes, expression.evaluate(centre) + shifts.sum(axis=1), error + tolerance)


def _minimum_slopes(result: Interval, a: Interval, b: Interval) -> tuple[Interval, Interval]:
    """1 against the smaller operand and 0 against the larger; anything between where either may be the smaller."""
    may_be_a = 1.0 * (a.low <= b.high)
    may_be_b = 1.0 * (b.low <= a.high)
    return Interval(1 - may_be_b, may_be_a), Interval(1 - may_be_a, may_be_b)


def _power_slopes(result: Interval, a: Interval, b: Interval) -> tuple[Interval, Interval]:
    logarithms = Interval(np.log(a.low), np.log(a.high), a.low <= 0)
    return product(b, power(a, Interval(b.low - 1, b.high - 1))), product(result, logarithms)


# From an operation's result and operands to its slope against each operand.
_SLOPES: dict[str, Callable[..., tuple[Interval, ...]]] = {
    "+": lambda result, a, b: (_ONE, _ONE),
    "-": lambda result, a, b: (_ONE, _MINUS_ONE),
    "*": lambda result, a, b: (b, a),
    "/": lambda result, a, b: (quotient(_ONE, b), quotient(product(_MINUS_ONE, result), b)),
    "**": _power_slopes,
    "min": _minimum_slopes,
    "max": lambda result, a, b: _minimum_slopes(result, b, a),
    "abs": lambda result, a: (Interval(np.where(a.low >= 0, 1.0, -1.0), np.where(a.high > 0, 1.0, -1.0)),),
    "log": lambda result, a: (quotient(_ONE, a),),
    "log1p": lambda result, a: (quotient(_ONE, total(_ONE, a)),),
    "sqrt": lambda result, a: (quotient(_ONE, total(result, result)),),
    "single": lambda result, a: (_ONE,),
}
