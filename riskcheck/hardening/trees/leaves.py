"""A tree ensemble as values that can be refitted.

An edit raises a sum by at most Σ max(reached leaf − own leaf, 0), over every leaf that the row can reach with each
field anywhere in its own range. Taking only the best leaf of each tree would be tighter, but the sum hardens better:
it draws all the reachable leaves together at once.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from riskcheck.hardening.adjustable import Adjustable, Batch, Swing
from riskcheck.hardening.last_step import LastStep
from riskcheck.hardening.trees import kernels
from riskcheck.hardening.trees.libraries import store_of
from riskcheck.hardening.trees.monotone import ordered_pairs
from riskcheck.models.preprocessing.trees import Trees
from riskcheck.models.readers.sklearn import Forest
from riskcheck.models.readers.wrappers import Parts

STRIDE = 0.2  # of a leaf's usual distance from the mean of its tree
ROUNDING = 0.005  # of the same

Walk = tuple[np.ndarray, np.ndarray, np.ndarray]  # for one sum: the own leaves, and the crossings with their starts


class Leaves(Adjustable):
    def __init__(self, step: LastStep, trees: Trees, thing: Any, describe: Callable[[], Trees]) -> None:
        """`thing` is a copy of the user's object to write on, and `describe` reads it anew."""
        self.step = step
        self.base = trees.base
        self.width = len(trees.base)
        self.link = step.link(trees.link)
        self.blanks = trees.blanks
        self.is_votes = type(step.reader) is Forest and is_classifier(step.reader.estimator)
        self.numbers = store_of(Parts.of(thing, None).last).get()
        numbered, places, scales = _numbered(thing, len(self.numbers), describe)
        self.places, first, slots = np.unique(places[places >= 0], return_index=True, return_inverse=True)
        self.scales = scales[places >= 0][first]
        self.start = self.numbers[self.places] * self.scales
        self.write(self.start, thing)
        places[places >= 0] = slots
        nodes, self.sum_of = (each[first] for each in np.nonzero(places >= 0))
        tree_of = np.repeat(np.arange(len(numbered.sizes)), numbered.sizes)
        self.nodes = [_nodes(numbered, own, tree_of) for own in places.T]
        inner = [np.flatnonzero((own.left >= 0) & np.isin(tree_of, tree_of[own.roots])) for own in self.nodes]
        self.order = np.concatenate(list(map(partial(ordered_pairs, values=self.start), self.nodes, inner)))
        self.leaf_of = nodes
        groups = tree_of[nodes] * self.width + self.sum_of
        means = np.bincount(groups, self.start)[groups] / np.bincount(groups)[groups]
        self.usual = float(np.abs(self.start - means).mean()) or 1.0
        self.strides = np.full(len(self.start), STRIDE * self.usual)
        self.what = f"{len(np.unique(nodes)):,} leaves"

    def sums(self, rows: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
        def leaves(columns: np.ndarray) -> list[np.ndarray]:
            return [own for own, _, _ in self._walks(columns, np.empty(0, int), np.empty(0, int), np.empty(0))]

        owns = [np.concatenate(parts) for parts in zip(*self.step.in_parts(rows, leaves), strict=True)]
        return partial(self._add_up, owns)

    def batch(self, rows: np.ndarray, budget: float) -> Batch:
        columns = self.step.columns(rows)
        probes = self.step.probes(rows, budget, derived=True)
        changes = self.step.changes(probes, columns)
        owners = np.repeat(probes.owners, np.diff(changes.indptr))
        walks = self._walks(columns, owners, changes.indices, changes.data)
        return Batch(partial(self._swing, walks), sum(2 * own.size + 4 * len(each) for own, _, each in walks))

    def shifted(self, values: np.ndarray, shift: np.ndarray) -> np.ndarray:
        return values + (shift / [max(len(own.roots), 1) for own in self.nodes])[self.sum_of]

    def confined(self, values: np.ndarray) -> np.ndarray:
        if len(self.order):
            values = kernels.in_order(values, self.order)
        if not self.is_votes:
            return values
        values = values.clip(0 if self.width == 1 else 1e-9, 1)
        return values if self.width == 1 else values / np.bincount(self.leaf_of, values)[self.leaf_of]

    def write(self, values: np.ndarray, thing: Any) -> None:
        numbers = self.numbers.copy()
        numbers[self.places] = values / self.scales
        store_of(Parts.of(thing, None).last).put(numbers)

    def _add_up(self, owns: list[np.ndarray], values: np.ndarray) -> np.ndarray:
        return self.base + np.column_stack([kernels.add_up(values, own) for own in owns])

    def _walks(self, columns: np.ndarray, owners: np.ndarray, which: np.ndarray, others: np.ndarray) -> list[Walk]:
        """Row `owners[i]` may also have `others[i]` in the column `which[i]`."""
        columns = columns.copy()
        for column, ranges in self.blanks.items():
            for low, high in ranges:
                columns[_within(columns[:, column], low, high), column] = np.nan
                others[(which == column) & _within(others, low, high)] = np.nan
        cells = owners * columns.shape[1] + which
        starts = np.append(0, np.cumsum(np.bincount(cells, minlength=columns.size)))
        others = others[np.argsort(cells, kind="stable")]
        walks = []
        for nodes in self.nodes:
            own = np.empty((len(columns), len(nodes.roots)), np.uint32)
            walk = partial(kernels.walk, nodes, columns, starts, others, own)
            firsts = walk(crossings := np.empty((0, 2), np.uint32))
            if firsts[-1]:
                walk(crossings := np.empty((firsts[-1], 2), np.uint32))
            walks.append((own, firsts, crossings))
        return walks

    def _swing(self, walks: list[Walk], values: np.ndarray) -> Swing:
        def gradient(*slopes: np.ndarray) -> np.ndarray:
            found = np.zeros(len(values))
            for walk, own in zip(walks, np.array(slopes).transpose(2, 0, 1).copy(), strict=True):
                kernels.add_gradient(values, *walk, own, ROUNDING * self.usual, found)
            return found

        rises, falls = np.stack([kernels.swings(values, *walk[1:]) for walk in walks], axis=-1)
        return Swing(self._add_up([own for own, _, _ in walks], values), rises, falls, gradient)


def _numbered(thing: Any, count: int, describe: Callable[[], Trees]) -> tuple[Trees, np.ndarray, np.ndarray]:
    """The trees; and for each node and sum, its place among the library's numbers (or -1) and the factor on it.

    Both show once the numbers are replaced by their own places, and then by the next ones.
    """
    described = []
    for first in (1.0, 2.0):
        store_of(Parts.of(thing, None).last).put(first + np.arange(count))
        described.append(describe())
    scales = described[1].values - described[0].values
    with np.errstate(invalid="ignore"):
        places = np.nan_to_num(np.rint(described[0].values / scales)).astype(int) - 1
        return described[0], places, described[0].values / (places + 1)


def _nodes(trees: Trees, slots: np.ndarray, tree_of: np.ndarray) -> kernels.Nodes:
    roots = np.cumsum(trees.sizes) - trees.sizes
    return kernels.Nodes(
        roots[np.unique(tree_of[slots >= 0])].astype(np.int64),
        trees.column.astype(np.int64),
        np.where(trees.left < 0, -1, trees.left + roots[tree_of]).astype(np.int64),
        (trees.right + roots[tree_of]).astype(np.int64),
        np.array(trees.threshold, float),
        np.array(trees.missing_left, bool),
        np.sort(trees.listed).astype(np.int64),
        slots.astype(np.int64),
    )


def _within(values: np.ndarray, low: float, high: float) -> np.ndarray:
    return (values >= low) & (values <= high)
