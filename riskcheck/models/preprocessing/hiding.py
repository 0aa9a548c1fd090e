"""A formula of a step's columns as a hidden feature, whose formula of raw features gives the very same floats.

A sum, difference, product, quotient or root of float32 numbers is the same whether it is rounded to float32 at once or
by way of float64, which has more than twice the digits. So those operations are followed in float32, and no others.
"""

from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from riskcheck.models.objects import qualified
from riskcheck.models.preprocessing.cells import FUNCTIONS, NEUTRAL, SWAPS, Ended
from riskcheck.models.preprocessing.column_map import ColumnMap
from riskcheck.models.preprocessing.formulas import is_single
from riskcheck.models.preprocessing.pieces import differ, spans
from riskcheck.models.preprocessing.trees import last_float32_at_most
from riskcheck.space import Feature
from riskcheck.space.constraints.expressions import OPERATIONS, Column, Constant, Expression, Node, Operation, Swap
from riskcheck.space.constraints.intervals import enclose, outcomes

# Each scaler's operations, in order, with a number for each column; None for one that it leaves out.
SCALINGS: dict[str, Callable[[Any], dict[str, Any]]] = {
    "sklearn.StandardScaler": lambda step: {"-": step.mean_ if step.with_mean else None, "/": step.scale_},
    "sklearn.MinMaxScaler": lambda step: {"*": step.scale_, "+": step.min_},
    "sklearn.MaxAbsScaler": lambda step: {"/": step.scale_},
    "sklearn.RobustScaler": lambda step: {"-": step.center_, "/": step.scale_},
}
ROUNDED = ("+", "-", "*", "/", "sqrt")
UNROUNDED = ("min", "max", "abs")
VALUES_PROBED = 256  # of a feature, between the ends of its pieces
MOST_HOLES = 6  # of one formula are taken side by side, since each may triple the work
AS_DOUBLE = "Give it float64 columns"


def with_hidden(
    core: Operation, column_map: ColumnMap, single: Collection[int], infinity_is_gap: bool
) -> tuple[ColumnMap, int]:
    """The map with the core's feature, which may be there already, and that feature's index.

    `single` are the columns computed on in float32. `infinity_is_gap`: the step goes on to treat the two alike.
    """
    if not column_map.may_hide:
        raise Ended("combines several columns")
    formula = _expression(core, column_map, single)
    if infinity_is_gap and core.name == "/" and _may_be_undefined(formula, column_map):
        top, bottom = core.operands
        formula = _expression(Operation("/", (top, Operation("if ==", (bottom, Constant(0.0))))), column_map, single)
    if _may_be_undefined(formula, column_map):
        names = " and ".join(f"`{column_map.space.names[index]}`" for index in formula.inputs)
        remedy = "A `min`, or a `step` for a guarded divisor, can rule that out"
        raise Ended(f"may divide by zero, or be undefined, for some legal {names}", remedy)
    formulas = [feature.formula for feature in column_map.space.features]
    if formula in formulas:
        return column_map, formulas.index(formula)
    feature = Feature(f"(formula {len(column_map.pieces)})", "derived", importance=0.0, formula=formula)
    known = np.column_stack([column_map.known, formula.evaluate(column_map.known)])
    space = replace(column_map.space, features=(*column_map.space.features, feature))
    return column_map.extended([feature], known, spans(space, known)[-1:]), len(formulas)


def _expression(core: Operation, column_map: ColumnMap, single: Collection[int]) -> Expression:
    """Without its last rounding to float32, which is then a step after it: a bare quotient has the best bounds."""
    root = _over_features(core, column_map, single)
    return Expression("", _unrounded(root) if is_single(core, single) else root)


def _unrounded(node: Node) -> Node:
    return node.operands[0] if isinstance(node, Operation) and node.name == "single" else node


def _over_features(node: Node, column_map: ColumnMap, single: Collection[int]) -> Node:
    """The same formula, with a feature in the place of each of the step's input columns."""
    if isinstance(node, Constant):
        return node
    if isinstance(node, Column):
        return _column(node.index, column_map)
    operands = [_over_features(operand, column_map, single) for operand in node.operands]
    if narrow := is_single(node, single):
        operands = [Constant(float(np.float32(x.value))) if isinstance(x, Constant) else x for x in operands]
    if node.name == "fill" or node.name in SWAPS:
        return _swapped(node.name, operands[0], [x.value for x in operands if isinstance(x, Constant)], column_map)
    if node.name in NEUTRAL:
        return operands[0]
    if node.name not in OPERATIONS:
        raise Ended(f"combines columns after taking their `{node.name}`")
    operation = Operation(node.name, tuple(operands))
    if not narrow or node.name in UNROUNDED:
        return operation
    if node.name not in ROUNDED and (node.name, operands[-1]) != ("**", Constant(2.0)):
        raise Ended(f"combines float32 columns after taking their `{node.name}`", "Use `astype(float)` first")
    return Operation("single", (operation,))


def _column(column: int, column_map: ColumnMap) -> Node:
    """A column that is straight in its feature is the formula that gives its very values, in and between the ends."""
    if (index := int(column_map.sources[column])) < 0:
        raise Ended("combines a column that never changes with others")
    feature = column_map.space.features[index]
    pieces = column_map.pieces[index]
    random = np.random.default_rng(0)
    piece = random.integers(len(pieces.lows), size=VALUES_PROBED)
    inside = random.uniform(pieces.lows[piece], pieces.highs[piece])
    probed = np.concatenate([pieces.ends, inside, column_map.known[:VALUES_PROBED, index]])
    place = list(column_map.strands[index].columns).index(column)
    values = column_map.tables({index: probed})[index][:, place].astype(float)
    levels = np.arange(len(feature.levels))
    if feature.levels and not feature.one_hot and np.array_equal(pieces.ends, np.tile(levels, 2)):
        return Column(index, tuple(values[levels].tolist()))
    rows = np.broadcast_to(probed[:, None], (len(probed), len(column_map.pieces)))
    for formula in () if index in column_map.bent else _likely(index, values[np.isnan(probed)], column_map):
        if not differ(Expression("", formula).evaluate(rows), values).any():
            return formula
    raise Ended(f"combines `{feature.name}` with others after an earlier step has changed it", "Combine them first")


