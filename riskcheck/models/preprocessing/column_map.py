"""How raw features drive the columns that an estimator sees, found by probing.

Each feature's values are divided into pieces within which every column is monotone. Probing the two ends of
each piece then shows all that the feature does, and bisection carries a cut on a column back to raw values.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import count
from typing import Any

import numpy as np
import pandas as pd

from riskcheck.errors import InputError
from riskcheck.models.base import Opaque
from riskcheck.models.preprocessing.crossings import Crossings
from riskcheck.models.preprocessing.pieces import Pieces, Strand, differ, spans
from riskcheck.space import Feature, Space
from riskcheck.space.feature import is_float32
from riskcheck.text import brief

Feed = Callable[[np.ndarray], Any]  # from encoded rows to an array, a frame or a sparse matrix

MOST_ENUMERATED = 20_000
MOST_PROBED = 200_000_000  # values in one feature's table
WIDE = 200  # features
CELLS_A_PROBE = 2_000_000


@dataclass(frozen=True)
class ColumnMap:
    feed: Feed
    space: Space
    known: np.ndarray
    pieces: Sequence[Pieces]
    bent: frozenset[int] = frozenset()  # the features that may drive a column along a curve, not a straight line
    epsilon: float = float(np.finfo(float).eps)  # of the least precise arithmetic on the way
    found_sources: np.ndarray | None = None
    may_hide: bool = False  # a step may add hidden features, and the next two may then fill
    held: frozenset[int] = frozenset()  # locked features that are not probed: their columns count as driven by none
    stand_ins: Mapping[int, Any] = field(default_factory=dict)  # by the `id` of the step that each replaces
    scalers: tuple[tuple[Any, "ColumnMap"], ...] = ()  # those on the way, each with the map of its input
    hints: Mapping[int, np.ndarray] = field(default_factory=dict)  # by feature: where the next `cut` is likely to fall

    @staticmethod
    def of(feed: Feed, space: Space, known: np.ndarray) -> "ColumnMap":
        """For a `feed` whose every column is a straight line in one number, or any function of one level."""
        precision = np.float32 if any(is_float32(feature.dtype) for feature in space.features) else float
        return ColumnMap(feed, space, known, spans(space, known), epsilon=float(np.finfo(precision).eps)).through(feed)

    def through(self, feed: Feed) -> "ColumnMap":
        """The same pieces under another feed."""
        sample = _probe(feed, self.known[:1])
        types = sample.dtypes if isinstance(sample, pd.DataFrame) else [getattr(sample, "dtype", None)]
        epsilons = [float(np.finfo(each).eps) for each in types if isinstance(each, np.dtype) and each.kind == "f"]
        return replace(self, feed=feed, epsilon=max([self.epsilon, *epsilons]), found_sources=None)

    def columns(self, rows: np.ndarray) -> np.ndarray:
        """The feed, as a dense array."""
        if held := list(self.held):
            rows = rows.copy()
            rows[:, held] = self.known[0, held]
        return dense(_probe(self.feed, rows))

    @property
    def example(self) -> Any:
        """The feed of one row, as it comes."""
        return _probe(self.feed, self.known[:1])

    def positions(self, names: Collection[Any]) -> dict[Any, int]:
        """Of the columns with these names. feature-engine calls those of an array x0, x1 and so on."""
        own = list(getattr(self.example, "columns", (f"x{column}" for column in range(len(self.resting)))))
        return {name: own.index(name) for name in names}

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
        if len(ends[widest := np.argmax([len(each) for each in ends])]) * len(self.resting) > 2 * MOST_PROBED:
            raise Opaque(f"`{self.space.names[widest]}` has too many values to probe")
        if (found := self._sources_by_halves(ends)) is not None:
            return found
        owners = np.repeat(np.arange(len(ends)), [len(each) for each in ends])
        values = np.concatenate(ends)
        drives = np.zeros((len(ends), len(self.resting)), bool)
        for start in range(0, len(values), self._batch):
            owner = owners[start : start + self._batch]
            value = values[start : start + self._batch]
            rows = np.tile(self.known[0], (len(owner), 1))
            rows[np.arange(len(owner)), owner] = value
            probe, column = np.nonzero(differ(self.columns(rows), self.resting))
            drives[owner[probe], column] = True
        if (shared := drives.sum(axis=0) > 1).any():
            first, second = np.flatnonzero(drives[:, shared.argmax()])[:2]
            raise Opaque(f"its preprocessing mixes `{self.space.names[first]}` with `{self.space.names[second]}`")
        return np.where(drives.any(axis=0), drives.argmax(axis=0), -1)

    def _sources_by_halves(self, ends: list[np.ndarray]) -> np.ndarray | None:
        """`sources` of a wide table in few probes; None if that saves little, or some column has no single source.

        For each bit of a feature's number, one probe moves the features that have it and another those that do not.
        A column with one source moves in one probe of each pair, which spells that number. If it also moves to the same
        value each time, the other features had no say: each was moved apart from the source in some pair.
        """
        count = len(ends)
        bits = np.arange(count) >> np.arange(count.bit_length())[:, None] & 1 == 1
        turns = max(map(len, ends))
        if count < WIDE or 2 * len(bits) * turns > sum(map(len, ends)):
            return None
        own = self.known[0]
        found = np.full(len(self.resting), -1)
        for turn in range(turns):
            moved = np.array([each[turn] if turn < len(each) else value for each, value in zip(ends, own, strict=True)])
            ones, zeros = np.split(self.columns(np.where(np.vstack([bits, ~bits]), moved, own)), 2)
            by_ones, by_zeros = differ(ones, self.resting), differ(zeros, self.resting)
            driven = (by_ones | by_zeros).any(axis=0)
            values = np.where(by_ones, ones, zeros)
            numbers = (1 << np.arange(len(bits))) @ by_ones
            single = ((by_ones != by_zeros) & ~differ(values, values[0])).all(axis=0) & (numbers < count)
            if (driven & ~(single & ((found < 0) | (found == numbers)))).any():
                return None
            found[driven] = numbers[driven]
        return found

    @cached_property
    def strands(self) -> list[Strand]:
        strands = []
        tables = self.tables({feature: pieces.ends for feature, pieces in enumerate(self.pieces)})
        for feature, pieces in enumerate(self.pieces):
            table = tables[feature]
            size = len(pieces.lows)
            at_gap = table[-1] if pieces.gap else np.full(table.shape[1], np.nan)
            columns = np.flatnonzero(self.sources == feature)
            strands.append(Strand(pieces, columns, table[:size], table[size : 2 * size], at_gap))
        return strands

    @property
    def gaps(self) -> set[int]:
        """The columns that may be missing."""
        gaps = set(np.flatnonzero(self.sources < 0).tolist())  # a held feature may be behind them
        for strand in self.strands:
            ends = np.vstack([strand.at_lows, strand.at_highs, *[strand.at_gap] * strand.pieces.gap])
            gaps.update(strand.columns[pd.isna(ends).any(axis=0)].tolist())
        return gaps

    @property
    def ranges(self) -> tuple[np.ndarray, np.ndarray]:
        """The least and greatest number in each column that a feature drives; 0 for the others, and for words."""
        low, high = np.zeros((2, len(self.resting)))
        for strand in self.strands:
            ends = pd.DataFrame(np.vstack([strand.at_lows, strand.at_highs, strand.at_gap]))
            ends = ends.apply(pd.to_numeric, errors="coerce").astype(float)
            low[strand.columns] = ends.min().fillna(0)
            high[strand.columns] = ends.max().fillna(0)
        return low, high

    @property
    def is_locked(self) -> bool:
        """Whether no edit can change any column."""
        return not (self.space.behind(self.drivers) & self.space.changeable).any()

    @property
    def drivers(self) -> list[int]:
        """The features that drive any column."""
        return np.unique(self.sources[self.sources >= 0]).tolist()

    def tables(self, values: Mapping[int, np.ndarray]) -> dict[int, np.ndarray]:
        """For each given feature, the columns that it drives, at each of its given values."""
        driven = {feature: np.flatnonzero(self.sources == feature) for feature in values}
        for feature, own in values.items():
            if len(own) * len(driven[feature]) > MOST_PROBED:
                raise Opaque(f"`{self.space.names[feature]}` drives too many columns to probe")
        parts: dict[int, list[np.ndarray]] = {feature: [] for feature in values}
        longest = max([1, *map(len, values.values())])
        for start in range(0, longest, self._batch):
            # No column has two sources, so one row can probe every feature at once.
            batch = {feature: own[start : start + self._batch] for feature, own in values.items()}
            rows = np.tile(self.known[0], (min(longest - start, self._batch), 1))
            for feature, own in batch.items():
                rows[: len(own), feature] = own
            columns = self.columns(rows)
            for feature, own in batch.items():
                parts[feature].append(columns[: len(own), driven[feature]])
        return {feature: np.concatenate(own) for feature, own in parts.items()}

    def cut(self, cuts: Mapping[int, np.ndarray]) -> "ColumnMap":
        """Finer pieces, in none of which a column lies both at or below one of its `cuts` and above it."""
        if self.hints:
            finer = [own.split(self.hints.get(feature, own.lows)) for feature, own in enumerate(self.pieces)]
            return replace(self, pieces=finer, found_sources=self.sources, hints={}).cut(cuts)
        crossings = {feature: Crossings.of(strand, cuts) for feature, strand in enumerate(self.strands)}
        for attempt in count():
            asked = {feature: each.ask(attempt) for feature, each in crossings.items() if each.open.any()}
            if not asked:
                break
            for feature, table in self.tables(asked).items():
                crossings[feature].narrow(asked[feature], table)
        pieces = [own.split(crossings[feature].high) for feature, own in enumerate(self.pieces)]
        return replace(self, pieces=pieces, found_sources=self.sources)

    def expecting(self, cuts: Mapping[int, np.ndarray]) -> "ColumnMap":
        """For speed, before a last step that bins at `cuts`: a cut is found far sooner on a number than on its bin."""
        return replace(self, hints={feature: own.lows for feature, own in enumerate(self.cut(cuts).pieces)})

    def isolating(self, points: Mapping[int, Any]) -> "ColumnMap":
        """Gives each of a column's `points` a piece of its own."""
        return self.cut({column: np.append(own, np.nextafter(own, -np.inf)) for column, own in points.items()})

    def bending(self, columns: Sequence[int] | None = None) -> "ColumnMap":
        """Before a monotone curve is applied to every column, or to `columns`."""
        return replace(self, bent=self.bent.union(self.moving(columns)))

    def holding(self, features: Sequence[int]) -> "ColumnMap":
        pieces = list(self.pieces)
        for index in features:
            pieces[index] = Pieces(pieces[index].lows[:1], pieces[index].lows[:1], False)
        return replace(self, pieces=pieces, held=self.held.union(features), found_sources=None)

    def extended(self, features: Sequence[Feature], known: np.ndarray, pieces: Sequence[Pieces]) -> "ColumnMap":
        """With hidden features after the others. `known` has their columns too."""
        space = replace(self.space, features=(*self.space.features, *features))
        return replace(self, space=space, known=known, pieces=[*self.pieces, *pieces])

    def replacing(self, steps: Sequence[Any], stand_in: Any) -> "ColumnMap":
        return replace(self, stand_ins={**self.stand_ins, **dict.fromkeys(map(id, steps), stand_in)})

    def enumerate(self, features: Sequence[int], reader: str) -> "ColumnMap":
        """A piece for each legal value of `features`, so that `reader` may do anything with them."""
        pieces = list(self.pieces)
        for index in features:
            feature = self.space.features[index]
            own = self.known[:, index]
            if feature.formula:
                feature = replace(feature, low=pieces[index].lows[0], high=pieces[index].highs[-1])
            grid = feature.grid(MOST_ENUMERATED) if feature.changeable or feature.formula else own[:0]
            if grid is None:
                many = f"`{feature.name}` has too many legal values to try each"
                raise Opaque(f"{reader} may treat any value in a way of its own, and {many}")
            if len(values := np.union1d(grid, own[~np.isnan(own)])):
                pieces[index] = Pieces(values, values, pieces[index].gap)
        return replace(self, pieces=pieces) if features else self

    def lines(self, feature: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each piece of a feature that is not `bent`: a value in it, the columns there, and their slopes."""
        strand = self.strands[feature]
        own = self.known[:, feature]
        lows, highs = strand.pieces.lows, strand.pieces.highs
        slopes = (strand.at_highs - strand.at_lows) / np.where(highs > lows, highs - lows, 1)[:, None]
        if not self.space.features[feature].formula:
            return lows, strand.at_lows, slopes
        # A derived feature's ends may be too far out to extrapolate from.
        anchors = np.clip(np.nan_to_num(np.fmin.reduce(own)), lows, highs)
        return anchors, self.tables({feature: anchors})[feature], slopes

    def moving(self, columns: Sequence[int] | None = None) -> list[int]:
        """The features that move any column, or any of `columns`, inside a piece."""
        columns = range(len(self.resting)) if columns is None else columns
        return [j for j, each in enumerate(self.strands) if each.varies[:, np.isin(each.columns, columns)].any()]

    @property
    def _batch(self) -> int:
        return CELLS_A_PROBE // (len(self.resting) + len(self.pieces)) + 1


def dense(columns: Any) -> np.ndarray:
    """Floats where possible; objects where there are words."""
    if isinstance(columns, pd.DataFrame) and all(map(pd.api.types.is_numeric_dtype, columns.dtypes)):
        return columns.to_numpy(float, na_value=np.nan)
    array = np.asarray(columns.toarray() if hasattr(columns, "toarray") else columns)
    array = array.reshape(len(array), -1)
    if array.dtype.kind in "biuf":
        return array.astype(float, copy=False)
    return np.where(pd.isna(array), np.nan, array.astype(object))


def _probe(feed: Feed, rows: np.ndarray) -> Any:
    try:
        with np.errstate(all="ignore"):
            return feed(rows)
    except (Opaque, InputError):
        raise
    except Exception as error:
        raise Opaque(f"its preprocessing fails on values within the features' bounds ({brief(error)})") from error
