"""Making edits legal that break a constraint. These are heuristics: no proof rests on them.

There are three ways, which trade speed against certainty:

- `by_propagation`, or `within_boxes`, usually finds a legal edit if there is one, and meets several equations at once.
- `by_secant` solves for one feature at a time. It is several times faster, for a search that tries many edits and can
  spare those that stay broken.
- `by_retreat` takes changes back. It always ends on a legal row, but that may be the row itself.
"""

import numpy as np

from riskcheck.space.constraints.boxes import Boxes
from riskcheck.space.constraints.expressions import TOLERANCE, Expression, excess
from riskcheck.space.domain import Domain
from riskcheck.space.feature import Feature

SECANT_PASSES = 2  # over all the constraints, since meeting one may break another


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


def by_secant(space: Domain, old: np.ndarray, edits: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Snapped `edits`, with as many of the broken ones repaired as a few random tries allow."""
    if not space.constraints:
        return edits
    old = np.broadcast_to(old, edits.shape)
    edits = edits.copy()
    for _ in range(SECANT_PASSES):
        for constraint, broken in zip(space.constraints, np.moveaxis(space.broken(old, edits), -1, 0), strict=True):
            if broken.any() and (unknowns := _unknowns(space, constraint)):
                start = old[broken]
                end = edits[broken]
                drawn = random.integers(len(unknowns), size=len(end))
                for number in np.unique(drawn):
                    chosen = drawn == number
                    end[chosen] = _solved(space, start[chosen], end[chosen], *unknowns[number])
                edits[broken] = end
    return edits


def _unknowns(space: Domain, constraint: Expression) -> list[tuple[Expression, int]]:
    """The difference between the sides of each comparison, with each feature that can move it."""
    differences = (excess(*comparison.operands) for comparison in constraint.comparisons)
    return [
        (difference, index)
        for difference in differences
        for index in np.flatnonzero(space.behind(difference.inputs) & space.changeable).tolist()
    ]


def _solved(space: Domain, old: np.ndarray, edits: np.ndarray, difference: Expression, index: int) -> np.ndarray:
    """Each edit with one feature moved to a root of `difference`, or a step beside it, if that breaks no more."""
    feature = space.features[index]
    own = edits[:, index]

    def with_value(values: np.ndarray) -> np.ndarray:
        moved = edits.copy()
        moved[:, index] = feature.snap(old[:, index], np.where(np.isfinite(values), values, own))
        return space.derive(old, moved)

    # The secant method, from a short chord on either side.
    chord = max(feature.step, 1e-3 * feature.scale, *np.diff(feature.values))
    near = with_value(own - chord)
    far = with_value(own + chord)
    for _ in range(3):
        value = near[:, index]
        here = difference.evaluate(near)
        with np.errstate(all="ignore"):
            root = value - here * (far[:, index] - value) / (difference.evaluate(far) - here)
        far = near
        near = with_value(np.where(np.isfinite(root), root, value))
    step = chord if feature.values else feature.step or 1e-7 * feature.scale
    tries = np.stack([near, with_value(near[:, index] - step), with_value(near[:, index] + step), edits])
    return tries[space.broken(old, tries).sum(axis=-1).argmin(axis=0), np.arange(len(edits))]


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
