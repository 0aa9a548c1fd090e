"""From a path to text, and from delimited text or a workbook to a grid of cells."""

import csv
import json
import lzma
from collections import Counter
from io import BytesIO, TextIOWrapper
from itertools import islice
from pathlib import Path, PurePath
from zipfile import ZipFile

import pandas as pd
import pyarrow as pa
from pyarrow import csv as arrow_csv

from riskcheck.errors import InputError
from riskcheck.suite import ReadOptions
from riskcheck.text import counted

SAMPLE_LINES = 100
SNIFFED_CHARACTERS = 50_000
_CODECS = {".gz": "gzip", ".gzip": "gzip", ".bz2": "bz2", ".zst": "zstd", ".lz4": "lz4"}
_PACKINGS = (*_CODECS, ".xz", ".zip", ".snappy")
_ADVICE = "If the file is sound, set `separator` or `skip` under `data.read`."


def parts(path: Path) -> list[Path]:
    """The file itself, or those of a folder such as Spark writes."""
    if not path.is_dir():
        return [path]
    if (path / "_delta_log").exists():
        raise InputError("a Delta table's files include deleted rows. Export it as Parquet, or pass it as a frame")
    found = [file for file in sorted(path.rglob("*")) if file.is_file() and _is_data(file.relative_to(path))]
    if len({format_suffix(file) for file in found}) != 1:
        raise InputError("expected a file, or a folder of files of one format")
    return found


def format_suffix(path: Path) -> str:
    """`.csv` for `loans.CSV.GZ`. The parts of `loans.parquet/` may have no suffix of their own."""
    plain = path.with_suffix("") if path.suffix.lower() in _PACKINGS else path
    return (plain.suffix or path.parent.suffix).lower()


def text(path: Path, options: ReadOptions) -> str:
    content = _unpacked(path)
    try:
        return content.decode(_encoding(content, options.encoding)).removeprefix("\ufeff")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise InputError(
            f"line {line} is not {options.encoding or error.encoding} text. Set `encoding` under `data.read`: "
            "in Western Europe and the Americas, Excel saves CSV as `windows-1252`"
        ) from None


def delimited(path: Path, options: ReadOptions) -> tuple[pa.Table, str]:
    """The cells, and the separator. Titles and footnotes that have other numbers of fields are left out."""
    content = text(path, options).encode()
    lines = TextIOWrapper(BytesIO(content), "utf-8", newline="")
    sample = list(islice(lines, options.skip, (options.skip or 0) + SAMPLE_LINES))
    separator = options.separator or _separator("".join(sample))
    skip, width = _extent(sample, separator)
    skip = skip if options.skip is None else options.skip
    names = [str(index) for index in range(width)]
    misfits = []

    def note(row: arrow_csv.InvalidRow) -> str:
        misfits.append(row)
        return "skip"

    block = max(2**20, 100 * max(map(len, sample)))  # a row must fit in one
    cells = arrow_csv.read_csv(
        pa.py_buffer(content),
        arrow_csv.ReadOptions(use_threads=False, skip_rows=skip, column_names=names, block_size=min(block, 2**30)),
        arrow_csv.ParseOptions(delimiter=separator, newlines_in_values=True, invalid_row_handler=note),
        arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, "large_string")),
    )
    for before, row in enumerate(misfits):
        footnote = row.actual_columns == 1 and width > 2 and row.number - before > skip + len(cells)
        if row.text.strip(f" \t{separator}") and not (footnote and "\n" not in row.text):
            found = counted(row.actual_columns, "field")
            raise InputError(f"line {row.number} has {found} where the others have {width}. {_ADVICE}")
    return cells, separator


def sheets(path: Path, options: ReadOptions) -> dict[str, pa.Table]:
    chosen = [options.sheet] if options.sheet else None
    source = _with_errors_as_text(path) if path.suffix.lower() in (".xlsx", ".xlsm") else path
    found = pd.read_excel(
        source, chosen, engine="calamine", header=None, skiprows=options.skip, dtype=str, keep_default_na=False
    )
    return {name: _grid(cells) for name, cells in found.items()}


def _grid(cells: pd.DataFrame) -> pa.Table:
    return pa.table(
        {str(name): pa.array(column.fillna("").tolist(), pa.large_string()) for name, column in cells.items()}
    )


def _is_data(name: PurePath) -> bool:
    """Spark and macOS put files of their own beside the data."""
    return not any(part.startswith((".", "_")) for part in name.parts)


def _unpacked(path: Path) -> bytes:
    suffix = path.suffix.lower()
    if suffix == ".xz":
        return lzma.decompress(path.read_bytes())
    if suffix != ".zip":
        with path.open("rb") as file, pa.input_stream(file, compression=_CODECS.get(suffix)) as stream:
            return bytes(stream.read())
    with ZipFile(path) as archive:
        members = [each for each in archive.infolist() if not each.is_dir() and _is_data(PurePath(each.filename))]
        if len(members) != 1:
            raise InputError(f"expected one file in the archive; found {len(members)}")
        return archive.read(members[0])


def _encoding(content: bytes, stated: str | None) -> str:
    """A stated encoding is often meant for the other table, and would silently garble a file that is Unicode."""
    own = json.detect_encoding(content)
    if not stated or content.isascii():
        return stated or own
    return stated if "\ufffd" in content.decode(own, "replace") else own


def _separator(sample: str) -> str:
    from clevercsv import Detector

    dialect = Detector().detect(sample[:SNIFFED_CHARACTERS].replace("\0", ""), delimiters=[",", ";", "\t", "|"])
    if dialect is None:
        raise InputError(f"cannot tell what separates the fields. {_ADVICE}")
    return str(dialect.delimiter or ",")


def _extent(sample: list[str], separator: str) -> tuple[int, int]:
    """The number of lines above the table, and of its columns: the number of fields that most lines have."""
    reader = csv.reader(sample, delimiter=separator)
    starts: dict[int, int] = {}
    widths: Counter[int] = Counter()
    start = 0
    for fields in reader:
        if "".join(fields).strip():
            starts.setdefault(len(fields), start)
            widths[len(fields)] += 1
        start = reader.line_num
    if not widths:
        raise InputError("the file is empty")
    width = max(widths, key=lambda width: (widths[width], width))
    return starts[width], width


def _with_errors_as_text(path: Path) -> BytesIO:
    """calamine reads `#DIV/0!` as an empty cell, so such cells are retyped as text. `#N/A` does mean a gap."""
    retyped = BytesIO()
    with ZipFile(path) as given, ZipFile(retyped, "w") as written:
        for name in given.namelist():
            content = given.read(name)
            if "worksheets/" in name and b' t="e"' in content:
                content = content.replace(b' t="e"', b' t="str"').replace(b">#N/A<", b"><")
            written.writestr(name, content)
    return retyped
