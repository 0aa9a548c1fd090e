"""The linear conditions that constraints and formulas put on the features that have a price, within a box.

Trees see a derived feature only through its cells, so a box says no more of it than low ≤ formula ≤ high. For a
quotient a / b with b > 0 that is a − low · b ≥ 0 and high · b − a ≥ 0. These are straight however wide the box is.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from riskcheck.space.constraints.boxes import Boxes
from riskcheck.space.constraints.expressions import Column, Constant, Expression, Node, Operation
from riskcheck.space.constraints.intervals import Interval, padded
from riskcheck.space.constraints.linearising import Slab, constraint_conditions, formula_tolerance, mean_value_form
from riskcheck.space.domain import Domain
from riskcheck.space.feature import Feature

# Proofs rely on this. It is a margin of some hundreds of roundings, here and in `projection`, not a count of them.
OWN_ROUNDING = 1e-13  # relative to the greatest size of each term of a plane


class Planes(NamedTuple):
    """Every legal edit in a box has `slopes @ (edit - old) >= least`. Only the `movable` features have slopes."""

    slopes: np.ndarray  # (boxes, planes, features)
    least: np.ndarray  # (boxes, planes)
    likely: np.ndarray  # the same with no allowance for error: where to look for a legal edit
    movable: np.ndarray  # (boxes, features): its size is its distance times a rate, and its own value is on its grid


def planes_of(space: Domain, boxes: Boxes) -> Planes:
    old = boxes.old
    on_grid = space.blocks.apply(Feature.nearest, old) == old
    regular = on_grid & (boxes.least <= old) & (old <= boxes.most)
    movable = regular & space.changeable & (space.cost.rates(old) > 0) & boxes.valued & ~boxes.blank
    with np.errstate(all="ignore"):
        conditions = [*_formula_conditions(space, boxes), *constraint_conditions(space, boxes)]
        slopes = np.zeros((len(old), len(conditions), old.shape[1]))
        level, error = np.zeros((2, *slopes.shape[:2]))
        for number, (slab, sign, needed) in enumerate(conditions):
            slopes[:, number] = sign * slab.slopes
            level[:, number] = -sign * slab.height
            error[:, number] = np.where(needed, slab.error, np.inf)
        own = np.nan_to_num(old)[:, None]
        low, high = (np.where(boxes.valued, end, 0)[:, None] for end in (boxes.low, boxes.high))
        sizes = OWN_ROUNDING * np.maximum(-low, high) + OWN_ROUNDING * np.abs(own)
        rounding = (np.abs(slopes) * sizes).sum(axis=2)
        # A feature that is not movable helps each plane as much as it can.
        farthest = np.where(slopes > 0, high, low) - own
        level -= np.where(movable[:, None] | (slopes == 0), 0, slopes * farthest).sum(axis=2)
        usable = np.isfinite(least := level - error - rounding)
        slopes = np.where(usable[..., None] & movable[:, None], slopes, 0)
        # A formula has no tolerance, so aim well inside its cell; but a grid may only just reach a plane.
        inset = np.where(np.arange(len(conditions)) < 2 * len(space.formulas), 10, 0)
        likely = level + rounding * np.where(slopes[..., space.spacings == 0].any(axis=2), inset, -1)
    return Planes(slopes, np.where(usable, least, -1), np.where(usable, likely, -1), movable)


def _formula_conditions(space: Domain, boxes: Boxes) -> Iterator[tuple[Slab, Any, Any]]:
    """As `constraint_conditions`, for each end of each derived feature."""
    exact = np.zeros(len(boxes.old))
    for index, formula in space.formulas.items():
        ends = _ends_of(space, boxes, index)
        needed = ~boxes.blank[:, [*formula.unfilled, index]].any(axis=1)
        match formula.root:
            case Operation("/", (top, bottom)):
                a, b = (mean_value_form(Expression("", part), boxes, exact) for part in (top, bottom))
                divisors = boxes.enclose(Expression("", bottom))
                side = 1.0 * (divisors.low > 0) - (divisors.high < 0) + exact
                for sign, end in zip((1, -1), ends, strict=True):
                    slopes = side[:, None] * (a.slopes - end[:, None] * b.slopes)
                    yield Slab(slopes, side * (a.height - end * b.height), a.error + abs(end) * b.error), sign, needed
            case _:
                slab = mean_value_form(formula, boxes, exact)
                for sign, end in zip((1, -1), ends, strict=True):
                    yield slab._replace(height=slab.height - end), sign, needed


def _ends_of(space: Domain, boxes: Boxes, index: int) -> tuple[np.ndarray, np.ndarray]:
    """The least and greatest value of a derived feature's formula, in a legal edit."""
    tolerance = formula_tolerance(space, boxes, index)
    low, high = boxes.low[:, index], boxes.high[:, index]
    wider = padded(Interval(low - tolerance, high + tolerance))
    low, high = np.where(tolerance == 0, [low, high], wider[:2])
    whole = _is_whole(space.formulas[index].root, space, boxes.old)
    low, high, *_ = padded(Interval(np.where(whole, np.ceil(low), low), np.where(whole, np.floor(high), high)))
    return low, high


def _is_whole(node: Node, space: Domain, old: np.ndarray) -> Any:
    """Whether it is a whole number in every edit of each row."""
    match node:
        case Constant(value):
            return value % 1 == 0
        case Column(index, None, swap) if not (feature := space.features[index]).formula:
            grid_is_whole = feature.step > 0 and feature.step % 1 == 0 and not feature.values
            if swap and any(value % 1 for value in (swap.for_gap, swap.for_hole) if value):
                return False
            return (old[:, index] % 1 == 0) & (grid_is_whole or not feature.changeable)
        case Operation("+" | "-" | "*" | "min" | "max" | "abs", operands):
            return np.all(np.broadcast_arrays(*(_is_whole(operand, space, old) for operand in operands)), axis=0)
    return False
