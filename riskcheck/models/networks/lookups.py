"""Embeddings as further columns. What a table gives for a feature's code is a curve of that feature, like any other."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from riskcheck.models.base import Opaque
from riskcheck.models.networks.columns import Columns, Curve
from riskcheck.space import Feature, Space

LARGEST_CODE = 2**22  # float32 holds the sum of two exactly
MOST_CODES = 100_000


@dataclass(frozen=True)
class Lookup:
    """Line `column + offset` of the table. Without a table, it only asks that the column be whole."""

    column: int
    offset: int
    table: np.ndarray | None

    @property
    def width(self) -> int:
        return 0 if self.table is None else int(self.table.shape[1])

    def __call__(self, codes: np.ndarray) -> np.ndarray:
        """A line for each code, and NaN for a gap."""
        present = ~np.isnan(codes)
        lines = np.rint(codes[present]) + self.offset
        if not ((np.abs(codes[present] - np.rint(codes[present])) < 1e-9) & (np.abs(lines) < LARGEST_CODE)).all():
            raise Opaque("it rounds an input that is not a whole number")
        if self.table is None:
            return np.empty((len(codes), 0))
        if not ((lines >= 0) & (lines < len(self.table))).all():
            raise Opaque("a legal value lies outside the table that it is looked up in")
        found = np.full((len(codes), self.width), np.nan)
        found[present] = self.table[lines.astype(int)]
        return found


def with_lookups(columns: Columns, lookups: Sequence[Lookup], space: Space, known: np.ndarray) -> Columns:
    """The columns, followed by what each lookup gives."""
    if not lookups:
        return columns
    curves = {curve.feature: curve for curve in columns.curves}
    sources = {int(column): curve.feature for curve in columns.curves for column in curve.columns}
    resting = columns.resting
    for lookup in lookups:
        if (j := sources.get(lookup.column)) is None:
            resting = np.append(resting, lookup(resting[[lookup.column]]))
            continue
        curve = curves[j] if curves[j].discrete else _at_each_value(curves[j], space.features[j], known[:, j])
        place = curve.columns.tolist().index(lookup.column)
        values = lookup(curve.values[:, place])
        curves[j] = replace(
            curve,
            columns=np.append(curve.columns, len(resting) + np.arange(values.shape[1])),
            values=np.hstack([curve.values, values]),
            gap=np.append(curve.gap, lookup(curve.gap[[place]])),
        )
        resting = np.append(resting, np.zeros(values.shape[1]))
    return Columns(list(curves.values()), resting, epsilon=columns.epsilon)


def _at_each_value(curve: Curve, feature: Feature, known: np.ndarray) -> Curve:
    legal = np.arange(len(feature.levels)) if feature.levels else feature.grid(MOST_CODES)
    if curve.bent or feature.formula or (legal is None and feature.changeable):
        raise Opaque(f"it rounds or looks up `{feature.name}`, whose values cannot be listed")
    knots = np.union1d(legal if legal is not None and feature.changeable else [], known[~np.isnan(known)])
    knots = knots if len(knots) else curve.knots[:1]
    values = curve(knots)
    if len(knots) == 1:  # a curve needs two
        knots, values = np.append(knots, np.nextafter(knots, np.inf)), np.repeat(values, 2, axis=0)
    return replace(curve, knots=knots, values=values, discrete=True)
