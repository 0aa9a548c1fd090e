"""What riskcheck must know of a model library to search its models exactly.

A reader describes the last step of a model: the estimator that turns columns into scores. riskcheck carries that
description back through the preprocessing, and holds it to the model's own answers before any proof rests on it.
"""

import sys
from collections.abc import Collection, Sequence
from functools import lru_cache
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from riskcheck.models.base import Opaque
from riskcheck.models.decision import Decision
from riskcheck.models.preprocessing.column_map import ColumnMap, dense
from riskcheck.models.preprocessing.terms import Linear
from riskcheck.models.preprocessing.trees import Trees
from riskcheck.models.signature import own_inputs
from riskcheck.space import Space

AS_REGRESSOR = "To audit a regressor, state its `bands`, or `threat.gain`"
CUSTOM = f"{AS_REGRESSOR}. If a custom objective made its scores logits, state `output: logits`"


class Reader:
    """An estimator of which nothing is known. A subclass reads one family: it needs `matches` and `describe`.

    If the estimator has no `predict_proba`, the reader must have one that stands in for it. A regressor is
    asked by its `predict`, or by the reader's `predict_score` if there is one.
    """

    flavour: str | None = None  # MLflow's, if the file under its `data` key is one that `load` reads
    margin = 1e-6  # the lead, in log-odds, at which a flip holds at any batch size; 0 if it never varies
    dtype: type = float  # of its probabilities
    gives_margins = False  # the second column of its `predict_proba` holds log-odds
    has_custom_objective = False  # then its `predict_proba` and its `predict` both return raw scores
    gives_logits = False  # the suite has said that those are logits
    gives_score = False  # it is audited as a regressor, so `describe` must give a `score_link`
    takes_matrix = False  # a matrix of floats is the same to it as a frame of numbers, and is quicker
    may_overrule = True  # its `predict` is not known to follow from its scores
    thread_safe = False

    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator
        # A reader that stands in for its estimator is asked for decisions too, and they must be the estimator's own.
        if self.may_overrule and hasattr(estimator, "predict") and not hasattr(self, "predict"):
            self.predict = estimator.predict

    @classmethod
    def matches(cls, estimator: Any) -> bool:
        """Whether this is one of the family. A user's subclass may predict differently, and so should not be."""
        return False

    @classmethod
    def stands_in_for(cls, estimator: Any) -> bool:
        """Whether the reader's own `predict_proba` can be tried on it."""
        return hasattr(cls, "predict_proba")

    @staticmethod
    def load(path: Path, content: bytes) -> Any:
        """The model in a file, or None if the file is not in the library's format. It must run none of its code."""
        return None

    def describe(self) -> Trees | Linear:
        """The estimator over its own columns. The sums are its `decision_function`, if it has one."""
        raise NotImplementedError

    def behind(self, fed: ColumnMap) -> "Reader":
        """The reader that describes the estimator on what `fed` can give it, if that makes a difference."""
        return self

    def columns(self, given: Any) -> np.ndarray:
        """The estimator's input as the floats that `describe` speaks of."""
        return dense(given).astype(float, copy=False)

    def refined(self, column_map: ColumnMap) -> ColumnMap:
        """The map of its input, told of any feature in which `columns` is not a straight line.

        Before `Trees`, it is enough that a column never rises, or never falls, as its feature grows.
        """
        return column_map

    def take_as_logits(self) -> None:
        """The suite says that its raw scores are logits, as a custom objective may leave them."""

    @property
    def is_known(self) -> bool:
        return type(self) is not Reader

    @property
    def is_classifier(self) -> bool:
        """Whether it was fitted to give classes, so that its `predict` is no score."""
        return len(getattr(self.estimator, "classes_", ())) > 0 or hasattr(self.estimator, "predict_proba")

    @property
    def kind(self) -> str:
        return type(self.estimator).__name__

    def names(self, columns: Sequence[str]) -> list[str] | None:
        """Its own names for its inputs, spelt as among the table's `columns`."""
        return own_inputs(self.estimator, columns)

    @property
    def width(self) -> int | None:
        return getattr(self.estimator, "n_features_in_", None)

    @property
    def decision(self) -> Decision:
        """Its own cut-off, on what its `predict_proba` returns."""
        return Decision()

    @property
    def steps(self) -> list[Any]:
        """The transformers that it applies to its own input."""
        return []

    @property
    def categorical(self) -> Collection[int]:
        """The columns that it splits as categories."""
        return ()

    @property
    def spelt(self) -> Collection[int]:
        """The columns that it reads by their spelling, so that `007` is not `7`, and `7.0` is neither."""
        return ()

    def categories(self, raw: Sequence[str | None], space: Space | None) -> dict[str, list[Any]]:
        """The levels, in training order, of the raw columns that it takes as pandas categories.

        `raw` names the raw column behind each of its own, or has None where preprocessing has changed it.
        """
        return {}

    def numbered(self, raw: Sequence[str | None], space: Space) -> list[str]:
        """The raw columns whose categories it knows only by number, so that the suite must put them in order."""
        return []

    def numbers(self, raw: Sequence[str | None]) -> list[str | None]:
        """The raw columns that it was trained on as numbers, but would take by their codes as pandas categories."""
        return []

    def require_readable(self) -> None:
        """Spares the work of reading the preprocessing of an estimator that cannot be read itself."""
        if not self.is_known:
            raise Opaque(f"{self.kind} is not among the tree ensembles and linear models that riskcheck reads")


def readers() -> list[type[Reader]]:
    """Those under the entry point `riskcheck.readers`. Other packages' come first, so they can replace ours."""
    return _installed(tuple(sys.path))


@lru_cache(maxsize=1)
def _installed(path: tuple[str, ...]) -> list[type[Reader]]:
    """A scan reads every package's record, so it is repeated only when the `path` has changed."""
    entries = entry_points(group="riskcheck.readers")
    return [
        entry.load() for entry in sorted(entries, key=lambda entry: (entry.module.startswith("riskcheck."), entry.name))
    ]


def reader_for(estimator: Any) -> type[Reader]:
    return next((reader for reader in readers() if reader.matches(estimator)), Reader)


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
