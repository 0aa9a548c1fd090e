"""Models that can only be asked: functions and pyfuncs, from a frame to scores or labels."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from riskcheck.models.base import Model, Opaque
from riskcheck.models.outputs import as_scores, infer_output
from riskcheck.models.signature import Signature
from riskcheck.models.structure import Additive, Ensemble
from riskcheck.space import Space


@dataclass(eq=False, kw_only=True)
class Function(Model):
    function: Callable[[Any], Any]
    output: str | None  # if unstated, the first answer settles it
    labels: list[Any] | None  # the classes that it may name
    preprocess: Any = None
    signature: Signature = field(default_factory=Signature)

    def __post_init__(self) -> None:
        self.labels_only = self.output == "labels"

    def scores(self, rows: np.ndarray, space: Space) -> np.ndarray:
        returned = self.function(self.given(rows, space))
        if self.output is None:
            self.output = infer_output(returned)
            self.labels_only = self.output == "labels" or bool(np.isin(returned, (0, 1)).all())
        if isinstance(returned, pd.DataFrame) and returned.shape[1] > 1 and self.classes is None:
            self.classes = returned.columns.tolist()
        return as_scores(returned, self.output, self.labels)

    def structure(self, space: Space, known: np.ndarray) -> Ensemble | Additive:
        raise Opaque(f"riskcheck can only query this {self.kind}")

    def given(self, rows: np.ndarray, space: Space) -> Any:
        frame = self.signature.cast(space.decode(rows.copy(), self.inputs))  # a copy, since it may edit its argument
        if self.preprocess is not None:
            from riskcheck.models.reading.steps import transform

            return transform(self.preprocess, frame)
        return frame.to_numpy(self.signature.types[None]) if None in self.signature.types else frame
