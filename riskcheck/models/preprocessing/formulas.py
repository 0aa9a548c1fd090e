"""What a transformer computes, as one formula for each of its outputs, found by calling it on symbolic columns."""

from collections.abc import Callable, Collection, Iterator
from copy import copy
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from riskcheck.models.objects import qualified
from riskcheck.models.preprocessing import feature_engine
from riskcheck.models.preprocessing.cells import FUNCTIONS, Cell, Ended, formula_of
from riskcheck.models.preprocessing.symbols import Proxy, bare, with_proxies
from riskcheck.space.constraints.expressions import Column, Constant, Node, Operation
from riskcheck.text import brief

LIBRARIES = ("sklearn", "imblearn", "feature_engine", "category_encoders", "optbinning")


def traceable(step: Any) -> Callable[[Any], Any] | None:
    """The step's arithmetic, as a function that symbolic columns can pass through; None for a library's own step."""
    if qualified(step) in feature_engine.ARITHMETIC:
        return partial(feature_engine.ARITHMETIC[qualified(step)], step)
    if qualified(step) == "sklearn.FunctionTransformer":
        function = partial(with_proxies(step.func), **step.kw_args or {})
        return (lambda given: function(Proxy(np).asarray(given))) if step.validate else function
    if qualified(step).partition(".")[0] in LIBRARIES or "transform" in vars(step):
        return None
    method = type(step).transform
    while method.__globals__["__name__"] == "sklearn.utils._set_output":  # which only picks the container
        method = method.__wrapped__
    return partial(with_proxies(method), copy(step))  # a copy, since it may keep what it is given


def formulas_of(function: Callable[[Any], Any], example: Any, gaps: Collection[int]) -> list[Node]:
    """Raises `Ended` unless every row gets the same formulas of its own columns. Those in `gaps` may be missing."""
    if not isinstance(example, np.ndarray | pd.DataFrame | pd.Series):
        raise Ended("is given neither an array nor a frame")
    found = set()
    for size in (2, 3):  # a use of the batch's size must show
        try:
            table = np.asarray(bare(function(_symbolic(example, size, gaps))))
        except Exception as error:
            raise Ended(f"fails on symbolic columns ({brief(error)})") from error
        if table.ndim != 2 or len(table) != size:
            raise Ended("does not return a row of columns for each row")
        for row, cells in enumerate(table):
            if any(isinstance(cell, Cell) and cell.row != row for cell in cells):
                raise Ended("combines several rows")
            found.add(tuple(map(formula_of, cells)))
    if len(found) > 1:
        raise Ended("depends on a row's place in the batch, or on the batch's size")
    return list(found.pop())


def _symbolic(example: Any, size: int, gaps: Collection[int]) -> Proxy:
    cells = np.empty((size, *example.shape[1:]), object)
    table = cells.reshape(size, -1)
    for row, column in np.ndindex(table.shape):
        table[row, column] = Cell(Column(column), row, frozenset([Column(column)] if column in gaps else []))
    if isinstance(example, pd.DataFrame):
        return Proxy(pd.DataFrame(cells, columns=example.columns))
    return Proxy(pd.Series(cells, name=example.name) if isinstance(example, pd.Series) else cells)


def unwrapped(formula: Node) -> tuple[Node, list[Operation]]:
    """A formula's core, and the functions of one variable that are then applied to it, from the inside out.

    The core is a column, a constant, or the outermost operation on two variables: `a / b` in `log(a / b + 1)`.
    Whatever is `guarded` is one too.
    """
    if isinstance(formula, Operation) and formula.name != "guarded" and len(inner := variables(formula)) == 1:
        core, around = unwrapped(inner[0])
        return core, [*around, formula]
    return formula, []


def variables(operation: Operation) -> list[Node]:
    return [operand for operand in operation.operands if not isinstance(operand, Constant)]


def operations(formula: Node) -> Iterator[Operation]:
    if isinstance(formula, Operation):
        yield formula
        for operand in formula.operands:
            yield from operations(operand)


def is_single(formula: Node, single: Collection[int]) -> bool:
    """Whether it is computed in float32, if the columns in `single` are. A constant takes the type of the rest."""
    if isinstance(formula, Operation):
        return formula.name != "double" and all(is_single(each, single) for each in variables(formula))
    return isinstance(formula, Column) and formula.index in single


def evaluate(formula: Node, given: Any, cores: dict[Node, np.ndarray], single: Collection[int]) -> Any:
    """Its values on a step's input. Those of the `cores` are looked up, and not computed."""
    if isinstance(formula, Constant):
        return formula.value
    if formula in cores:
        values = cores[formula]
    elif isinstance(formula, Column):
        values = pd.DataFrame(given).iloc[:, formula.index]
    else:
        with np.errstate(all="ignore"):
            values = FUNCTIONS[formula.name](*(evaluate(each, given, cores, single) for each in formula.operands))
    return np.asarray(values, np.float32 if is_single(formula, single) else float)
