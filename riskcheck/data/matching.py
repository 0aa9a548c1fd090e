"""Columns of text that stand for something else: money, percentages, yes and no, and dates in a second format."""

from collections.abc import Collection
from dataclasses import replace

import pandas as pd
from pandas.api.types import infer_dtype, is_numeric_dtype

from riskcheck.data import amounts
from riskcheck.data.dates import holds_dates, patterns
from riskcheck.data.tables import Table

FEW_VALUES = 12  # no more than this may well be categories, however much they look like amounts


def matched(reference: Table, audit: Table, numbers: Collection[str], verbatim: Collection[str]) -> list[Table]:
    """Both tables, with text read as numbers wherever the model, the suite or the other table has numbers.

    Nothing is refused here, since the column may be unused. What stays text is named where it is needed.
    """
    tables = reference, audit = _unpadded(reference), _unpadded(audit)
    changes: tuple[dict[str, pd.Series], ...] = ({}, {})
    texts = [{name for name, dtype in table.frame.dtypes.items() if dtype.kind == "O"} for table in tables]
    for name in (texts[0] | texts[1]).difference(verbatim):
        columns = {index: table.frame[name] for index, table in enumerate(tables) if name in table.frame}
        numeric = name in numbers or any(map(_holds_numbers, columns.values()))
        flags = all(each.dropna().astype(float).isin([0, 1]).all() for each in columns.values() if _holds_numbers(each))
        tried = {
            index: amounts.read(column, tables[index].options, truths=numeric and flags)
            for index, column in columns.items()
            if infer_dtype(column) == "string"
        }
        read = {index: column for index, column in tried.items() if column is not None}
        if read and (numeric or any(column.nunique() > FEW_VALUES for column in read.values())):
            for index, column in read.items():
                changes[index][name] = column
        elif len(columns) == 2 and (dates := _in_format_of(reference, audit, name)) is not None:
            changes[1][name] = dates
    return [_with(table, columns) for table, columns in zip(tables, changes, strict=True)]


def _holds_numbers(column: pd.Series) -> bool:
    return bool(is_numeric_dtype(column) and column.notna().any())


def _unpadded(table: Table) -> Table:
    """A model that knows a column without the space before its name knows its words without that space too."""
    names = [name for name in table.frame if not name.startswith(" ")] if table.padded else []
    texts = [name for name in names if infer_dtype(table.frame[name]) == "string"]
    return _with(table, {name: table.frame[name].str.removeprefix(" ") for name in texts})


def _in_format_of(reference: Table, audit: Table, name: str) -> pd.Series | None:
    """The audit's dates as the reference writes them, if it writes them in another way and both can be told."""
    theirs = reference.frame[name]
    column = audit.frame[name]
    if holds_dates(theirs) or holds_dates(column):
        return None
    wanted = patterns([theirs], reference.options.dates)
    found = patterns([column], audit.options.dates) if len(wanted) == 1 else []
    if len(found) != 1 or found == wanted:
        return None
    stamps = pd.to_datetime(column.astype(object), format=found[0])
    written = stamps.dt.strftime(wanted[0])
    lossless = pd.to_datetime(written, format=wanted[0]).astype(stamps.dtype).equals(stamps)
    return written.astype(column.dtype) if lossless else None


def _with(table: Table, columns: dict[str, pd.Series]) -> Table:
    if not columns:
        return table
    frame = table.frame.copy(deep=False)
    for name, column in columns.items():
        frame[name] = column
    return replace(table, frame=frame, as_read=table.frame if table.as_read is None else table.as_read)
