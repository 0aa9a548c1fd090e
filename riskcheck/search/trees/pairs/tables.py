"""Trees of one or two features, as tables.

    sum(x) = base + Σ over features f of term_f[cell of x_f] + Σ over pairs (f, g) of table[bin of x_f, bin of x_g]

A *bin* is a run of one feature's cells that no pair tells apart. The gap is the last cell, and has a bin of its own.
"""

from typing import NamedTuple

import numpy as np

from riskcheck.models.structure import Ensemble
from riskcheck.search.compiled import entry_point
from riskcheck.search.trees.boxes import side_of
from riskcheck.search.trees.layout import GAP, MOST_DEPTH, Layout, record

# For speed and memory only: beyond either, the trees are searched as trees.
MOST_ENTRIES = 2**24
ENTRIES_A_LEAF = 16

# The bins of one feature that a box's options lie within. It is `paired` while a table of it is not yet folded.
BINS = record(low="i4", high="i4", paired="?")


class Tables(NamedTuple):
    terms: np.ndarray  # (features, cells)
    bins: np.ndarray  # (features, cells)
    pairs: np.ndarray  # (pairs, 2): the feature at each end
    entries: np.ndarray  # (pairs, 2, bins, bins): for each end, the table with that end's bins along its rows

    def times(self, weight: float) -> "Tables":
        return self._replace(terms=weight * self.terms, entries=weight * self.entries)

    def scratch(self) -> "Scratch":
        features = len(self.terms)
        bins = self.entries.shape[-1]
        ranges = np.zeros((MOST_DEPTH, features), BINS)
        ranges[0] = 0, bins, True
        return Scratch(ranges, np.zeros(self.entries.shape[:-1]), np.zeros((features, bins)), np.zeros(bins))


class Scratch(NamedTuple):
    """What one thread needs besides its `Workspace`."""

    ranges: np.ndarray  # (boxes, features)
    messages: np.ndarray  # (pairs, 2, bins)
    beliefs: np.ndarray  # (features, bins)
    tally: np.ndarray  # (bins,)


def tables_of(layout: Layout) -> Tables | None:
    """None if the trees are no such tables, or if those would be far larger than the trees."""
    ensemble = layout.ensemble
    if len(ensemble.base) > 1 or (ends := _features_of_trees(layout)) is None:
        return None
    first, second = ends
    is_pair = first < second
    cells = [np.append(np.arange(len(edges) + 1), GAP) for edges in ensemble.edges]
    starts = _bin_starts(ensemble, is_pair[layout.tree_of_node])
    pairs = np.unique(ends.T[is_pair], axis=0)
    cell_counts = np.array([len(own) for own in cells])
    bin_counts = np.array([len(own) for own in starts])
    sizes = np.where(is_pair, bin_counts[first] * bin_counts[second], cell_counts[first])
    padded = len(cells) * cell_counts.max() + 2 * len(pairs) * bin_counts.max() ** 2
    if sizes.sum() > ENTRIES_A_LEAF * len(layout.values) or padded > MOST_ENTRIES:
        return None

    members = np.array(ensemble.members, bool)

    def table(trees: np.ndarray, feature: int, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        roots = layout.links[np.flatnonzero(trees)]
        return _tabulate(roots, layout.links, layout.tests, members, layout.values, feature, rows, columns)

    terms = np.zeros((len(cells), cell_counts.max()))
    bins = np.zeros(terms.shape, np.int16)
    for feature, own in enumerate(cells):
        places = np.minimum(own, terms.shape[1] - 1)
        terms[feature, places] = table(~is_pair & (first == feature), feature, own, own[:1])[:, 0]
        bins[feature, places] = np.searchsorted(starts[feature], own, side="right") - 1
    entries = np.zeros((len(pairs), 2, bin_counts.max(), bin_counts.max()))
    for both, (one, other) in zip(entries, pairs.tolist(), strict=True):
        filled = table((first == one) & (second == other), one, starts[one], starts[other])
        both[1, : bin_counts[one], : bin_counts[other]] = filled
        both[0] = both[1].T
    return Tables(terms, bins, pairs, entries)


def _features_of_trees(layout: Layout) -> np.ndarray | None:
    """(2, trees): the lowest and the highest feature that each reads. None if one reads a third."""
    ensemble = layout.ensemble
    inner = ensemble.feature >= 0
    tree = layout.tree_of_node[inner]
    feature = ensemble.feature[inner]
    ends = np.tile(ensemble.feature[ensemble.roots].clip(min=0), (2, 1))
    np.minimum.at(ends[0], tree, feature)
    np.maximum.at(ends[1], tree, feature)
    return ends if (feature == ends[:, tree]).any(axis=0).all() else None


def _bin_starts(ensemble: Ensemble, in_pair: np.ndarray) -> list[np.ndarray]:
    """Each feature's cells at which a bin begins. `in_pair` marks the nodes of the trees that read two features."""
    starts = []
    for feature, edges in enumerate(ensemble.edges):
        splits = np.flatnonzero(in_pair & (ensemble.feature == feature))
        cuts = np.arange(len(edges) + 1) if (ensemble.subset[splits] >= 0).any() else ensemble.cut[splits]
        starts.append(np.union1d(cuts[cuts <= len(edges)], [0, GAP]))
    return starts


@entry_point
def _tabulate(
    roots: np.ndarray,
    links: np.ndarray,
    tests: np.ndarray,
    members: np.ndarray,
    values: np.ndarray,
    feature: int,
    rows: np.ndarray,
    columns: np.ndarray,
) -> np.ndarray:
    """What some trees add where the cell of `feature` is one of `rows`, and that of any other is one of `columns`."""
    table = np.zeros((len(rows), len(columns)))
    for root in roots:
        for row in range(len(rows)):
            for column in range(len(columns)):
                node = root
                while node >= 0:
                    test = tests[links[node]]
                    cell = rows[row] if test.feature == feature else columns[column]
                    node = links[node + 1 + side_of(test, cell, members)]
                table[row, column] += values[~node, 0]
    return table
