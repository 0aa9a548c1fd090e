"""Matching categories and classes that a suite, a table and a model each spell in their own way."""

import re
import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

UNKNOWN = -1
CODE = r"0\d+|\d{16,}"  # digits that a number would not give back


def folded(text: str) -> str:
    """The same for words that differ only in case, padding, or how Unicode stores them."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def spelling(value: Any) -> str:
    """One text for `1`, `1.0`, `"1"` and `True`, and for a word however it is `folded`, with a full stop or without."""
    text = folded(str(value)).removesuffix(".")
    try:
        return repr(float({"true": "1", "false": "0"}.get(text, text)))
    except ValueError:
        return text


def positions(values: Any, levels: Sequence[Any]) -> np.ndarray:
    """Each value's index in `levels`, as floats: NaN for a gap, `UNKNOWN` for a stranger."""
    exact = {str(level): index for index, level in enumerate(levels)}
    loose: dict[str, int] = {}
    for index, level in enumerate(levels):
        key = spelling(level)
        loose[key] = UNKNOWN if key in loose and key[:1].isalpha() else index  # `Aa` is neither `aa` nor `AA`
    codes, distinct = pd.factorize(pd.Series(values))

    def place(value: Any) -> int:
        if str(value) in exact:
            return exact[str(value)]
        index = loose.get(spelling(value), UNKNOWN)
        return UNKNOWN if index == UNKNOWN or _are_different_codes(value, levels[index]) else index

    return np.array([*map(place, distinct), np.nan])[codes]


def position(value: Any, levels: Sequence[Any]) -> int:
    return int(positions([value], levels)[0])


def as_amounts(labels: pd.Series) -> np.ndarray | None:
    """Labels as floats, with NaN for a gap; None if some are not numbers."""
    numbers = pd.to_numeric(labels.astype(object), errors="coerce")
    return numbers.to_numpy(float, na_value=np.nan) if numbers.isna().equals(labels.isna()) else None


def _are_different_codes(*values: Any) -> bool:
    """As text, `007` is not `7`."""
    texts = {value.strip() for value in values if isinstance(value, str)}
    return len(texts) > 1 and any(re.fullmatch(CODE, text) for text in texts)
