"""The last step of a model: the estimator that turns columns into scores."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from riskcheck.models.base import Opaque
from riskcheck.models.reading.wiring import Wiring, dense
from riskcheck.models.structure import Additive, Ensemble
from riskcheck.space import Space


class Head:
    """An estimator of which nothing is known. A subclass reads one family."""

    margin = 1e-6

    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator

    @property
    def kind(self) -> str:
        return type(self.estimator).__name__

    def names(self, columns: Sequence[str]) -> list[str] | None:
        """Its own names for its inputs, spelt as among the table's `columns`."""
        names = getattr(self.estimator, "feature_names_in_", None)
        return None if names is None else list(names)

    def categories(self, inputs: Sequence[str], space: Space | None) -> dict[str, list[Any]]:
        """The levels, in training order, of the inputs that it takes as pandas categories."""
        return {}

    def structure(self, wiring: Wiring) -> Ensemble | Additive:
        """`wiring` feeds the estimator's input."""
        raise Opaque(f"{self.kind} is neither a tree ensemble nor a linear model that riskcheck can read")


def coded(given: Any, categories: Sequence[Sequence[Any] | None]) -> np.ndarray:
    """A booster's input as floats, with each category as its code; `categories` has an entry for each column."""
    if not isinstance(given, pd.DataFrame):
        return dense(given).astype(float, copy=False)
    columns = []
    for (_, column), levels in zip(given.items(), categories, strict=True):
        if isinstance(column.dtype, pd.CategoricalDtype):
            codes = (column if levels is None else column.cat.set_categories(levels)).cat.codes.to_numpy()
            columns.append(np.where(codes < 0, np.nan, codes))
        else:
            columns.append(column.to_numpy(float, na_value=np.nan))
    return np.column_stack(columns)


def both_classes(second: np.ndarray) -> np.ndarray:
    """Probabilities of two classes, from the second's."""
    return np.concatenate([1 - second, second], axis=-1)


def logistic(sums: np.ndarray) -> np.ndarray:
    """Probabilities from the second class's log-odds, or from one logit for each class."""
    with np.errstate(over="ignore"):
        if sums.shape[-1] == 1:
            return both_classes(1 / (1 + np.exp(-sums)))
    powers = np.exp(sums - sums.max(axis=-1, keepdims=True))
    return powers / powers.sum(axis=-1, keepdims=True)
