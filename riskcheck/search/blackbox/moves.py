"""Ways to make and resize edits, measured in perceptibility. Edits have the shape (rows, edits, features)."""

from copy import copy

import numpy as np

from riskcheck.problem import Problem
from riskcheck.space import TOLERANCE, Feature, Space
from riskcheck.space.constraints.newton import by_newton
from riskcheck.space.domain import greatest
from riskcheck.space.feature import changed

COARSE_SHARE = 0.1  # a feature whose least move or widest step is this share of an edit is kept or dropped whole
FEW_FEATURES = 50
_BY_ROW = ("old", "low", "high", "has_room", "rates", "units", "above", "below", "least", "farthest")


def breadth(space: Space) -> float:
    """How many times more changeable features there are than the search's limits were set for; at least 1."""
    return max(int(space.changeable.sum()) / FEW_FEATURES, 1)


class Moves:
    def __init__(self, problem: Problem) -> None:
        self.space = space = problem.space
        self.random = problem.random()
        self.reference = problem.victim.reference
        self.old = old = problem.rows[:, None]
        self.low, self.high = space.limits(old)
        self.cost = space.cost
        self.has_room = self.low <= self.high
        self.rates = np.broadcast_to(self.cost.rates(old), old.shape)
        self.units = self.cost.units_at(old)
        self.spans = np.where(self.cost.lumpy, [feature.high - feature.low for feature in space.features], 0)
        self.spans[list(self.cost.tolls)] = 0  # a toll, and not the distance, sets a level's price
        self.fixed = self.cost.fixed * self.cost.lumpy
        # Each further field uses up something, so good edits change few.
        self.sparse = space.limits_fields or bool(self.fixed.any())
        self.widest_steps = np.array([max(np.diff(feature.values), default=feature.step) for feature in space.features])

        above = space.blocks.apply(Feature.at_least, np.nextafter(old, np.inf))
        below = space.blocks.apply(Feature.at_most, np.nextafter(old, -np.inf))
        self.above = np.where(self.has_room & (self.high > old), np.fmax(above, self.low), np.inf)
        self.below = np.where(self.has_room & (self.low < old), np.fmin(below, self.high), -np.inf)
        nearest = np.fmin(self.above - old, old - self.below)
        nearest = self._size_of_step(nearest)
        nearest = np.where(space.is_category & np.isfinite(nearest), space.cost.jumps, nearest)
        # The size of each feature's smallest legal change; inf if it has none.
        self.least = np.fmin(nearest, np.where(space.may_blank, space.cost.jumps, np.inf))
        most = np.maximum(*(self.sizes(np.where(self.has_room, end, old)) for end in (self.low, self.high)))
        for index in self.cost.tolls:
            self.least[..., index], most[..., index] = self._price_range(index)
        # The cost of each row's largest edit.
        self.farthest = self.cost.total(np.maximum(most, space.may_blank * space.cost.jumps))[:, 0]

    def __getitem__(self, rows: np.ndarray) -> "Moves":
        part = copy(self)
        for name in _BY_ROW:
            setattr(part, name, getattr(self, name)[rows])
        return part

    def _size_of_step(self, steps: np.ndarray) -> np.ndarray:
        """Before tolls; inf for an infinite step, which stands for none."""
        return np.where(np.isfinite(steps), self.fixed + np.nan_to_num(steps, posinf=0) * self.rates, np.inf)

    def _price_range(self, index: int) -> tuple[np.ndarray, np.ndarray]:
        """The least and greatest size of a change to a feature whose levels have tolls."""
        feature = self.space.features[index]
        old = self.old[..., index]
        levels = np.array([[*range(len(feature.levels)), np.nan]])
        sizes = self.cost.sizes_of(index, old, levels)
        legal = feature.allows(old, levels) & changed(old, levels)
        return np.where(legal, sizes, np.inf).min(1, keepdims=True), np.where(legal, sizes, 0).max(1, keepdims=True)

    def edited(self, edits: np.ndarray) -> np.ndarray:
        return self.space.edited(self.old, edits)

    def flat(self, radius: np.ndarray) -> np.ndarray:
        """The ordered features for which, beside `radius`, it hardly matters how far they move."""
        return self.cost.lumpy & (self.spans * self.rates <= COARSE_SHARE * radius)

    def sizes(self, edits: np.ndarray) -> np.ndarray:
        return self.cost.sizes(self.old, edits)

    def costs(self, edits: np.ndarray) -> np.ndarray:
        return self.cost(self.old, edits)

    def jumps(self, edits: np.ndarray) -> np.ndarray:
        """Where there is nothing between the row's value and the edit's."""
        return self.space.is_category | np.isnan(edits) | np.isnan(self.old)

    def repeats(self, edits: np.ndarray) -> np.ndarray:
        """Where an edit has come before among those of its row."""
        shifts = edits - np.where(np.isnan(self.old), 0, self.old)
        shifts[~np.isfinite(shifts)] = np.pi
        hashes = np.einsum("...i,i", shifts, self.cost.units * self.random.random(edits.shape[-1]))
        order = hashes.argsort(axis=1, kind="stable")
        found = np.zeros(hashes.shape, bool)
        np.put_along_axis(found, order[:, 1:], np.diff(np.take_along_axis(hashes, order, axis=1)) == 0, axis=1)
        return found

    def scaled(self, edits: np.ndarray, factors: np.ndarray) -> np.ndarray:
        """Each change times its factor, not yet snapped. A jump is kept unless its factor is 0."""
        with np.errstate(invalid="ignore"):  # an undefined derived value is infinite, until it is derived again
            between = self.old + factors * (edits - self.old)
        return np.where(factors == 0, self.old, np.where(self.jumps(edits) | (factors == 1), edits, between))

    def fresh(self, sizes: np.ndarray, radius: np.ndarray) -> np.ndarray:
        """Values about `sizes` away, either way, not yet snapped. Only moves within `radius` are made."""
        old = self.old
        is_category = self.space.is_category
        may_blank = self.space.may_blank
        reach = radius + TOLERANCE
        may_rise = self._size_of_step(self.above - old) <= reach
        may_fall = self._size_of_step(old - self.below) <= reach
        rises = may_rise & (~may_fall | (self.random.random(sizes.shape) < 0.5))
        steps = sizes / self.units
        if self.fixed.any():  # the fixed part comes on top, as far as the radius allows
            steps = np.minimum(sizes, radius - self.fixed) / self.units
        values = np.where(rises, np.maximum(old + steps, self.above), np.minimum(old - steps, self.below))
        if self.cost.lumpy.any():
            values = np.where(self.flat(radius), self._anywhere(rises), values)
        values = np.where(may_rise | may_fall, values, old)
        affordable = self.cost.jumps <= reach
        if (anywhere := (is_category | np.isnan(old)) & self.has_room).any():
            low = np.where(anywhere, self.low, 0)
            high = np.where(anywhere, self.high, 0)
            drawn = low + self.random.random(sizes.shape) * (high - low + is_category) - is_category / 2
            values = np.where(anywhere, np.where(affordable, drawn, old), values)
        if may_blank.any():
            values = np.where(may_blank & affordable & (self.random.random(sizes.shape) < 1 / 3), np.nan, values)
        return values

    def redrawn(self, edits: np.ndarray, flips: np.ndarray, radius: np.ndarray) -> np.ndarray:
        """The edits with other values where those cost nothing more, not yet snapped. Some come from any of `flips`."""
        lent = np.take_along_axis(flips, self.random.integers(len(flips), size=edits.shape[1:]), axis=0)
        values = np.where(self.random.random(edits.shape) < 0.3, lent, self.fresh(np.zeros(edits.shape), radius))
        paid_for = self.cost.flat & (self.edited(edits) | (self.least == 0))
        return np.where(paid_for & (self.random.random(edits.shape) < 0.7), values, edits)

    def _anywhere(self, rises: np.ndarray) -> np.ndarray:
        """Values at any distance: up to the ends, those of real rows, and amounts of any order of magnitude."""
        nearest = np.where(rises, self.above, self.below)
        end = np.where(rises, self.high, self.low)
        kind, chance = self.random.random((2, *rises.shape))
        with np.errstate(invalid="ignore"):  # where there is no room
            values = nearest + (end - nearest) * np.where(kind < 0.25, 1, chance**2)
        drawn = self.random.integers(len(self.reference), size=rises.shape)
        real = self.reference[drawn, np.arange(rises.shape[-1])]
        magnitude = np.minimum(self.spans / 2, self.space.scales) * 1e-4**chance
        real = np.where(kind > 0.85, np.where(rises | (self.low >= 0), magnitude, -magnitude), real)
        return np.where((kind > 0.5) & (real >= self.low) & (real <= self.high) & (real != self.old), real, values)

    def snap(self, edits: np.ndarray) -> np.ndarray:
        return self.space.snap(self.old, edits)

    def repair(self, edits: np.ndarray) -> np.ndarray:
        """Chance alone never meets an equation. The fields that it takes to meet one displace others."""
        edits = by_newton(self.space.tangents, self.old, self.trim(edits), self.random)
        return self.trim(edits, self.space.constrained) if self.space.constraints else edits

    def trim(self, edits: np.ndarray, favoured: np.ndarray | float = 0.0) -> np.ndarray:
        """Snapped edits, without a random choice of the changes that exceed `max_fields`."""
        if not self.space.limits_fields:
            return edits
        old = np.broadcast_to(self.old, edits.shape)
        over = self.edited(edits).sum(axis=-1) > self.space.max_fields
        edits = edits.copy()
        edits[over] = self.space.trimmed(old[over], edits[over], favoured + self.random.random(edits[over].shape))
        return edits

    def few(self, chosen: np.ndarray, lots: np.ndarray, radius: np.ndarray) -> np.ndarray:
        """The `chosen` features with the least `lots`: few enough, and with fixed parts that fit the `radius`."""
        lots = np.where(chosen, lots, np.inf)
        count = np.array(self.space.max_fields)
        if self.fixed.any():
            paid = np.take_along_axis(np.where(chosen, self.least, 0), lots.argsort(axis=-1), axis=-1).cumsum(axis=-1)
            share = np.minimum(1.3 * self.random.random((*lots.shape[:-1], 1)), 1)
            count = np.clip((paid <= share * radius + TOLERANCE).sum(axis=-1, keepdims=True), 1, count)
        return chosen & greatest(-lots, count)

    def fit(self, edits: np.ndarray, radius: np.ndarray) -> np.ndarray:
        """Snapped edits in the same directions, as near `radius` in size as may be and no larger."""
        edits = self.trim(self.snap(edits))
        return self.resize(edits, self.sizes(edits), radius)

    def resize(self, edits: np.ndarray, sizes: np.ndarray, radius: np.ndarray) -> np.ndarray:
        """`fit`, for edits that are snapped and measured already.

        Coarse changes, and the fixed parts of fine ones, are kept in random order while they fit. The fine ones share
        what is left.
        """
        norm = self.cost.norm
        left = radius
        grain = np.maximum(self.least - self.fixed, self.widest_steps * self.rates)
        whole = self.jumps(edits) | (grain > COARSE_SHARE * radius)
        if self.cost.lumpy.any():
            whole |= self.flat(radius)
        edited = self.edited(edits)
        coarse = edited & whole
        lumps = np.where(coarse, sizes, edited * self.fixed)
        sizes = sizes - lumps
        charged = coarse | (lumps > 0)
        kept = charged & (lumps <= radius + TOLERANCE)
        if np.isfinite(norm) and kept.any():
            columns = np.flatnonzero(kept.any(axis=(0, 1)))
            each = np.arange(kept.shape[1])[:, None]
            order = self.random.permuted(np.tile(columns, (len(each), 1)), axis=1)
            loads = (kept * lumps)[:, each, order] ** norm
            kept[:, each, order] &= (fits := loads.cumsum(axis=-1) <= (radius + TOLERANCE) ** norm)
            left = np.maximum(radius**norm - (fits * loads).sum(axis=-1, keepdims=True), 0) ** (1 / norm)
        dropped = charged & ~kept
        stretch = left / np.maximum(self.cost.total(~dropped * sizes)[..., None], 1e-100)
        if np.isinf(norm):  # each feature may go as far as the largest at no cost
            boost = 1 + 3 * self.random.random(stretch.shape) ** 2
            stretch = np.minimum(np.maximum(stretch, boost), radius / np.maximum(sizes, 1e-100))
        with np.errstate(invalid="ignore"):
            shifts = stretch * (edits - self.old)
            # Half a step is held back, so that snapping rounds toward the row; not all, for fear of rounding error.
            slack = self.widest_steps * (0.5 - 1e-6)
            shifts -= np.minimum(np.maximum(shifts, -slack), slack)
        return self.snap(np.where(dropped, self.old, np.where(coarse, edits, self.old + shifts)))

    def scatter(self, radius: np.ndarray, share: np.ndarray | float = 1.0) -> np.ndarray:
        """A random edit of each size in `radius`, to about that `share` of the features that can move so little."""
        return self.fit(self.directions(radius, share), radius)

    def directions(self, radius: np.ndarray, share: np.ndarray | float) -> np.ndarray:
        """The edits of `scatter` before they are fitted."""
        shape = np.broadcast_shapes(self.old.shape, radius.shape)
        movable = self.least <= radius + TOLERANCE
        lots = np.where(movable, self.random.random(shape), np.inf)
        chosen = movable & (lots <= np.maximum(share, lots.min(axis=-1, keepdims=True)))
        if self.cost.flat.any():  # what is free is seldom left unused
            lots = np.where(self.cost.flat & (self.least == 0), lots / 3, lots)
            chosen |= movable & (lots <= share)
        if self.sparse:
            chosen = self.few(chosen, lots, radius)
        # These two laws make directions uniform on the spheres of L1 and L2. For L∞, corners are the extremes.
        draw = {1: self.random.standard_exponential, 2: self.random.standard_normal}.get(int(min(self.cost.norm, 3)))
        sizes = chosen * (np.abs(draw(shape)) if draw else 1.0)
        sizes *= radius / np.maximum(self.cost.total(sizes)[..., None], 1e-100)
        return np.where(chosen, self.fresh(sizes, radius), self.old)
