"""All the features together, with the constraints and formulas that tie them.

Rows are float64 arrays whose last axis holds one encoded value for each feature. Wherever a method takes
`old` and `new`, their leading axes broadcast.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from graphlib import TopologicalSorter
from itertools import chain
from math import prod
from typing import Self

import numpy as np
import pandas as pd
from scipy.sparse import bmat, csr_array, vstack
from scipy.sparse.csgraph import connected_components

from riskcheck.space import encoding
from riskcheck.space.blocks import Blocks
from riskcheck.space.constraints.expressions import TOLERANCE, Expression
from riskcheck.space.constraints.families import Family, families
from riskcheck.space.constraints.tape import Tape
from riskcheck.space.cost import Cost
from riskcheck.space.feature import Feature, changed, plain_type

MANY_COLUMNS = 200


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
    def formula_tapes(self) -> list[tuple[np.ndarray, Tape, Blocks]]:
        """The derived features in turns, each after those that it reads: their indices, formulas and grids."""
        turns: dict[int, int] = {}
        members = defaultdict(list)
        for index, formula in self.formulas.items():
            turns[index] = 1 + max((turns.get(each, 0) for each in formula.inputs), default=0)
            members[turns[index]].append(index)
        ordered = (np.sort(members[turn]) for turn in sorted(members))
        return [(each, Tape([self.formulas[index].root for index in each]), self.blocks.of(each)) for each in ordered]

    @cached_property
    def families(self) -> list[Family]:
        return families(self.constraints)

    @cached_property
    def tied(self) -> tuple[list[int], "Domain"]:
        """The features that constraints and formulas read or derive, and the domain of those alone."""
        expressions = [*self.constraints, *self.formulas.values()]
        tied = sorted(set(self.formulas).union(*(expression.inputs for expression in expressions)))
        places = {index: place for place, index in enumerate(tied)}
        features = (self.features[index] for index in tied)
        renumbered = tuple(replace(f, formula=f.formula.among(places)) if f.formula else f for f in features)
        return tied, Domain(renumbered, tuple(constraint.among(places) for constraint in self.constraints), self.norm)

    def locking(self, names: Collection[str]) -> Self:
        locked = set(names)
        features = tuple(replace(f, change="never") if f.name in locked else f for f in self.features)
        return replace(self, features=features)

    def encode(self, table: pd.DataFrame) -> np.ndarray:
        """Laid out by column, since that is how large tables are read."""
        return np.array([encoding.encode(feature, table) for feature in self.features]).T

    def decode(self, rows: np.ndarray, columns: Sequence[str] | None = None) -> pd.DataFrame:
        """Raw values. Numbers come in NumPy's types, and floats in full precision."""
        columns = list(columns or self.columns)
        together, apart = self._by_type
        found: dict[str, np.ndarray] = {}
        for index in apart:
            found |= encoding.decode(self.features[index], rows[:, index])
        if not together:
            return pd.DataFrame({column: found[column] for column in columns}, copy=False)
        parts = [part for dtype, at, names in together for part in encoding.decode_alike(rows[:, at], names, dtype)]
        return pd.concat([pd.DataFrame(found, index=range(len(rows))), *parts], axis=1)[columns]

    @cached_property
    def _by_type(self) -> tuple[list[tuple[np.dtype, list[int], np.ndarray]], list[int]]:
        """Each type that so many plain numbers have that they are decoded together, with those; then the rest."""
        alike = defaultdict(list)
        for index, feature in enumerate(self.features):
            if not (feature.levels or feature.calendar):
                alike[plain_type(feature.dtype)].append(index)
        names = np.array(self.names, object)
        together = [(dtype, at, names[at]) for dtype, at in alike.items() if len(at) > MANY_COLUMNS]
        return together, sorted(set(range(len(names))).difference(*(at for _, at, _ in together)))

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
        if not self.formulas:
            return new
        rows = new.reshape(-1, new.shape[-1]).copy()
        new = rows.reshape(new.shape)
        for indices, tape, blocks in self.formula_tapes:
            touched = tape.reads(changed(old, new).reshape(rows.shape)).T.reshape(*new.shape[:-1], len(indices))
            computed = tape(rows).T
            computed[~np.isfinite(computed)] = np.inf  # which no edit may hold: NaN would pass for a gap
            computed = blocks.apply(Feature.nearest, computed)
            computed[tape.reads_gap(rows).T] = np.nan
            new[..., indices] = np.where(touched, computed.reshape(touched.shape), old[..., indices])
        return new

    def snap(self, old: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        """Each feature at its nearest legal value, and the derived ones following. Constraints may be broken."""
        return self.derive(old, self.blocks.apply(Feature.snap, old, wanted))

    def binding(self, old: np.ndarray) -> np.ndarray:
        """For each constraint, on the last axis, whether edits must obey it, unless they leave a gap in its inputs."""
        return self._verdicts(old, True)

    def broken(self, old: np.ndarray, new: np.ndarray) -> np.ndarray:
        """For each constraint, on the last axis, whether it binds the edit and the edit breaks it."""
        fails = self._verdicts(new, False)
        if old.shape != new.shape:
            return fails & self.binding(old)
        if (suspect := fails.any(axis=-1)).any():
            fails[suspect] &= self.binding(old[suspect])
        return fails

    def _verdicts(self, rows: np.ndarray, truth: bool) -> np.ndarray:
        """Whether each constraint has this truth, and reads no gap."""
        flat = rows.reshape(-1, rows.shape[-1])
        found = (np.abs(self._constraint_tape(flat)) > 0) == truth
        if self.constraints and (gaps := np.isnan(flat)).any():
            found &= ~self._constraint_tape.reads(gaps)
        return found.T.reshape(*rows.shape[:-1], len(self.constraints))

    @cached_property
    def _constraint_tape(self) -> Tape:
        return Tape([constraint.root for constraint in self.constraints])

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
        return _through(self._constraint_sources.T, self.broken(old, new)) | _through(self._sources.T, np.isinf(new))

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

    def behind(self, indices: Iterable[int]) -> np.ndarray:
        """Which features are among these, or are read by their formulas."""
        found = np.zeros(len(self.features), bool)
        found[list(self._ancestors(indices))] = True
        return found

    def following(self, marked: np.ndarray) -> np.ndarray:
        """Which features are marked, or are derived from one that is."""
        return _through(self._sources, marked)

    @cached_property
    def groups(self) -> np.ndarray:
        """A number for each feature, the same for those that constraints link, directly or through others."""
        ties = vstack([self._constraint_sources, self._sources])
        return connected_components(bmat([[None, ties.T], [ties, None]]), directed=False)[1][: len(self.features)]

    def _ancestors(self, indices: Iterable[int]) -> set[int]:
        return set().union(*(self._lineages.get(index, (index,)) for index in indices))

    @cached_property
    def _lineages(self) -> dict[int, set[int]]:
        """Each derived feature, with itself and all that it follows from."""
        found: dict[int, set[int]] = {}
        for index, formula in self.formulas.items():
            found[index] = {index}.union(*(found.get(each, (each,)) for each in formula.inputs))
        return found

    @cached_property
    def _sources(self) -> csr_array:
        """Entry i, j: feature i is feature j, or follows from it."""
        return self._incidence([self._lineages.get(index, (index,)) for index in range(len(self.features))])

    @cached_property
    def _constraint_sources(self) -> csr_array:
        return self._incidence([self._ancestors(constraint.inputs) for constraint in self.constraints])

    def _incidence(self, sets: Sequence[Collection[int]]) -> csr_array:
        """A line for each set of features."""
        members = np.fromiter(chain.from_iterable(sets), np.intp)
        starts = np.cumsum([0, *map(len, sets)])
        return csr_array((np.ones(len(members)), members, starts), shape=(len(sets), len(self.features)))


def _through(incidence: csr_array, marked: np.ndarray) -> np.ndarray:
    """For each line of `incidence`, on the last axis, whether it has a marked column."""
    flat = marked.reshape(prod(marked.shape[:-1]), marked.shape[-1])
    return (incidence @ flat.T > 0).T.reshape(*marked.shape[:-1], incidence.shape[0])


def greatest(values: np.ndarray, count: np.ndarray | float) -> np.ndarray:
    """Marks the `count` greatest values along the last axis."""
    marked = np.empty(values.shape, bool)
    np.put_along_axis(marked, (-values).argsort(axis=-1, kind="stable"), np.arange(values.shape[-1]) < count, axis=-1)
    return marked
