"""What a box's planes add to the cost of its edits. The tree search knows no planes, and would let them off that.

Let z be the tied features' moves, each in units of its own size, and let every legal edit have A z ≥ b. Under L∞,
`nearest` bounds the largest of them. Under L2, take any multipliers μ ≥ 0, their pull g = μ A, and any point s. Then

    Σ z_j²  ≥  Σ z_j² − μ · (A z − b)  =  Σ (z_j − s_j)²  +  μ · b  +  Σ (s_j² − g_j s_j + (2 s_j − g_j) (z_j − s_j)).

The last sum is straight in z, so its least value over the box is at an end. With that, and μ · b, as the *offset*,

    cost(old, edit)²  ≥  offset + cost(centre, edit)²,

where the *centre* is the row moved by s. We take s = g / 2, where the sum hardly varies. So the tree search can be
asked about the centre in place of the row, and its bound then counts both the planes and the flip.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from riskcheck.search.constrained.nearest import Box, nearest_points
from riskcheck.search.constrained.planes import Planes, planes_of
from riskcheck.space.constraints.boxes import Boxes
from riskcheck.space.constraints.expressions import TOLERANCE
from riskcheck.space.constraints.intervals import Interval, padded
from riskcheck.space.domain import Domain
from riskcheck.space.feature import changed

WIDEST = 1e100  # a move, so that its square is finite. A plane with a term that large has no bound to give


class Projection(NamedTuple):
    points: np.ndarray  # the nearest edit that keeps to the planes, grids aside
    bounds: np.ndarray  # on the cost of every legal edit
    centres: np.ndarray  # the row itself, but under L2
    offsets: np.ndarray

    @staticmethod
    def none(boxes: Boxes) -> "Projection":
        nothing = np.zeros(len(boxes.old))
        return Projection(boxes.old, nothing, boxes.old, nothing)

    def of(self, which: np.ndarray) -> "Projection":
        return Projection(*(array[which] for array in self))

    def pulled(self, boxes: Boxes) -> np.ndarray:
        """The features with a choice left whose centre is not their own value."""
        return changed(boxes.old, self.centres) & ~boxes.fixed

    def narrowed(self, space: Domain, boxes: Boxes, ceilings: np.ndarray) -> Boxes:
        """The boxes without what is too far from their centres to cost less than the ceilings."""
        room = np.sqrt(((ceilings * (1 + TOLERANCE)) ** 2 - self.offsets).clip(0))
        distance = space.cost.reach(self.centres, room[:, None])
        around = padded(Interval(self.centres - distance, self.centres + distance))
        return replace(boxes, low=np.fmax(boxes.low, around.low), high=np.fmin(boxes.high, around.high))


def project(space: Domain, boxes: Boxes, recentre: bool) -> Projection:
    planes = planes_of(space, boxes)
    rates, sized = _in_sizes(space, boxes, planes, planes.least)
    moves, multipliers, bounds = nearest_points(sized, space.norm == np.inf, False)
    points = boxes.old + moves / rates
    if space.norm == np.inf:
        return Projection(points, bounds, boxes.old, np.zeros(len(bounds)))
    multipliers[np.isinf(bounds)] = 0
    pull = np.einsum("bp,bpf->bf", multipliers, sized.slopes)
    centres = boxes.old + (pull / 2).clip(np.minimum(sized.low, 0), np.maximum(sized.high, 0)) / rates
    shift = np.where(planes.movable, (centres - boxes.old) * rates, 0)
    tilt = 2 * shift - pull
    rest = shift * (shift - pull) + tilt * (np.where(tilt > 0, sized.low, sized.high) - shift)
    offsets = (multipliers * sized.least).sum(axis=1) + rest.sum(axis=1)
    squares = offsets + np.square(shift.clip(sized.low, sized.high) - shift).sum(axis=1)
    bounds = np.maximum(bounds, np.sqrt(squares.clip(0)) * (1 - 1e-12))
    return Projection(points, bounds, centres if recentre else boxes.old, offsets * recentre)


def likely_edits(space: Domain, boxes: Boxes) -> np.ndarray:
    """A cheap edit in each box, which is often legal."""
    planes = planes_of(space, boxes)
    rates, sized = _in_sizes(space, boxes, planes, planes.likely)
    moves, *_ = nearest_points(sized, space.norm == np.inf, True)
    return space.snap(boxes.old, boxes.nearest(boxes.old + moves / rates))


def _in_sizes(space: Domain, boxes: Boxes, planes: Planes, least: np.ndarray) -> tuple[np.ndarray, Box]:
    """The size of a move by one unit, and the boxes in sizes. A feature that is not movable stays at 0."""
    rates = np.where(planes.movable, space.cost.rates(boxes.old), 1)
    with np.errstate(over="ignore", invalid="ignore"):
        low, high = (np.where(planes.movable, (end - boxes.old) * rates, 0) for end in (boxes.low, boxes.high))
    steps = rates * [0 if feature.values else feature.step for feature in space.features]
    arrays = planes.slopes / rates[:, None], least, low.clip(-WIDEST, WIDEST), high.clip(-WIDEST, WIDEST), steps
    return rates, Box(*map(np.ascontiguousarray, arrays))  # numba compiles afresh for any other layout
