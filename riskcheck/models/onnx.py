"""ONNX graphs, which are queried and not read."""

import os
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from riskcheck.errors import InputError
from riskcheck.models.function import Function
from riskcheck.models.outputs import label_indices
from riskcheck.models.reading.wiring import dense
from riskcheck.space import Space

TYPES = {"float": np.float32, "double": np.float64, "string": object}


def open_session(content: bytes | str) -> Any:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4  # its errors are raised as well
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])


@dataclass(frozen=True)
class Graph:
    """One output of a session that takes a matrix, or one input for each column."""

    session: Any
    output: str

    def __call__(self, given: Any) -> Any:
        slots = self.session.get_inputs()
        parts = [given] if len(slots) == 1 else [given.iloc[:, [index]] for index in range(len(slots))]
        feed = {slot.name: _typed(part, slot) for slot, part in zip(slots, parts, strict=True)}
        if slots[0].shape[:1] == [1]:  # exported with its batch size fixed
            rows = [{name: part[[index]] for name, part in feed.items()} for index in range(given.shape[0])]
            found = [self.session.run([self.output], row)[0][0] for row in rows]
        else:
            found = self.session.run([self.output], feed)[0]
        return pd.DataFrame(found) if isinstance(found[0], dict) else np.asarray(found)


@dataclass(eq=False, kw_only=True)
class Onnx(Function):
    labelling: Graph | None  # its own decision, if it gives one beside its scores

    def decide(self, rows: np.ndarray, space: Space, scores: np.ndarray) -> np.ndarray:
        if self.labelling is None or not (classes := self.classes or self.labels):
            return super().decide(rows, space, scores)
        return label_indices(self.labelling(self.given(rows, space)), classes)


def graphs(session: Any, output: str | None) -> tuple[Graph, Graph | None]:
    """The output to score by, and the one that decides, if that is another."""
    scores = [each.name for each in session.get_outputs() if "float" in each.type or "double" in each.type]
    labels = [Graph(session, each.name) for each in session.get_outputs() if each.name not in scores]
    if labels and (output == "labels" or not scores):
        return labels[0], None
    if len(scores) > 1:
        raise InputError(f"expected an ONNX graph with one output of scores; found {len(scores)}")
    return Graph(session, scores[0]), next(iter(labels), None)


def slots_of(session: Any, columns: list[str]) -> tuple[list[str] | None, int | None]:
    """The names of its columns, or else how many there are."""
    slots = session.get_inputs()
    if len(slots) == 1:
        return None, slots[0].shape[-1] if len(slots[0].shape) == 2 and isinstance(slots[0].shape[-1], int) else None
    # Converters put an underscore for each character that a name may not hold.
    spelt = {"".join(c if c.isalnum() else "_" for c in column): column for column in columns}
    return [slot.name if slot.name in columns else spelt.get(slot.name, slot.name) for slot in slots], None


def _typed(part: Any, slot: Any) -> np.ndarray:
    name = slot.type.removeprefix("tensor(").removesuffix(")")
    values = dense(part) if name != "string" else part.astype(object).fillna("").astype(str).to_numpy()
    values = values.astype(TYPES.get(name, name))
    return values.ravel() if len(slot.shape) == 1 else values
