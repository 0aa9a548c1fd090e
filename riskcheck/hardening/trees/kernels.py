"""The compiled loops over leaves. A leaf is known here by its slot: its place among the values."""

from typing import NamedTuple

import numpy as np

from riskcheck.models.preprocessing.trees import CODES
from riskcheck.search.compiled import entry_point, inlined


class Nodes(NamedTuple):
    """`Trees` for one sum, with children counted from the first tree."""

    roots: np.ndarray
    column: np.ndarray
    left: np.ndarray  # -1 at a leaf
    right: np.ndarray
    threshold: np.ndarray
    missing_left: np.ndarray
    listed: np.ndarray  # sorted
    slot: np.ndarray


@inlined
def _is_listed(listed: np.ndarray, key: int) -> bool | np.bool_:
    at = np.searchsorted(listed, key)
    return at < len(listed) and listed[at] == key


@entry_point
def walk(
    nodes: Nodes, columns: np.ndarray, starts: np.ndarray, others: np.ndarray, own: np.ndarray, crossings: np.ndarray
) -> np.ndarray:
    """Finds each row's `own` leaves, and those that it can reach if each column may also take its other values.

    The others of row i and column c run from `starts[i * columns + c]`. `crossings` gets each own leaf beside a reached
    one, as far as it has room. Returns where each row's crossings start.
    """
    roots, column, left, right, threshold, missing_left, listed, slot = nodes
    firsts = np.zeros(len(columns) + 1, np.int64)
    stack = np.empty(len(left) + 1, np.int64)
    count = 0
    for row in range(len(columns)):
        for tree in range(len(roots)):
            node = roots[tree]
            depth = 0
            source = -1  # the first leaf that is met is the row's own
            while True:
                if left[node] < 0:
                    if source < 0:
                        source = own[row, tree] = slot[node]
                    elif slot[node] != source:
                        if count < len(crossings):
                            crossings[count, 0] = source
                            crossings[count, 1] = slot[node]
                        count += 1
                    if not depth:
                        break
                    depth -= 1
                    node = stack[depth]
                    continue
                cell = row * columns.shape[1] + column[node]
                own_left = False
                for at in range(starts[cell] - 1, starts[cell + 1]):
                    value = columns[row, column[node]] if at < starts[cell] else others[at]
                    if np.isnan(value):
                        goes_left = missing_left[node]
                    elif np.isnan(threshold[node]):
                        goes_left = -1 < value < CODES and _is_listed(listed, node * CODES + int(value))
                    else:
                        goes_left = value <= threshold[node]
                    if at < starts[cell]:
                        own_left = goes_left
                    elif goes_left != own_left:
                        stack[depth] = left[node] if goes_left else right[node]
                        depth += 1
                        break
                node = left[node] if own_left else right[node]
        firsts[row + 1] = count
    return firsts


@entry_point
def add_up(values: np.ndarray, own: np.ndarray) -> np.ndarray:
    sums = np.zeros(len(own))
    for row in range(len(own)):
        total = 0.0
        for tree in range(own.shape[1]):
            total += values[own[row, tree]]
        sums[row] = total
    return sums


@entry_point
def swings(values: np.ndarray, firsts: np.ndarray, crossings: np.ndarray) -> np.ndarray:
    """For each row, the total of its crossings that rise, and of those that fall."""
    totals = np.zeros((2, len(firsts) - 1))
    for row in range(len(firsts) - 1):
        net = 0.0
        size = 0.0
        for at in range(firsts[row], firsts[row + 1]):
            change = values[crossings[at, 1]] - values[crossings[at, 0]]
            net += change
            size += abs(change)
        totals[0, row] = (size + net) / 2
        totals[1, row] = (size - net) / 2
    return totals


@entry_point
def add_gradient(
    values: np.ndarray,
    own: np.ndarray,
    firsts: np.ndarray,
    crossings: np.ndarray,
    slopes: np.ndarray,
    rounding: float,
    gradient: np.ndarray,
) -> None:
    """`slopes` are by each row's sum, rise and fall. The corner at a change of zero is rounded over this width."""
    for row in range(len(own)):
        by_sum, by_rise, by_fall = slopes[0, row], slopes[1, row], slopes[2, row]
        for tree in range(own.shape[1]):
            gradient[own[row, tree]] += by_sum
        for at in range(firsts[row], firsts[row + 1]):
            source, target = crossings[at, 0], crossings[at, 1]
            rising = min(max((values[target] - values[source]) * (1 / rounding) + 0.5, 0.0), 1.0)
            slope = (by_rise + by_fall) * rising - by_fall
            gradient[target] += slope
            gradient[source] -= slope


@entry_point
def in_order(values: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """Values in which no pair falls: midway between the least such above these, and the greatest below."""
    above = values.copy()
    below = values.copy()
    settled = False
    while not settled:
        settled = True
        for at in range(len(pairs)):
            lower, upper = pairs[at, 0], pairs[at, 1]
            if above[upper] < above[lower] or below[lower] > below[upper]:
                above[upper] = max(above[upper], above[lower])
                below[lower] = min(below[lower], below[upper])
                settled = False
    return (above + below) / 2