def _likely(index: int, at_gap: np.ndarray, column_map: ColumnMap) -> Iterator[Node]:
    """What earlier steps may have made of a feature."""
    itself = Column(index, swap=Swap(float(at_gap[0])) if np.isfinite(at_gap).any() else None)
    yield itself
    yield Operation("single", (itself,))
    for scaler, before in reversed(column_map.scalers):
        for column in np.flatnonzero(before.sources == index).tolist():
            with suppress(Ended):
                formula = _column(column, before)
                for name, numbers in SCALINGS[qualified(scaler)](scaler).items():
                    if numbers is not None:
                        formula = Operation(name, (formula, Constant(float(numbers[column]))))
                yield formula


def _swapped(name: str, operand: Node, numbers: list[float], column_map: ColumnMap) -> Node:
    """A fill or a swap, as part of how the feature itself is read."""
    if name == "fill":
        if not outcomes(Expression("", operand), *_reach(column_map))[1].any():
            return operand
    elif np.isinf(numbers[0]):  # no part of a hidden formula is ever infinite
        return operand
    column = _unrounded(operand)
    if not isinstance(column, Column) or column.table is not None:
        raise Ended("replaces gaps or values in a result that it then combines", "Replace those of each column instead")
    swap = column.swap or Swap()
    narrow = column is not operand
    if narrow and any(float(np.float32(number)) != number for number in numbers):
        raise Ended("gives float32 columns a value that float32 cannot hold", AS_DOUBLE)
    if name == "fill":
        for_gap, for_hole = (numbers[0] if own is None else own for own in (swap.for_gap, swap.for_hole))
        swap = replace(swap, for_gap=for_gap, for_hole=for_hole)
    elif swap.below < swap.above or name == "if !=":
        raise Ended("replaces several ranges of a column that it then combines with others")
    else:
        for_gap = FUNCTIONS[name](np.nan if swap.for_gap is None else swap.for_gap, *numbers)
        ends = _beside_hole(name, numbers[0], narrow, column.index, column_map)
        swap = Swap(None if np.isnan(for_gap) else float(for_gap), numbers[1] if numbers[1:] else None, *ends)
    column = replace(column, swap=swap)
    return Operation("single", (column,)) if narrow else column


def _beside_hole(name: str, limit: float, narrow: bool, index: int, column_map: ColumnMap) -> tuple[float, float]:
    """The nearest legal values on either side of those that a swap replaces, so that a guarded divisor is not tiny."""
    last = float(last_float32_at_most(np.array(limit))) if narrow else limit  # of the values that are read as the limit
    first = -float(last_float32_at_most(np.array(-limit))) if narrow else limit
    before, after = np.nextafter([first, last], [-np.inf, np.inf])
    sides = {"==": (before, after), "<": (-np.inf, first), "<=": (-np.inf, after)}
    sides |= {">": (last, np.inf), ">=": (before, np.inf)}
    below, above = sides[name.removeprefix("if ")]
    feature = column_map.space.features[index]
    legal = column_map.known[:, index]
    if feature.levels:
        legal = column_map.pieces[index].ends
    elif feature.changeable or feature.formula:
        legal = np.append(legal, [feature.at_most(np.array(below)), feature.at_least(np.array(above))])
    return float(legal[legal <= below].max(initial=-np.inf)), float(legal[legal >= above].min(initial=np.inf))


def _may_be_undefined(formula: Expression, column_map: ColumnMap) -> bool:
    """In any legal edit of a known row."""
    holes = [(index, swap) for index, swap in formula.swaps if swap.below < swap.above]
    return _is_wild(formula, holes[::-1][:MOST_HOLES], *_reach(column_map))  # a divisor's come last in a formula


def _is_wild(
    formula: Expression, holes: list[tuple[int, Swap]], low: np.ndarray, high: np.ndarray, blank: np.ndarray
) -> bool:
    """In any of the boxes. Where it seems so, each side of a hole is taken alone, since zero may lie between them."""
    wild = enclose(formula, low, high, blank).wild & outcomes(formula, low, high, blank)[0]
    if not (holes and wild.any()):
        return bool(wild.any())
    index, swap = holes[0]
    for first, last in swap.parts(low[:, index], high[:, index]):
        kept = wild & ((first <= last) | blank[:, index])
        least, most = low[kept], high[kept]
        least[:, index], most[:, index] = first[kept], last[kept]
        if _is_wild(formula, holes[1:], least, most, blank[kept]):
            return True
    return False


def _reach(column_map: ColumnMap) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each known row, the least and greatest value of each feature in its edits, and where a gap may be."""
    space = column_map.space
    known = column_map.known
    least, most = space.limits(known)
    blank = np.isnan(known) | space.may_blank
    for index in space.formulas:
        least[:, index] = column_map.pieces[index].lows[0]
        most[:, index] = column_map.pieces[index].highs[-1]
        blank[:, index] = column_map.pieces[index].gap
    return np.fmin(least, known), np.fmax(most, known), blank
