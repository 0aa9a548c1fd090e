"""Making edits legal that break a constraint. These are heuristics: no proof rests on them.

There are three ways, which trade speed against certainty:

- `newton.by_newton` is the fastest, and its work follows the constraints that are broken. It can fail where an equation
  ties features with different steps.
- `by_propagation`, or `within_boxes`, usually finds a legal edit if there is one, but fixes one feature at a time.
- `by_retreat` takes changes back. It always ends on a legal row, but that may be the row itself.
"""

import numpy as np

from riskcheck.space.constraints.boxes import Boxes
from riskcheck.space.constraints.expressions import TOLERANCE
from riskcheck.space.domain import Domain
from riskcheck.space.feature import Feature


def by_propagation(space: Domain, old: np.ndarray, edits: np.ndarray) -> np.ndarray:
    """Snapped `edits`, repaired in place by `within_boxes`, in boxes that hold every edit."""
    tied, part = space.tied
    edits[:, tied] = within_boxes(part, Boxes.whole(part, old[:, tied]), edits[:, tied])
    return edits


def within_boxes(space: Domain, boxes: Boxes, wanted: np.ndarray) -> np.ndarray:
    """An edit in each box near `wanted`, which is usually legal; else the row itself.

    Features are fixed one at a time, each within what propagation leaves to it. Large moves go first, so that they
    survive. If that leads nowhere, coarse features go first, since a fine one can make up for them.
    """
    old = boxes.old
    steps = np.array([min(np.diff(f.values), default=f.step) for f in space.features]) * space.cost.units
    fixed = _fixed_in_turn(space, boxes, wanted, np.maximum(steps, space.cost.sizes(old, wanted)))
    if (failed := fixed.empty).any():
        fixed[failed] = _fixed_in_turn(space, boxes[failed], wanted[failed], steps)
    return space.derive(old, np.where(fixed.empty[:, None], old, fixed.nearest(old)))


def _fixed_in_turn(space: Domain, boxes: Boxes, wanted: np.ndarray, priority: np.ndarray) -> Boxes:
    boxes = boxes.contracted(space)
    # The ends of a continuous range were rounded outward, so they may be just illegal.
    inset = np.array([feature.continuous for feature in space.features]) * 10 * TOLERANCE * (1 + space.scales)
    while (unfinished := (free := space.changeable & ~boxes.fixed).any(axis=1) & ~boxes.empty).any():
        part = boxes[unfinished]
        values = part.nearest(wanted[unfinished])
        with np.errstate(over="ignore", invalid="ignore"):
            room = np.minimum((part.high - part.low) / 2, inset)
            values = np.where(values == part.old, values, values.clip(part.low + room, part.high - room))
            values = space.blocks.apply(Feature.snap, part.old, values)
        chosen = np.zeros(values.shape, bool)
        claims = np.where(free, priority, -1)[unfinished]
        for group in np.unique(space.groups):  # one feature of each, since groups cannot get in one another's way
            chosen[np.arange(len(chosen)), np.where(space.groups == group, claims, -2).argmax(axis=1)] = True
        chosen &= free[unfinished]
        part.pin(chosen, values[chosen])
        boxes[unfinished] = part.contracted(space)
    return boxes


def by_retreat(space: Domain, old: np.ndarray, edits: np.ndarray) -> np.ndarray:
    """Snapped `edits`, with the features behind each broken constraint drawn back toward `old` until none is."""
    # Taking some features all the way back may break another constraint, and so on.
    for kept in (0.9, 0.8, 0.7, 0.5, 0.5, *[0.0] * (len(space.constraints) + 1)):
        if not (wrong := ~space.obeys(old, edits)).any():
            break
        start = old[wrong]
        end = edits[wrong]
        between = start + kept * (end - start)
        back = np.where(np.isnan(between) | space.is_category, end if kept else start, between)
        edits[wrong] = space.snap(start, np.where(space.blamed(start, end), back, end))
    return np.where(space.obeys(old, edits)[..., None], edits, old)
