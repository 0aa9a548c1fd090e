"""Tables of scores, indexed by bin numbers, as trees."""

from collections.abc import Callable, Sequence

import numpy as np

from riskcheck.models.preprocessing.trees import Trees, rounding
from riskcheck.models.structure import Link


def table_trees(
    tables: Sequence[np.ndarray], columns: Sequence[Sequence[int]], base: np.ndarray, link: Callable[[int, float], Link]
) -> Trees:
    """A table has an axis for each of its `columns`, and a last one for the sums. It adds the entry at their values."""
    trees = [_tree(table, own) for table, own in zip(tables, columns, strict=True)]
    sizes = np.array([len(left) for _, left, _, _ in trees])
    column, left, threshold, values = (np.concatenate(part) for part in zip(*trees, strict=True))
    error = 2 * rounding(sizes, values, base, np.float64) + 1e-12
    return Trees(
        sizes, column, left, left + 1, threshold, np.zeros(len(left), bool), values, base, link(len(base), error)
    )


def _tree(table: np.ndarray, columns: Sequence[int]) -> tuple[np.ndarray, ...]:
    """Halves the longest side of each block of the table until one entry is left, a level of the tree at a time."""
    table, starts = _without_repeats(table)
    low = np.zeros((1, len(columns)), int)
    high = np.array([table.shape[:-1]])
    levels = []
    count = 0
    while len(low):
        count += len(low)
        axis = (high - low).argmax(axis=1)
        on_axis = np.arange(len(columns)) == axis[:, None]
        middle = (low + high)[on_axis] // 2
        inner = (high - low)[on_axis] > 1
        left = np.where(inner, count + 2 * (np.cumsum(inner) - 1), -1)
        values = np.where(inner[:, None], 0.0, table[tuple(low.T)])
        levels.append((np.array(columns)[axis], left, starts[axis, middle] - 0.5, values))
        cut = middle[:, None]
        low, high = (
            np.stack(sides, axis=1)[inner].reshape(-1, len(columns))
            for sides in ((low, np.where(on_axis, cut, low)), (np.where(on_axis, cut, high), high))
        )
    return tuple(np.concatenate(part) for part in zip(*levels, strict=True))


def _without_repeats(table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The table with each run of equal slices as one, and for each axis the bin at which each run starts."""
    starts = np.zeros((table.ndim - 1, max(table.shape[:-1])), int)
    for axis in range(table.ndim - 1):
        slices = np.moveaxis(table, axis, 0).reshape(table.shape[axis], -1)
        kept = np.flatnonzero(np.append(True, (slices[1:] != slices[:-1]).any(axis=1)))
        starts[axis, : len(kept)] = kept
        table = table.take(kept, axis)
    return table, starts
