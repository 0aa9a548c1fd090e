"""Models that an exact search can read, stated in encoded raw features.

A feature's `edges` cut it into cells: a value lies in cell `searchsorted(edges, value, side="right")`,
so each edge is the least float64 of its cell.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np


@dataclass(frozen=True)
class Link:
    """From a structure's sums to the model's probabilities, or to its score.

    `monotone`: one sum, and the second class's probability never falls as it grows.
    `softmax`, `shares`: a sum for each class; probabilities are their softmax, or are proportional to them.
    `ranks`: a sum for each class, and the largest is the likeliest; nothing is known of a cut-off.
    `blend`: a sum for each of several models of two classes, which `blend` combines.
    `score`: one sum, and one number in place of the probabilities. Between its `turns` it never falls, or never rises.
    """

    kind: Literal["monotone", "softmax", "shares", "ranks", "blend", "score"]
    probabilities: Callable[[np.ndarray], np.ndarray]
    error: float  # the most by which the library's rounding can move a sum
    blend: "Blend | None" = None
    turns: tuple[float, ...] = ()
    grain: float = 0.0  # if there is one, the library's sum is exactly a multiple of it, as whole points are
    blur: float = 0.0  # the most by which a probability rounds in the library, if `probabilities` does not repeat that

    def at_cuts(self, *cuts: float) -> "Link":
        """With the blur as part of the error: an error d in a probability p is one of d / (p (1 − p)) in log-odds."""
        spread = min((cut * (1 - cut) for cut in cuts if 0 < cut < 1), default=0.25)
        return replace(self, error=self.error + self.blur / max(spread, 1e-30), blur=0.0)


@dataclass(frozen=True)
class Blend:
    """total = Σ_k weights[k] · responses[k](sums[k]), where no weight is negative and no response ever falls."""

    weights: np.ndarray
    responses: list[Callable[[np.ndarray], np.ndarray]]
    bias: float  # added to the total
    outer: Link  # monotone: from there to the probabilities
    precision: float  # the share of each part of the total by which rounding can move it
    stairs: dict[float, np.ndarray] = field(default_factory=dict)  # its tables for either direction, once they are made

    def probabilities(self, sums: np.ndarray) -> np.ndarray:
        responses = [respond(own) for respond, own in zip(self.responses, sums.T, strict=True)]
        return self.outer.probabilities((self.bias + self.weights @ responses)[:, None])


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
    terms: "tuple[Term, ...]" = ()  # what each feature adds besides, if a blend has linear members too

    def sums(self, rows: np.ndarray) -> np.ndarray:
        """Walks every row down every tree at once, a level at a time."""
        cells = np.array([np.searchsorted(edges, rows[:, j], side="right") for j, edges in enumerate(self.edges)])
        cells = cells.ravel()
        blank = np.isnan(rows.T).ravel()
        leaves = np.repeat(self.roots, len(rows))  # tree by tree, so that neighbours read the same nodes
        walks = np.arange(len(leaves))
        node = leaves.astype(np.intp)
        row = np.tile(np.arange(len(rows)), len(self.roots))
        while len(node):
            if (ended := (feature := self.feature[node]) < 0).any():
                leaves[walks[ended]] = node[ended]
                going = np.flatnonzero(~ended)
                walks = walks[going]
                node = node[going]
                row = row[going]
                feature = feature[going]
            at = np.multiply(feature, len(rows), dtype=np.intp) + row
            left = cells[at] < self.cut[node]
            if len(self.members):
                named = np.flatnonzero(self.subset[node] >= 0)
                left[named] = self.members[self.subset[node[named]] + cells[at[named]]]
            if blank.any():
                gaps = np.flatnonzero(blank[at])
                left[gaps] = self.missing_left[node[gaps]]
            right = self.right[node].astype(np.intp)
            node = right + left * (self.left[node] - right)
        sums = self.base + self.values[leaves].reshape(len(self.roots), len(rows), -1).sum(axis=0)
        return sums + sum(term.function(rows[:, j]) for j, term in enumerate(self.terms))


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
