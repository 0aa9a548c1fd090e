"""A fitted detector as an MLflow model: JSON and plain arrays, with nothing pickled.

MLflow finds `_load_pyfunc` by this module's name, which stored models therefore depend on.
"""

import json
from dataclasses import dataclass, fields, replace
from importlib.metadata import version
from pathlib import Path
from pkgutil import resolve_name
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd

from riskcheck.data.labels import UNKNOWN, positions
from riskcheck.data.tables import Table
from riskcheck.detectors.columns import Columns
from riskcheck.detectors.guard import Fitted, Guard
from riskcheck.detectors.scorers import Scorer
from riskcheck.errors import InputError
from riskcheck.space import Feature, Space
from riskcheck.space.dates import Calendar
from riskcheck.text import suggestion

FORMAT = 3  # format 1 marked a gap with the level -2, which `Columns` reads as it did; format 3 adds dates
CLASS_COLUMN = "_predicted"


@dataclass(frozen=True)
class Served:
    columns: Columns
    guards: dict[int, Guard]
    classes: list[str]

    def predict(self, model_input: pd.DataFrame, params: Any = None) -> pd.DataFrame:
        """`score`, `threshold` and `flagged` for raw rows, whose column `_predicted` holds the model's decision."""
        space = Space(self.columns.features)
        Table("the rows to score", model_input).require(space.columns)
        if len(self.classes) == 1:  # a score without bands
            model_input = model_input.assign(**{CLASS_COLUMN: self.classes[0]})
        if CLASS_COLUMN not in model_input:
            raise InputError(
                f"each class has its own threshold: give the model's decision as a column `{CLASS_COLUMN}`"
            )
        classes = np.nan_to_num(positions(model_input[CLASS_COLUMN], self.classes), nan=UNKNOWN)
        if len(unknown := model_input[CLASS_COLUMN][classes == UNKNOWN]):
            found = unknown.iloc[0]
            raise InputError(f"column `{CLASS_COLUMN}`: unknown class `{found}`. {suggestion(found, self.classes)}")
        rows = self.columns(space.encode(model_input))
        scores, thresholds = np.full((2, len(rows)), np.nan)
        for predicted, guard in self.guards.items():
            if (own := classes == predicted).any():
                scores[own] = guard.score(rows[own])
                thresholds[own] = guard.threshold
        return pd.DataFrame(
            {"score": scores, "threshold": thresholds, "flagged": scores > thresholds}, model_input.index
        )


def _write(folder: Path, fitted: Fitted, classes: list[Any]) -> None:
    columns = fitted.columns
    used, sources = np.unique(columns.sources, return_inverse=True)
    features = [columns.features[index] for index in used]
    guards = []
    for predicted, guard in fitted.guards.items():
        kind: Any = type(guard.score)
        np.savez_compressed(folder / f"{predicted}.npz", **{f.name: getattr(guard.score, f.name) for f in fields(kind)})
        guards.append(
            {"class": predicted, "scorer": f"{kind.__module__}:{kind.__name__}", "threshold": guard.threshold}
        )
    stored = {
        "format": FORMAT if any(feature.calendar for feature in features) else 2,
        "classes": [str(name) for name in classes],
        "features": [
            {"name": f.name, "kind": f.kind, "levels": [str(level) for level in f.levels], "one_hot": f.one_hot}
            | ({"pattern": f.calendar.pattern} if f.calendar else {})
            for f in features
        ],
        "columns": {f.name: getattr(replace(columns, sources=sources), f.name).tolist() for f in fields(columns)[1:]},
        "guards": guards,
    }
    (folder / "detector.json").write_text(json.dumps(stored, indent=1))


def _load_pyfunc(path: str) -> Served:
    stored = json.loads(Path(path, "detector.json").read_text())
    if stored["format"] > FORMAT:
        raise InputError(
            f"this detector has format {stored['format']}, and this release reads {FORMAT}; upgrade riskcheck"
        )
    features = tuple(
        Feature(
            f["name"],
            f["kind"],
            levels=tuple(f["levels"]),
            one_hot=tuple(f["one_hot"]),
            calendar=Calendar(f["pattern"]) if "pattern" in f else None,
        )
        for f in stored["features"]
    )
    guards = {}
    for guard in stored["guards"]:
        if not issubclass(kind := resolve_name(guard["scorer"]), Scorer):
            raise InputError(f"expected a `Scorer`; found `{guard['scorer']}`")
        with np.load(Path(path, f"{guard['class']}.npz")) as arrays:
            score = kind(**{name: array if array.ndim else array.item() for name, array in arrays.items()})
        guards[guard["class"]] = Guard(score, guard["threshold"])
    columns = Columns(features, **{name: np.array(values) for name, values in stored["columns"].items()})
    return Served(columns, guards, stored["classes"])


def save_model(folder: Path, fitted: Fitted, classes: list[Any]) -> None:
    import mlflow.pyfunc

    with TemporaryDirectory() as temporary:
        (data := Path(temporary, "detector")).mkdir()
        _write(data, fitted, classes)
        mlflow.pyfunc.save_model(
            folder,
            loader_module=__name__,
            data_path=str(data),
            # riskcheck is not on PyPI, so naming it here would install whatever a stranger puts there.
            pip_requirements=[f"mlflow=={mlflow.__version__}"],
            metadata={"riskcheck_version": version("riskcheck")},
        )
