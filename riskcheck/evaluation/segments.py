"""The segments of a gate's `by`: each value of a column or, if it has too many, its quantile bins."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype

from riskcheck.errors import InputError
from riskcheck.problem.subject import Setup
from riskcheck.space.dates import Calendar, iso

MOST_SEGMENTS = 200
BINS = 5
BLANK = "(blank)"


@dataclass(frozen=True)
class Segments:
    column: str
    codes: np.ndarray  # for each audit row
    names: list[str]  # by code, in the order to show them
    binned: bool = False

    def title(self, code: int) -> str:
        is_range = self.binned and self.names[code] != BLANK
        return f"{self.column} {'' if is_range else '= '}{self.names[code]}"


def segments_of(setup: Setup, by: str) -> Segments:
    column = setup.audit.frame[by]
    if (count := column.nunique()) <= MOST_SEGMENTS:
        codes, values = pd.factorize(column, use_na_sentinel=False)
        names = np.array([BLANK if pd.isna(value) else str(value) for value in values], object)
        order = np.argsort(names, kind="stable")
        return Segments(by, np.argsort(order)[codes], list(names[order]))
    is_category = any(feature.name == by and feature.kind == "category" for feature in setup.space.features)
    calendar = Calendar.of([column])
    if is_category or not (calendar or is_numeric_dtype(column)):
        raise InputError(
            f"expected at most {MOST_SEGMENTS} segments, or numbers or dates to put in bins; "
            f"`{by}` has {count:,} distinct values with no order"
        )
    numbers = calendar.days(column) if calendar else column.to_numpy(float, na_value=np.nan)
    edges = _edges(numbers[np.isfinite(numbers)])
    if setup.suite.tracking.samples:
        ranges = _ranges([iso(edge) if calendar else _roundest(edge, numbers) for edge in edges])
    else:  # an edge is some row's value
        ranges = [f"bin {number} of {len(edges) + 1}" for number in range(1, len(edges) + 2)]
    codes = np.where(np.isnan(numbers), len(ranges), np.searchsorted(edges, numbers))
    return Segments(by, codes, [*ranges, BLANK], binned=True)


def _edges(numbers: np.ndarray) -> np.ndarray:
    """The greatest value of each bin but the last. Equal values share a bin, and no bin is empty."""
    quantiles = np.quantile(numbers, np.arange(1, BINS) / BINS, method="lower")
    return np.unique(np.minimum(quantiles, numbers[numbers < numbers.max()].max()))


def _roundest(edge: float, numbers: np.ndarray) -> str:
    """The number of fewest digits that parts the same rows. It has them all, so no two bins share a name."""
    following = numbers[numbers > edge].min()
    options = (float(f"{each:.{digits}g}") for digits in range(1, 18) for each in (edge, (edge + following) / 2))
    return next(f"{option:,}" for option in options if edge <= option < following).removesuffix(".0")


def _ranges(edges: list[str]) -> list[str]:
    return [f"up to {edges[0]}", *(f"over {low}, up to {high}" for low, high in pairwise(edges)), f"over {edges[-1]}"]
