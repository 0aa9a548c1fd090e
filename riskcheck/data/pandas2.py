"""What differs in pandas 2, which holds text as Python objects where pandas 3 has a type for it."""

import pandas as pd
import pyarrow as pa

# Text in Arrow's memory, with NaN for a gap. It is the `str` of pandas 3.
if pd.__version__.startswith("2.2."):
    TEXT = pd.StringDtype("pyarrow_numpy")
else:
    TEXT = pd.StringDtype("pyarrow", na_value=float("nan"))


def as_text(column: pd.Series) -> pd.Series:
    """Gaps stay gaps, which pandas 2 would spell out as `nan` and `None`."""
    return column.astype(str).astype(TEXT).mask(column.isna())


def text_series(cells: pa.ChunkedArray | pa.Array, name: str | None = None) -> pd.Series:
    return cells.to_pandas(types_mapper=lambda _: TEXT).rename(name)


def with_usual_text(frame: pd.DataFrame) -> pd.DataFrame:
    """Text in the type that this pandas reads it as, since a model may pick its columns by their types."""
    usual = pd.Series(["text"]).dtype
    texts = [name for name, dtype in frame.dtypes.items() if dtype == TEXT and dtype != usual]
    return frame.astype(dict.fromkeys(texts, usual)) if texts else frame
