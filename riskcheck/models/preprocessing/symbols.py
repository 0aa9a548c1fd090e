"""Symbolic columns: arrays and frames that record the arithmetic done on them, in the manner of torch.fx.

Each cell of a real array or frame holds a formula, so NumPy and pandas do all the indexing and aligning. A `Proxy`
lets only the operations listed here reach it, since others, such as `dropna`, would pass over a formula in silence.
"""

import operator
from collections.abc import Callable, Iterator
from copy import copy
from dataclasses import dataclass
from functools import partial, partialmethod, reduce
from numbers import Real
from types import FunctionType
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from riskcheck.models.preprocessing.cells import (
    CURVES,
    FUNCTIONS,
    OPERATORS,
    TESTS,
    Cell,
    Ended,
    branch,
    chosen,
    recorded,
    replaced,
)

RECORDED = {FUNCTIONS[name]: name for name in (*OPERATORS, "min", "max", "abs", "log", *CURVES)} | {np.power: "**"}
REDUCTIONS = {"sum": "+", "mean": "+", "prod": "*", "min": "min", "max": "max"}
MOST_IN_ORDER = 7  # NumPy adds up more numbers than this in an order that depends on their layout in memory

# These only describe, select or arrange cells.
LAYOUT = {
    *("columns", "index", "name", "shape", "ndim", "T", "values", "iloc", "loc"),
    *("copy", "assign", "drop", "insert", "pop", "rename", "add_prefix", "add_suffix", "reset_index", "to_frame"),
    *("reshape", "ravel", "flatten", "c_", "column_stack", "hstack", "vstack", "stack", "concatenate"),
    *("DataFrame", "Series", "ndarray", "concat", "ones", "zeros", "errstate", "newaxis", "pi", "e", "nan", "inf"),
}


def _leave(*_: object, **__: object) -> NoReturn:
    raise Ended("hands its values to code that cannot be followed")


@dataclass(frozen=True, eq=False)
class Comparison:
    """Of cells with a number. It is good only for `where` and `mask`: any other use ends the trace."""

    cells: Any
    test: str
    limit: float


class Proxy:
    """An array or a frame of cells, or else NumPy or pandas itself, as the traced code sees it."""

    __pandas_priority__ = 10_000  # so that a real frame leaves arithmetic with a proxy to the proxy
    _inner: Any

    def __init__(self, inner: Any) -> None:
        object.__setattr__(self, "_inner", inner)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """The traced code must take the same way through an `isinstance` as it does on real columns."""
        return type(self._inner)

    def __instancecheck__(self, instance: object) -> bool:
        return isinstance(instance, self._inner)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__array_"):
            _leave()
        inner = self._inner
        found = getattr(inner, name)
        if isinstance(found, np.ufunc) or found is np.float64:
            return found
        if name in LAYOUT or (isinstance(found, pd.Series) and name in getattr(inner, "columns", ())):
            return Proxy(found) if callable(found) or found is np.c_ else _wrapped(found)
        if name in ("where", "mask"):
            return _where if inner is np else partial(_where_in_pandas, name == "where", inner)
        if name in METHODS:
            return Proxy(METHODS[name] if inner is np else partial(METHODS[name], inner))
        raise Ended(f"uses `{name}`")

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self._inner, name, bare(value))

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return _wrapped(self._inner(*bare(arguments), **bare(keywords)))

    def __getitem__(self, key: Any) -> Any:
        return _wrapped(self._inner[bare(key)])

    def __setitem__(self, key: Any, value: Any) -> None:
        self._inner[bare(key)] = bare(value)

    def __len__(self) -> int:
        return len(self._inner)

    def __iter__(self) -> Iterator[Any]:
        return map(_wrapped, self._inner)

    def __neg__(self) -> Any:
        return _wrapped(self._inner * -1)

    def __abs__(self) -> Any:
        return _wrapped(_elementwise("abs", self._inner))

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **keywords: Any) -> Any:
        if ufunc is np.square and method == "__call__" and not keywords:
            return operands[0] ** 2
        if ufunc not in RECORDED or method != "__call__" or keywords:
            raise Ended(f"uses `{ufunc.__name__}`" + " with options" * (ufunc in RECORDED))
        return _wrapped(_elementwise(RECORDED[ufunc], *bare(operands)))

    def __array_function__(self, function: Any, _: Any, arguments: Any, keywords: Any) -> Any:
        name = function.__name__
        if function is not getattr(np, name, None):
            raise Ended(f"uses `{name}`")
        return getattr(Proxy(np), name)(*arguments, **keywords)


