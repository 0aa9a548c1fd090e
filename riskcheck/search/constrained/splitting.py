"""Where to cut a box whose cheapest flip breaks a constraint."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from riskcheck.models.structure import Additive, Ensemble
from riskcheck.search.linear.pieces import FARTHEST
from riskcheck.space.constraints.boxes import Boxes
from riskcheck.space.constraints.expressions import Expression
from riskcheck.space.constraints.intervals import HUGE, Interval, enclose
from riskcheck.space.constraints.propagation import propagate
from riskcheck.space.domain import Domain
from riskcheck.space.feature import changed


class Cells(NamedTuple):
    """How the model sees one feature."""

    edges: np.ndarray
    flat: bool  # for a derived feature: the model cannot tell the values in one cell apart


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
    for expression, wanted, subjects, wrong in _faults(space, boxes, answers, followed, cells):
        behind = space.behind(subjects) & free
        if (wrong := wrong & behind.any(axis=1)).any():
            cost = _cost_of_meeting(space, expression, wanted, answers, free)
            graver = wrong & (cost >= dearest)
            blamed[graver] = behind[graver]
            dearest[graver] = cost[graver]
    return blamed


def _faults(
    space: Domain, boxes: Boxes, answers: np.ndarray, followed: np.ndarray, cells: Sequence[Cells]
) -> Iterator[tuple[Expression, Interval, list[int], np.ndarray]]:
    """Each constraint and formula, with the value it should have, the features it is about, and where it is missed."""
    for constraint, broken in zip(space.constraints, space.broken(boxes.old, answers).T, strict=True):
        yield constraint, Interval(1.0, 1.0), constraint.inputs, broken
    for index, formula in space.formulas.items():
        low = high = assumed = answers[:, index]
        if cells[index].flat:
            ends = np.concatenate([[-HUGE], cells[index].edges, [HUGE]])
            cell = np.searchsorted(cells[index].edges, assumed, side="right")
            low = np.maximum(ends[cell], boxes.low[:, index])
            high = np.minimum(np.nextafter(ends[cell + 1], -np.inf), boxes.high[:, index])
        actual = followed[:, index]
        as_good = (low <= actual) & (actual <= high) & ~np.isnan(assumed)
        yield formula, Interval(low, high), [index], changed(assumed, actual) & ~as_good


def _cost_of_meeting(
    space: Domain, expression: Expression, wanted: Interval, rows: np.ndarray, free: np.ndarray
) -> np.ndarray:
    """Roughly the least cost of moving one `free` feature so as to give an expression a wanted value."""
    least = np.full(len(rows), np.inf)
    for index in expression.inputs:
        if (feature := space.features[index]).changeable:
            low = rows.copy()
            high = rows.copy()
            values = rows[:, index]
            low[:, index] = feature.low
            high[:, index] = feature.high
            propagate(expression, enclose(expression, low, high), wanted, low, high)
            move = feature.move(values, values.clip(low[:, index], high[:, index])) * feature.scale
            cost = np.maximum(move, feature.step) * space.cost.units[index]  # `!=` shrinks nothing
            least = np.where(free[:, index] & (low <= high).all(axis=1), np.minimum(least, cost), least)
    return least


def split(space: Domain, boxes: Boxes, answers: np.ndarray, blamed: np.ndarray, cells: Sequence[Cells]) -> Boxes:
    """The lower halves of the boxes and then the upper ones, cut at one of the `blamed` features.

    First a gap is parted from values. Next comes an edge of the model's that the answer has crossed, which decides
    at once what halving would only approach. Failing both, the widest feature is halved.
    """
    low = boxes.low
    high = boxes.high
    derived = space.is_derived
    start = boxes.nearest(np.where(derived, space.derive(boxes.old, answers), boxes.old))
    crossed = np.column_stack([_crossed(c.edges, start[:, j], answers[:, j], derived[j]) for j, c in enumerate(cells)])
    with np.errstate(all="ignore"):
        widths = np.where(space.is_category, low < high, (high - low) / space.scales)
        widths = np.where(derived, 0, widths * space.scales * space.cost.units)
        cuts = np.where(np.isnan(crossed), np.maximum(low / 2 + high / 2, np.nextafter(low, np.inf)), crossed)
    maybe_gap = boxes.blank & boxes.valued
    gap_matters = maybe_gap & (~derived | (np.isnan(start) != np.isnan(answers)))
    urgency = np.select([~blamed, gap_matters, ~np.isnan(crossed), ~derived], [0, 5, 3 + derived, 2], 1)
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
