"""Which rows of a grid of cells are the table: not its titles, its units, its totals or its notes."""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa

from riskcheck.data.cells import GAP_WORDS, flat, in_grid
from riskcheck.errors import InputError

UNNAMED = "Unnamed: "  # a column without a header, such as a saved index, as pandas names it
EDGE = 5  # rows at either end that may be something other than records
_SUMMARY = r"(?:grand |sub-?)?(?:totals?|totale|totaal|sum|summe|suma|somme|gesamt\w*|average|mean)\b.{0,20}"


def header_of(cells: pa.Table) -> list[str]:
    return [name.strip() for name in below_header(cells).column_names if not name.startswith(UNNAMED)]


def below_header(cells: pa.Table) -> pa.Table:
    """Spreadsheets pad titles and blank rows with empty cells, so the header is the first row that is nearly full."""
    filled = _filled(cells)
    cells = cells.select(np.flatnonzero(filled.any(axis=0)).tolist())
    counts = filled.sum(axis=1)
    if not cells.num_columns:
        return cells
    first = int(((counts >= counts.max() - 1) & (counts > counts.max() / 2)).argmax())
    header = [
        name if name.strip() else f"{UNNAMED}{index}" for index, name in enumerate(flat(cells[first : first + 1]))
    ]
    return cells[first + 1 :].filter(counts[first + 1 :] > 0).rename_columns(header)


def own_rows(
    cells: pa.Table, leave_out: Sequence[int] | None, typed: Callable[[pa.Table], pd.DataFrame]
) -> pd.DataFrame:
    """The records, `typed`. A row that is beyond doubt a total is left out, and one in doubt is asked about."""

    def without(rows: Sequence[int]) -> pd.DataFrame:
        return typed(cells.take(np.delete(np.arange(len(cells)), list(rows))))

    if leave_out is not None:
        if beyond := [row for row in leave_out if not -len(cells) <= row < len(cells)]:
            raise InputError(f"`leave_out` has row {beyond[0]}, and the table has {len(cells):,} rows")
        return without(leave_out)
    frame = typed(cells)
    if len(cells) < 3:
        return frame
    summaries = _summaries(cells)
    addends = _addends(frame)
    if _holds_units(cells):
        raise _doubt("row 0 has no number where the others do, like a row of units", [0])
    if summaries == [-1] and addends >= 2:
        return without([-1])
    if summaries or addends >= EDGE:
        rows = list(range(min(summaries, default=-1), 0))
        raise _doubt(f"row {len(cells) + rows[0]} looks like a row of totals", rows)
    if _ends_in_note(cells):
        raise _doubt(f"row {len(cells) - 1} has one cell, like a note below the table", [-1])
    return frame


def _doubt(problem: str, rows: list[int]) -> InputError:
    return InputError(f"{problem}. Under `data.read`, set `leave_out: {rows}`, or `leave_out: []` to keep every row")


def _matching(cells: pa.Table, pattern: str) -> np.ndarray:
    """Which cells are this, but for their case and padding."""
    return in_grid(flat(cells).str.fullmatch(rf"\s*(?:{pattern})\s*", case=False), cells)


def _filled(cells: pa.Table) -> np.ndarray:
    every = flat(cells)
    return in_grid(every > "", cells) & ~in_grid(every.str.isspace(), cells)


def _summaries(cells: pa.Table) -> list[int]:
    """The last rows, counted from the end, that start with a word such as `Total` in a column that has none above."""
    count = min(EDGE, len(cells) // 2)
    tail = cells[-count:]
    labelled = _matching(tail, _SUMMARY) & (_filled(tail).cumsum(axis=1) <= 2)
    rows, columns = np.nonzero(labelled)
    novel = [not _matching(cells[:-count].select([int(column)]), _SUMMARY).any() for column in columns]
    return sorted({int(row) - count for row in rows[novel]})


def _addends(frame: pd.DataFrame) -> int:
    """The most numbers, zeros aside, that add up to the last of their column."""
    numbers = frame.select_dtypes("number")
    last = numbers.tail(1).to_numpy(float)[0]
    values = numbers.loc[:, last != 0].to_numpy(float)
    above = np.nan_to_num(values[:-1])
    adds_up = np.isclose(above.sum(axis=0), values[-1], rtol=1e-4, atol=0) & (np.abs(above) < np.abs(values[-1])).all(0)
    return int(np.count_nonzero(above, axis=0)[adds_up].max(initial=0))


def _holds_units(cells: pa.Table) -> bool:
    """Whether the first row has a word in a column of numbers, and no number or other word that marks a record."""
    head = cells[: 1 + 4 * EDGE]
    filled = _filled(head) & ~in_grid(flat(head).isin([*GAP_WORDS, "?"]), head)
    digits = _matching(head, r"\W*\d[\d\W]*")
    numeric = (digits[1:] | ~filled[1:]).all(axis=0) & digits[1:].any(axis=0)
    return bool(numeric.sum() > 1 and not digits[0].any() and (filled[0] & numeric).any())


def _ends_in_note(cells: pa.Table) -> bool:
    counts = _filled(cells[-4 * EDGE :]).sum(axis=1)
    return bool(counts[-1] == 1 and np.median(counts) > 3)
