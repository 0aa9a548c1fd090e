"""Many expressions evaluated together, so that the number of NumPy calls follows their depth and not their number.

Each node has a slot, with a value for each row. The nodes of one height and one operation lie side by side, and take
one call. Slopes come from the chain rule, run over the same stages from the roots down (reverse-mode differentiation).
"""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from riskcheck.space.constraints.expressions import OPERATIONS, Column, Constant, Node, Operation

CELLS_A_PASS = 2**17  # slots × rows: a pass then stays in the cache

# From an operation's result and operands to its slope against each operand. A truth value has none.
Rules = Mapping[str, Callable[..., tuple[Any, ...]]]
SLOPES: Rules = {
    "+": lambda result, a, b: (1, 1),
    "-": lambda result, a, b: (1, -1),
    "*": lambda result, a, b: (b, a),
    "/": lambda result, a, b: (1 / b, -result / b),
    "%": lambda result, a, b: (1, -(a // b)),
    "**": lambda result, a, b: (b * a ** (b - 1), result * np.log(a)),
    "min": lambda result, a, b: (a <= b, a > b),
    "max": lambda result, a, b: (a >= b, a < b),
    "abs": lambda result, a: (np.where(a < 0, -1, 1),),
    "log": lambda result, a: (1 / a,),
    "log1p": lambda result, a: (1 / (1 + a),),
    "sqrt": lambda result, a: (0.5 / result,),
    "single": lambda result, a: (1,),
}


class _Stage(NamedTuple):
    name: str
    slots: slice
    operands: np.ndarray  # (operands, slots)


class Entries(NamedTuple):
    """Which features each of several expressions reads, in order of the expression and then of the feature."""

    owners: np.ndarray
    features: np.ndarray
    starts: np.ndarray  # of each expression's entries, and then their end

    @staticmethod
    def of(owners: np.ndarray, features: np.ndarray, count: int) -> tuple["Entries", csr_array]:
        """The distinct pairs, for `count` expressions, and the matrix that adds up what is given for equal ones."""
        pairs, places = np.unique(np.stack([owners, features]).astype(np.intp), axis=1, return_inverse=True)
        entries = Entries(pairs[0], pairs[1], np.searchsorted(pairs[0], np.arange(count + 1)))
        return entries, adder(places.ravel(), pairs.shape[1])

    def of_each(self, owners: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The entries of these expressions, one after another, and each entry's position in `owners`."""
        counts = np.diff(self.starts)[owners]
        whose = np.repeat(np.arange(len(owners)), counts)
        return np.arange(len(whose)) + (self.starts[owners] - np.cumsum(counts) + counts)[whose], whose


def adder(targets: np.ndarray, count: int) -> csr_array:
    """The matrix that adds each line of an array to its target, one of `count`."""
    return csr_array((np.ones(len(targets)), (targets, np.arange(len(targets)))), shape=(count, len(targets)))


class Tape:
    """Rows are (rows, features), and every result has the rows on its last axis."""

    def __init__(self, roots: Sequence[Node]) -> None:
        nodes: list[Node] = []
        kinds: list[tuple[int, str]] = []  # height, and operation
        below: list[list[int]] = []

        def add(node: Node) -> int:
            operands = [add(operand) for operand in node.operands] if isinstance(node, Operation) else []
            kinds.append((1 + max(kinds[each][0] for each in operands) if operands else 0, getattr(node, "name", "")))
            nodes.append(node)
            below.append(operands)
            return len(nodes) - 1

        ends = [add(root) for root in roots]
        order = sorted(range(len(nodes)), key=kinds.__getitem__)
        slots = np.argsort(order)
        self.size = len(nodes)
        self.roots = slots[ends]
        self._stages = []
        for (height, name), group in groupby(order, kinds.__getitem__):
            if height and (members := list(group)):
                first = slots[members[0]]
                operands = slots[[below[member] for member in members]].T
                self._stages.append(_Stage(name, slice(first, first + len(members)), operands))
        constants = {at: node.value for at, node in enumerate(nodes) if isinstance(node, Constant)}
        columns = {at: node for at, node in enumerate(nodes) if isinstance(node, Column)}
        self._constants = slots[list(constants)], np.array(list(constants.values()))[:, None]
        self._columns = slots[list(columns)]
        self._features = np.array([column.index for column in columns.values()], np.intp)
        self._tables = {slots[at]: column for at, column in columns.items() if column.table is not None}
        self._swapped = {place: column for place, column in enumerate(columns.values()) if column.swap}
        self.entries, self._merge = Entries.of(np.searchsorted(ends, list(columns)), self._features, len(roots))

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        """Each expression's value."""
        size = CELLS_A_PASS // (self.size + 1) + 1
        passes = range(0, max(len(rows), 1), size)
        return np.hstack([self.values(rows[start : start + size])[self.roots] for start in passes])

    @np.errstate(all="ignore")
    def values(self, rows: np.ndarray) -> np.ndarray:
        """Each slot's."""
        values = np.empty((self.size, len(rows)))
        values[self._constants[0]] = self._constants[1]
        values[self._columns] = rows.T[self._features]
        for slot, column in self._tables.items():
            values[slot] = column.evaluate(rows)
        for place, column in self._swapped.items():
            values[self._columns[place]] = column.evaluate(rows)
        for name, slots, operands in self._stages:
            values[slots] = OPERATIONS[name](*values[operands])
        return values

    @np.errstate(all="ignore")
    def slopes(self, rows: np.ndarray, values: np.ndarray, rules: Rules = SLOPES) -> np.ndarray:
        """Each entry's: that of its expression against its feature, or 0 where that is undefined."""
        rates = np.zeros_like(values)
        rates[self.roots] = 1
        for name, slots, operands in reversed(self._stages):
            if name in rules:
                for operand, slope in zip(operands, rules[name](values[slots], *values[operands]), strict=True):
                    rates[operand] = rates[slots] * slope
        for slot, column in self._tables.items():
            table = column.table or ()
            steps = np.gradient(table) if len(table) > 1 else [0.0]
            rates[slot] *= Column(column.index, tuple(steps)).evaluate(rows)
        leaves = rates[self._columns]
        leaves[~np.isfinite(leaves)] = 0
        return self._merge @ leaves

    def reads(self, marked: np.ndarray) -> np.ndarray:
        """Whether each expression reads a feature that is marked in a row."""
        return self._by_owner @ marked.T[self.entries.features] > 0

    def reads_gap(self, rows: np.ndarray) -> np.ndarray:
        """Whether each expression reads a gap in a row, once its swaps are made."""
        if not (self._swapped or np.isnan(rows).any()):
            return np.zeros((len(self.roots), len(rows)), bool)
        gaps = np.isnan(rows).T[self._features]
        for place, column in self._swapped.items():
            gaps[place] = np.isnan(column.evaluate(rows))
        return self._by_owner @ (self._merge @ gaps) > 0

    @cached_property
    def _by_owner(self) -> csr_array:
        return adder(self.entries.owners, len(self.roots))
