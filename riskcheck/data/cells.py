"""From columns of text to numbers, truth values and words."""

import re
from collections.abc import Collection, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from riskcheck.data.labels import CODE, folded
from riskcheck.data.pandas2 import text_series
from riskcheck.errors import InputError
from riskcheck.suite import ReadOptions

# Gaps among numbers. Among words they are words: NA is also North America.
GAP_WORDS = ("NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", "None")
SAMPLE = 1_000  # values that show how a column is written; all must then fit
WIDE = 100  # columns, beyond which a call for each costs more than one look at all the cells
_SPACES = " '\u00a0\u202f"


class Verbatim(NamedTuple):
    """The columns that keep their spelling, even if they look like numbers."""

    always: Collection[str] = ()
    if_coded: Collection[str] = ()  # only if a number would lose something, such as a leading zero

    def folded(self) -> "Verbatim":
        return Verbatim(*(set(map(folded, each)) for each in self))

    def names(self, name: str) -> bool:
        return any(folded(name) in each for each in self)

    def holds(self, column: pd.Series) -> bool:
        always, if_coded = (folded(str(column.name)) in each for each in self)
        return always or (if_coded and bool(column.str.strip().str.fullmatch(CODE).any()))


class _Column(NamedTuple):
    """A column, as far as it can be read without knowing the file's decimal mark."""

    values: pd.Series
    digits: pd.Series | None = None  # the cells without padding and gap words, if they look like numbers
    marked: pd.Series | None = None  # a sample of those that hold a point or a comma


def flat(cells: pa.Table) -> pd.Series:
    """Every cell, one column after another."""
    chunks = [chunk for column in cells.columns for chunk in column.chunks]
    return text_series(pa.chunked_array(chunks, pa.large_string()).combine_chunks())


def in_grid(marks: pd.Series, cells: pa.Table) -> np.ndarray:
    """A truth value for each `flat` cell, back in its place."""
    return np.asarray(marks, bool).reshape(cells.shape, order="F")


def typed(cells: pa.Table, options: ReadOptions, verbatim: Verbatim, semicolons: bool) -> pd.DataFrame:
    """`semicolons` says that the file is of the kind that spreadsheets write where the decimal mark is a comma."""
    verbatim = verbatim.folded()
    plain = _plain_columns(cells, options, verbatim) if cells.num_columns > WIDE and len(cells) else []
    done = {name for part in plain for name in part}
    others = [name for name in cells.column_names if name not in done]

    def first_look(name: str) -> _Column:
        column = text_series(cells[name], name)
        return _look(column, options.missing or (), verbatim.holds(column))

    def finished(column: _Column) -> pd.Series:
        with suppress(ValueError):  # a stray word leaves the column as text, to be reported if it must be numeric
            if column.digits is not None:
                return as_numbers(column.digits, decimal, options.thousands)
        return column.values

    with ThreadPoolExecutor() as pool:
        columns = list(pool.map(first_look, others))
        marked = [column.marked for column in columns if column.marked is not None and len(column.marked)]
        decimal = options.decimal or _decimal_mark(marked, options.thousands, semicolons)
        frame = pd.DataFrame(dict(zip(others, pool.map(finished, columns), strict=True)), copy=False)
    return pd.concat([frame, *plain], axis=1)[cells.column_names] if plain else frame


def _plain_columns(cells: pa.Table, options: ReadOptions, verbatim: Verbatim) -> list[pd.DataFrame]:
    """The columns of bare integers, and those of floats that surely have a decimal point, each kind read at once."""
    every = flat(cells)
    every = every.mask(every.isin(["", *(options.missing or ())]))
    names = np.array(cells.column_names, object)

    def throughout(pattern: str, gaps: bool) -> np.ndarray:
        return np.asarray(in_grid(every.str.fullmatch(pattern, na=gaps), cells).all(axis=0))

    free = ~np.array([verbatim.names(name) for name in names])
    integers = free & throughout("-?[0-9]{1,15}", False)
    floats = free & throughout(r"-?[0-9]{1,15}(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?", True) & ~integers
    pointed = floats & ~throughout(r"[^.]*|-?[1-9][0-9]{0,2}\.[0-9]{3}(?:[eE].*)?", True)
    pointed[pointed.argmax()] = False  # one is left to vote for the file's decimal mark
    floats &= throughout("[^.]*", True) | pointed & (options.decimal != ",") & (options.thousands != ".")

    def read(kind: np.ndarray, dtype: type) -> pd.DataFrame:
        numbers = every[np.repeat(kind, len(cells))].astype("double[pyarrow]").to_numpy(float, na_value=np.nan)
        return pd.DataFrame(numbers.astype(dtype).reshape(-1, len(cells)).T, columns=list(names[kind]))

    return [read(kind, dtype) for kind, dtype in ((integers, np.int64), (floats, float)) if kind.any()]


