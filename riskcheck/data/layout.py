"""Which rows of a grid of cells are the table: not its titles, its units, its totals or its notes."""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa

from riskcheck.data import amounts
from riskcheck.data.cells import GAP_WORDS, flat, in_grid
from riskcheck.errors import InputError
from riskcheck.suite import ReadOptions

UNNAMED = "Unnamed: "  # a column without a header, such as a saved index, as pandas names it
EDGE = 5  # rows at either end that may be something other than records
_SUMMARY = r"(?:grand |sub-?)?(?:totals?|totale|totaal|sum|summe|suma|somme|gesamt\w*|average|mean)\b.{0,20}"
_TOTAL = r"(?:.* )?(?:sub-?)?totals?\b.{0,20}"  # a spreadsheet labels a subtotal as in `North Total`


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
    cells: pa.Table, role: str, options: ReadOptions, typed: Callable[[pa.Table], pd.DataFrame]
) -> pd.DataFrame:
    """The records, `typed`. A row that is beyond doubt a total is left out, and one in doubt is asked about."""

    def without(rows: Sequence[int]) -> pd.DataFrame:
        return typed(cells.take(np.delete(np.arange(len(cells)), list(rows))))

    def doubt(problem: str, rows: list[int]) -> InputError:
        """Stated for both tables, the option would drop the other's records."""
        way_out = f"Under `data.read.{role}`, set `leave_out: {rows}`, or `leave_out: []` to keep every row"
        return InputError(f"{problem}. {way_out}")

    if options.leave_out is not None:
        if beyond := [row for row in options.leave_out if not -len(cells) <= row < len(cells)]:
            raise InputError(f"`leave_out` has row {beyond[0]}, and the table has {len(cells):,} rows")
        return without(options.leave_out)
    frame = typed(cells)
    if len(cells) < 3:
        return frame
    if _holds_units(cells):
        raise doubt("row 0 has no number where the others do, like a row of units", [0])
    numbers = _numbers(cells, frame, options)
    if rows := _totals_above(cells, numbers):
        raise doubt(f"row {rows[0]} looks like a row of totals", rows)
    summaries = _summaries(cells)
    adds_up = _addends(numbers) >= max(2, min(EDGE, len(cells) - 1) if summaries else EDGE)
    if summaries == [-1] and adds_up:
        return without([-1])
    if summaries or adds_up:
        rows = list(range(min(summaries, default=-1), 0))
        raise doubt(f"row {len(cells) + rows[0]} looks like a row of totals", rows)
    if _ends_in_note(cells):
        raise doubt(f"row {len(cells) - 1} has one cell, like a note below the table", [-1])
    return frame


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
    above = cells[:-count]
    novel = [not _matching(above.select([int(column)]), _SUMMARY).any() for column in columns]
    return sorted({int(row) - count for row in rows[novel] if not _shares_a_word(tail.take([row]), above)})


def _shares_a_word(row: pa.Table, records: pa.Table) -> bool:
    """A row with one of the records' categories is a record, even if its name is Suma or Total Energies."""
    words = flat(row)[_matching(row, r"[a-z].*")[0]]
    return any(word not in GAP_WORDS and word in flat(records.select([index])).array for index, word in words.items())


def _totals_above(cells: pa.Table, numbers: pd.DataFrame) -> list[int]:
    """Subtotals, or a total at the top: every row with that word, if the first or the last row has it and adds up."""
    columns = np.flatnonzero(_matching(cells.take([0, len(cells) - 1]), _TOTAL).any(axis=0)).tolist()
    if not columns:
        return []
    labelled = np.asarray(_matching(cells.select(columns), _TOTAL).any(axis=1))
    if not labelled[:-1].any():
        return []
    records = np.flatnonzero(~labelled)
    last_group = records[records > np.flatnonzero(labelled[:-1])[-1]]
    sums = ([*records, 0], [*records, -1], [*last_group, -1])
    found = any(labelled[rows[-1]] and _addends(numbers.iloc[rows]) >= EDGE for rows in sums)
    return np.flatnonzero(labelled).tolist() if found else []


def _numbers(cells: pa.Table, frame: pd.DataFrame, options: ReadOptions) -> pd.DataFrame:
    """The columns that could be summed: those of numbers, and those of money."""
    priced = frame.columns[_matching(cells[-1:], rf".*(?:{amounts.UNIT}).*")[0]]
    money = [amounts.read(frame[name], options) for name in priced]
    return pd.concat([frame.select_dtypes("number"), *money], axis=1)


def _addends(numbers: pd.DataFrame) -> int:
    """The most numbers, zeros aside, that add up to the last of their column."""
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
