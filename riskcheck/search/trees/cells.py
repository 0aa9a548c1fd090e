"""Each row's options: the cheapest legal value in every cell of every feature.

No split tells two values of one cell apart. So any flip can be replaced, feature by feature, by one that is made of
options, costs no more and changes no more fields.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy import inf

from riskcheck.problem import Problem
from riskcheck.search.compiled import combined, inlined, kernel, price_of, size_of
from riskcheck.search.region import Region
from riskcheck.search.trees.layout import GAP, Workspace, record
from riskcheck.space import Space

# Even a free change has a size, so that a price of 0 means no change. Bounds rely on it being far below any tolerance.
LEAST_SIZE = 1e-18
DERIVED_RATE = 1e-30  # up to that size, so that a derived feature's nearer values come first

CELL = record(edge="f8", least="f8", greatest="f8")  # where it begins, and the values of the grid within it
# What one row may do with one feature: keep its `own` value, take one of the grid within `low`..`high`, or be blank.
# `fixed`, `rate` and `jump` say what that costs, as in `size_of`.
REACH = record(own="f8", low="f8", high="f8", fixed="f8", rate="f8", jump="f8", derived="?", keep="?", blank="?")


class Grid(NamedTuple):
    starts: np.ndarray  # (features + 1,): each feature's first cell
    cells: np.ndarray
    toll_starts: np.ndarray  # (features + 1,)
    tolls: np.ndarray  # for each level of the features that have them


def grid_of(space: Space, edges: list[np.ndarray]) -> Grid:
    runs = []
    for feature, own in zip(space.features, edges, strict=True):
        run = np.zeros(len(own) + 1, CELL)
        run["edge"] = run["least"] = np.append(-inf, own)
        run["greatest"] = np.append(np.nextafter(own, -inf), inf)
        if not feature.formula:
            run["least"] = feature.at_least(run["least"])
            run["greatest"] = feature.at_most(run["greatest"])
        runs.append(run)
    tolls = [np.array(feature.tariff.tolls, float) for feature in space.features]
    starts, toll_starts = (np.cumsum([0, *map(len, parts)]) for parts in (runs, tolls))
    return Grid(starts, np.concatenate(runs, dtype=CELL), toll_starts, np.concatenate(tolls))


def reach_of(problem: Problem, region: Region) -> np.ndarray:
    space = problem.space
    rows = problem.rows
    derived = space.is_derived
    low, high = region.limits(problem)
    narrowed = (np.isfinite(region.low) | np.isfinite(region.high)).any(axis=0)
    for index in np.flatnonzero(narrowed & ~derived):
        low[:, index] = space.features[index].at_least(low[:, index])
        high[:, index] = space.features[index].at_most(high[:, index])
    reach = np.zeros(rows.shape, REACH)
    reach["own"] = rows
    reach["low"] = low
    reach["high"] = high
    reach["fixed"] = np.where(derived, 0, np.maximum(space.cost.fixed, LEAST_SIZE))
    reach["rate"] = np.where(derived, DERIVED_RATE, space.cost.rates(rows))
    reach["jump"] = np.maximum(space.cost.jumps, LEAST_SIZE)
    reach["derived"] = derived
    reach["keep"] = (region.low <= rows) & (rows <= region.high)
    reach["blank"] = region.blank & (np.isnan(rows) | space.may_blank | derived)
    return reach


@kernel
def list_options(work: Workspace, grid: Grid, reach: np.ndarray) -> float:
    """Fills box 0 with the options that could improve on the best. Returns the price of its dearest point."""
    task = work.task[0]
    work.boxes[0].settled_spare = task.max_fields
    end = 0
    total = 0.0
    for feature, may in enumerate(reach):
        cells = cells_of(grid, feature)
        tolls = tolls_of(grid, feature)
        choice = work.choices[feature]
        choice.counts = not may.derived
        choice.options = end
        dearest = 0.0
        first = _cell_of(cells, min(may.low, may.own) if may.keep else may.low)
        last = max(first, _cell_of(cells, max(may.high, may.own) if may.keep else may.high))
        for number in range(first, last + 2):
            cell = GAP if number > last else number
            value = value_in(cells, tolls, may, cell)
            if value == inf:
                continue
            price = price_of(_size(tolls, may, value), task.power)
            if price < task.best:
                work.options[end].price = price
                work.options[end].cell = cell
                end += 1
                dearest = max(dearest, price)
        choice.options_end = end
        total = combined(task.additive, total, dearest)
    task.work += end // 2
    return total


@inlined
def cells_of(grid: Grid, feature: int) -> np.ndarray:
    return grid.cells[grid.starts[feature] : grid.starts[feature + 1]]


@inlined
def tolls_of(grid: Grid, feature: int) -> np.ndarray:
    return grid.tolls[grid.toll_starts[feature] : grid.toll_starts[feature + 1]]


@kernel
def _size(tolls: np.ndarray, may: Any, value: float) -> float:
    size = size_of(may.own, value, may.fixed, may.rate, may.jump)
    if len(tolls) and size > 0 and not np.isnan(value):
        return size + tolls[int(value)]
    return min(size, LEAST_SIZE) if may.derived else size


@kernel
def _cell_of(cells: np.ndarray, value: float) -> Any:
    return np.searchsorted(cells["edge"], value, side="right") - 1


@kernel
def value_in(cells: np.ndarray, tolls: np.ndarray, may: Any, cell: int) -> float:
    """The cheapest legal value in a cell; inf if there is none. Without tolls, that is the nearest to the row's own."""
    if cell == GAP:
        return np.nan if may.blank else inf
    if may.keep and cells[cell].edge <= may.own and (cell + 1 == len(cells) or may.own < cells[cell + 1].edge):
        return may.own
    low = max(cells[cell].least, may.low)
    high = min(cells[cell].greatest, may.high)
    if low > high or high == -inf:
        return inf
    if len(tolls):
        cheapest = low
        for level in range(int(low) + 1, int(high) + 1):
            if _size(tolls, may, float(level)) < _size(tolls, may, cheapest):
                cheapest = float(level)
        return cheapest
    if np.isnan(may.own):  # every value costs the same, so take one of ordinary size
        return low if low > -1e30 else high if high < 1e30 else 0.0
    return min(max(may.own, low), high)
