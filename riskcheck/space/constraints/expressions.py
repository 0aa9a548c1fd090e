"""Formulas and constraints as trees of a few operations, evaluated on encoded rows."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

TOLERANCE = 1e-9
COMPARISONS = ("<", "<=", "==")


def slack(a: Any, b: Any) -> Any:
    """How far apart two numbers may be and still compare as equal."""
    return TOLERANCE + 1e-14 * np.minimum(np.abs(a), np.abs(b))


# Truth is 1.0 or 0.0. The parser rewrites `>`, `>=`, `!=`, `in` and chains in terms of these.
OPERATIONS: dict[str, Callable[..., Any]] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "%": np.mod,
    "**": np.power,
    "min": np.minimum,
    "max": np.maximum,
    "abs": np.abs,
    "log": np.log,
    "log1p": np.log1p,  # this and the next two come only from a model's own preprocessing
    "sqrt": np.sqrt,
    "single": lambda a: np.asarray(a, np.float32).astype(float),
    "<=": lambda a, b: 1.0 * (a <= b + slack(a, b)),
    "<": lambda a, b: 1.0 * (a < b - slack(a, b)),
    "==": lambda a, b: 1.0 * (np.abs(a - b) <= slack(a, b)),
    "and": lambda a, b: 1.0 * ((a != 0) & (b != 0)),
    "or": lambda a, b: 1.0 * ((a != 0) | (b != 0)),
    "not": lambda a: 1.0 * (a == 0),
}


@dataclass(frozen=True)
class Constant:
    value: float

    def evaluate(self, rows: np.ndarray) -> Any:
        return np.float64(self.value)


@dataclass(frozen=True)
class Swap:
    """What a model's own preprocessing reads for a gap, and for the values in a *hole*. None stands for a gap."""

    for_gap: float | None = None
    for_hole: float | None = None
    below: float = np.inf  # the hole lies strictly between these two
    above: float = np.inf

    def __call__(self, values: np.ndarray) -> np.ndarray:
        for_gap, for_hole = np.array([self.for_gap, self.for_hole], float)
        return np.where(np.isnan(values), for_gap, np.where(self.touches(values, values), for_hole, values))

    def touches(self, low: Any, high: Any) -> Any:
        """Whether each range has a value in the hole."""
        return (high > self.below) & (low < self.above) & (low <= high)

    def parts(self, low: np.ndarray, high: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
        """Of each range: below the hole, in it, and above it. Any of them may be empty."""
        inside = np.nextafter(self.below, np.inf), np.nextafter(self.above, -np.inf)
        limits = (-np.inf, self.below), inside, (self.above, np.inf)
        return [(np.maximum(low, least), np.minimum(high, most)) for least, most in limits]


@dataclass(frozen=True)
class Column:
    """A feature's value or, with a `table`, the entry for its level. Only a number may have a `swap`."""

    index: int
    table: tuple[float, ...] | None = None
    swap: Swap | None = None

    def evaluate(self, rows: np.ndarray) -> Any:
        values = rows[..., self.index]
        if self.swap:
            return self.swap(values)
        if self.table is None:
            return values
        return np.array([*self.table, np.nan])[np.nan_to_num(values, nan=-1).astype(int)]


@dataclass(frozen=True)
class Operation:
    name: str
    operands: tuple["Node", ...]

    def evaluate(self, rows: np.ndarray) -> Any:
        return OPERATIONS[self.name](*(operand.evaluate(rows) for operand in self.operands))


Node = Constant | Column | Operation


def _walk(root: Node) -> Iterator[Node]:
    pending = [root]
    while pending:
        yield (node := pending.pop())
        if isinstance(node, Operation):
            pending += reversed(node.operands)


def inputs_of(root: Node) -> list[int]:
    return sorted({node.index for node in _walk(root) if isinstance(node, Column)})


@dataclass(frozen=True)
class Expression:
    text: str
    root: Node

    @cached_property
    def inputs(self) -> list[int]:
        """The features that it reads."""
        return inputs_of(self.root)

    @cached_property
    def unfilled(self) -> list[int]:
        """The inputs whose gaps leave it without a value."""
        columns = (node for node in _walk(self.root) if isinstance(node, Column))
        return sorted({column.index for column in columns if not column.swap or column.swap.for_gap is None})

    @cached_property
    def swaps(self) -> list[tuple[int, Swap]]:
        """Each with the feature that it is for."""
        found = ((node.index, node.swap) for node in _walk(self.root) if isinstance(node, Column) and node.swap)
        return list(dict.fromkeys(found))

    @cached_property
    def comparisons(self) -> list[Operation]:
        return [node for node in _walk(self.root) if isinstance(node, Operation) and node.name in COMPARISONS]

    @cached_property
    def has_equation(self) -> bool:
        """Whether it equates amounts of several features, so that one can hardly move without another."""
        return any(each.name == "==" and len(inputs_of(each)) > 1 for each in self.comparisons)

    def evaluate(self, rows: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            return np.broadcast_to(self.root.evaluate(rows), rows.shape[:-1])

    def holds(self, rows: np.ndarray) -> np.ndarray:
        return np.abs(self.evaluate(rows)) > 0

    def reads_gap(self, rows: np.ndarray) -> np.ndarray:
        swapped = (np.isnan(swap(rows[..., index])) for index, swap in self.swaps)
        return np.any([np.isnan(rows[..., self.unfilled]).any(axis=-1), *swapped], axis=0)

    def among(self, places: Mapping[int, int]) -> "Expression":
        """The same, for rows that hold only some features, in these `places`."""

        def renumbered(node: Node) -> Node:
            if isinstance(node, Operation):
                return Operation(node.name, tuple(map(renumbered, node.operands)))
            return replace(node, index=places[node.index]) if isinstance(node, Column) else node

        return Expression(self.text, renumbered(self.root))


def excess(a: Node, b: Node) -> Expression:
    """a − b, whose sign decides any comparison of the two."""
    return Expression("", Operation("-", (a, b)))
