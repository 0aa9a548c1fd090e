"""Every legal edit of a row within a radius, enclosed as moves along fixed directions in a network's columns.

The claim. For each such edit there is a vector of moves z that `support` allows, with

    |the network's input − (columns + directions @ z)| ≤ noise.

Why it is sound. Each column depends on one feature, so the features can be covered one by one. Constraint propagation
gives each an interval, which holds its value in every legal edit within the radius and so also the row's own. Then:

- A *slide* is the change of a number. Its direction is the chord of its curve. Its size is FIXED + |z| at the row's own
  rate, or FIXED alone if distance costs nothing.
- A *jump* is a change to one value: another level, a gap, or one of the few values of a number whose curve is not
  straight. It has z = 1 if it is made, and else z = 0. Its whole size, with any toll, is FIXED.
- A *residual* costs nothing, and covers the distance between one column's curve and the slide or jump.

A derived feature's moves cost nothing either, and are not counted as a field. To forget that it follows its inputs, and
that constraints tie features together, only adds points. `Columns.noise` covers the rounding in preprocessing, and
TOLERANCE that in the limits and the radius. This enclosure is our own; it follows no published work.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch

from riskcheck.models.networks.columns import Columns, Curve
from riskcheck.search.networks.grids import least_step
from riskcheck.search.networks.verify.support import (
    COSTLY,
    COUNTED,
    FEATURE,
    FIXED,
    FREE,
    HIGH,
    LOW,
    STEP,
    TIED,
    VALUE,
    Threat,
)
from riskcheck.space import TOLERANCE, Feature, Space
from riskcheck.space.constraints.boxes import Boxes

# The proof needs this: the bounds on rounding assume that nothing overflows, so larger numbers get no proof.
LARGEST_NUMBER = 1e20
# So does this: beyond so many steps from 0, float64 does not tell their multiples well enough.
MOST_STEPS = 1e8
# These only save time.
MOST_MOVES = 2000
MOST_JUMPS = 64  # of a number

Moves = tuple[np.ndarray, np.ndarray]  # a direction in a curve's columns for each, and its line of `moves`


@dataclass(frozen=True)
class Neighbourhood:
    """The columns `columns + directions @ z`, give or take `noise`, for the z that the threat allows."""

    columns: np.ndarray
    noise: np.ndarray
    directions: np.ndarray
    moves: np.ndarray  # a line for each z, laid out as `support` says
    threat: Threat
    units: np.ndarray  # each feature's z for a slide by one encoded unit

    def edit(self, space: Space, row: np.ndarray, z: np.ndarray) -> np.ndarray:
        """The legal edit of `row` that these moves most nearly stand for."""
        features = self.moves[:, FEATURE].astype(int)
        jumps = ~np.isinf(self.moves[:, VALUE])
        slides = ~jumps & (features >= 0)
        taken = jumps & (z > 0.5)
        wanted = row.copy()
        wanted[features[slides]] += z[slides] / self.units[features[slides]]
        wanted[features[taken]] = self.moves[taken, VALUE]
        return space.project(row, wanted)


def neighbourhoods(
    columns: Columns, space: Space, rows: np.ndarray, radii: np.ndarray
) -> Iterator[Neighbourhood | None]:
    """One for each row; None where it is unbounded or too large."""
    boxes = Boxes.whole(space, rows).contracted(space, radii)
    centres = columns(torch.tensor(rows).to(columns.slopes)).cpu().numpy()
    rates = np.broadcast_to(space.cost.rates(rows), rows.shape)
    units = np.where(rates > 0, rates, 1 / space.scales)
    slides = _slides(space, rows, boxes, units, rates > 0)

    # Most features are numbers on a straight curve, with no gap. They need only a slide, and are handled together.
    slopes = np.zeros((centres.shape[1], rows.shape[1]))
    straight = np.zeros(rows.shape[1], bool)
    for curve in columns.curves:
        slopes[curve.columns, curve.feature] = curve.slopes[0]
        straight[curve.feature] = curve.straight and curve.feature not in space.cost.tolls
    plain = straight & ~space.is_category & ~boxes.blank

    for i, row in enumerate(rows):
        radius = radii[i] * (1 + TOLERANCE)
        sliding = plain[i] & ~boxes.fixed[i]
        blocks = [slopes[:, sliding] / units[i, sliding], np.zeros((len(slopes), 1))]
        lines = [slides[i, sliding], _residuals(np.zeros(1), np.zeros(1))]  # the dual needs at least one move
        for curve in columns.curves:
            j = curve.feature
            if not plain[i, j]:
                field = _Field(curve, space, row, centres[i, curve.columns], radius)
                for own, moves in field.cover(
                    boxes.low[i, j], boxes.high[i, j], boxes.blank[i, j], slides[i, j], units[i, j]
                ):
                    blocks.append(np.zeros((len(slopes), len(moves))))
                    blocks[-1][curve.columns] = own.T
                    lines.append(moves)
        directions = np.hstack(blocks)
        moves = np.vstack(lines)
        numbers = centres[i], columns.noise, directions, moves[:, :VALUE]
        if len(moves) <= MOST_MOVES and all((np.abs(part) < LARGEST_NUMBER).all() for part in numbers):
            threat = float(radius), float(space.norm), _most_fields(space, moves, radius)
            yield Neighbourhood(centres[i], columns.noise, directions, moves, threat, units[i])
        else:
            yield None


@np.errstate(all="ignore")
def _slides(space: Space, rows: np.ndarray, boxes: Boxes, units: np.ndarray, costly: np.ndarray) -> np.ndarray:
    """For each row and feature, the line of `moves` that lets it slide over its interval."""
    steps = np.column_stack([_common_step(feature, rows[:, j]) for j, feature in enumerate(space.features)])
    lines = np.zeros((*rows.shape, VALUE + 1))
    lines[..., STEP] = steps * units * (np.fmax(-boxes.low, boxes.high) < MOST_STEPS * steps)
    lines[..., COSTLY] = costly
    lines[..., LOW] = (boxes.low - rows - TOLERANCE) * units
    lines[..., HIGH] = (boxes.high - rows + TOLERANCE) * units
    lines[..., FIXED] = space.cost.fixed
    lines[..., COUNTED] = ~space.is_derived
    lines[..., FEATURE] = np.arange(rows.shape[1])
    lines[..., VALUE] = np.inf
    return lines


def _common_step(feature: Feature, old: np.ndarray) -> np.ndarray:
    """An amount of which every legal move is a multiple. It is 0 if the grid is uneven, or `old` lies off it."""
    step = least_step(feature)
    multiples = np.diff(feature.values) / step
    even = not feature.formula and (np.abs(multiples - np.rint(multiples)) < 1e-12).all()
    return np.where(even & (feature.nearest(old) == old), step, 0.0)


def _most_fields(space: Space, moves: np.ndarray, radius: float) -> float:
    """`max_fields`, or fewer if fixed costs add up: as many as the radius pays for when the cheapest come first."""
    most = float(space.max_fields) if space.limits_fields else np.inf
    if space.norm != 1:
        return most
    counted = moves[moves[:, COUNTED] > 0]
    cheapest = np.full(len(space.features), np.inf)
    np.minimum.at(cheapest, counted[:, FEATURE].astype(int), counted[:, FIXED])
    affordable = np.cumsum(np.sort(cheapest[cheapest < np.inf])) <= radius
    return (
        most
        if affordable.all() or not space.cost.fixed[~space.is_category].any()
        else min(most, float(affordable.sum()))
    )


def _residuals(low: np.ndarray, high: np.ndarray, kind: int = FREE) -> np.ndarray:
    lines = np.zeros((len(low), VALUE + 1))
    lines[:, LOW], lines[:, HIGH], lines[:, FEATURE], lines[:, VALUE] = low, high, kind, np.inf
    return lines


def _covering(distances: np.ndarray, kind: int) -> Moves:
    """A residual for each column in which some line of `distances` is not 0."""
    least = distances.min(axis=0, initial=0)
    most = distances.max(axis=0, initial=0)
    needed = ~(most <= least)
    return np.eye(len(needed))[needed], _residuals(least[needed], most[needed], kind)


@dataclass(frozen=True)
class _Field:
    """One feature of one row, whose columns are `here`."""

    curve: Curve
    space: Space
    row: np.ndarray
    here: np.ndarray
    radius: float

    def cover(self, low: float, high: float, blank: bool, slide: np.ndarray, unit: float) -> list[Moves]:
        """Moves that cover the curve from `low` to `high`, and its gap if it may be `blank`. Residuals come last."""
        curve = self.curve
        own = self.row[curve.feature]
        unknown = curve.discrete and not (np.isnan(own) or own in curve.knots)
        if unknown or (curve.bent and low <= high and (low < curve.knots[0] or high > curve.knots[-1])):
            return [(np.full((1, len(self.here)), np.inf), slide[None])]
        found = [self._jumps(np.array([np.nan]), curve.gap[None])] if blank and not np.isnan(own) else []
        values = np.array([own])
        if low <= high and not low == high == own:
            if (few := self._few_values(low, high)) is None:
                found += self._along(low, high, slide, unit)
            else:
                found.append(self._jumps(few[few != own], curve(few[few != own])))
                values = np.append(few, own)
        return [*found, self._between_knots(values[~np.isnan(values)])] if curve.bent else found

    def _few_values(self, low: float, high: float) -> np.ndarray | None:
        feature = self.space.features[self.curve.feature]
        if feature.levels:
            return np.arange(np.ceil(low), high + 0.5)
        slides = self.curve.straight and not np.isnan(self.row[self.curve.feature])
        if slides or feature.formula or (grid := feature.grid(MOST_JUMPS)) is None:
            return None
        return np.asarray(grid[(grid >= low - TOLERANCE) & (grid <= high + TOLERANCE)])

    def _jumps(self, values: np.ndarray, columns: np.ndarray) -> Moves:
        """To those of the values that are within the radius. A level without a toll has an infinite size."""
        j = self.curve.feature
        edits = np.tile(self.row, (len(values), 1))
        edits[:, j] = values
        lines = np.zeros((len(values), VALUE + 1))
        lines[:, [STEP, HIGH, COUNTED, FEATURE]] = 1, 1, not self.space.is_derived[j], j
        lines[:, FIXED] = self.space.cost.sizes(self.row, edits)[:, j]
        lines[:, VALUE] = values
        within = lines[:, FIXED] <= self.radius
        return (columns - self.here)[within], lines[within]

    def _between_knots(self, values: np.ndarray) -> Moves:
        """A bent curve is exact only at its knots. Between two it is monotone, and so lies between its values there."""
        curve = self.curve
        below = np.searchsorted(curve.knots[1:], values, side="right")
        above = np.searchsorted(curve.knots[:-1], values)
        return _covering(np.vstack([curve.values[below] - curve(values), curve.values[above] - curve(values)]), FREE)

    def _along(self, low: float, high: float, slide: np.ndarray, unit: float) -> list[Moves]:
        """Between two knots, a curve's distance from a line is linear, so it is greatest at one of them.

        There, a bent curve and the line each lie between their values at the two knots.
        """
        curve = self.curve
        own = self.row[curve.feature]
        knots = curve.knots
        if curve.bent:
            low, high = knots[knots <= low][-1], knots[knots >= high][0]
        points = np.unique([low, *knots[(knots > low) & (knots < high)], high])
        changes = curve(points) - self.here
        if np.isnan(own):  # once it is filled in, any value comes at no further cost
            middle = (changes.min(axis=0) + changes.max(axis=0)) / 2
            fill = self._jumps(np.array([low / 2 + high / 2]), (self.here + middle)[None])
            return [fill, _covering(changes - middle, TIED)] if len(fill[1]) else []
        slope = (changes[-1] - changes[0]) / (high - low) if high > low else 0 * self.here
        chord = np.outer(points - own, slope)
        distances = changes - chord
        if curve.bent:
            distances = np.vstack([distances, changes[1:] - chord[:-1], changes[:-1] - chord[1:]])
        return [(slope[None] / unit, slide[None]), _covering(distances, TIED)]
