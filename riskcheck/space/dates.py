"""Dates as an ordered feature: the number of days since 1970, with the time of day as a fraction."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from riskcheck.data.dates import holds_dates, patterns
from riskcheck.errors import InputError

EPOCH = pd.Timestamp("1970-01-01", tz="UTC")
DAY = pd.Timedelta(days=1)
MICROSECONDS_A_DAY = 86_400_000_000


@dataclass(frozen=True)
class Calendar:
    """How the tables write one column's dates."""

    pattern: str | None = None  # for `strftime`, if a table holds them as text
    zone: Any = None
    whole_days: bool = False  # a table holds them as Python's `date`

    @staticmethod
    def of(columns: Sequence[pd.Series], stated: str | None = None) -> "Calendar | None":
        """None unless the columns hold dates, and text among them can be read in only one way."""
        columns = [column.dropna() for column in columns if column.notna().any()]
        texts = [column for column in columns if not holds_dates(column)]
        fitting = patterns(texts, stated)
        pattern = fitting[0] if len(fitting) == 1 else None
        if not columns or (texts and not pattern):
            return None
        firsts = [column.iloc[0] for column in columns if holds_dates(column)]
        zone = next((first.tzinfo for first in firsts if hasattr(first, "tzinfo")), None)
        return Calendar(pattern, zone, any(not hasattr(first, "hour") for first in firsts))

    @property
    def whole_months(self) -> bool:
        return self.pattern is not None and "%d" not in self.pattern

    def days(self, column: pd.Series) -> np.ndarray:
        pattern = None if holds_dates(column) else self.pattern or "ISO8601"
        stamps = pd.to_datetime(column.astype(object) if pattern else column, format=pattern, utc=True, errors="coerce")
        if len(wrong := np.flatnonzero(stamps.isna() & column.notna())):
            found = column.iloc[wrong[0]]
            raise InputError(f"column `{column.name}`, row {wrong[0]}: expected a date, found `{found}`")
        return ((stamps.astype("datetime64[us, UTC]") - EPOCH) / DAY).to_numpy(float, na_value=np.nan)

    def day(self, text: str) -> float:
        """A date in a rule, written as the table writes it or as 2024-01-31. Raises `ValueError` for anything else."""
        with suppress(ValueError):
            if self.pattern:
                return (pd.to_datetime(text, format=self.pattern, utc=True) - EPOCH) / DAY
        stamp = pd.to_datetime(text, format="ISO8601")
        return ((stamp if stamp.tzinfo else stamp.tz_localize(self.zone or "UTC")) - EPOCH) / DAY

    def column(self, days: np.ndarray, dtype: Any) -> pd.Series:
        """The dates, as a table of that type holds them."""
        stamps = timestamps(days)
        if dtype.kind != "M" and self.pattern:
            codes, distinct = pd.factorize(stamps.dt.round("us" if "%f" in self.pattern else "s"))
            return pd.Series(distinct.strftime(self.pattern).array.take(codes, allow_fill=True)).astype(dtype)
        if self.zone is not None:
            stamps = stamps.dt.tz_localize("UTC").dt.tz_convert(self.zone)
        return (stamps.dt.date if self.whole_days else stamps).astype(dtype)


def timestamps(days: np.ndarray) -> pd.Series:
    return pd.Series(np.rint(days * MICROSECONDS_A_DAY).astype("datetime64[us]"))


def iso(days: float) -> str:
    """As in 2024-01-31, with the time if there is one."""
    return timestamps(np.array([days]))[0].isoformat().removesuffix("T00:00:00")


def month_starts(low: float, high: float) -> list[float]:
    return ((pd.date_range(iso(low), iso(high), freq="MS", tz="UTC") - EPOCH) / DAY).tolist()
