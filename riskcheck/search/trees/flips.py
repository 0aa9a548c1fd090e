"""Whether sums make a flip, and the flips found for one row."""

from typing import NamedTuple

import numpy as np
from numpy import inf

from riskcheck.search.trees.compiling import kernel
from riskcheck.search.trees.layout import Workspace, record

# `Conditions`, flattened. A way holds the lines `start`..`end`; its curve has no `terms` if there is none.
WAY = record(side="f8", needed="f8", enough="f8", start="i8", end="i8", terms="i8")
LINE = record(needed="f8", enough="f8")


class Goal(NamedTuple):
    ways: np.ndarray
    lines: np.ndarray
    hopeful: np.ndarray  # (lines, sums): the weights to hold against `needed`
    wary: np.ndarray  # and those to hold against `enough`


class Found(NamedTuple):
    """Entry 0 is the cheapest sure flip. The rest are points that only the model itself can judge."""

    points: np.ndarray  # (entries, features), in cells
    prices: np.ndarray  # inf where unused


@kernel
def dot(weights: np.ndarray, sums: np.ndarray) -> float:
    total = 0.0
    for column in range(len(weights)):
        total += weights[column] * sums[column]
    return total


@kernel
def curve(scores: np.ndarray, terms: int, side: float) -> float:
    top, total = -inf, 0.0
    for term in range(terms):
        top = max(top, side * scores[term])
    for term in range(terms):
        total += np.exp(side * scores[term] - top)
    return side * (top + np.log(total))


@kernel
def lead(goal: Goal, number: int, sums: np.ndarray, scores: np.ndarray, surely: bool) -> float:
    """The least margin by which the sums meet the conditions of a way; or minus the total that they lack."""
    way, least, lacking = goal.ways[number], inf, 0.0
    for line in range(way.start, way.end):
        score = scores[line - way.start] = dot(goal.wary[line] if surely else goal.hopeful[line], sums)
        margin = score - (goal.lines[line].enough if surely else goal.lines[line].needed)
        least, lacking = min(least, margin), lacking + min(margin, 0.0)
    if way.terms:
        margin = curve(scores, way.terms, way.side) - (way.enough if surely else way.needed)
        least, lacking = min(least, margin), lacking + min(margin, 0.0)
    return lacking if lacking < 0 else least


@kernel
def keep_flip(work: Workspace, found: Found, price: float) -> None:
    state = work.state[0]
    state.best = found.prices[0] = price
    for feature in range(len(work.point)):
        found.points[0, feature] = work.point[feature]
    if price <= state.budget and state.work_to_budget < 0:
        state.work_to_budget = state.work


@kernel
def keep_doubt(work: Workspace, found: Found, price: float) -> None:
    """Keeps the cheapest ones. No bound may pass one that is let go."""
    state, dearest = work.state[0], 1
    for entry in range(1, len(found.prices)):
        same = abs(found.prices[entry] - price) <= 1e-12 * price
        for feature in range(len(work.point) if same else 0):
            same = same and found.points[entry, feature] == work.point[feature]
        if same:
            return
        if found.prices[entry] > found.prices[dearest]:
            dearest = entry
    state.unsettled = min(state.unsettled, max(price, found.prices[dearest]))
    if price < found.prices[dearest]:
        found.prices[dearest] = price
        for feature in range(len(work.point)):
            found.points[dearest, feature] = work.point[feature]
