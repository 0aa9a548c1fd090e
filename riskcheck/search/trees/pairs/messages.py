"""A bound on the tables that is a sum over features.

**The bound.** Give each end of a table a *message*, with a number for each bin, such that in the box

    table[i, j] ≤ m[i] + n[j].

Then a point's sum is at most Σ over features of (the value of its option + the messages to that option's bin).
Whatever m is, n[j] = max over i of (table[i, j] − m[i]) makes this hold, and that is the last step here.

**Choosing m** affects only the bound's strength. A bin's *belief* is the most that one of its options is worth to the
knapsack, messages included. With a and b the beliefs at the two ends, less this table's own messages,

    m[i] = (max over j of (table[i, j] + b[j]) − a[i]) / 2

is the best choice while all else stays (Globerson and Jaakkola, 2007, "Fixing Max-Product: Convergent Message Passing
Algorithms for MAP LP-Relaxations"). Each box makes one such pass, and goes on from the messages of the last box.
"""

import numpy as np
from numpy import inf

from riskcheck.search.compiled import add, inlined, kernel, merged
from riskcheck.search.trees.knapsack import worth
from riskcheck.search.trees.layout import Workspace, open_choices
from riskcheck.search.trees.pairs.boxes import is_live
from riskcheck.search.trees.pairs.tables import Scratch, Tables


@merged
def bound_options(work: Workspace, tables: Tables, scratch: Scratch, depth: int) -> float:
    """Sets each option's gain over its feature's cheapest. Returns the bound at the cheapest point."""
    ranges = scratch.ranges[depth]
    _believe(work, scratch, depth)
    _add_messages(tables, scratch, ranges)
    for pair in range(len(tables.pairs)):
        if is_live(tables, ranges, pair):
            work.task[0].work += 10 + _pass_messages(tables, scratch, ranges, pair) // 16

    for feature, bins in enumerate(ranges):
        scratch.beliefs[feature, bins.low : bins.high] = 0.0
    _add_messages(tables, scratch, ranges)
    bound = 0.0
    for choice in open_choices(work, depth):
        received = scratch.beliefs[choice.feature]
        cheapest = work.options[choice.cheapest]
        own = cheapest.value + received[cheapest.bin]
        for option in work.options[choice.options : choice.options_end]:
            option.gain = option.value + received[option.bin] - own
        bound += own
    return bound


@inlined
def _believe(work: Workspace, scratch: Scratch, depth: int) -> None:
    """The beliefs without messages, at the multipliers of the parent. A bin with no option has -inf."""
    parent = work.boxes[depth - 1]
    for choice in open_choices(work, depth):
        bins = scratch.ranges[depth, choice.feature]
        if bins.paired:
            beliefs = scratch.beliefs[choice.feature]
            beliefs[bins.low : bins.high] = -inf
            for at in range(choice.options, choice.options_end):
                option = work.options[at]
                beliefs[option.bin] = max(beliefs[option.bin], worth(option.value, work.options, at, choice, parent))


@kernel
def _add_messages(tables: Tables, scratch: Scratch, ranges: np.ndarray) -> None:
    for pair, features in enumerate(tables.pairs):
        if is_live(tables, ranges, pair):
            for end, feature in enumerate(features):
                bins = slice(ranges[feature].low, ranges[feature].high)
                add(scratch.messages[pair, end, bins], scratch.beliefs[feature, bins])


@kernel
def _pass_messages(tables: Tables, scratch: Scratch, ranges: np.ndarray, pair: int) -> int:
    """Renews one table's messages, and the beliefs that hold them. Returns the entries that it may have read."""
    first = tables.pairs[pair, 0]
    second = tables.pairs[pair, 1]
    rows = slice(ranges[first].low, ranges[first].high)
    columns = slice(ranges[second].low, ranges[second].high)
    a = scratch.beliefs[first, rows]
    b = scratch.beliefs[second, columns]
    m = scratch.messages[pair, 0, rows]
    n = scratch.messages[pair, 1, columns]
    _withdraw(m, a)
    _withdraw(n, b)
    m[:] = -inf
    for j in range(len(b)):
        if b[j] > -inf:
            _raise_to(m, tables.entries[pair, 0, columns.start + j, rows], b[j])
    n[:] = -inf
    for i in range(len(a)):
        if a[i] > -inf:
            m[i] = (m[i] - a[i]) / 2
            _raise_to(n, tables.entries[pair, 1, rows.start + i, columns], -m[i])
    add(m, a)
    add(n, b)
    return 2 * len(a) * len(b)


@inlined
def _withdraw(message: np.ndarray, beliefs: np.ndarray) -> None:
    """The best belief is left at 0. Only differences matter, and so messages cannot drift to where they round badly."""
    best = -inf
    for at in range(len(beliefs)):
        beliefs[at] -= message[at]
        best = max(best, beliefs[at])
    for at in range(len(beliefs)):
        beliefs[at] -= best


@inlined
def _raise_to(highest: np.ndarray, entries: np.ndarray, shift: float) -> None:
    for at in range(len(highest)):
        entry = entries[at] + shift
        highest[at] = entry if entry > highest[at] else highest[at]
