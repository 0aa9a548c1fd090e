"""The order among leaves that keeps a model monotone.

A saved model often does not say which constraints it was trained under, so they are read off the trees: a column is
monotone if no tree ever falls as it grows, or none ever rises. Two leaves bear on that if they lie on either side of a
split on the column, and some row can pass from one to the other by a change in that column alone.
"""

from collections.abc import Iterator
from functools import cache

import numpy as np

from riskcheck.hardening.trees.kernels import Nodes
from riskcheck.models.preprocessing.trees import CODES

GAP = 1  # a set of one column's values is a mask with a bit for each cell, and this bit for a gap
ANYTHING = -1


def ordered_pairs(nodes: Nodes, inner: np.ndarray, values: np.ndarray) -> np.ndarray:
    """(pairs, 2): slots of which the second may not fall below the first. `inner` are the splits of these trees."""
    numeric = inner[~np.isnan(nodes.threshold[inner])]
    neighbours = _Neighbours(nodes, numeric)
    found = [np.empty((0, 2), int)]
    for column in np.unique(nodes.column[numeric]):
        directions = {1, -1}
        pairs = []
        # The last splits are the deepest, where a contradiction is quickest to find.
        for left, right, by_values in neighbours.across(numeric[nodes.column[numeric] == column][::-1]):
            pairs.append((left, right))
            if by_values:  # a library may let a row with a gap elsewhere break the constraint
                directions.discard(-np.sign(values[right] - values[left]))
            if not directions:
                break
        for direction in directions:
            own = np.array(pairs).reshape(-1, 2)[:, ::direction]
            found.append(own[values[own[:, 0]] <= values[own[:, 1]]])
    return np.unique(np.concatenate(found), axis=0)


class _Neighbours:
    def __init__(self, nodes: Nodes, numeric: np.ndarray) -> None:
        self.nodes = nodes
        self.cuts = cache(lambda column: np.unique(nodes.threshold[numeric[nodes.column[numeric] == column]]))
        self.codes = np.unique(nodes.listed % CODES)
        self.going_left = cache(self._going_left)

    def across(self, splits: np.ndarray) -> Iterator[tuple[int, int, bool]]:
        """The slots of neighbouring leaves, and whether a row without gaps can pass between them."""
        nodes = self.nodes
        for split in splits:
            pending: list[tuple[list[int], dict[int, int]]] = [([nodes.left[split], nodes.right[split]], {})]
            while pending:
                pair, possible = pending.pop()
                side = int(nodes.left[pair[0]] < 0)
                if nodes.left[node := pair[side]] < 0:
                    yield nodes.slot[pair[0]], nodes.slot[pair[1]], GAP not in possible.values()
                    continue
                column = nodes.column[node]
                left = self.going_left(node)
                for child, cells in ((nodes.left[node], left), (nodes.right[node], ~left)):
                    onward = [child, pair[1]] if side == 0 else [pair[0], child]
                    if column == nodes.column[split]:
                        pending.append((onward, possible))
                    elif cells := cells & possible.get(column, ANYTHING):
                        pending.append((onward, possible | {column: cells}))

    def _going_left(self, node: int) -> int:
        nodes = self.nodes
        if np.isnan(threshold := nodes.threshold[node]):
            first, last = np.searchsorted(nodes.listed, np.array([node, node + 1]) * CODES)
            cells = sum(1 << cell for cell in np.searchsorted(self.codes, nodes.listed[first:last] % CODES).tolist())
        else:
            cells = (2 << int(np.searchsorted(self.cuts(nodes.column[node]), threshold))) - 1
        return cells << 1 | GAP * bool(nodes.missing_left[node])
