"""Whether sums make a flip, and the flips found for one row."""

from typing import Any, NamedTuple

import numpy as np
from numpy import inf

from riskcheck.search.compiled import copy, kernel, merged
from riskcheck.search.stairs import least_total, most_total
from riskcheck.search.trees.layout import Workspace, record

# A proof is exact only to this share of a price.
SAME_PRICE = 1 - 1e-12  # a flip must be cheaper than this share of the best to be worth finding

# `Conditions`, flattened. A way holds the lines `start`..`end`; its curve has no `terms` if there is none.
# A blend has one way, with a line for each member, and its `Stairs` in place of a curve.
WAY = record(side="f8", needed="f8", enough="f8", error="f8", start="i8", end="i8", terms="i8")
LINE = record(needed="f8", enough="f8")


class Target(NamedTuple):
    ways: np.ndarray
    lines: np.ndarray
    hopeful: np.ndarray  # (lines, sums): the weights to hold against `needed`
    wary: np.ndarray  # and those to hold against `enough`
    columns: np.ndarray  # (lines, few): these include every sum that a line gives any weight
    stairs: np.ndarray  # (members, stairs); empty unless the model is a blend


class Found(NamedTuple):
    """Entry 0 is the cheapest sure flip. The rest are doubtful: only the model itself can judge them."""

    points: np.ndarray  # (entries, features), in cells
    prices: np.ndarray  # inf where unused


@kernel
def curve(scores: np.ndarray, terms: int, side: float) -> float:
    """`side * logsumexp(side * scores[:terms])`, as in `Curve`."""
    top = -inf
    total = 0.0
    for term in range(terms):
        top = max(top, side * scores[term])
    for term in range(terms):
        total += np.exp(side * scores[term] - top)
    return side * (top + np.log(total))


@kernel
def _score(weights: np.ndarray, columns: np.ndarray, line: int, sums: np.ndarray) -> float:
    score = 0.0
    for at in range(columns.shape[1]):
        score += weights[line, columns[line, at]] * sums[columns[line, at]]
    return score


@kernel
def deficit_of(target: Target, line: int, sums: np.ndarray) -> float:
    """Finite, even for a line that nothing meets."""
    return min(target.lines[line].needed - _score(target.hopeful, target.columns, line, sums), 1e300)


@kernel
def neediest(target: Target, number: int, sums: np.ndarray, below: float) -> int:
    """The line of a way with the greatest deficit that is `below` this; -1 if there is none."""
    chosen = -1
    greatest = -inf
    for line in range(target.ways[number].start, target.ways[number].end):
        deficit = deficit_of(target, line, sums)
        if greatest <= deficit < below:
            chosen = line
            greatest = deficit
    return chosen


@merged
def take_up(work: Workspace, target: Target, number: int) -> None:
    """Notes which sums a way reads."""
    way = target.ways[number]
    work.read[:] = 0.0
    for line in range(way.start, way.end):
        for column, weight in enumerate(target.hopeful[line]):
            if weight:
                work.read[column] = 1.0


@kernel
def may_flip(target: Target, number: int, sums: np.ndarray, scores: np.ndarray) -> bool:
    way = target.ways[number]
    for line in range(way.start, way.end):
        scores[line - way.start] = _score(target.hopeful, target.columns, line, sums)
        if scores[line - way.start] < target.lines[line].needed:
            return False
    if len(target.stairs):
        return most_total(target.stairs, scores, way.error) >= way.needed
    return not way.terms or curve(scores, way.terms, way.side) >= way.needed


@kernel
def sure_lead(target: Target, number: int, sums: np.ndarray, scores: np.ndarray) -> float:
    """The least margin by which the sums are enough for a way; or minus the total that they lack."""
    way = target.ways[number]
    least = inf
    lacking = 0.0
    for line in range(way.start, way.end):
        scores[line - way.start] = _score(target.wary, target.columns, line, sums)
        margin = scores[line - way.start] - target.lines[line].enough
        least = min(least, margin)
        lacking += min(margin, 0.0)
    if len(target.stairs):
        return least_total(target.stairs, scores, way.error) - way.enough
    if way.terms:
        margin = curve(scores, way.terms, way.side) - way.enough
        least = min(least, margin)
        lacking += min(margin, 0.0)
    return lacking if lacking < 0 else least


@kernel
def is_decided(task: Any) -> bool:
    return task.best < task.budget or task.floor >= task.budget


@kernel
def is_done(task: Any) -> bool:
    return task.floor >= task.best * SAME_PRICE or (task.budget_only and is_decided(task))


@merged
def keep_flip(work: Workspace, found: Found, price: float) -> None:
    task = work.task[0]
    if price < task.budget and not found.prices[0] < task.budget:
        task.work_to_budget = task.work
    task.best = found.prices[0] = price
    copy(work.point, found.points[0])


@kernel
def keep_doubt(work: Workspace, found: Found, price: float) -> None:
    """Keeps the cheapest ones. No bound may pass one that is let go."""
    task = work.task[0]
    dearest = 1
    for entry in range(1, len(found.prices)):
        if abs(found.prices[entry] - price) <= 1e-12 * price and _equal(found.points[entry], work.point):
            return
        if found.prices[entry] > found.prices[dearest]:
            dearest = entry
    task.unsettled = min(task.unsettled, max(price, found.prices[dearest]))
    if price < found.prices[dearest]:
        found.prices[dearest] = price
        copy(work.point, found.points[dearest])


@kernel
def _equal(a: np.ndarray, b: np.ndarray) -> bool:
    for at in range(len(a)):  # noqa: SIM110 (numba has no generators)
        if a[at] != b[at]:
            return False
    return True
