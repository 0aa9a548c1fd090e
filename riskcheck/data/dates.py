"""How a column writes its dates."""

import re
import warnings
from collections.abc import Sequence

import pandas as pd
from pandas.api.types import infer_dtype
from pandas.tseries.api import guess_datetime_format


def holds_dates(column: pd.Series) -> bool:
    return column.dtype.kind == "M" or (column.dtype == object and infer_dtype(column) in ("date", "datetime"))


def patterns(texts: Sequence[pd.Series], stated: str | None = None) -> list[str]:
    """The formats that give every cell back as it was written, but for leading zeros. A `stated` one comes alone."""
    texts = [column.dropna() for column in texts if column.notna().any()]
    if not texts or not all(isinstance(first := column.iloc[0], str) for column in texts):
        return []
    if not (guesses := _guesses(first) | ({stated} if stated else set())):
        return []
    cells = pd.concat(texts).astype(object).drop_duplicates()

    def fits(guess: str) -> bool:
        written = pd.to_datetime(cells, format=guess, errors="coerce").dt.strftime(guess)
        return bool(written.notna().all() and (_unpadded(written) == _unpadded(cells)).all())

    fitting = sorted(filter(fits, guesses))
    return [stated] if stated in fitting else fitting


def _guesses(cell: str) -> set[str]:
    with warnings.catch_warnings(action="ignore"):  # about the very choice that `patterns` makes
        guesses = {guess_datetime_format(cell, dayfirst=each) or "" for each in (False, True)}
    guesses |= {"%b-%Y"} if re.fullmatch(r"[A-Z][a-z]{2}-\d{4}", cell) else set()  # pandas guesses none for it
    guesses |= {guess.replace("%B", "%b") for guess in guesses}  # May is its own abbreviation
    if offset := re.search(r"(Z|[-+]\d\d:?\d\d)$", cell):
        guesses = {guess.replace("%z", offset[0]) for guess in guesses}
    # Nobody writes the day between the year and the month, and bare digits are more likely a code.
    return {guess for guess in guesses if re.search("%Y.%[mb]|%[mbB].*%Y", guess)}


def _unpadded(cells: pd.Series) -> pd.Series:
    """`1/31/2024` for `01/31/2024`. After a year, a lone digit is more likely a code, as in `2024-1`."""
    padded = cells.astype(str)
    return padded.where(padded.str.match(r"\d{4}"), padded.str.replace(r"\b0(\d)", r"\1", regex=True)).astype(object)
