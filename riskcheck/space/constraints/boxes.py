"""Boxes of edits, contracted to what the constraints and a ceiling on cost leave of them.

Each step of `Boxes.contracted` removes only edits that are illegal or cost more than the ceiling, so any sequence
of them does too, wherever it stops. The steps are repeated while they shrink a box by much, as in HC4 (see
`propagation`). An edit may always keep the row's own value, even one that is off the grid, out of bounds or stale.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from riskcheck.space.constraints.expressions import TOLERANCE, Expression
from riskcheck.space.constraints.intervals import HUGE, Interval, enclose, may_hold, outcomes, padded
from riskcheck.space.constraints.propagation import propagate, required
from riskcheck.space.domain import Domain

# This affects only how tight the boxes get.
MOST_PASSES = 6


@dataclass(frozen=True)
class Boxes:
    """Each holds the edits of `old` whose features lie within `low`..`high`, or are gaps where `blank` allows."""

    old: np.ndarray  # (boxes, features), like the next five
    least: np.ndarray  # `Space.limits` of `old`
    most: np.ndarray
    low: np.ndarray
    high: np.ndarray
    blank: np.ndarray
    binds: np.ndarray  # (boxes, constraints)

    @staticmethod
    def whole(space: Domain, old: np.ndarray) -> Boxes:
        derived = space.is_derived
        least, most = space.limits(old)
        least = np.where(derived, -HUGE, least)
        most = np.where(derived, HUGE, most)
        blank = np.isnan(old) | derived | space.may_blank
        low = np.fmin(least, old).clip(-HUGE, HUGE)
        high = np.fmax(most, old).clip(-HUGE, HUGE)
        return Boxes(old, least, most, low, high, blank, space.binding(old))

    @staticmethod
    def join(*parts: Boxes) -> Boxes:
        return Boxes(*(np.concatenate([getattr(part, name) for part in parts]) for name in vars(parts[0])))

    def __getitem__(self, which: Any) -> Boxes:
        return Boxes(*(array[which] for array in vars(self).values()))

    def __setitem__(self, which: np.ndarray, boxes: Boxes) -> None:
        """`boxes` are of the same rows as those that they replace."""
        self.low[which] = boxes.low
        self.high[which] = boxes.high
        self.blank[which] = boxes.blank

    def copy(self) -> Boxes:
        return replace(self, low=self.low.copy(), high=self.high.copy(), blank=self.blank.copy())

    @property
    def valued(self) -> np.ndarray:
        """Where a feature may have a value, and not only a gap."""
        return self.low <= self.high

    @property
    def empty(self) -> np.ndarray:
        return np.asarray(~(self.valued | self.blank).all(axis=1))

    @property
    def holds_own(self) -> np.ndarray:
        """Where a feature may stay as it is in `old`."""
        return np.where(np.isnan(self.old), self.blank, (self.low <= self.old) & (self.old <= self.high))

    @property
    def fixed(self) -> np.ndarray:
        """Where a feature has no choice left."""
        return ~self.valued | ((self.low == self.high) & ~self.blank)

    def nearest(self, rows: np.ndarray) -> np.ndarray:
        """`rows`, clipped. A gap that is not allowed becomes the row's own value, clipped, or else the least."""
        values = np.fmin(np.fmax(np.where(np.isnan(rows), self.old, rows), self.low), self.high)
        return np.where(~self.valued | (np.isnan(rows) & self.blank), np.nan, values)

    def bound_by(self, numbers: Any, inputs: Any) -> np.ndarray:
        """The boxes in which a constraint that reads these `inputs`, or each of a family, binds every edit."""
        return self.binds[:, numbers] & ~self.blank[:, inputs].any(axis=-1)

    def enclose(self, expression: Expression) -> Interval:
        return enclose(expression, self.low, self.high, self.blank)

    def contracted(self, space: Domain, ceiling: np.ndarray | None = None) -> Boxes:
        """Smaller boxes, perhaps empty, that keep every legal edit less perceptible than `ceiling`."""
        result = self.copy()
        pending = np.arange(len(self.old))
        for _ in range(MOST_PASSES):
            boxes = result[pending]
            with np.errstate(all="ignore"):
                before = boxes.high / 2 - boxes.low / 2
                boxes._contract(space, None if ceiling is None else ceiling[pending])
                shrunk = (boxes.high / 2 - boxes.low / 2 < 0.8 * before) & (before > 0)
            shrunk |= boxes.blank != result.blank[pending]
            result[pending] = boxes
            if not len(pending := pending[shrunk.any(axis=1) & ~boxes.empty]):
                break
        return result

    def pin(self, at: Any, values: np.ndarray) -> None:
        """Leaves the entries that `at` selects no choice but these values or gaps."""
        self.blank[at] = gap = np.isnan(values)
        self.low[at] = np.where(gap, HUGE, values)
        self.high[at] = np.where(gap, -HUGE, values)

    def _contract(self, space: Domain, ceiling: np.ndarray | None) -> None:
        if ceiling is not None:
            self._afford(space, ceiling)
        self.keep_to_grids(space)
        found = {index: self._formula_forward(space, index, formula) for index, formula in space.formulas.items()}
        for constraint, numbers, inputs in space.families:
            truth = self.enclose(constraint)
            applies = self.bound_by(numbers, inputs)
            impossible = np.nonzero(applies & ~may_hold(truth))[0]
            self.low[impossible] = HUGE
            self.high[impossible] = -HUGE
            self.blank[impossible] = False
            propagate(constraint, truth, required(truth, applies), self.low, self.high)
        for index, formula in reversed(space.formulas.items()):
            self._formula_backward(space, index, formula, found[index])
        self.keep_to_grids(space)

    def _afford(self, space: Domain, ceiling: np.ndarray) -> None:
        """Keeps each feature within what the ceiling leaves to it, if all the others move as little as they can.

        Under the norm p, size_j ≤ (ceiling^p − Σ_{k≠j} least_k^p)^(1/p), since the cost rises with every size.
        The ceiling is raised by TOLERANCE, and the ends are rounded outward.
        """
        cost = space.cost
        least = cost.sizes_before_tolls(self.old, self.nearest(self.old))
        least = np.where(self.blank, np.minimum(least, cost.jumps), least)
        room = cost.room(least, ceiling[:, None] * (1 + TOLERANCE))
        jumps = room >= cost.jumps
        was_blank = np.isnan(self.old)
        distance = cost.reach(self.old, room)
        around = padded(Interval(self.old - distance, self.old + distance))
        np.fmax(self.low, np.where(was_blank & ~jumps, HUGE, around.low), out=self.low)
        np.fmin(self.high, np.where(was_blank & ~jumps, -HUGE, around.high), out=self.high)
        self.blank[~was_blank & ~jumps] = False

    def keep_to_grids(self, space: Domain) -> None:
        """Moves each end inward to a legal value."""
        low = np.maximum(self.low, self.least)
        high = np.minimum(self.high, self.most)
        for columns, block in space.blocks.blocks:
            if block.changeable and not block.continuous:
                low[:, columns] = block.at_least(low[:, columns])
                high[:, columns] = block.at_most(high[:, columns])
        own = np.where(self.holds_own, self.old, np.nan)
        none = low > high
        np.fmin(np.where(none, HUGE, low), own, out=self.low)
        np.fmax(np.where(none, -HUGE, high), own, out=self.high)

    def _formula_forward(self, space: Domain, index: int, formula: Expression) -> Interval:
        """Keeps a derived feature to what its formula gives, or to its stored value if no input need change."""
        feature = space.features[index]
        inputs = formula.inputs
        holds_own = self.holds_own
        found = self.enclose(formula)
        may_have_value, may_be_gap = outcomes(formula, self.low, self.high, self.blank)
        may_change = ~(holds_own & self.fixed)[:, inputs].all(axis=1)
        stored = holds_own[:, [*inputs, index]].all(axis=1)
        low = np.maximum(feature.nearest(found.low), self.low[:, index])
        high = np.minimum(feature.nearest(found.high), self.high[:, index])
        none = ~(may_change & may_have_value) | (low > high)
        own = np.where(stored, self.old[:, index], np.nan)
        self.low[:, index] = np.fmin(np.where(none, HUGE, low), own)
        self.high[:, index] = np.fmax(np.where(none, -HUGE, high), own)
        self.blank[:, index] &= (may_change & may_be_gap) | (stored & np.isnan(own))
        return found

    def _formula_backward(self, space: Domain, index: int, formula: Expression, found: Interval) -> None:
        """Keeps a derived feature's inputs to those that give one of its values."""
        feature = space.features[index]
        inputs = formula.inputs
        stored = self.holds_own[:, [*inputs, index]].all(axis=1, keepdims=True)
        may_be_gap = self.blank[:, index]
        half = feature.step / 2  # the formula's result is rounded to the step
        least = feature.at_least(self.low[:, index]) - half
        most = feature.at_most(self.high[:, index]) + half
        self.blank[:, formula.unfilled] &= may_be_gap[:, None] | (stored & np.isnan(self.old[:, formula.unfilled]))
        propagate(formula, found, padded(Interval(least, most, may_be_gap)), self.low, self.high)
        own = np.where(stored, self.old[:, inputs], np.nan)
        self.low[:, inputs] = np.fmin(self.low[:, inputs], own)
        self.high[:, inputs] = np.fmax(self.high[:, inputs], own)
