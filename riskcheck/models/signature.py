"""The columns that a model expects, and their types."""

from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from pandas.api.types import is_string_dtype

from riskcheck.errors import InputError, listed
from riskcheck.space import Space


@dataclass(frozen=True)
class Signature:
    names: list[str] | None = None
    types: Mapping[str | None, np.dtype] = field(default_factory=dict)  # by column; under None, of every column
    nones: Set[str] = frozenset()  # the columns whose gaps it knows as None, which scikit-learn tells from NaN
    flags: Mapping[str, type] = field(default_factory=dict)  # the type to give a column in place of Boolean
    widens: bool = False  # it does no arithmetic of its own before its cuts, so takes a float32 column as float64

    def cast(self, frame: pd.DataFrame, space: Space) -> pd.DataFrame:
        """The frame as the model was fitted on it."""
        frame = self._typed(frame if self.widens or self.types else _narrowed(frame, space))
        changed = {name: frame[name].astype(kind) for name, kind in self.flags.items() if frame[name].dtype == bool}
        changed |= {name: frame[name].astype(object).where(frame[name].notna(), None) for name in self.nones}
        return frame.assign(**changed) if changed else frame

    def _typed(self, frame: pd.DataFrame) -> pd.DataFrame:
        """No value is rounded to a whole number on the way."""
        changed = {}
        for name, column in frame.items() if self.types else ():
            dtype = self.types.get(name, self.types.get(None))
            if dtype is None or column.dtype == dtype:
                continue
            if dtype.kind not in "biuf":
                words = column.astype(object)
                changed[name] = words if is_string_dtype(column) else words.map(_text, na_action="ignore")
                continue
            values = column.to_numpy(float, na_value=np.nan)
            with np.errstate(invalid="ignore"):
                narrow = values.astype(dtype)
            changed[name] = narrow if dtype.kind == "f" or (narrow == values).all() else values
        return frame.assign(**changed) if changed else frame


def _narrowed(frame: pd.DataFrame, space: Space) -> pd.DataFrame:
    """Float32 where the table is. A tree may cut on a scaled value itself, so its last bit can decide a row."""
    own = {column: f.dtype for f in space.features if isinstance(f.dtype, np.dtype) for column in f.columns}
    if np.dtype(np.float32) not in own.values():
        return frame
    # A small integer that no longer fits its type must not widen the columns beside it.
    floats = (name for name, dtype in frame.dtypes.items() if dtype == np.float64)
    return frame.astype({name: np.float32 for name in floats if np.can_cast(own.get(name, float), np.float32)})


def _text(value: object) -> str:
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def choose_inputs(
    own: Sequence[str] | None, width: int | None, stated: list[str] | None, columns: list[str]
) -> list[str]:
    """The model's `own` names, else the suite's, else the table's `columns`. `width` is how many it takes."""
    if own is not None and stated is not None and list(own) != stated:
        raise InputError(f"`inputs` lists {listed(stated)}, but the model's own are {listed(own)}. Leave `inputs` out")
    inputs = list(own or stated or columns)
    if own is None and width is not None and width != len(inputs):
        found = f"found {len(inputs)}: {listed(inputs)}"
        raise InputError(f"the model takes {width} unnamed columns; {found}. List them, in order, as `inputs`")
    return inputs
