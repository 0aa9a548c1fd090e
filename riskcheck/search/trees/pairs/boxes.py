"""From a box to one side of it. Every feature has a choice in every box, and its options are in order of price.

An option's `value` is what it adds whatever the other features do. At first that is its term. Once a feature's options
all lie in one bin, each of its tables depends on the other feature alone, and is *folded* into that one's values.

An option is *dominated* if a cheaper one has no less value and no table tells the two apart. Wherever it makes the sum
great enough, so does the cheaper one, so it is dropped.
"""

from typing import Any

import numpy as np
from numpy import inf

from riskcheck.search.compiled import combined, inlined, kernel, merged
from riskcheck.search.trees.layout import Workspace, open_choices
from riskcheck.search.trees.pairs.tables import Scratch, Tables


@kernel
def value_options(work: Workspace, tables: Tables) -> None:
    """Readies the options of box 0, which are listed in order of cell."""
    options = work.options
    spare = options[work.boxes[0].options_end :]
    for choice in open_choices(work, 0):
        own = options[choice.options : choice.options_end]
        for option in own:
            place = min(option.cell, tables.terms.shape[1] - 1)
            option.value = tables.terms[choice.feature, place]
            option.bin = tables.bins[choice.feature, place]
        _sort_by_price(own, spare)


@kernel
def _sort_by_price(options: np.ndarray, spare: np.ndarray) -> None:
    """Prices mostly fall and then rise, so taking the dearer end each time leaves little for an insertion sort."""
    for at in range(len(options)):
        spare[at] = options[at]
    left = 0
    right = len(options) - 1
    for place in range(len(options) - 1, -1, -1):
        from_left = spare[left].price > spare[right].price
        option = spare[left if from_left else right]
        left += from_left
        right -= not from_left
        at = place
        while at + 1 < len(options) and options[at + 1].price < option.price:
            options[at] = options[at + 1]
            at += 1
        options[at] = option


@merged
def narrow(work: Workspace, tables: Tables, scratch: Scratch, depth: int, limit: float) -> bool:
    """Makes box `depth` from its parent's side under way. False if no legal point there is cheaper than `limit`."""
    if not (_find_cheapest(work, depth) and work.boxes[depth].price < limit):
        return False
    _copy_affordable(work, scratch, depth, limit)
    _fold_tables(work, tables, scratch, depth)
    _drop_dominated(work, scratch, depth)
    return True


@inlined
def is_live(tables: Tables, ranges: np.ndarray, pair: int) -> bool:
    """Whether a table is not yet folded, in the box with these ranges."""
    return _is_wide(ranges[tables.pairs[pair, 0]]) and _is_wide(ranges[tables.pairs[pair, 1]])


@inlined
def _is_wide(bins: Any) -> bool:
    return bins.high - bins.low > 1


@inlined
def _is_left(option: Any, choice: Any, parent: Any) -> bool:
    """Whether an option of the parent is left on its side under way."""
    return not option.dropped and (choice.feature != parent.feature or option.side == parent.side)


@inlined
def _find_cheapest(work: Workspace, depth: int) -> bool:
    """Gives the box its choices, which still point at the parent's options. False if the box is empty."""
    parent = work.boxes[depth - 1]
    box = work.boxes[depth]
    box.choices = box.choices_end = parent.choices_end
    box.multiplier = parent.multiplier
    box.price = 0.0
    box.spare = work.task[0].max_fields
    for old in open_choices(work, depth - 1):
        cheapest = old.options
        while cheapest < old.options_end and not _is_left(work.options[cheapest], old, parent):
            cheapest += 1
        if cheapest == old.options_end:
            return False
        paid = work.options[cheapest].price
        work.choices[box.choices_end] = old
        work.choices[box.choices_end].cheapest = cheapest
        work.choices[box.choices_end].untouched = old.counts and paid == 0
        box.choices_end += 1
        box.price = combined(work.task[0].additive, box.price, paid)
        box.spare -= old.counts and paid > 0
    return box.spare >= 0


@inlined
def _copy_affordable(work: Workspace, scratch: Scratch, depth: int, limit: float) -> None:
    parent = work.boxes[depth - 1]
    box = work.boxes[depth]
    options = work.options
    end = parent.options_end
    for choice in open_choices(work, depth):
        others = box.price - options[choice.cheapest].price if work.task[0].additive else 0.0
        last = choice.cheapest + 1 if choice.untouched and not box.spare else choice.options_end
        choice.options = end
        low = high = options[choice.cheapest].bin
        for rank, option in enumerate(options[choice.cheapest : last]):
            if rank and others + option.price >= limit:
                break
            if _is_left(option, choice, parent):
                options[np.uint32(end)] = option
                low = min(low, option.bin)
                high = max(high, option.bin)
                end += 1
        choice.options_end = end
        bins = scratch.ranges[depth, choice.feature]
        bins.low = low
        bins.high = high + 1
        bins.paired = False
    work.task[0].work += end - parent.options_end + 2 * (box.choices_end - box.choices)


@inlined
def _fold_tables(work: Workspace, tables: Tables, scratch: Scratch, depth: int) -> None:
    ranges = scratch.ranges[depth]
    for pair, features in enumerate(tables.pairs):
        if is_live(tables, ranges, pair):
            ranges[features[0]].paired = ranges[features[1]].paired = True
        elif is_live(tables, scratch.ranges[depth - 1], pair):
            end = np.int64(_is_wide(ranges[features[1]]))
            row = tables.entries[pair, end, ranges[features[1 - end]].low]
            choice = open_choices(work, depth)[features[end]]
            for option in work.options[choice.options : choice.options_end]:
                option.value += row[option.bin]


@inlined
def _drop_dominated(work: Workspace, scratch: Scratch, depth: int) -> None:
    options = work.options
    leaders = scratch.tally  # the greatest value so far in each bin; or, where bins do not matter, in the lowest
    end = work.boxes[depth - 1].options_end
    for choice in open_choices(work, depth):
        bins = scratch.ranges[depth, choice.feature]
        leaders[bins.low : bins.high] = -inf
        start = end
        for option in options[choice.options : choice.options_end]:
            group = option.bin if bins.paired else np.uint16(bins.low)
            if option.value > leaders[group]:
                leaders[group] = option.value
                options[np.uint32(end)] = option
                end += 1
        choice.options = choice.cheapest = choice.picked = start
        choice.options_end = end
    work.boxes[depth].options_end = end
