"""Reading a table as people save it."""

import json
from collections import Counter
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pyarrow as pa

from riskcheck.data import files
from riskcheck.data.cells import Verbatim, typed
from riskcheck.data.layout import below_header, header_of, own_rows
from riskcheck.data.pandas2 import with_usual_text
from riskcheck.data.parquet import read_parquet
from riskcheck.data.tables import Table
from riskcheck.errors import InputError
from riskcheck.suite import ReadOptions
from riskcheck.text import listed

_PARQUET = (".parquet", ".parq", ".pq")
_FEATHER = (".feather", ".arrow", ".ipc")
_JSON = (".jsonl", ".ndjson", ".json")
_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")


def read_table(source: Path | pd.DataFrame, role: str, options: ReadOptions, verbatim: Verbatim | None = None) -> Table:
    name = str(source) if isinstance(source, Path) else f"the {role} table"
    try:
        if isinstance(source, Path):
            table = _read(source, role, options, verbatim or Verbatim())
            table = replace(table, frame=with_usual_text(table.frame), path=source.absolute())
        else:
            table = _typed_table(name, source)
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
    except (ImportError, MemoryError):
        raise
    except Exception as error:  # each reader has errors of its own
        problem = str(error).partition("\n")[0]
        raise InputError(f"{name}: cannot read the {role} table: {problem}") from None
    if table.frame.empty:
        raise InputError(f"{name}: the {role} table has no rows")
    return replace(table, options=options)


def _read(path: Path, role: str, options: ReadOptions, verbatim: Verbatim) -> Table:
    if not path.exists():
        raise InputError("no such file")
    name = str(path)
    parts = files.parts(path)
    suffix = files.format_suffix(parts[0])
    if suffix in _PARQUET:
        return _typed_table(name, read_parquet(path))
    if suffix in _FEATHER:
        return _typed_table(name, pd.concat(map(pd.read_feather, parts)))
    if suffix in _JSON:
        return _typed_table(name, pd.concat(_records(files.text(part, options)) for part in parts))
    if suffix in _WORKBOOKS:
        grids = [_data_sheet(files.sheets(part, options)) for part in parts]
        options = options.model_copy(update={"decimal": None, "thousands": None})  # it stores numbers, not their look
        semicolons = False
    else:
        found = [files.delimited(part, options) for part in parts]
        grids = [cells for cells, _ in found]
        semicolons = found[0][1] == ";"
    first, *others = map(below_header, grids)
    header = first.column_names
    if any(other.column_names != header for other in others):
        raise InputError("the files in this folder have different headers")
    names, repeated = _distinct([name.strip() for name in header])
    cells = pa.concat_tables(each.rename_columns(names) for each in (first, *others))
    padded = len(header) > 1 and all(name.startswith(" ") for name in header[1:])
    frame = own_rows(cells, role, options, lambda rows: typed(rows, options, verbatim, semicolons))
    return Table(name, frame, from_text=True, repeated=repeated, padded=padded)


def _typed_table(name: str, given: pd.DataFrame) -> Table:
    kept = [level for level in given.index.names if level is not None and level not in given]
    frame = (given.reset_index(kept) if kept else given).reset_index(drop=True)
    names, repeated = _distinct([str(column) for column in frame.columns])
    own_names = {str(column): column for column in given if not isinstance(column, str)}
    return Table(name, frame.set_axis(names, axis=1), own_names=own_names, repeated=repeated)


def _records(text: str) -> pd.DataFrame:
    """One JSON object for each row: in a list, or each on a line."""
    if text.lstrip().startswith("["):
        return pd.DataFrame(json.loads(text))
    records = [json.loads(line) for line in text.split("\n") if line.strip()]
    if len(records) == 1 and any(isinstance(value, dict | list) for value in records[0].values()):
        raise InputError('expected one JSON object for each row, as pandas writes with `orient="records"`')
    return pd.DataFrame(records)


def _data_sheet(sheets: dict[str, pa.Table]) -> pa.Table:
    """The widest sheet. One that has none of its headers is notes; one that has some might be the table as well."""
    headers = {name: {text.casefold() for text in header_of(cells)} for name, cells in sheets.items() if len(cells)}
    widest = max(headers.values(), key=len, default=set())
    tables = [name for name, header in headers.items() if header & widest or len(header) == len(widest)]
    if len(tables) != 1:
        raise InputError(
            f"expected one sheet with data; found {listed(tables) or 'none'}. Name one in `data.read.sheet`"
        )
    return sheets[tables[0]]


def _distinct(names: list[str]) -> tuple[list[str], frozenset[str]]:
    """The names with each repeat numbered, `x.1` as in pandas, and those that were repeated."""
    turns: Counter[str] = Counter()
    distinct = []
    for name in names:
        distinct.append(f"{name}.{turns[name]}" if turns[name] else name)
        turns[name] += 1
    repeated = frozenset(name for name, count in turns.items() if count > 1)
    if not repeated:
        return names, repeated
    distinct, clashes = _distinct(distinct)  # the table may have an `x.1` of its own
    return distinct, repeated | clashes
