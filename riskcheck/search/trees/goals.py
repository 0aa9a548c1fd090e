"""The conditions of a flip, as the compiled search reads them."""

import numpy as np

from riskcheck.search.conditions import Conditions
from riskcheck.search.trees.flips import LINE, WAY, Goal


def goal_of(ways: list[Conditions], columns: int) -> Goal:
    """Columns beyond those that the conditions weigh get no weight."""
    weights = np.concatenate([way.weights for way in ways])
    weights = np.pad(weights, ((0, 0), (0, columns - weights.shape[1])))
    lines, table = np.zeros(len(weights), LINE), np.zeros(len(ways), WAY)
    lines["needed"] = np.concatenate([way.needed for way in ways])
    lines["enough"] = np.concatenate([way.enough for way in ways])
    sizes = [len(way.weights) for way in ways]
    for entry, way, end in zip(table, ways, np.cumsum(sizes), strict=True):
        entry["start"], entry["end"] = end - len(way.weights), end
        for name in ("terms", "side", "needed", "enough") if way.curve else ():
            entry[name] = getattr(way.curve, name)
    return Goal(table, lines, weights, weights.copy())
