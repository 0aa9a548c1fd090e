"""Pickles that mean the same to another Python, NumPy and pandas. Both sides run the same riskcheck."""

import pickle
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from riskcheck.data.parquet import read_parquet, write_parquet
from riskcheck.data.sources import OtherFrame
from riskcheck.errors import InputError
from riskcheck.text import brief

loads = pickle.loads


def dumps(content: Any) -> bytes:
    _Pickler(buffer := BytesIO(), protocol=5).dump(content)
    return buffer.getvalue()


class _Pickler(pickle.Pickler):
    def reducer_override(self, thing: Any) -> Any:
        if isinstance(thing, pd.DataFrame):
            return _frame, (_parquet(thing), list(thing.columns), list(thing.index.names))
        if isinstance(thing, OtherFrame) and not isinstance(thing, type):  # the other side may lack its library
            return self.reducer_override(thing.to_pandas())
        if isinstance(thing, Path):
            return _path, (str(thing),)
        if isinstance(thing, np.generic):
            return type(thing.item()), (thing.item(),)
        return NotImplemented


def _parquet(frame: pd.DataFrame) -> bytes:
    """With the index, which may hold the ids. Parquet names columns by text, so their own names travel beside it."""
    flat = frame.reset_index(allow_duplicates=True)
    numbered = flat.set_axis([f"{place}: {name}" for place, name in enumerate(flat.columns)], axis=1)
    try:
        write_parquet(numbered, buffer := BytesIO())
    except (ValueError, TypeError, NotImplementedError) as error:
        remedy = "Give each column one type"
        raise InputError(
            f"a frame reaches `model.environment` as Parquet, and one cannot: {brief(error)}. {remedy}"
        ) from None
    return buffer.getvalue()


def _frame(content: bytes, names: list[Any], levels: list[Any]) -> pd.DataFrame:
    frame = read_parquet(BytesIO(content))
    index = list(frame.columns[: len(levels)])
    return frame.set_index(index).rename_axis(levels).set_axis(names, axis=1)


def _path(text: str) -> Path:
    return Path(text)
