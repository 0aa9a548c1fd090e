"""From encoded rows to the columns that a network reads, as a curve for each feature."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from riskcheck.models.base import Opaque
from riskcheck.models.preprocessing.column_map import ColumnMap, Feed
from riskcheck.models.preprocessing.pieces import Pieces
from riskcheck.space import Space

KNOTS = 256  # along a bent curve: this many over its bounds, over its known values and at their quantiles


@dataclass(frozen=True)
class Curve:
    """The columns that one feature drives, as straight lines between knots that go on past the outer ones."""

    feature: int
    columns: np.ndarray
    knots: np.ndarray  # ascending; two or more
    values: np.ndarray  # (knots, columns)
    gap: np.ndarray  # (columns,): where the feature is missing
    bent: bool  # between knots the true columns are only known to be monotone
    discrete: bool = False  # between knots nothing is known, and no edit can give such a value

    @staticmethod
    def through(feature: int, columns: np.ndarray, knots: np.ndarray, table: np.ndarray, bent: bool) -> "Curve":
        """`table` holds the columns at each of `knots`, the last of which may be a gap."""
        gap = table[-1] if np.isnan(knots[-1]) else np.full(len(columns), np.nan)
        knots, values = knots[~np.isnan(knots)], table[~np.isnan(knots)]
        if len(knots) == 1:
            knots = np.append(knots, knots + 1 + np.abs(knots))
            values = np.repeat(values, 2, axis=0)
        curve = Curve(feature, columns, knots, values, gap, bent)
        line = replace(curve, knots=knots[[0, -1]], values=values[[0, -1]])
        return line if not bent and np.abs(line(knots) - values).max() <= 1e-15 * np.abs(values).max() else curve

    @property
    def straight(self) -> bool:
        return len(self.knots) == 2 and not (self.bent or self.discrete)

    @property
    def slopes(self) -> np.ndarray:
        """From each knot on. A jump from one float to the next has none."""
        widths = np.diff(self.knots)
        widths[np.nextafter(self.knots[:-1], np.inf) == self.knots[1:]] = np.inf
        slopes = np.diff(self.values, axis=0) / widths[:, None]
        return np.concatenate([slopes, slopes[-1:]])

    def __call__(self, values: np.ndarray) -> np.ndarray:
        cells = np.searchsorted(self.knots[1:], values, side="right")
        between = self.values[cells] + (values - self.knots[cells])[:, None] * self.slopes[cells]
        return np.where(np.isnan(values)[:, None], self.gap, between)


def knots_of(pieces: Pieces, known: np.ndarray, bent: bool) -> np.ndarray:
    """Where to tabulate a feature's curve, ending with a gap if it may have one."""
    present = known[~np.isnan(known)]
    knots = np.union1d(pieces.lows, pieces.highs)
    near = np.concatenate([present, pieces.edges, pieces.highs[:-1], knots[:1] if not len(present) else []])
    reach = 1000 * (1 + np.ptp(near))  # a line to the ends of an unbounded feature would lose all precision
    knots = np.unique(knots.clip(near.min() - reach, near.max() + reach))
    if bent and (pieces.lows < pieces.highs).any():
        shares = np.linspace(0, 1, KNOTS)
        knots = np.unique([*knots, *np.linspace(knots[0], knots[-1], KNOTS), *np.quantile(near, shares)])
        knots = np.union1d(knots, np.linspace(near.min(), near.max(), KNOTS))
    return np.append(knots, [np.nan] * pieces.gap)


