"""Where to cut a box whose cheapest flip breaks a constraint."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from riskcheck.models.structure import Additive, Ensemble
from riskcheck.search.constrained.projection import Projection
from riskcheck.search.linear.pieces import FARTHEST
from riskcheck.space.constraints.boxes import Boxes
from riskcheck.space.constraints.expressions import Expression
from riskcheck.space.constraints.intervals import HUGE, Interval, enclose
from riskcheck.space.constraints.propagation import propagate
from riskcheck.space.domain import Domain
from riskcheck.space.feature import Feature, changed


class Cells(NamedTuple):
    """How the model sees one feature."""

    edges: np.ndarray
    flat: bool  # for a derived feature: the model cannot tell the values in one cell apart

    def around(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The least and greatest number in the cell of each value."""
        ends = np.concatenate([[-HUGE], self.edges, [HUGE]])
        cell = np.searchsorted(self.edges, values, side="right")
        return ends[cell], np.nextafter(ends[cell + 1], -np.inf)


def cells_of(structure: Ensemble | Additive, index: int, space: Domain) -> Cells:
    if isinstance(structure, Ensemble):
        return Cells(structure.edges[index], not structure.terms)
    term = structure.terms[index]
    starts = np.append(-FARTHEST, term.edges)
    ends = np.append(np.nextafter(term.edges, -np.inf), FARTHEST)
    return Cells(term.edges, index in space.formulas and np.array_equal(term.function(starts), term.function(ends)))


def blame(space: Domain, boxes: Boxes, answers: np.ndarray, cells: Sequence[Cells]) -> np.ndarray:
    """The features to cut at: those with a choice left, behind the constraint that is dearest for an answer to meet."""
    followed = space.derive(boxes.old, answers)
    free = ~boxes.fixed
    blamed = space.blamed(boxes.old, followed) & free
    dearest = np.zeros(len(answers))
    for estimate, subjects, wrong in _faults(space, boxes, answers, followed, cells):
        behind = space.behind(subjects) & free
        if (wrong := wrong & behind.any(axis=1)).any():
            cost = estimate(answers, free)
            graver = wrong & (cost >= dearest)
            blamed[graver] = behind[graver]
            dearest[graver] = cost[graver]
    return blamed


def _faults(
    space: Domain, boxes: Boxes, answers: np.ndarray, followed: np.ndarray, cells: Sequence[Cells]
) -> Iterator[tuple[Callable[..., np.ndarray], list[int], np.ndarray]]:
    """Each constraint and formula, with the cost of meeting it, the features it is about, and where it is missed."""
    for constraint, broken in zip(space.constraints, space.broken(boxes.old, answers).T, strict=True):
        yield partial(_cost_of_meeting, space, constraint), constraint.inputs, broken
    for index, formula in space.formulas.items():
        low = high = assumed = answers[:, index]
        if cells[index].flat:
            low, high = cells[index].around(assumed)
            low = np.maximum(low, boxes.low[:, index])
            high = np.minimum(high, boxes.high[:, index])
        actual = followed[:, index]
        as_good = (low <= actual) & (actual <= high) & ~np.isnan(assumed)
        yield (
            partial(_cost_by_slopes, space, formula, Interval(low, high)),
            [index],
            changed(assumed, actual) & ~as_good,
        )


def _cost_by_slopes(
    space: Domain, formula: Expression, wanted: Interval, rows: np.ndarray, free: np.ndarray
) -> np.ndarray:
    """Roughly the least cost of giving a formula a wanted value. Propagation misjudges one that reads a name twice."""
    here = formula.evaluate(rows)
    steepest = np.zeros(len(rows))
    with np.errstate(all="ignore"):
        for index in formula.inputs:
            if (feature := space.features[index]).changeable and not feature.levels:
                moved = rows.copy()
                moved[:, index] += (step := 1e-6 * feature.scale)
                slope = np.abs(formula.evaluate(moved) - here) / (step * space.cost.units[index])
                steepest = np.fmax(steepest, slope * free[:, index])
        costs = np.abs(here.clip(wanted.low, wanted.high) - here) / steepest
    return np.where(np.isnan(costs), np.inf, costs)


