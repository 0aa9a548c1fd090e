"""Where to cut a box whose cheapest flip breaks a rule."""

from collections.abc import Sequence

import numpy as np

from riskcheck.space import Space
from riskcheck.space.boxes import Boxes
from riskcheck.space.intervals import HUGE
from riskcheck.space.space import changed


def blame(space: Space, old: np.ndarray, answers: np.ndarray, read: np.ndarray) -> np.ndarray:
    """The features behind what is wrong with each answer: a broken rule or else, among the derived features that
    the model does `read`, a value that does not follow from its inputs."""
    derived = space.derive(old, answers)
    illegal = space.broken(old, derived) @ space._constraint_sources | np.isinf(derived) @ space._sources
    return np.where(illegal.any(axis=1, keepdims=True), illegal, (changed(answers, derived) & read) @ space._sources)


def split(space: Space, boxes: Boxes, answers: np.ndarray, blamed: np.ndarray, edges: Sequence[np.ndarray]) -> Boxes:
    """Two boxes for each, in order, cut at one of the `blamed` features, which must have a choice left.

    A cut at an edge of the model's settles at once what halving would only approach, so it comes first.
    """
    derived = np.isin(np.arange(len(edges)), list(space.formulas))
    start = boxes.nearest(np.where(derived, space.derive(boxes.old, answers), boxes.old))
    at_edges = np.column_stack(
        [_edge_between(own, start[:, index], answers[:, index], derived[index]) for index, own in enumerate(edges)]
    )
    low, high = boxes.low, boxes.high
    with np.errstate(all="ignore"):
        widths = np.where([f.kind == "category" for f in space.features], low < high, (high - low) / space.scales)
        widths = np.where(derived, 0, widths * space.importances)
        halves = np.maximum(low / 2 + high / 2, np.nextafter(low, np.inf))
    two_ways = boxes.blank & boxes.valued
    urgency = np.select(
        [~blamed, two_ways & (~derived | changed(np.isnan(start), np.isnan(answers))), np.isfinite(at_edges), ~derived],
        [0, 5, 3 + derived, 2],
        1,
    )
    chosen = np.where(urgency == urgency.max(axis=1, keepdims=True), widths, -1).argmax(axis=1)
    at = np.arange(len(chosen)), chosen
    cut = np.where(np.isfinite(at_edges), at_edges, halves)[at]
    cut = np.where(two_ways[at], np.inf, cut)  # its values on one side, and its gap on the other
    below, above = boxes.copy(), boxes.copy()
    below.high[at], below.blank[at] = np.minimum(high[at], np.nextafter(cut, -np.inf)), False
    above.low[at], above.high[at] = np.minimum(cut, HUGE), np.where(two_ways[at], -HUGE, high[at])
    return Boxes.join(below, above)


def _edge_between(edges: np.ndarray, start: np.ndarray, end: np.ndarray, middle: bool) -> np.ndarray:
    """The last or the middle edge on the way from `start` to `end`; NaN if there is none."""
    first, last = (np.searchsorted(edges, values, side="right") for values in (start, end))
    edge = (first + last - (last > first)) // 2 if middle else last - (last > first)
    edges = np.append(edges, np.nan)
    return np.where((first != last) & ~np.isnan(start + end), edges[edge], np.nan)
