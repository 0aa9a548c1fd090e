"""How far real rows lie from one another: the yardstick for the size of an edit."""

import numpy as np

from riskcheck.space import Space

MOST_CANDIDATES = 2_000
MOST_COMPARISONS = 12_000_000


def neighbour_distances(space: Space, table: np.ndarray, positions: np.ndarray, seed: int) -> np.ndarray:
    """The plain and the weighted distance from each of a table's rows to its nearest other row.

    A large table is sampled on both sides, to keep the work bounded; rows left out get NaN.
    """
    random = np.random.default_rng(seed)
    pool = np.sort(random.permutation(len(table))[:MOST_CANDIDATES])
    asked = random.permutation(len(positions))[: max(MOST_COMPARISONS // (len(pool) * table.shape[1]), 25)]
    distances = np.full((2, len(positions)), np.nan)
    if len(pool) < 2:
        return distances
    candidates = np.asfortranarray(table[pool])
    for part in np.array_split(asked, -(-len(asked) // 25)):
        itself = positions[part, None] == pool
        for found, measure in zip(distances, (space.cost.moves, space.cost.sizes_before_tolls), strict=True):
            sizes = measure(table[positions[part], None], candidates)
            found[part] = np.where(itself, np.inf, space.cost.total(sizes)).min(axis=1)
    return distances
