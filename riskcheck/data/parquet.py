"""Parquet files, with the two types that Parquet forgets noted in their metadata."""

from io import BytesIO
from pathlib import Path

import pandas as pd
from pandas.api.types import is_object_dtype


def write_parquet(frame: pd.DataFrame, path: Path | BytesIO) -> None:
    categories = {name: frame[name].cat.categories for name in frame.select_dtypes("category")}
    objects = [name for name, dtype in frame.dtypes.items() if is_object_dtype(dtype)]
    noted = frame.copy(deep=False)
    noted.attrs = {
        "categories": {name: levels.tolist() for name, levels in categories.items() if levels.dtype.kind in "biuf"},
        "nones": [name for name in objects if any(gap is None for gap in frame[name][frame[name].isna()].head(1))],
    }
    noted.to_parquet(path, index=False)


def read_parquet(path: Path | BytesIO) -> pd.DataFrame:
    """Categories of numbers are categories again, and gaps that were None are None."""
    frame = pd.read_parquet(path)
    if "nones" not in frame.attrs:  # somebody else wrote it
        return frame
    for name, levels in frame.attrs.pop("categories", {}).items():
        frame[name] = pd.Categorical(frame[name], levels)
    for name, dtype in frame.dtypes.items():
        if is_object_dtype(dtype):  # pandas 2 reads every gap in text as None
            frame[name] = frame[name].where(frame[name].notna(), float("nan"))
    for name in frame.attrs.pop("nones", ()):
        frame[name] = frame[name].astype(object).where(frame[name].notna(), None)
    return frame
