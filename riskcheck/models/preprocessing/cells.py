"""One cell of a symbolic column, and the formula that each operation on it leaves."""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from numbers import Real
from typing import Any, NoReturn

import numpy as np

from riskcheck.space.constraints.expressions import OPERATIONS, Constant, Node, Operation

CURVES = ("log1p", "log2", "log10", "sqrt", "cbrt", "exp", "expm1", "tanh", "arcsinh", "arctan")
OPERATORS = {"+": "add", "-": "sub", "*": "mul", "/": "truediv", "**": "pow"}
TESTS = {"==": operator.eq, "!=": operator.ne, "<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
OPPOSITES = {"==": "!=", "!=": "==", "<": ">=", "<=": ">", ">": "<=", ">=": "<"}
AS_INPUT = "For a proof, give the model its result as an input, and declare that a `derived` feature"


def _swapped(test: Callable[[Any, Any], Any], values: Any, limit: float, new: float = np.nan) -> Any:
    return np.where(test(values, limit), new, values)[()]


def _filled(values: Any, new: float) -> Any:
    return np.where(np.isnan(values), new, values)[()]


SWAPS = {f"if {name}": partial(_swapped, test) for name, test in TESTS.items()}
# These leave every finite number as it is.
NEUTRAL: dict[str, Any] = {
    "fill": _filled,
    "finite": np.nan_to_num,
    "double": np.float64,
    "guarded": np.positive,  # marks a formula that must be shown to have no gaps but those that it reads
}
FUNCTIONS: dict[str, Any] = OPERATIONS | SWAPS | NEUTRAL | {name: getattr(np, name) for name in CURVES}
FUNCTIONS["**"] = operator.pow  # in NumPy 1, `np.power` rounds a square another way


class Ended(BaseException):
    """The trace cannot go on. It is no `Exception`, so that the traced code does not catch it."""

    def __init__(self, cause: str, way_out: str = AS_INPUT) -> None:
        super().__init__(f"{cause}. {way_out}")


def branch(*_: object, **__: object) -> NoReturn:
    raise Ended("compares values, or branches on them")


@dataclass(frozen=True, eq=False)
class Cell:
    formula: Node
    row: int
    gaps: frozenset[Node]  # the parts of the formula that may make it a gap


def recorded(name: str, *operands: Any) -> Any:
    cells = [each for each in operands if isinstance(each, Cell)]
    if not cells:
        return FUNCTIONS[name](*operands)
    if len({cell.row for cell in cells}) > 1:
        raise Ended("combines several rows")
    if name == "**" and (isinstance(operands[1], Cell) or operands[1] == 0):
        raise Ended("raises a value to a power that is zero or not constant")
    formula = Operation(name, tuple(map(formula_of, operands)))
    return Cell(formula, cells[0].row, frozenset().union(*(cell.gaps for cell in cells if name != "fill")))


def formula_of(value: Any) -> Node:
    if isinstance(value, Cell):
        return value.formula
    if not (isinstance(value, Real) and np.isfinite(float(value))):
        raise Ended("uses a constant that is not a finite number")
    return Constant(float(value))


def replaced(old: float, new: float, cell: Any) -> Any:
    """Either number may be a gap."""
    if np.isnan(old):
        return cell if np.isnan(new) else recorded("fill", cell, new)
    return _swap("==", old, new, cell)


def chosen(test: str, limit: float, tested: Any, if_true: Any, if_false: Any) -> Cell:
    """`where(tested > limit, if_true, if_false)`, or the like, between a number and a formula that reads `tested`.

    Where the number is chosen, the formula reads a gap instead of `tested`. Its own gaps are then filled by the number.
    """
    kept, new = (if_true, if_false) if isinstance(if_true, Cell) else (if_false, if_true)
    is_guard = isinstance(tested, Cell) and isinstance(kept, Cell) and isinstance(new, Real)
    if not (is_guard and kept.row == tested.row and _carries_gap(kept.formula, tested.formula)):
        branch()
    hole = OPPOSITES[test] if kept is if_true else test
    new_for_gap = TESTS[test](np.nan, limit) != (kept is if_true)
    if kept.formula == tested.formula:
        swapped = _swap(hole, limit, float(new), tested)
        return replaced(np.nan, float(new), swapped) if new_for_gap else swapped
    if not np.isnan(new) and kept.gaps - (tested.gaps if new_for_gap else frozenset()):
        raise Ended("chooses between a number and a formula that may read a gap", "Fill the gaps first")
    blanked = _swap(hole, limit, np.nan, tested)
    formula = Operation("guarded", (_with(kept.formula, tested.formula, blanked.formula),))
    return replaced(np.nan, float(new), Cell(formula, kept.row, kept.gaps | blanked.gaps))


def _swap(test: str, limit: float, new: float, cell: Any) -> Any:
    name = f"if {test}"
    if not isinstance(cell, Cell):
        return FUNCTIONS[name](cell, limit, new)
    if not np.isnan(new):
        return Cell(Operation(name, (cell.formula, Constant(limit), formula_of(new))), cell.row, cell.gaps)
    formula = Operation(name, (cell.formula, Constant(limit)))
    return Cell(formula, cell.row, cell.gaps | {formula})


def _carries_gap(formula: Node, part: Node) -> bool:
    """Whether a gap in the part makes the whole a gap."""
    if formula == part or not isinstance(formula, Operation):
        return formula == part
    fills = formula.name in ("fill", "finite", "if !=")
    return not fills and any(_carries_gap(operand, part) for operand in formula.operands)


def _with(formula: Node, old: Node, new: Node) -> Node:
    if formula == old or not isinstance(formula, Operation):
        return new if formula == old else formula
    return Operation(formula.name, tuple(_with(operand, old, new) for operand in formula.operands))
