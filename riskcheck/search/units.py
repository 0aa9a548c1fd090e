"""Coordinates in which a gradient search can take an edit's norm for its cost, whichever way the suite states that."""

import numpy as np

from riskcheck.problem import Problem

FREE_SHARE = 0.02  # of the budget: what a search takes the whole range of a feature to cost, if distance is free


def search_units(problem: Problem) -> np.ndarray:
    """For each row and feature, the size of one encoded unit, without fixed parts and tolls. It is never 0."""
    space = problem.space
    rates = space.cost.rates(problem.rows)
    spans = np.array([feature.high - feature.low for feature in space.features])
    spans = np.where(np.isfinite(spans) & (spans > 0), spans, space.scales)
    without_rate = np.where(space.cost.lumpy, FREE_SHARE * problem.max_cost / spans, space.cost.units)
    return np.broadcast_to(np.where(rates > 0, rates, without_rate), problem.rows.shape)
