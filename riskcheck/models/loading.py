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
    if type(source).__name__ == "Booster":
        return Booster(source, source.feature_name() if hasattr(source, "feature_name") else source.feature_names)
    if hasattr(source, "forward"):
        from riskcheck.models.networks.module import from_module

        return from_module(source, spec.inputs or columns, spec.output, None)
    return Function(source, spec.inputs or columns)


class Booster(Model):
    def __init__(self, booster: Any, inputs: list[str]) -> None:
        super().__init__(kind="booster", inputs=inputs, margin=0.0)
        self.predict = getattr(booster, "inplace_predict", booster.predict)

    def scores(self, rows: np.ndarray, space: Any) -> np.ndarray:
        types = {f.name: pd.CategoricalDtype(list(f.levels)) for f in space.features if f.levels}
        last = self.predict(space.decode(rows, self.inputs).astype(types)).astype(float)
        return np.column_stack([1 - last, last])


class Function(Model):
    def __init__(self, function: Any, inputs: list[str]) -> None:
        super().__init__(kind="function", inputs=inputs)
        self.function = function

    def scores(self, rows: np.ndarray, space: Any) -> np.ndarray:
        scores = np.asarray(self.function(space.decode(rows, self.inputs)), float)
        return scores if scores.ndim == 2 else np.column_stack([1 - scores, scores])
