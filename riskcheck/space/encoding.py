"""Between a table's raw columns and one float for each feature."""

from typing import Any

import numpy as np
import pandas as pd

from riskcheck.data.amounts import advice
from riskcheck.data.cells import GAP_WORDS
from riskcheck.data.labels import UNKNOWN, positions
from riskcheck.errors import InputError
from riskcheck.space.feature import Feature, plain_type
from riskcheck.text import suggestion


def encode(feature: Feature, table: pd.DataFrame) -> np.ndarray:
    if feature.one_hot:
        return _level_of_dummies(feature, table)
    column = table[feature.name]
    if feature.calendar:
        return feature.calendar.days(column)
    if not feature.levels:
        return feature.as_meant(as_floats(column))
    codes = positions(column, feature.levels)
    if len(unknown := np.flatnonzero(codes == UNKNOWN)):
        value = column.iloc[unknown[0]]
        raise InputError(
            f"column `{feature.name}`, row {unknown[0]}: unknown category `{value}`. "
            f"{suggestion(value, feature.levels)}"
        )
    return codes


def as_floats(column: pd.Series) -> np.ndarray:
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biu":
        return column.to_numpy(float)
    values = pd.to_numeric(column, errors="coerce").to_numpy(float, na_value=np.nan)
    if np.isfinite(values).all():
        return values
    suspect = np.flatnonzero(~np.isfinite(values) & column.notna().to_numpy())
    if len(wrong := suspect[~column.iloc[suspect].astype(object).isin(GAP_WORDS).to_numpy()]):
        cells = column.iloc[wrong].astype(str)
        place = int((~cells.str.contains(r"^\W*\d[\d\W]*$")).argmax())  # a word among amounts is what kept them text
        found = cells.iloc[place]
        raise InputError(
            f"column `{column.name}`, row {wrong[place]}: expected a finite number, found `{found}`. {advice(found)}"
        )
    return values


def _level_of_dummies(feature: Feature, table: pd.DataFrame) -> np.ndarray:
    dummies = np.column_stack([as_floats(table[column]) for column in feature.one_hot])
    if len(feature.levels) > len(feature.one_hot):
        dummies = np.column_stack([1 - dummies.sum(axis=1), dummies])
    blank = np.isnan(dummies).all(axis=1)
    if len(wrong := np.flatnonzero(~blank & ~(np.isin(dummies, (0, 1)).all(axis=1) & (dummies.sum(axis=1) == 1)))):
        raise InputError(f"row {wrong[0]}: expected exactly one 1 among the `one_hot` columns of `{feature.name}`")
    return np.where(blank, np.nan, dummies.argmax(axis=1))


def numbers(feature: Feature, values: np.ndarray) -> dict[str, np.ndarray]:
    if not feature.one_hot:
        return {feature.name: values}
    first = len(feature.levels) - len(feature.one_hot)
    blank = np.isnan(values)
    return {name: np.where(blank, np.nan, values == level) for level, name in enumerate(feature.one_hot, first)}


def decode(feature: Feature, values: np.ndarray) -> dict[str, Any]:
    if feature.calendar:
        return {feature.name: feature.calendar.column(values, feature.dtype)}
    if feature.one_hot or not feature.levels:
        return {name: _typed(column, feature.dtype) for name, column in numbers(feature, values).items()}
    codes = np.nan_to_num(values, nan=-1).astype(np.intp)
    if isinstance(dtype := feature.dtype, pd.CategoricalDtype):
        column = pd.Categorical.from_codes(codes, list(feature.levels), dtype.ordered)
        return {feature.name: column.set_categories(list(dict.fromkeys([*dtype.categories, *feature.levels])))}
    if dtype == np.dtype(object):
        return {feature.name: pd.Series(np.array([*feature.levels, feature.gap], object)[codes], dtype=object)}
    own = dtype if isinstance(dtype, pd.StringDtype) and all(isinstance(x, str) for x in feature.levels) else None
    return {feature.name: pd.Series(feature.levels, dtype=own).array.take(codes, allow_fill=True)}


def decode_alike(values: np.ndarray, names: np.ndarray, dtype: np.dtype) -> list[pd.DataFrame]:
    """`decode` for many columns of numbers: those that fit the table's own type, and the others."""
    with np.errstate(invalid="ignore"):
        narrow = values.astype(dtype) if dtype.kind in "iub" else values
    fits = (narrow == values).all(axis=0)
    return [pd.DataFrame(each[:, at], columns=names[at], copy=False) for each, at in ((narrow, fits), (values, ~fits))]


def _typed(values: np.ndarray, dtype: Any) -> np.ndarray:
    """The table's own integer or Boolean type, wherever the values fit it."""
    dtype = plain_type(dtype)
    if dtype.kind not in "iub":
        return values
    with np.errstate(invalid="ignore"):
        narrow = values.astype(dtype)
    return narrow if (narrow == values).all() else values
