"""Every legal edit of a row within a radius, enclosed as moves along fixed directions in a network's columns.

The claim. For each such edit there is a vector of moves z with

    |the network's input − (columns + directions @ z)| ≤ noise,    low ≤ z ≤ high,    ‖the costly z‖ ≤ radius.

Why it is sound. Each column depends on one feature, so the features can be covered one by one. Constraint propagation
gives each an interval, which holds its value in every legal edit within the radius and so also the row's own. Then:

- A *slide* is the change of a number, scaled so that |z| is at most its cost. Its direction is the chord of its curve.
- A *jump* is a change to another level, or to or from a gap. It has z = its cost if it is made, and else z = 0.
- A *residual* costs nothing, and covers the distance between one column's curve and the slide or jump.

A derived feature's moves cost nothing either. To forget that it follows its inputs, that constraints tie features
together, and that a jump is all or nothing, only adds points. `Columns.noise` covers the rounding in preprocessing,
and TOLERANCE that in the limits and the radius. This enclosure is our own; it follows no published work.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch

from riskcheck.models.networks.columns import Columns, Curve
from riskcheck.search.networks.grids import least_step
from riskcheck.search.networks.verify.dual import STEP
from riskcheck.space import TOLERANCE, Feature, Space
from riskcheck.space.constraints.boxes import Boxes

# The proof needs this: the bounds on rounding assume that nothing overflows, so larger numbers get no proof.
LARGEST_NUMBER = 1e20
# This only saves time.
MOST_MOVES = 2000

# The columns of `moves` after those that the dual reads. A jump gives its FEATURE a VALUE, and excludes the
# feature's other jumps. Any other move has an infinite VALUE, and a residual has no FEATURE (-1).
FEATURE = 4
VALUE = 5

Move = tuple[np.ndarray, np.ndarray]  # a direction in a curve's columns, and its line of `moves`


@dataclass(frozen=True)
class Neighbourhood:
    """The columns `columns + directions @ z`, give or take `noise`, where the costly z are within the radius."""

    columns: np.ndarray
    noise: np.ndarray
    directions: np.ndarray
    moves: np.ndarray  # a line for each z: STEP, COSTLY, LOW, HIGH, FEATURE, VALUE
    radius: float
    norm: float
    units: np.ndarray  # each feature's z for a slide by one encoded unit

    def edit(self, space: Space, row: np.ndarray, z: np.ndarray) -> np.ndarray:
        """The legal edit of `row` that these moves most nearly stand for."""
        features = self.moves[:, FEATURE].astype(int)
        jumps = ~np.isinf(self.moves[:, VALUE])
        slides = ~jumps & (features >= 0)
        taken = jumps & (z > self.moves[:, STEP] / 2)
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
        straight[curve.feature] = curve.straight
    plain = straight & ~space.is_category & ~boxes.blank

    for i, row in enumerate(rows):
        sliding = plain[i] & ~boxes.fixed[i]
        blocks = [slopes[:, sliding] / units[i, sliding], np.zeros((len(slopes), 1))]
        lines = [slides[i, sliding], _residual(0, 0)]  # the dual needs at least one move
        for curve in columns.curves:
            j = curve.feature
            if plain[i, j]:
                continue
            here = centres[i, curve.columns]
            found = _cover(curve, space, row, here, boxes.low[i, j], boxes.high[i, j], slides[i, j], units[i, j])
            if boxes.blank[i, j] and not np.isnan(row[j]):
                found.append(_jump(space, j, row, np.nan, curve.gap - here))
            found = [move for move in found if move[1][STEP] < np.inf]  # a level without a toll is illegal
            blocks.append(np.zeros((len(slopes), len(found))))
            for index, (direction, line) in enumerate(found):
                blocks[-1][curve.columns, index] = direction
                lines.append(line)
        directions = np.hstack(blocks)
        moves = np.vstack(lines)
        numbers = centres[i], columns.noise, directions, moves[:, :VALUE]
        if len(moves) <= MOST_MOVES and all((np.abs(part) < LARGEST_NUMBER).all() for part in numbers):
            radius = radii[i] * (1 + TOLERANCE)
            yield Neighbourhood(centres[i], columns.noise, directions, moves, radius, float(space.norm), units[i])
        else:
            yield None


@np.errstate(all="ignore")
def _slides(space: Space, rows: np.ndarray, boxes: Boxes, units: np.ndarray, costly: np.ndarray) -> np.ndarray:
    """For each row and feature, the line of `moves` that lets it slide over its interval."""
    steps = np.column_stack([_common_step(feature, rows[:, j]) for j, feature in enumerate(space.features)]) * units
    lows = (boxes.low - rows - TOLERANCE) * units
    highs = (boxes.high - rows + TOLERANCE) * units
    return np.stack(np.broadcast_arrays(steps, costly, lows, highs, np.arange(rows.shape[1]), np.inf), axis=-1)


def _common_step(feature: Feature, old: np.ndarray) -> np.ndarray:
    """An amount of which every legal move is a multiple. It is 0 if the grid is uneven, or `old` lies off it."""
    step = least_step(feature)
    multiples = np.diff(feature.values) / step
    even = not feature.formula and (np.abs(multiples - np.rint(multiples)) < 1e-12).all()
    return np.where(even & (feature.nearest(old) == old), step, 0.0)


def _jump(space: Space, j: int, row: np.ndarray, value: float, change: np.ndarray) -> Move:
    """The jump of feature j from the row's value to another, which makes this `change` to its columns."""
    cost = space.cost.sizes(row, np.where(np.arange(len(row)) == j, value, row))[j]
    size = cost or 1.0
    return change / size, np.array([size, cost > 0, 0, size, j, value])


