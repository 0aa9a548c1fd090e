"""The columns that a model expects, and their types."""

from collections.abc import Hashable, Mapping, Sequence, Set
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_list_like, is_string_dtype

from riskcheck.errors import InputError
from riskcheck.space import Feature, Space
from riskcheck.space.dates import timestamps
from riskcheck.space.feature import is_float32, plain_type
from riskcheck.text import listed


@dataclass(frozen=True)
class Signature:
    names: list[str] | None = None
    types: Mapping[str | None, np.dtype] = field(default_factory=dict)  # by column; under None, of every column
    nones: Set[str] = frozenset()  # the columns whose gaps it knows as None, which scikit-learn tells from NaN
    flags: Mapping[str, type] = field(default_factory=dict)  # the type to give a column in place of Boolean
    own_names: Mapping[str, Hashable] = field(default_factory=dict)  # as in `Table`
    keeps_text: bool = False  # numbers that the table holds as text are given back as text
    plain: bool = False  # it fails on the table's own types, and takes NumPy's

    def cast(self, frame: pd.DataFrame, space: Space) -> pd.DataFrame:
        """A decoded frame in the types that the model states, or else in the table's own."""
        features = {column: feature for feature in space.features for column in feature.columns}
        narrow = not self.types and any(is_float32(feature.dtype) for feature in space.features)
        changed = {}
        for name, column in frame.items():
            if (cast := self._column(column, features[name], narrow)) is not column:
                changed[name] = cast
        return frame.assign(**changed) if changed else frame

    def _column(self, column: pd.Series, feature: Feature, narrow: bool) -> pd.Series:
        name = column.name
        stated = self.types.get(column.name, self.types.get(None))
        if feature.calendar and (self.plain if stated is None else stated.kind == "M"):
            return timestamps(feature.calendar.days(column))
        if stated is not None:
            column = _as_stated(column, stated)
        elif (
            self.keeps_text
            and not self.plain
            and isinstance(feature.dtype, pd.StringDtype)
            and column.dtype.kind == "f"
        ):
            column = column.map(_text, na_action="ignore").astype(feature.dtype)
        elif not self.plain and _is_nullable(feature.dtype):
            column = _as_nullable(column, feature.dtype)
        elif narrow and column.dtype == np.float64 and np.can_cast(plain_type(feature.dtype), np.float32):
            # A small integer that no longer fits its type must not widen the float32 columns beside it.
            column = column.astype(np.float32)
        if name in self.flags and column.dtype == bool:
            column = column.astype(np.float32 if narrow and self.flags[name] is float else self.flags[name])
        return column.astype(object).where(column.notna(), None) if name in self.nones else column


def _is_nullable(dtype: Any) -> bool:
    """One of pandas' masked types, or of Arrow's."""
    return hasattr(dtype, "numpy_dtype") and dtype.kind != "M"


def _as_nullable(column: pd.Series, dtype: Any) -> pd.Series:
    if dtype.kind in "biu":
        values = column.dropna().to_numpy(float)
        with np.errstate(invalid="ignore"):
            if (values.astype(dtype.numpy_dtype) != values).any():
                return column
        return column.astype("Float64").astype("boolean" if dtype.kind == "b" else "Int64").astype(dtype)
    return column.astype(dtype) if dtype.kind in "fU" else column


def _as_stated(column: pd.Series, dtype: np.dtype) -> pd.Series:
    """No value is rounded to a whole number on the way."""
    if column.dtype == dtype:
        return column
    if dtype.kind == "M":
        return pd.to_datetime(column, format="ISO8601")
    if dtype.kind not in "biuf":
        words = column.astype(object)
        return words if is_string_dtype(column) else words.map(_text, na_action="ignore")
    values = column.to_numpy(float, na_value=np.nan)
    with np.errstate(invalid="ignore"):
        narrow = values.astype(dtype)
    return pd.Series(narrow if dtype.kind == "f" or (narrow == values).all() else values)


def _text(value: object) -> str:
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def own_inputs(thing: Any, columns: Sequence[str]) -> list[str] | None:
    """The names that a fitted object keeps for its inputs, spelt as among the table's `columns`."""
    # LightGBM writes an underscore for each space, also into the ensembles that hold it.
    spelt = {column.replace(" ", "_"): column for column in columns} | {column: column for column in columns}

    def kept(owner: Any, attribute: str) -> list[str]:
        names: Any = getattr(owner, attribute, None)
        names = names() if attribute == "feature_name" and callable(names) else names
        return [spelt.get(str(name), str(name)) for name in names] if is_list_like(names) else []

    for names in (kept(thing, "feature_names_in_"), kept(thing, "feature_names_"), kept(thing, "feature_name")):
        numbered = all(name.removeprefix("Column_") == str(index) for index, name in enumerate(names))
        if names and not (numbered and names[0] not in columns):
            return names
    # These may name columns that it makes itself, so they count only as an order of the table's own.
    for names in (kept(thing, "feature_names"), kept(getattr(thing, "model", None), "exog_names")):
        if sorted(names) == sorted(columns):
            return names
    return None


class WrongWidth(InputError):
    """A model without names takes another number of columns than it was offered."""


def choose_inputs(
    own: Sequence[str] | None, width: int | None, stated: list[str] | None, columns: list[str]
) -> list[str]:
    """The model's `own` names, else the suite's, else the table's `columns`. `width` is how many it takes."""
    if own is not None and stated is not None and list(own) != stated:
        raise InputError(f"`inputs` lists {listed(stated)}, but the model's own are {listed(own)}. Leave `inputs` out")
    inputs = list(own or stated or columns)
    if own is None and width is not None and width != len(inputs):
        found = f"found {len(inputs)}: {listed(inputs)}"
        raise WrongWidth(f"the model takes {width} unnamed columns; {found}. List them, in order, as `inputs`")
    return inputs
