"""Boxes of edits, shrunk to what the rules and a limit on perceptibility leave of them."""

from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from riskcheck.space.expressions import TOLERANCE, Expression
from riskcheck.space.intervals import HUGE, Interval, enclose, may_hold, padded
from riskcheck.space.narrowing import narrow, required
from riskcheck.space.space import Space

MOST_PASSES = 6


def tied_part(space: Space) -> tuple[list[int], Space]:
    """The features that rules read or derive, and the space of those alone."""
    rules = [*space.constraints, *space.formulas.values()]
    tied = sorted({*space.formulas, *(index for rule in rules for index in rule.inputs)})
    features = (space.features[index] for index in tied)
    renumbered = tuple(replace(f, formula=f.formula.among(tied)) if f.formula else f for f in features)
    return tied, Space(renumbered, tuple(rule.among(tied) for rule in space.constraints), space.norm)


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
    def whole(space: Space, old: np.ndarray) -> "Boxes":
        derived = np.isin(np.arange(old.shape[1]), list(space.formulas))
        least, most = space.limits(old)
        least, most = np.where(derived, -HUGE, least), np.where(derived, HUGE, most)
        blank = np.isnan(old) | derived | [feature.optional and feature.changeable for feature in space.features]
        binds = np.array([rule.binds(old) for rule in space.constraints], bool).reshape(-1, len(old)).T
        low, high = np.fmin(least, old).clip(-HUGE, HUGE), np.fmax(most, old).clip(-HUGE, HUGE)
        return Boxes(old, least, most, low, high, blank, binds)

    @staticmethod
    def join(*parts: "Boxes") -> "Boxes":
        return Boxes(*(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(Boxes)))

    def __getitem__(self, which: Any) -> "Boxes":
        return Boxes(*(getattr(self, field.name)[which] for field in fields(Boxes)))

    def copy(self) -> "Boxes":
        return replace(self, low=self.low.copy(), high=self.high.copy(), blank=self.blank.copy())

    @property
    def valued(self) -> np.ndarray:
        return self.low <= self.high

    @property
    def empty(self) -> np.ndarray:
        return np.asarray(~(self.valued | self.blank).all(axis=1))

    @property
    def holds_own(self) -> np.ndarray:
        return np.where(np.isnan(self.old), self.blank, (self.low <= self.old) & (self.old <= self.high))

    @property
    def fixed(self) -> np.ndarray:
        """Where a feature has no choice left."""
        return ~self.valued | ((self.low == self.high) & ~self.blank)

    def nearest(self, rows: np.ndarray) -> np.ndarray:
        """`rows`, clipped. A gap that is not allowed becomes the row's own value, clipped, or else the least."""
        values = np.fmin(np.fmax(np.where(np.isnan(rows), self.old, rows), self.low), self.high)
        return np.where(~self.valued | (np.isnan(rows) & self.blank), np.nan, values)

    def least_moves(self, space: Space) -> np.ndarray:
        """Each feature's least move, after importance."""
        moves = space.moves(self.old, self.nearest(self.old))
        return np.where(self.blank, np.minimum(moves, 1), moves) * space.importances

    def contracted(self, space: Space, ceiling: np.ndarray | None = None) -> "Boxes":
        """Smaller boxes, perhaps empty, that keep every legal edit less perceptible than `ceiling`."""
        result, pending = self.copy(), np.arange(len(self.old))
        for _ in range(MOST_PASSES):
            boxes = result[pending]
            with np.errstate(all="ignore"):
                before = boxes.high / 2 - boxes.low / 2
                boxes._contract(space, None if ceiling is None else ceiling[pending])
                shrunk = (boxes.high / 2 - boxes.low / 2 < 0.8 * before) & (before > 0)
            shrunk |= boxes.blank != result.blank[pending]
            result.low[pending], result.high[pending], result.blank[pending] = boxes.low, boxes.high, boxes.blank
            if not len(pending := pending[shrunk.any(axis=1) & ~boxes.empty]):
                break
        return result

    def settle(self, space: Space, wanted: np.ndarray) -> np.ndarray:
        """An edit in each box near `wanted`, which is usually legal if any is, equalities included.

        Features are fixed one at a time, each within what the earlier ones left to it. The coarse go first,
        since a fine one can make up for them.
        """
        boxes = self.copy()
        fineness = [-min(np.diff(f.values), default=f.step) / f.scale for f in space.features]
        for index in np.argsort(fineness, kind="stable"):
            feature = space.features[index]
            if feature.formula or not (free := ~boxes.fixed[:, index] & ~boxes.empty).any():
                continue
            part = boxes[free]
            low, high, old = part.low[:, index], part.high[:, index], part.old[:, index]
            value = feature.snap(old, part.nearest(wanted[free])[:, index])
            if feature.continuous:  # a box's ends were rounded outward, so they may be just illegal
                inset = np.minimum((high - low) / 2, 10 * TOLERANCE * (1 + feature.scale))
                value = np.where(
                    (value == old) & (value > low) & (value < high), old, value.clip(low + inset, high - inset)
                )
            part.pin(index, value)
            part = part.contracted(space)
            boxes.low[free], boxes.high[free], boxes.blank[free] = part.low, part.high, part.blank
        return space.derive(self.old, np.where(boxes.empty[:, None], self.old, boxes.nearest(self.old)))

    def pin(self, features: Any, values: np.ndarray) -> None:
        self.blank[:, features] = gap = np.isnan(values)
        self.low[:, features], self.high[:, features] = np.where(gap, HUGE, values), np.where(gap, -HUGE, values)

    def _contract(self, space: Space, ceiling: np.ndarray | None) -> None:
        if ceiling is not None:
            self._afford(space, ceiling)
        self._keep_to_grids(space)
        found = {index: self._follow(space, index, formula) for index, formula in space.formulas.items()}
        for rule, binds in zip(space.constraints, self.binds.T, strict=True):
            applies = binds & ~self.blank[:, rule.inputs].any(axis=1)
            truth = enclose(rule, self.low, self.high)
            self._discard(applies & ~may_hold(truth))
            narrow(rule, truth, required(truth, applies), self.low, self.high)
        for index, formula in reversed(space.formulas.items()):
            self._lead(space, index, formula, found[index])
        self._keep_to_grids(space)

    def _discard(self, which: np.ndarray) -> None:
        self.low[which], self.high[which], self.blank[which] = HUGE, -HUGE, False

    def _afford(self, space: Space, ceiling: np.ndarray) -> None:
        reach = np.broadcast_to(ceiling[:, None] * (1 + TOLERANCE), self.old.shape)
        if space.norm != np.inf:
            spent = self.least_moves(space) ** space.norm
            reach = np.maximum(reach**space.norm - (spent.sum(axis=1, keepdims=True) - spent), 0) ** (1 / space.norm)
        reach = np.where(space.importances > 0, reach / space.importances, np.inf)
        jumps, was_blank = reach >= 1, np.isnan(self.old)
        distance = np.where([f.kind == "category" for f in space.features], np.where(jumps, np.inf, 0), reach)
        around = padded(Interval(self.old - distance * space.scales, self.old + distance * space.scales))
        np.fmax(self.low, np.where(was_blank & ~jumps, HUGE, around.low), out=self.low)
        np.fmin(self.high, np.where(was_blank & ~jumps, -HUGE, around.high), out=self.high)
        self.blank[~was_blank & ~jumps] = False

    def _keep_to_grids(self, space: Space) -> None:
        low, high = np.maximum(self.low, self.least), np.minimum(self.high, self.most)
        for index, feature in enumerate(space.features):
            if feature.changeable and not feature.continuous:
                low[:, index], high[:, index] = feature.at_least(low[:, index]), feature.at_most(high[:, index])
        own, none = np.where(self.holds_own, self.old, np.nan), low > high
        np.fmin(np.where(none, HUGE, low), own, out=self.low)
        np.fmax(np.where(none, -HUGE, high), own, out=self.high)

    def _follow(self, space: Space, index: int, formula: Expression) -> Interval:
        """Keeps a derived feature to what its formula gives, or to its stored value if no input need change."""
        feature, inputs, holds_own = space.features[index], formula.inputs, self.holds_own
        found = enclose(formula, self.low, self.high)
        may_change = ~(holds_own & self.fixed)[:, inputs].all(axis=1)
        stored = holds_own[:, [*inputs, index]].all(axis=1)
        low = np.maximum(feature.nearest(found.low), self.low[:, index])
        high = np.minimum(feature.nearest(found.high), self.high[:, index])
        none = ~(may_change & self.valued[:, inputs].all(axis=1)) | (low > high)
        own = np.where(stored, self.old[:, index], np.nan)
        self.low[:, index] = np.fmin(np.where(none, HUGE, low), own)
        self.high[:, index] = np.fmax(np.where(none, -HUGE, high), own)
        self.blank[:, index] &= (may_change & self.blank[:, inputs].any(axis=1)) | (stored & np.isnan(own))
        return found

    def _lead(self, space: Space, index: int, formula: Expression, found: Interval) -> None:
        """Keeps a derived feature's inputs to those that give one of its values."""
        feature, inputs = space.features[index], formula.inputs
        stored = self.holds_own[:, [*inputs, index]].all(axis=1, keepdims=True)
        low, high, may_be_gap = self.low[:, index], self.high[:, index], self.blank[:, index]
        wanted = Interval(
            feature.at_least(low) - feature.step / 2, feature.at_most(high) + feature.step / 2, may_be_gap
        )
        self.blank[:, inputs] &= may_be_gap[:, None] | (stored & np.isnan(self.old[:, inputs]))
        narrow(formula, found, padded(wanted), self.low, self.high)
        own = np.where(stored, self.old[:, inputs], np.nan)
        self.low[:, inputs], self.high[:, inputs] = (
            np.fmin(self.low[:, inputs], own),
            np.fmax(self.high[:, inputs], own),
        )
