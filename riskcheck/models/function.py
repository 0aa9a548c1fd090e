"""Models that can only be asked: functions and pyfuncs, from a frame to scores or labels."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_string_dtype

from riskcheck.data.labels import positions
from riskcheck.errors import InputError
from riskcheck.models.base import Model, Opaque
from riskcheck.models.outputs import as_scores, infer_output, require_like_logits
from riskcheck.models.structure import Additive, Ensemble
from riskcheck.space import Space
from riskcheck.text import listed


@dataclass(eq=False, kw_only=True)
class Function(Model):
    function: Callable[[Any], Any]
    output: str | None  # if unstated, the first answer settles it
    labels: list[Any] | None  # the classes that it may name
    cut_off: bool  # the suite sets one
    preprocess: Any
    output_stated: bool = False

    def __post_init__(self) -> None:
        self.labels_only = self.output == "labels"
        self.gives_score = self.output == "score"
        self.output_stated = self.output is not None

    def scores(self, rows: np.ndarray, space: Space) -> np.ndarray:
        given = self.given(rows, space)
        with self.lock:
            return self._read(self.function(given))

    def _read(self, returned: Any) -> np.ndarray:
        if self.output is None:
            self.settle(returned)
            self.labels_only |= bool(np.isin(returned, (0, 1)).all())
        if isinstance(returned, pd.DataFrame) and returned.shape[1] > 1:
            if self.classes is None:
                self._name_classes(returned.columns)
            elif is_string_dtype(returned.columns) and set(returned.columns) == set(self.classes):
                returned = returned[self.classes]  # a server or a function may put the likeliest first
        return as_scores(returned, str(self.output), self.labels)

    def structure(self, space: Space, known: np.ndarray) -> Ensemble | Additive:
        raise Opaque(f"riskcheck can only query this {self.kind}")

    def settle(self, returned: Any) -> None:
        """Infers an unstated `output`."""
        output = infer_output(returned, self.labels)
        if output == "logits":
            require_like_logits(returned, self.cut_off)
        self.output = output
        self.labels_only = output == "labels"

    def raw(self, rows: np.ndarray, space: Space) -> Any:
        """The rows as `preprocess`, or else the function, takes them."""
        frame = self.served(self.frame(rows, space))
        if self.preprocess is not None:
            from riskcheck.models.preprocessing.steps import given_to

            return given_to(self.preprocess, frame)
        return frame.to_numpy(self.signature.types[None]) if None in self.signature.types else frame

    def given(self, rows: np.ndarray, space: Space) -> Any:
        if self.preprocess is None:
            return self.raw(rows, space)
        from riskcheck.models.preprocessing.steps import transform

        return transform(self.preprocess, self.raw(rows, space))

    def _name_classes(self, columns: pd.Index) -> None:
        if self.labels and not isinstance(columns, pd.RangeIndex):
            found = positions(self.labels, columns.tolist())
            if ((found >= 0) & (found != np.arange(len(found)))).any():
                own = listed(columns.tolist())
                raise InputError(f"`classes` lists {listed(self.labels)}, but the model's own order is {own}")
        self.classes = columns.tolist()