def _wrapped(value: Any) -> Any:
    return Proxy(value) if isinstance(value, np.ndarray | pd.DataFrame | pd.Series | Cell) else value


def bare(value: Any) -> Any:
    """Without proxies. A callback, as in `assign`, gets its own arguments as proxies again."""
    if type(value) is Proxy:
        return value._inner
    if type(value) is Comparison:
        branch()
    if type(value) in (tuple, list):
        return type(value)(map(bare, value))
    if type(value) is dict:
        return {key: bare(each) for key, each in value.items()}
    if callable(value) and not isinstance(value, type):
        return lambda *arguments: bare(value(*map(_wrapped, arguments)))
    return value


def with_proxies(function: Any) -> Any:
    """The function, with proxies for its `np` and `pd`: the real `np.c_` or `pd.concat` would not take a proxy."""
    if not isinstance(function, FunctionType):
        return function
    names: dict[str, Any] = {}

    def rebound(old: Any) -> Any:
        if old is np or old is pd:
            return Proxy(old)
        if not (isinstance(old, FunctionType) and old.__globals__ is function.__globals__):
            return old
        new = FunctionType(old.__code__, names, old.__name__, old.__defaults__, old.__closure__)
        new.__kwdefaults__ = old.__kwdefaults__
        return new

    names.update({name: rebound(value) for name, value in function.__globals__.items()})
    return rebound(function)


def _elementwise(name: str, *operands: Any) -> Any:
    return np.frompyfunc(partial(recorded, name), len(operands), 1)(*operands)


def _clip(cells: Any, lower: Any = None, upper: Any = None) -> Any:
    for name, limit, none in (("max", lower, -np.inf), ("min", upper, np.inf)):
        if limit is not None and not isinstance(limit, Real):
            raise Ended("clips to limits that are not plain numbers")
        if limit not in (None, none):
            cells = _elementwise(name, cells, limit)
    return cells


def _as_type(cells: Any, dtype: Any) -> Any:
    if np.dtype(dtype) != np.float64:
        raise Ended(f"converts values to {np.dtype(dtype)}")
    return _elementwise("double", cells)


def _as_array(cells: Any, dtype: Any = None) -> Any:
    return np.asarray(cells) if dtype is None else _as_type(np.asarray(cells), dtype)


def _filled(cells: Any, value: Any) -> Any:
    if not (isinstance(cells, pd.DataFrame) and isinstance(value, dict | pd.Series)):
        return _replaced(cells, np.nan, value)
    filled = cells.copy()
    for name in cells.columns.intersection(list(value.keys())):
        filled[name] = _replaced(cells[name], np.nan, value[name])
    return filled


def _replaced(cells: Any, to_replace: Any, value: Any = None) -> Any:
    for old in to_replace if isinstance(to_replace, list | tuple) else [to_replace]:
        if not (isinstance(old, Real) and isinstance(value, Real)):
            raise Ended("replaces values or gaps by something other than one plain number")
        cells = np.frompyfunc(partial(replaced, float(old), float(value)), 1, 1)(cells)
    return cells


