"""All the features together, with the constraints and formulas that tie them.

Rows are float64 arrays whose last axis holds one encoded value for each feature. Wherever a method takes
`old` and `new`, their leading axes broadcast.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from graphlib import TopologicalSorter
from typing import Self

import numpy as np
import pandas as pd

from riskcheck.space import encoding
from riskcheck.space.blocks import Blocks
from riskcheck.space.constraints.expressions import TOLERANCE, Expression
from riskcheck.space.cost import Cost
from riskcheck.space.feature import Feature, changed


@dataclass(frozen=True)
class Domain:
    features: tuple[Feature, ...]
    constraints: tuple[Expression, ...] = ()
    norm: float = 2
    max_fields: float = np.inf  # that one edit may change; derived features do not count

    @cached_property
    def names(self) -> list[str]:
        return [feature.name for feature in self.features]

    @cached_property
    def columns(self) -> list[str]:
        return [column for feature in self.features for column in feature.columns]

    @cached_property
    def cost(self) -> Cost:
        return Cost(self.features, self.norm)

    @cached_property
    def scales(self) -> np.ndarray:
        return np.array([feature.scale for feature in self.features])

    @cached_property
    def spacings(self) -> np.ndarray:
        return np.array([feature.spacing for feature in self.features])

    @cached_property
    def changeable(self) -> np.ndarray:
        return np.array([feature.changeable for feature in self.features], bool)

    @cached_property
    def is_category(self) -> np.ndarray:
        return np.array([feature.kind == "category" for feature in self.features], bool)

    @cached_property
    def is_derived(self) -> np.ndarray:
        return np.array([bool(feature.formula) for feature in self.features], bool)

    @cached_property
    def may_blank(self) -> np.ndarray:
        return self.changeable & np.array([feature.optional for feature in self.features], bool)

    @cached_property
    def free_categories(self) -> list[int]:
        return np.flatnonzero(self.is_category & self.changeable).tolist()

    @cached_property
    def formulas(self) -> dict[int, Expression]:
        """Each derived feature's formula, after those that it reads."""
        found = {index: feature.formula for index, feature in enumerate(self.features) if feature.formula}
        order = TopologicalSorter({index: formula.inputs for index, formula in found.items()}).static_order()
        return {index: found[index] for index in order if index in found}

    @cached_property
    def tied(self) -> tuple[list[int], "Domain"]:
        """The features that constraints and formulas read or derive, and the domain of those alone."""
        expressions = [*self.constraints, *self.formulas.values()]
        tied = sorted(set(self.formulas).union(*(expression.inputs for expression in expressions)))
        features = (self.features[index] for index in tied)
        renumbered = tuple(replace(f, formula=f.formula.among(tied)) if f.formula else f for f in features)
        return tied, Domain(renumbered, tuple(constraint.among(tied) for constraint in self.constraints), self.norm)

    def locking(self, names: Collection[str]) -> Self:
        features = tuple(replace(f, change="never") if f.name in names else f for f in self.features)
        return replace(self, features=features)

    def encode(self, table: pd.DataFrame) -> np.ndarray:
        """Laid out by column, since that is how large tables are read."""
        return np.array([encoding.encode(feature, table) for feature in self.features]).T

    def decode(self, rows: np.ndarray, columns: Sequence[str] | None = None) -> pd.DataFrame:
        """Raw values. Numbers come in NumPy's types, and floats in full precision."""
        found: dict[str, np.ndarray] = {}
        for feature, values in zip(self.features, rows.T, strict=True):
            found |= encoding.decode(feature, values)
        return pd.DataFrame({column: found[column] for column in columns or self.columns}, copy=False)

    def matrix(self, rows: np.ndarray, columns: Sequence[str]) -> np.ndarray:
        """The columns as floats, with each level as its index and each dummy as 0 or 1."""
        if list(columns) == self.names:
            return rows
        found: dict[str, np.ndarray] = {}
        for feature, values in zip(self.features, rows.T, strict=True):
            found |= encoding.numbers(feature, values)
        return np.column_stack([found[column] for column in columns])

    def perceptibility(self, old: np.ndarray, new: np.ndarray) -> np.ndarray:
        return self.cost(old, new)

    def limits(self, old: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """`Feature.limits` of every feature."""
        low, high = self.blocks.apply(Feature.limits, old)
        return low, high

    def derive(self, old: np.ndarray, new: np.ndarray) -> np.ndarray:
        """`new`, with each derived feature recomputed if one of its inputs changed, and else as it was."""
        new = new.copy() if self.formulas else new
        for index, formula in self.formulas.items():
            touched = changed(old[..., formula.inputs], new[..., formula.inputs]).any(axis=-1)
            # An undefined result becomes inf, which no edit may hold: NaN would pass for a gap.
            computed = np.nan_to_num(formula.evaluate(new), nan=np.inf, posinf=np.inf, neginf=np.inf)
            computed = np.where(formula.reads_gap(new), np.nan, self.features[index].nearest(computed))
            new[..., index] = np.where(touched, computed, old[..., index])
        return new

    def snap(self, old: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        """Each feature at its nearest legal value, and the derived ones following. Constraints may be broken."""
        return self.derive(old, self.blocks.apply(Feature.snap, old, wanted))

    def broken(self, old: np.ndarray, new: np.ndarray) -> np.ndarray:
        """For each constraint, on the last axis, whether it binds the edit and the edit breaks it."""
        broken = np.zeros((*np.broadcast_shapes(old.shape, new.shape)[:-1], len(self.constraints)), bool)
        for index, constraint in enumerate(self.constraints):
            broken[..., index] = constraint.binds(old) & ~constraint.reads_gap(new) & ~constraint.holds(new)
        return broken

    def obeys(self, old: np.ndarray, new: np.ndarray) -> np.ndarray:
        """Whether a snapped edit keeps to the constraints and `max_fields`, and its derived features are defined."""
        obeys = ~self.broken(old, new).any(axis=-1) & ~np.isinf(new[..., list(self.formulas)]).any(axis=-1)
        return obeys & (self.edited(old, new).sum(axis=-1) <= self.max_fields) if self.limits_fields else obeys

    @cached_property
    def limits_fields(self) -> bool:
        return bool(self.max_fields < self.changeable.sum())

    def edited(self, old: np.ndarray, new: np.ndarray) -> np.ndarray:
        """The fields that an edit changes, without the derived ones that follow."""
        return changed(old, new) & ~self.is_derived

    def trimmed(self, old: np.ndarray, new: np.ndarray, worth: np.ndarray) -> np.ndarray:
        """A snapped edit with only its `max_fields` changes of the greatest `worth`. Constraints may be broken."""
        edited = self.edited(old, new)
        surplus = edited & ~greatest(np.where(edited, worth, -np.inf), self.max_fields)
        return self.derive(old, np.where(surplus, old, new))

    @cached_property
    def constrained(self) -> np.ndarray:
        """The features that constraints read, directly or through a formula."""
        return self.behind([index for constraint in self.constraints for index in constraint.inputs])

    def blamed(self, old: np.ndarray, new: np.ndarray) -> np.ndarray:
        """The features behind the constraints that a snapped edit does not obey."""
        return self.broken(old, new) @ self._constraint_sources | np.isinf(new) @ self.sources

    def legal(self, old: np.ndarray, new: np.ndarray) -> np.ndarray:
        """Whether any edit at all is legal."""
        allowed = self.blocks.apply(Feature.allows, old, new)
        allowed[..., list(self.formulas)] = True
        legal = (allowed & ~np.isinf(new)).all(axis=-1)
        new = np.where(legal[..., None], new, old)  # an unknown level must not reach a formula
        derived = self.derive(old, new)
        follows = np.isclose(new, derived, rtol=1e-12, atol=TOLERANCE, equal_nan=True).all(axis=-1)
        return legal & follows & self.obeys(old, new)

    @cached_property
    def blocks(self) -> Blocks:
        return Blocks(self.features)

    @cached_property
    def sources(self) -> np.ndarray:
        """Entry i, j: feature i is feature j, or follows from it."""
        sources = np.eye(len(self.features), dtype=bool)
        for index, formula in self.formulas.items():
            sources[index] |= sources[formula.inputs].any(axis=0)
        return sources

    def behind(self, indices: list[int]) -> np.ndarray:
        """Which features are among these, or are read by their formulas."""
        return np.any(self.sources[indices], axis=0)

    @cached_property
    def groups(self) -> np.ndarray:
        """A number for each feature, the same for those that constraints link, directly or through others."""
        groups = np.arange(len(self.features))
        for linked in (*self._constraint_sources, *self.sources[list(self.formulas)]):
            groups[np.isin(groups, groups[linked])] = groups[linked].min(initial=len(groups))
        return groups

    @cached_property
    def _constraint_sources(self) -> np.ndarray:
        rows = [self.behind(constraint.inputs) for constraint in self.constraints]
        return np.array(rows, bool).reshape(len(rows), len(self.features))


def greatest(values: np.ndarray, count: np.ndarray | float) -> np.ndarray:
    """Marks the `count` greatest values along the last axis."""
    marked = np.empty(values.shape, bool)
    np.put_along_axis(marked, (-values).argsort(axis=-1, kind="stable"), np.arange(values.shape[-1]) < count, axis=-1)
    return marked