def _cost_of_meeting(space: Domain, constraint: Expression, rows: np.ndarray, free: np.ndarray) -> np.ndarray:
    """Roughly the least cost of moving one `free` feature so as to meet a constraint."""
    least = np.full(len(rows), np.inf)
    for index in constraint.inputs:
        if (feature := space.features[index]).changeable:
            low = rows.copy()
            high = rows.copy()
            values = rows[:, index]
            low[:, index] = feature.low
            high[:, index] = feature.high
            propagate(constraint, enclose(constraint, low, high), Interval(1.0, 1.0), low, high)
            move = feature.move(values, values.clip(low[:, index], high[:, index])) * feature.scale
            cost = np.maximum(move, feature.step) * space.cost.units[index]  # `!=` shrinks nothing
            least = np.where(free[:, index] & (low <= high).all(axis=1), np.minimum(least, cost), least)
    return least


def split(
    space: Domain, boxes: Boxes, answers: np.ndarray, blamed: np.ndarray, cells: Sequence[Cells], projection: Projection
) -> Boxes:
    """The lower halves of the boxes and then the upper ones.

    They are cut at a `blamed`, `pulled` or derived feature. First a gap is parted from values. Next comes an edge of
    the model's between the projection and the answer, which decides at once what halving would only approach. Then a
    grid is parted at an answer that lies off it. Failing all of these, the widest feature is halved.
    """
    low = boxes.low
    high = boxes.high
    derived = space.is_derived
    pulled = projection.pulled(boxes)
    start = boxes.nearest(np.where(derived, space.derive(boxes.old, answers), projection.points))
    free = derived | (space.norm == np.inf)
    crossed = np.column_stack([_crossed(c.edges, start[:, j], answers[:, j], free[j]) for j, c in enumerate(cells)])
    with np.errstate(all="ignore"):
        widths = np.where(space.is_category, low < high, (high - low) / space.scales)
        widths = np.where(derived, 0, widths * space.scales * space.cost.units)
        off_grid = np.abs(space.blocks.apply(Feature.nearest, answers) - answers) > 1e-3 * space.spacings
        off_grid &= ~derived & (low < answers) & (answers < high) & (answers != boxes.old)
        middles = np.where(off_grid, answers, np.maximum(low / 2 + high / 2, np.nextafter(low, np.inf)))
    at_edge = ~np.isnan(crossed)
    cuts = np.where(at_edge, crossed, middles)
    maybe_gap = boxes.blank & boxes.valued
    gap_matters = maybe_gap & (~derived | (np.isnan(start) != np.isnan(answers)))
    reasons = [
        blamed & gap_matters,
        blamed & at_edge & derived,
        at_edge & derived & ~space.broken(boxes.old, answers).any(axis=1, keepdims=True),
        (blamed | pulled) & at_edge,
        (blamed | pulled) & off_grid,
        blamed & ~derived,
        blamed,
        pulled,
    ]
    urgency = np.select(reasons, range(len(reasons), 0, -1))
    widths = np.where(off_grid & ~at_edge, space.spacings * space.cost.units, widths)
    at = np.arange(len(low)), np.where(urgency == urgency.max(axis=1, keepdims=True), widths, -1).argmax(axis=1)
    below = boxes.copy()
    above = boxes.copy()
    below.high[at] = np.where(maybe_gap[at], high[at], np.nextafter(cuts[at], -np.inf))
    below.blank[at] = False
    above.low[at] = np.where(maybe_gap[at], HUGE, cuts[at])
    above.high[at] = np.where(maybe_gap[at], -HUGE, high[at])
    return Boxes.join(below, above)


def _crossed(edges: np.ndarray, start: np.ndarray, end: np.ndarray, middle: bool) -> np.ndarray:
    """The last edge on the way from `start` to `end`, or the middle one for a move that was free; NaN if none."""
    first, last = (np.searchsorted(edges, values, side="right") for values in (start, end))
    edge = (first + last - (last > first)) // 2 if middle else last - (last > first)
    return np.where((first != last) & ~np.isnan(start + end), np.append(edges, np.nan)[edge], np.nan)
