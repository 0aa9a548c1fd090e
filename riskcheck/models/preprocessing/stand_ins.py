"""Steps that take the place of a user's own, in a copy of the model, so that their outputs can be set at will."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils import _safe_indexing

from riskcheck.models.preprocessing.formulas import evaluate
from riskcheck.space.constraints.expressions import Column, Node

# A pipeline hands each step only its own columns, so the hidden features reach a stand-in this way.
_ROWS: ContextVar[np.ndarray] = ContextVar("rows")


@contextmanager
def showing(rows: np.ndarray) -> Iterator[None]:
    """Tells the stand-ins which encoded rows are passing through."""
    token = _ROWS.set(rows)
    try:
        yield
    finally:
        _ROWS.reset(token)


class StandIn(BaseEstimator):
    def fit(self, *_: Any) -> "StandIn":
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return True


@dataclass(eq=False)
class Repeated(StandIn):
    """Gives every row the same output."""

    output: Any

    def transform(self, _: Any) -> Any:
        repeated = _safe_indexing(self.output, np.zeros(len(_ROWS.get()), int))
        return repeated.reset_index(drop=True) if isinstance(repeated, pd.DataFrame | pd.Series) else repeated


@dataclass(eq=False)
class Computed(StandIn):
    """Computes a step's formulas, but reads each part that combines columns from its hidden feature."""

    formulas: Sequence[Node]
    hidden: Mapping[Node, int]
    example: Any  # of the step's own output
    single: Collection[int]  # the inputs on which it computes in float32

    def cores(self, rows: np.ndarray) -> dict[Node, np.ndarray]:
        return {core: rows[:, feature] for core, feature in self.hidden.items()}

    def transform(self, given: Any) -> Any:
        cores = self.cores(_ROWS.get())
        # A column that passes through keeps its type. Any column holds the place of one that is computed.
        sources = [formula.index if isinstance(formula, Column) else 0 for formula in self.formulas]
        frame = pd.DataFrame(given).take(sources, axis=1)
        for place, formula in enumerate(self.formulas):
            if not isinstance(formula, Column):
                frame.isetitem(place, evaluate(formula, given, cores, self.single))
        # The next step rounds by the types that it is given.
        for place, (own, dtype) in enumerate(zip(frame.dtypes, pd.DataFrame(self.example).dtypes, strict=True)):
            if own != dtype and dtype in (np.float32, np.float64):
                frame.isetitem(place, frame.iloc[:, place].astype(dtype))
        return frame.set_axis(self.example.columns, axis=1) if hasattr(self.example, "columns") else frame.to_numpy()


def substituted(model: Any, stand_ins: Mapping[int, Any]) -> Any:
    """A copy in which each object whose `id` is in `stand_ins` is replaced, however deep it lies."""
    if not stand_ins:
        return model
    copies = dict(stand_ins)
    copied = deepcopy(model, copies)
    for original, part in copies.items():
        if original not in stand_ins and isinstance(part, BaseEstimator) and getattr(part, "n_jobs", None):
            part.n_jobs = None  # other threads and processes would not be shown the rows
    return copied
