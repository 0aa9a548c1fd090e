"""Models that an exact search can read, stated in encoded raw features.

A feature's `edges` cut it into cells: a value lies in cell `searchsorted(edges, value, side="right")`,
so each edge is the least float64 of its cell.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np


@dataclass(frozen=True)
class Link:
    """From a structure's sums to the model's probabilities.

    `monotone`: one sum, and the second class's probability never falls as it grows.
    `softmax`, `shares`: a sum for each class; probabilities are their softmax, or are proportional to them.
    `ranks`: a sum for each class, and the largest is the likeliest; nothing is known of a cut-off.
    """

    kind: Literal["monotone", "softmax", "shares", "ranks"]
    probabilities: Callable[[np.ndarray], np.ndarray]
    error: float  # the most by which the library's rounding can move a sum


@dataclass(frozen=True)
class Ensemble:
    """Trees whose leaves add up. The arrays from `feature` on have one entry for each node."""

    edges: list[np.ndarray]
    base: np.ndarray  # (sums,)
    link: Link
    roots: np.ndarray  # int32
    members: np.ndarray  # bool: the runs that `subset` points into
    feature: np.ndarray  # int32, -1 at a leaf
    left: np.ndarray  # int32
    right: np.ndarray  # int32
    cut: np.ndarray  # int32: the cells below this one go left, where `subset` is -1
    subset: np.ndarray  # int32: -1, or else a cell goes left if `members[subset + cell]`
    missing_left: np.ndarray  # bool
    values: np.ndarray  # float64 (nodes, sums): what a leaf adds

    def sums(self, rows: np.ndarray) -> np.ndarray:
        cells = np.column_stack(
            [np.searchsorted(edges, rows[:, j], side="right") for j, edges in enumerate(self.edges)]
        )
        members, blank = np.append(self.members, False), np.isnan(rows)
        nodes = np.tile(self.roots, len(rows))
        walking = np.arange(len(nodes))
        while len(walking := walking[self.feature[nodes[walking]] >= 0]):
            node = nodes[walking]
            at, subset = (walking // len(self.roots), self.feature[node]), self.subset[node]
            left = np.where(
                subset < 0, cells[at] < self.cut[node], members[np.where(subset < 0, -1, subset + cells[at])]
            )
            nodes[walking] = np.where(
                np.where(blank[at], self.missing_left[node], left), self.left[node], self.right[node]
            )
        return self.base + self.values[nodes].reshape(len(rows), len(self.roots), -1).sum(axis=1)


@dataclass(frozen=True)
class Term:
    """What one feature adds to each sum. Within a cell it is monotone, and a straight line if `affine`."""

    edges: np.ndarray
    function: Callable[[np.ndarray], np.ndarray]  # values, NaN included, to (values, sums)
    affine: bool


@dataclass(frozen=True)
class Additive:
    """A linear model or a scorecard: one term for each feature."""

    terms: list[Term]
    base: np.ndarray  # (sums,)
    link: Link

    def sums(self, rows: np.ndarray) -> np.ndarray:
        return self.base + sum(term.function(values) for term, values in zip(self.terms, rows.T, strict=True))
