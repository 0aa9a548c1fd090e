"""Flips among the knapsack's picks. No bound rests on this search."""

from typing import Any

from numpy import inf

from riskcheck.search.compiled import combined, merged
from riskcheck.search.trees.flips import SAME_PRICE, Found, keep_flip
from riskcheck.search.trees.knapsack import pick_options
from riskcheck.search.trees.layout import Workspace, open_choices
from riskcheck.search.trees.pairs.boxes import is_live
from riskcheck.search.trees.pairs.tables import Scratch, Tables

# For speed only.
STEPS = 8


@merged
def try_picks(
    work: Workspace, tables: Tables, scratch: Scratch, depth: int, line: Any, found: Found
) -> tuple[float, float]:
    """Returns the sum and the price of the picked options, and keeps them if they are the cheapest sure flip."""
    task = work.task[0]
    options = work.options
    choices = open_choices(work, depth)
    total = price = 0.0
    for choice in choices:
        total += options[choice.picked].value
        price = combined(task.additive, price, options[choice.picked].price)
        work.point[choice.feature] = options[choice.picked].cell
    for pair, features in enumerate(tables.pairs):
        if is_live(tables, scratch.ranges[depth], pair):
            row = options[choices[features[0]].picked].bin
            column = options[choices[features[1]].picked].bin
            total += tables.entries[pair, 1, row, column]
    if total > line.enough and price < task.best * SAME_PRICE:
        keep_flip(work, found, price)
    return total, price


@merged
def cheapen(work: Workspace, tables: Tables, scratch: Scratch, depth: int, line: Any, found: Found, low: float) -> None:
    """Closes in on the boundary, from picks that flip and from the cheapest point, whose sum is `low`."""
    low_price = work.boxes[depth].price
    high, high_price = try_picks(work, tables, scratch, depth, line, found)
    additive = work.task[0].additive
    for _ in range(STEPS):
        multiplier = (high - low) / (high_price - low_price) if additive else 0.0
        cap = inf if additive else (low_price + high_price) / 2
        pick_options(work, depth, multiplier, cap)
        total, price = try_picks(work, tables, scratch, depth, line, found)
        if not low_price < price < high_price:
            return
        if total > line.enough:
            high, high_price = total, price
        else:
            low, low_price = total, price
