"""Numbers as people write them: with a currency or a percent sign, in an accountant's brackets, or as yes and no."""

from contextlib import suppress
from decimal import Decimal

import pandas as pd

from riskcheck.data.cells import GAP_WORDS, SAMPLE, as_numbers, as_truths, fitting_marks
from riskcheck.data.pandas2 import TEXT
from riskcheck.suite import ReadOptions

ERRORS = ("#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!", "#CALC!")  # of a spreadsheet
UNIT = "(?:US|[ACR])?[$]|[€£¥₹₩%]|USD|EUR|GBP|CHF"
_POINT_CURRENCIES = {"$", "US$", "USD", "£", "GBP", "¥", "₹", "₩"}  # `$1,250` is above a thousand
_AMOUNT = rf"(?:[-+( ]|{UNIT})*[.,]?[0-9][0-9., ']*(?:[eE][-+]?[0-9]+)?(?:[-) ]|{UNIT})*"
TRUTHS = {"yes": True, "y": True, "true": True, "t": True, "no": False, "n": False, "false": False, "f": False}


def read(column: pd.Series, options: ReadOptions, truths: bool = False) -> pd.Series | None:
    """The numbers that a column of text stands for; None if it has words, or can be read in two ways.

    Yes and no are read only with `truths`, for a column that is known to hold 0 and 1.
    """
    if truths and (flags := _truths(column)) is not None:
        return flags
    if not _plain(column.dropna().head(SAMPLE)).dropna().str.fullmatch(_AMOUNT).all():
        return None
    cells = _plain(column)
    present = cells.dropna()
    units = set(present.str.extract(f"({UNIT})", expand=False).dropna())
    digits = cells.str.replace(rf"\s*(?:{UNIT})\s*", "", regex=True)
    digits = digits.str.replace(r"^\((.*)\)$", r"-\1", regex=True).str.replace(r"^(.*)-$", r"-\1", regex=True)
    if len(units) > 1 or (digits.equals(column.astype(TEXT)) and not present.str.contains(",").any()):
        return None  # plain digits that a frame holds as text stay text, as its model may need them so
    marks = [options.decimal] if options.decimal else fitting_marks(digits.dropna())
    if len(marks) > 1 and (units & _POINT_CURRENCIES or not present.str.contains("[.,]").any()):
        marks = ["."]
    if len(marks) != 1 or ("%" in units and not (options.percent and present.str.contains("%").all())):
        return None
    with suppress(ValueError):
        numbers = as_numbers(digits, marks[0], options.thousands)
        return numbers.map(_hundredth) if "%" in units and options.percent == "fraction" else numbers
    return None


def advice(cell: str) -> str:
    """The way out, for a cell that should have been a number."""
    if cell.strip() in ERRORS:
        return f'Mend the formula, or read it as a gap with `missing: ["{cell.strip()}"]` under `data.read`.'
    if "%" in cell:
        return "If the whole column is in percent, set `data.read.percent`: `fraction` reads 5% as 0.05, `number` as 5."
    if cell.strip().lower() in TRUTHS:
        return "Yes and no are read only where the column's numbers are 0 and 1. Save it as the model takes it."
    if is_amount(cell):
        return "If the column has one currency and no words, set `decimal` or `thousands` under `data.read`."
    return "If that means a gap, list it in `missing` under `data.read`."


def is_amount(cell: str) -> bool:
    return bool(_plain(pd.Series([cell])).str.fullmatch(_AMOUNT, na=False).iloc[0])


def _plain(column: pd.Series) -> pd.Series:
    """Without padding, gap words, and the typographic forms of digits, spaces and signs."""
    cells = column.astype(TEXT).str.normalize("NFKC").astype(TEXT).str.strip()
    cells = cells.str.replace("−", "-").str.replace("’", "'")
    cells = cells.str.replace(rf"^({UNIT}) *-$|^- *({UNIT})$", r"\1\2 0", regex=True)  # an accountant's zero
    return cells.mask(cells.isin(["", *GAP_WORDS]))


def _truths(column: pd.Series) -> pd.Series | None:
    cells = column.astype(TEXT).str.strip()
    cells = cells.mask(cells.isin(["", *GAP_WORDS]))
    return as_truths(cells, TRUTHS) if cells.dropna().str.lower().isin(list(TRUTHS)).all() else None


def _hundredth(number: float) -> float:
    """The float that `0.048` gives, which `4.8 / 100` is not."""
    return float(Decimal(str(number)).scaleb(-2))
