"""How raw features drive the columns that an estimator sees, found by probing.

Each feature's values are divided into pieces within which every column is monotone. Probing the two ends of
each piece then shows all that the feature does, and bisection carries a cut on a column back to raw values.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count
from typing import Any

import numpy as np
import pandas as pd

from riskcheck.errors import InputError
from riskcheck.models.base import Opaque
from riskcheck.space import TOLERANCE, Feature, Space

Feed = Callable[[np.ndarray], Any]  # from encoded rows to an array, a frame or a sparse matrix

MOST_ENUMERATED = 20_000
MOST_PROBED = 200_000_000  # values in one feature's table
UNBOUNDED = 1e30  # past any cut, and still a float32
ROWS_A_PROBE = 4096


@dataclass(frozen=True)
class Pieces:
    """Closed intervals, ascending, that hold every value which a feature may take."""

    lows: np.ndarray
    highs: np.ndarray
    gap: bool  # it may also be missing

    @property
    def edges(self) -> np.ndarray:
        return self.lows[1:]

    @property
    def ends(self) -> np.ndarray:
        """Each piece's low end, then each one's high end, then the gap if there is one."""
        return np.concatenate([self.lows, self.highs, [np.nan] * self.gap])

    def split(self, points: np.ndarray) -> "Pieces":
        """Starts a new piece at each of `points`."""
        points = np.setdiff1d(points, self.lows)
        return Pieces(np.union1d(self.lows, points), np.union1d(self.highs, np.nextafter(points, -np.inf)), self.gap)


@dataclass(frozen=True)
class Strand:
    """The columns that one feature drives, and their values at the ends of its pieces."""

    pieces: Pieces
    columns: np.ndarray
    at_lows: np.ndarray  # (pieces, columns)
    at_highs: np.ndarray
    at_gap: np.ndarray  # (columns,); NaN if the feature is never missing

    @property
    def varies(self) -> np.ndarray:
        """For each piece and column, whether the column changes inside the piece."""
        return _differ(self.at_lows, self.at_highs)


@dataclass(frozen=True)
class Wiring:
    feed: Feed
    space: Space
    known: np.ndarray
    pieces: Sequence[Pieces]
    bent: frozenset[int] = frozenset()  # the features that may drive a column along a curve, not a straight line
    found_sources: np.ndarray | None = None

    @staticmethod
    def of(feed: Feed, space: Space, known: np.ndarray) -> "Wiring":
        """For a `feed` whose every column is a straight line in one number, or any function of one level."""
        return Wiring(feed, space, known, [span(feature, known[:, j]) for j, feature in enumerate(space.features)])

    def through(self, feed: Feed) -> "Wiring":
        """The same pieces under another feed."""
        return replace(self, feed=feed, found_sources=None)

    def columns(self, rows: np.ndarray) -> np.ndarray:
        """The feed, as a dense array."""
        try:
            with np.errstate(all="ignore"):
                return dense(self.feed(rows))
        except (Opaque, InputError):
            raise
        except Exception as error:
            reason = f"{type(error).__name__}: {str(error).splitlines()[0] if str(error) else ''}"
            raise Opaque(f"its preprocessing fails on values within the features' bounds ({reason})") from error

    @cached_property
    def resting(self) -> np.ndarray:
        """The columns for the first known row. Those that no feature drives are always so."""
        return self.columns(self.known[:1])[0]

    @cached_property
    def sources(self) -> np.ndarray:
        """The feature that drives each column; -1 where none does."""
        if self.found_sources is not None:
            return self.found_sources
        ends = [np.unique(pieces.ends) for pieces in self.pieces]
        owners, values = np.repeat(np.arange(len(ends)), [len(each) for each in ends]), np.concatenate(ends)
        drives = np.zeros((len(ends), len(self.resting)), bool)
        for start in range(0, len(values), ROWS_A_PROBE):
            owner, value = owners[start : start + ROWS_A_PROBE], values[start : start + ROWS_A_PROBE]
            rows = np.tile(self.known[0], (len(owner), 1))
            rows[np.arange(len(owner)), owner] = value
            probe, column = np.nonzero(_differ(self.columns(rows), self.resting))
            drives[owner[probe], column] = True
        if (shared := drives.sum(axis=0) > 1).any():
            first, second = np.flatnonzero(drives[:, shared.argmax()])[:2]
            raise Opaque(f"its preprocessing mixes `{self.space.names[first]}` with `{self.space.names[second]}`")
        return np.where(drives.any(axis=0), drives.argmax(axis=0), -1)

    @cached_property
    def strands(self) -> list[Strand]:
        strands = []
        tables = self.tables({feature: pieces.ends for feature, pieces in enumerate(self.pieces)})
        for feature, pieces in enumerate(self.pieces):
            table, size = tables[feature], len(pieces.lows)
            at_gap = table[-1] if pieces.gap else np.full(table.shape[1], np.nan)
            columns = np.flatnonzero(self.sources == feature)
            strands.append(Strand(pieces, columns, table[:size], table[size : 2 * size], at_gap))
        return strands

    def tables(self, values: Mapping[int, np.ndarray]) -> dict[int, np.ndarray]:
        """For each given feature, the columns that it drives, at each of its given values."""
        driven = {feature: np.flatnonzero(self.sources == feature) for feature in values}
        for feature, own in values.items():
            if len(own) * len(driven[feature]) > MOST_PROBED:
                raise Opaque(f"`{self.space.names[feature]}` drives too many columns to probe")
        parts: dict[int, list[np.ndarray]] = {feature: [] for feature in values}
        longest = max([1, *map(len, values.values())])
        for start in range(0, longest, ROWS_A_PROBE):
            # No column has two sources, so one row can probe every feature at once.
            batch = {feature: own[start : start + ROWS_A_PROBE] for feature, own in values.items()}
            rows = np.tile(self.known[0], (min(longest - start, ROWS_A_PROBE), 1))
            for feature, own in batch.items():
                rows[: len(own), feature] = own
            columns = self.columns(rows)
            for feature, own in batch.items():
                parts[feature].append(columns[: len(own), driven[feature]])
        return {feature: np.concatenate(own) for feature, own in parts.items()}

    def cut(self, cuts: Mapping[int, np.ndarray]) -> "Wiring":
        """Finer pieces, in none of which a column lies both at or below one of its `cuts` and above it."""
        crossings = {feature: _Crossings.of(strand, cuts) for feature, strand in enumerate(self.strands)}
        for attempt in count():
            asked = {feature: each.ask(attempt) for feature, each in crossings.items() if each.open.any()}
            if not asked:
                break
            for feature, table in self.tables(asked).items():
                crossings[feature].narrow(asked[feature], table)
        pieces = [own.split(crossings[feature].high) for feature, own in enumerate(self.pieces)]
        return replace(self, pieces=pieces, found_sources=self.sources)

    def enumerate(self, columns: Sequence[int] | np.ndarray, reader: str) -> "Wiring":
        """Finer pieces, in each of which `columns` are constant, so that `reader` may do anything with them."""
        pieces = list(self.pieces)
        for index in self.moving(columns):
            feature, own = self.space.features[index], self.known[:, index]
            grid = feature.grid(MOST_ENUMERATED) if feature.changeable else None if feature.formula else own[:0]
            if grid is None:
                many = f"`{feature.name}` has too many legal values to try each"
                raise Opaque(f"{reader} may treat any value in a way of its own, and {many}")
            values = np.union1d(grid, own[~np.isnan(own)])
            pieces[index] = Pieces(values, values, pieces[index].gap)
        return replace(self, pieces=pieces, found_sources=self.sources)

    def moving(self, columns: Sequence[int] | np.ndarray) -> list[int]:
        """The features that move any of `columns` inside a piece."""
        return [j for j, each in enumerate(self.strands) if each.varies[:, np.isin(each.columns, columns)].any()]


def dense(columns: Any) -> np.ndarray:
    """Floats where possible; objects where there are words."""
    if isinstance(columns, pd.DataFrame) and all(map(pd.api.types.is_numeric_dtype, columns.dtypes)):
        return columns.to_numpy(float, na_value=np.nan)
    array = np.asarray(columns.toarray() if hasattr(columns, "toarray") else columns)
    array = array.reshape(len(array), -1)
    return array.astype(float, copy=False) if array.dtype.kind in "biuf" else np.where(pd.isna(array), np.nan, array)


def _differ(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return (first != second) & ~(pd.isna(first) & pd.isna(second))


def span(feature: Feature, known: np.ndarray) -> Pieces:
    present = known[~np.isnan(known)]
    gap = len(present) < len(known) or (feature.optional and feature.changeable) or bool(feature.formula)
    if feature.levels:
        levels = np.arange(len(feature.levels), dtype=float) if feature.changeable else np.unique(present)
        return Pieces(levels, levels, gap) if len(levels) else Pieces(np.zeros(1), np.zeros(1), gap)
    reach = [-UNBOUNDED, UNBOUNDED] if feature.formula else []
    if feature.changeable:
        leeway = 0 if feature.continuous else TOLERANCE
        reach = [feature.at_least(np.array(feature.low - leeway)), feature.at_most(np.array(feature.high + leeway))]
    values = np.concatenate([present, reach])
    values = values[np.isfinite(values)] if np.isfinite(values).any() else np.zeros(1)
    return Pieces(values.min(keepdims=True), values.max(keepdims=True), gap)


@dataclass
class _Crossings:
    """Brackets, in raw values, around each point where one of a feature's columns passes a cut."""

    column: np.ndarray  # among the feature's own
    cut: np.ndarray
    rising: np.ndarray
    low: np.ndarray
    high: np.ndarray
    guess: np.ndarray  # where a straight line would cross

    @staticmethod
    def of(strand: Strand, cuts: Mapping[int, np.ndarray]) -> "_Crossings":
        found = [np.empty((6, 0))]
        for piece, own in zip(*np.nonzero(strand.varies), strict=True):
            if len(all_cuts := cuts.get(strand.columns[own], ())):
                first, last = float(strand.at_lows[piece, own]), float(strand.at_highs[piece, own])
                if np.isnan([first, last]).any():
                    raise Opaque("its preprocessing turns some legal values into gaps")
                low, high = strand.pieces.lows[piece], strand.pieces.highs[piece]
                passed = np.asarray(all_cuts)[(all_cuts >= np.fmin(first, last)) & (all_cuts < np.fmax(first, last))]
                with np.errstate(all="ignore"):
                    guess = low + (passed - first) / (last - first) * (high - low)
                found.append(np.stack(np.broadcast_arrays(own, passed, last > first, low, high, guess)))
        column, cut, rising, lows, highs, guesses = np.concatenate(found, axis=1)
        return _Crossings(column.astype(int), cut, rising.astype(bool), lows, highs, guesses)

    @property
    def open(self) -> np.ndarray:
        return np.nextafter(self.low, np.inf) < self.high

    def ask(self, attempt: int) -> np.ndarray:
        """A value inside each open bracket. The first few settle a column that is untouched, or merely scaled."""
        slack = 1e-13 * np.abs(self.guess)
        hints = [self.cut, np.nextafter(self.cut, np.inf), self.guess - slack, self.guess + slack]
        middle = _halfway(self.low, self.high)
        hint = hints[attempt] if attempt < len(hints) else middle
        return np.where((hint > self.low) & (hint < self.high), hint, middle)[self.open]

    def narrow(self, asked: np.ndarray, table: np.ndarray) -> None:
        which = np.flatnonzero(self.open)
        before = (table[np.arange(len(which)), self.column[which]] <= self.cut[which]) == self.rising[which]
        self.low[which[before]], self.high[which[~before]] = asked[before], asked[~before]


def _halfway(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """Halfway by the count of floats between them, so that 64 steps close any bracket."""
    first, last = (np.abs(end).view(np.int64) * np.where(end < 0, -1, 1) for end in (low, high))
    middle = (first >> 1) + (last >> 1) + (first & last & 1)
    return np.copysign(np.abs(middle).view(np.float64), middle)
