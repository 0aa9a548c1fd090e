"""Coordinates in which a gradient search can take an edit's norm for its cost, whichever way the suite states that."""

import numpy as np

from riskcheck.problem import Problem

FREE_SHARE = 0.02  # of the budget: what a search takes the whole range of a feature to cost, if distance is free


def search_units(problem: Problem) -> np.ndarray:
    """`Cost.units_at` the rows, but a feature whose distance is free gets a small price for it."""
    space = problem.space
    spans = np.array([feature.high - feature.low for feature in space.features])
    spans = np.where(np.isfinite(spans) & (spans > 0), spans, space.scales)
    is_free = space.cost.lumpy & (space.cost.rates(problem.rows) == 0)
    return np.where(is_free, FREE_SHARE * problem.max_cost / spans, space.cost.units_at(problem.rows))