def _residual(low: float, high: float) -> np.ndarray:
    return np.array([0, 0, low, high, -1, np.inf])


def _cover(
    curve: Curve,
    space: Space,
    row: np.ndarray,
    here: np.ndarray,
    low: float,
    high: float,
    slide: np.ndarray,
    unit: float,
) -> list[Move]:
    """Moves that cover the curve from `low` to `high`. The row's columns are `here`.

    Between two knots, a curve's distance from a line is linear, so it is greatest at one of them. A bent curve is only
    known to be monotone there: it lies between its values at the two knots, and so does the line.
    """
    j = curve.feature
    own = row[j]
    if low > high:
        return []
    if space.features[j].levels:
        levels = np.setdiff1d(np.arange(np.ceil(low), high + 0.5), own)
        return [_jump(space, j, row, level, to - here) for level, to in zip(levels, curve(levels), strict=True)]
    knots = curve.knots
    if curve.bent:  # only the knots are exact, so reach out to the next ones
        if low < knots[0] or high > knots[-1]:
            return [(np.full(len(here), np.inf), slide)]
        low, high = knots[knots <= low][-1], knots[knots >= high][0]
    points = np.unique([low, *knots[(knots > low) & (knots < high)], high])
    changes = curve(points) - here
    if np.isnan(own):  # once it is filled in, any value comes at no further cost
        middle = (changes.min(axis=0) + changes.max(axis=0)) / 2
        move = _jump(space, j, row, low / 2 + high / 2, middle)
        residuals = changes - middle
    else:
        slope = (changes[-1] - changes[0]) / (high - low) if high > low else 0 * here
        move = slope / unit, slide
        chord = np.outer(points - own, slope)
        residuals = changes - chord
        if curve.bent:
            residuals = np.vstack([residuals, changes[1:] - chord[:-1], changes[:-1] - chord[1:]])
    least = residuals.min(axis=0, initial=0)
    most = residuals.max(axis=0, initial=0)
    axes = np.eye(len(here))
    return [move, *((axes[k], _residual(least[k], most[k])) for k in np.flatnonzero(most > least))]
