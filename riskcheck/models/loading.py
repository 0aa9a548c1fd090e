"""From a URI or a live object to a model."""

import runpy
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from riskcheck.models.base import Model
from riskcheck.suite import ModelSpec


def load_model(source: Any, spec: ModelSpec, folder: Path, columns: list[str], tracking_uri: str | None) -> Model:
    """`source` is a URI, relative to `folder`, or a live model. `columns` are the inputs if nothing else names them."""
    if isinstance(source, str) and source.startswith("python:"):
        _, file, name = source.split(":")
        source = runpy.run_path(str(folder / file))[name]()
    elif isinstance(source, str) and source.endswith(".txt"):
        import lightgbm

        source = lightgbm.Booster(model_file=folder / source)
    elif isinstance(source, str):
        import xgboost

        source = xgboost.Booster(model_file=folder / source)
    if type(source).__module__.startswith(("xgboost", "lightgbm")):
        return Booster(source, spec.inputs or columns)
    if hasattr(source, "forward"):
        from riskcheck.models.networks.module import from_module

        return from_module(source, spec.inputs or columns, spec.output, None)
    return Function(source, spec.inputs or columns)


class Booster(Model):
    def __init__(self, booster: Any, columns: list[str]) -> None:
        from riskcheck.models.libraries.lightgbm import LightGBM
        from riskcheck.models.libraries.xgboost import XGBoost

        self.head = (XGBoost if type(booster).__module__.startswith("xgboost") else LightGBM)(booster)
        inputs = self.head.names(columns) or columns
        super().__init__(kind=self.head.kind, inputs=inputs, margin=0.0, levels=self.head.categories(inputs, None))

    def feed(self, rows: np.ndarray, space: Any) -> Any:
        frame = space.decode(rows, self.inputs)
        return frame.assign(
            **{n: pd.Categorical(frame[n], v) for n, v in self.head.categories(self.inputs, space).items()}
        )

    def scores(self, rows: np.ndarray, space: Any) -> np.ndarray:
        return self.head.predict_proba(self.feed(rows, space))

    def structure(self, space: Any, known: np.ndarray) -> Any:
        from riskcheck.models.reading.parity import check
        from riskcheck.models.reading.wiring import Wiring

        structure = self.head.structure(Wiring.of(lambda rows: self.feed(rows, space), space, known))
        check(structure, lambda rows: self.scores(rows, space), space, known)
        return structure


class Function(Model):
    def __init__(self, function: Any, inputs: list[str]) -> None:
        super().__init__(kind="function", inputs=inputs)
        self.function = function

    def scores(self, rows: np.ndarray, space: Any) -> np.ndarray:
        scores = np.asarray(self.function(space.decode(rows, self.inputs)), float)
        return scores if scores.ndim == 2 else np.column_stack([1 - scores, scores])
