"""Matching categories and classes that a suite, a table and a model each spell in their own way."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

UNKNOWN = -1


def spelling(value: Any) -> str:
    """One text for `1`, `1.0`, `"1"` and `True`, and for a word with or without padding."""
    text = " ".join(str(value).split())
    try:
        return repr(float({"true": "1", "false": "0"}.get(text.lower(), text)))
    except ValueError:
        return text


def positions(values: Any, levels: Sequence[Any]) -> np.ndarray:
    """Each value's index in `levels`, as floats: NaN for a gap, `UNKNOWN` for a stranger."""
    exact = {str(level): index for index, level in enumerate(levels)}
    loose = {spelling(level): index for index, level in enumerate(levels)}
    codes, distinct = pd.factorize(pd.Series(values))
    found = [exact.get(str(value), loose.get(spelling(value), UNKNOWN)) for value in distinct]
    return np.array([*found, np.nan])[codes]


def position(value: Any, levels: Sequence[Any]) -> int:
    return int(positions([value], levels)[0])