class Columns(torch.nn.Module):
    """The curves as one differentiable function."""

    sources: torch.Tensor
    slopes: torch.Tensor
    offsets: torch.Tensor
    gaps: torch.Tensor

    def __init__(self, curves: Sequence[Curve], resting: np.ndarray, doubt: str = "", epsilon: float = 2**-52) -> None:
        """`resting` gives the columns that no feature drives, and `doubt` any reason why the curves prove nothing."""
        super().__init__()
        self.curves = curves
        self.resting = resting
        self.doubt = doubt
        self.epsilon = epsilon
        sources = np.zeros(len(resting), int)
        slopes = np.zeros(len(resting))
        offsets = resting * 1
        gaps = resting * 1
        self.noise = np.zeros(len(resting))  # the most by which rounding moves a column off its curve
        for curve in curves:
            at = curve.columns
            sources[at] = curve.feature
            gaps[at] = curve.gap
            slopes[at] = curve.slopes[0]
            offsets[at] = curve.values[0] - curve.knots[0] * curve.slopes[0]
            size = np.abs(curve.values).max(axis=0) + np.abs(curve.slopes).max(axis=0) * np.abs(curve.knots).max()
            self.noise[at] = 16 * epsilon * size
        for name, array in {"sources": sources, "slopes": slopes, "offsets": offsets, "gaps": gaps}.items():
            self.register_buffer(name, torch.tensor(array))
        self.in_order = np.array_equal(sources, np.arange(len(sources)))
        self.tables = torch.nn.ModuleList(Table(curve) for curve in curves if len(curve.knots) > 2)
        tabled = [column for curve in curves if len(curve.knots) > 2 for column in curve.columns]
        self.register_buffer("tabled", torch.tensor(tabled, dtype=torch.long))

    def forward(self, rows: torch.Tensor) -> torch.Tensor:
        values = rows[:, : len(self.sources)] if self.in_order else rows[:, self.sources]
        columns = torch.addcmul(self.offsets, values, self.slopes)
        if self.tables:
            columns = columns.index_copy(1, self.get_buffer("tabled"), torch.cat([t(rows) for t in self.tables], 1))
        return torch.where(values.isnan(), self.gaps, columns) if rows.detach().sum().isnan() else columns


class Table(torch.nn.Module):
    """One curve in torch."""

    knots: torch.Tensor
    values: torch.Tensor
    slopes: torch.Tensor

    def __init__(self, curve: Curve) -> None:
        super().__init__()
        self.feature = curve.feature
        for name in ("knots", "values", "slopes"):
            self.register_buffer(name, torch.tensor(getattr(curve, name)))

    def forward(self, rows: torch.Tensor) -> torch.Tensor:
        """The columns for each row; undefined at a gap."""
        values = rows[:, self.feature].contiguous()
        cells = torch.searchsorted(self.knots[1:], values.detach(), right=True)
        return self.values[cells] + (values - self.knots[cells])[:, None] * self.slopes[cells]


def read_columns(preprocess: Any, raw: Feed, space: Space, known: np.ndarray) -> Columns:
    """What `preprocess`, if there is one, makes of the `raw` columns."""
    column_map = ColumnMap.of(raw, space, known)
    doubt = ""
    if preprocess is not None:
        from riskcheck.models.preprocessing.steps import passed, transform

        try:
            column_map = passed(preprocess, column_map)
        except Opaque as reason:
            column_map = column_map.through(lambda rows: transform(preprocess, raw(rows)))
            column_map = replace(column_map, bent=frozenset(range(known.shape[1])))
            doubt = str(reason)
        # A model's signature may have it preprocess in float32.
        column_map = replace(column_map, epsilon=max(column_map.epsilon, 2.0**-25))
    knots = {j: knots_of(pieces, known[:, j], j in column_map.bent) for j, pieces in enumerate(column_map.pieces)}
    curves = []
    for j, table in column_map.tables(knots).items():
        if not np.isfinite(table[~np.isnan(knots[j])]).all():
            raise Opaque(f"its preprocessing turns legal values of `{space.names[j]}` into gaps or infinities")
        if table.shape[1]:
            bent = j in column_map.bent and bool((column_map.pieces[j].lows < column_map.pieces[j].highs).any())
            curves.append(Curve.through(j, np.flatnonzero(column_map.sources == j), knots[j], table, bent))
    return Columns(curves, column_map.resting, doubt, column_map.epsilon)