def _look(column: pd.Series, missing: Collection[str], verbatim: bool) -> _Column:
    bare = column.str.strip()
    blank = bare.isin(["", *missing])
    column = column.mask(blank)
    if verbatim:
        return _Column(column)
    bare = bare.mask(blank | bare.isin(GAP_WORDS))
    if (present := bare.dropna()).empty:
        return _Column(column if column.notna().any() else column.astype(float))
    if present.head(SAMPLE).str.fullmatch(f"[-+]?[.,]?[0-9][0-9.,{_SPACES}]*(?:[eE][-+]?[0-9]+)?").all():
        return _Column(column, bare, present[_has(present, ".") | _has(present, ",")].head(SAMPLE))
    if present.str.fullmatch("true|false", case=False).all():
        return _Column(as_truths(bare, {"true": True, "false": False}))
    return _Column(column)


def as_truths(cells: pd.Series, words: Mapping[str, bool]) -> pd.Series:
    return cells.str.lower().map(words).astype(float if cells.hasnans else bool)


def fitting_marks(cells: pd.Series) -> list[str]:
    """The decimal marks with which every cell is a number."""
    return [mark for mark in ".," if _fits(cells, mark, _thousands(mark)).all()]


def _thousands(decimal: str) -> str:
    return _SPACES + {".": ",", ",": "."}[decimal]


def _fits(cells: pd.Series, decimal: str, marks: str) -> pd.Series:
    whole = f"(?:[0-9]*|[1-9][0-9]{{0,2}}(?:[{marks}][0-9]{{3}})+)"
    return cells.str.fullmatch(f"[-+]?{whole}(?:{re.escape(decimal)}[0-9]*)?(?:[eE].*)?")


def _decimal_mark(samples: list[pd.Series], thousands: str | None, semicolons: bool) -> str:
    """A column votes for a mark if it can be read with that one only."""
    if thousands in (".", ",") or not samples:
        return "," if thousands == "." else "."
    cells = pd.concat(samples, ignore_index=True)
    starts = np.cumsum([0, *map(len, samples[:-1])])
    point, comma = (np.logical_and.reduceat(_fits(cells, mark, _thousands(mark)).to_numpy(), starts) for mark in ".,")
    for_point = (point & ~comma).any()
    for_comma = (comma & ~point).any()
    doubtful = np.flatnonzero(point & comma & (semicolons | _has(cells[starts], ",").to_numpy()))
    if len(doubtful) and for_point == for_comma:
        sample = samples[doubtful[0]]
        raise InputError(
            f"column `{sample.name}`: `{sample.iloc[0]}` can be read with a decimal mark or a thousands mark. "
            'Set `data.read.decimal` to "." or ",".'
        )
    return "," if for_comma and not for_point else "."


def _has(column: pd.Series, mark: str) -> pd.Series:
    return column.str.contains(mark, regex=False)


def as_numbers(column: pd.Series, decimal: str, thousands: str | None) -> pd.Series:
    """Raises `ValueError` unless every cell is one."""
    marks = thousands or _thousands(decimal)
    if decimal == ".":
        with suppress(ValueError):
            return _plain(column)
    if not _fits(column.dropna(), decimal, marks).all():
        raise ValueError("not numbers")
    return _plain(column.str.replace(f"[+{marks}]", "", regex=True).str.replace(decimal, "."))


def _plain(column: pd.Series) -> pd.Series:
    """Arrow rounds correctly, so a float that was written in full comes back exactly."""
    numbers = column.astype("double[pyarrow]").astype(float)
    if (numbers == numbers.round()).all():
        with suppress(ValueError):
            return column.astype("int64[pyarrow]").astype("int64")
    return numbers