def _nan_to_num(cells: Any, *, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
    cells = np.asarray(cells)
    for old, new in ((np.nan, nan), (np.inf, posinf), (-np.inf, neginf)):
        cells = cells if new is None else _replaced(cells, old, new)
    return _elementwise("finite", cells)


def _compared(proxy: Proxy, test: str, limit: Any) -> Comparison:
    if not (isinstance(limit, Real) and np.isfinite(float(limit))):
        branch()
    return Comparison(copy(proxy._inner), test, float(limit))  # the traced code may go on to write into the cells


def _where(condition: Any, if_true: Any, if_false: Any, form: Callable[[Any], Any] = np.asarray) -> Any:
    if type(condition) is not Comparison:
        raise Ended("uses `where` on something other than a comparison with a number")
    choose = np.frompyfunc(partial(chosen, condition.test, condition.limit), 3, 1)
    return _wrapped(choose(*map(form, (condition.cells, bare(if_true), bare(if_false)))))


def _where_in_pandas(keeps: bool, cells: Any, cond: Any, other: Any = np.nan) -> Any:
    if not isinstance(other, Real):
        branch()
    if_true, if_false = (cells, other) if keeps else (other, cells)
    choices = _where(cond, if_true, if_false, lambda labelled: labelled)
    return choices if isinstance(cells, pd.DataFrame) else choices.rename(cells.name)


def _aligned(method: str, cells: Any, other: Any, axis: Any = None) -> Any:
    """pandas' own `div` and the like, without their `fill_value`."""
    return getattr(cells, method)(other) if axis is None else getattr(cells, method)(other, axis=axis)


def _across(reduction: str, cells: Any, axis: Any = None) -> Any:
    """A sum, or the like, of each row's own columns."""
    if axis not in (1, -1, "columns") or np.ndim(cells) != 2:
        raise Ended(f"takes the `{reduction}` of several rows", "Learn the statistic in `fit`")
    table = np.asarray(cells)
    if not 2 <= table.shape[1] <= (MOST_IN_ORDER if REDUCTIONS[reduction] in "+*" else np.inf):
        raise Ended(f"takes the `{reduction}` of {table.shape[1]} columns at once, which may round in any order")
    skips_gaps = isinstance(cells, pd.DataFrame)
    if skips_gaps and any(not isinstance(cell, Cell) or cell.gaps for cell in table.flat):
        raise Ended(f"takes a `{reduction}` that skips gaps", "Fill the gaps first")
    result = reduce(partial(_elementwise, REDUCTIONS[reduction]), table.T)
    result = result / table.shape[1] if reduction == "mean" else result
    return pd.Series(result, cells.index) if skips_gaps else result


METHODS: dict[str, Callable[..., Any]] = {
    "abs": partial(_elementwise, "abs"),
    "clip": _clip,
    "fillna": _filled,
    "replace": _replaced,
    "nan_to_num": _nan_to_num,
    "astype": _as_type,
    "to_numpy": _as_array,
    "asarray": _as_array,
    "array": lambda cells, dtype=None: _as_array(cells, dtype).copy(),
    **{name: partial(_aligned, name) for name in (*OPERATORS.values(), "div", "divide", "multiply", "subtract")},
    **{name: partial(_across, name) for name in REDUCTIONS},
}


def _on_cells(cell: Cell, name: str, order: int, other: Any) -> Any:
    return recorded(name, *(cell, other)[::order]) if isinstance(other, Cell | Real) else NotImplemented


def _on_proxies(proxy: Proxy, method: str, order: int, other: Any) -> Any:
    return _wrapped(getattr(operator, method)(*bare((proxy, other))[::order]))


for _name, _method in OPERATORS.items():
    for _prefix, _order in (("", 1), ("r", -1)):
        setattr(Cell, f"__{_prefix}{_method}__", partialmethod(_on_cells, _name, _order))
        setattr(Proxy, f"__{_prefix}{_method}__", partialmethod(_on_proxies, _method, _order))
        setattr(Comparison, f"__{_prefix}{_method}__", branch)
    setattr(Proxy, f"__i{_method}__", partialmethod(_on_proxies, f"i{_method}", 1))
for _owner in (Cell, Proxy, Comparison):
    for _method in ("bool", "eq", "ne", "lt", "le", "gt", "ge"):
        setattr(_owner, f"__{_method}__", branch)
    for _method in ("float", "int", "hash", "str"):
        setattr(_owner, f"__{_method}__", _leave)
for _name, _test in TESTS.items():
    setattr(Proxy, f"__{_test.__name__}__", partialmethod(_compared, _name))
for _method in ("getattr", "getitem", "array", "iter", "len", "and", "rand", "or", "ror", "invert"):
    setattr(Comparison, f"__{_method}__", branch)
Proxy.__array__ = _leave  # type: ignore[attr-defined]
