"""ONNX graphs, which are queried and not read."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from riskcheck.errors import InputError
from riskcheck.models.function import Function
from riskcheck.models.outputs import label_indices
from riskcheck.models.preprocessing.column_map import dense
from riskcheck.space import Space
from riskcheck.text import listed

TYPES = {"float": np.float32, "double": np.float64, "string": object}


def open_session(content: bytes) -> Any:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4  # its errors are raised as well
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])


@dataclass(frozen=True)
class Graph:
    """A session that takes a matrix, or one input for each column."""

    session: Any
    outputs: list[str]  # the one to score by, then the one that decides, if that is another

    @staticmethod
    def of(session: Any, output: str | None) -> "Graph":
        scores = [each.name for each in session.get_outputs() if "float" in each.type or "double" in each.type]
        labels = [each.name for each in session.get_outputs() if each.name not in scores][:1]
        if labels and (output == "labels" or not scores):
            return Graph(session, labels)
        if len(scores) > 1:
            raise InputError(f"expected an ONNX graph with one output of scores; found {len(scores)}")
        return Graph(session, scores if output == "score" else scores + labels)

    def __call__(self, given: Any) -> list[Any]:
        slots = self.session.get_inputs()
        parts = [given] if len(slots) == 1 else [given.iloc[:, [index]] for index in range(len(slots))]
        feed = {slot.name: _typed(part, slot) for slot, part in zip(slots, parts, strict=True)}
        if slots[0].shape[:1] == [1]:  # exported with its batch size fixed
            rows = ({name: part[[index]] for name, part in feed.items()} for index in range(given.shape[0]))
            found = zip(*([each[0] for each in self.session.run(self.outputs, row)] for row in rows), strict=True)
        else:
            found = self.session.run(self.outputs, feed)
        return [_unzipped(each) if isinstance(each[0], dict) else np.asarray(each) for each in found]


@dataclass(eq=False, kw_only=True)
class Onnx(Function):
    """Labels come with every batch of scores, so need no second run while they agree with them."""

    function: Graph

    def scores(self, rows: np.ndarray, space: Space) -> np.ndarray:
        returned, *labels = self.function(self.given(rows, space))
        scores = self._read(returned)
        if labels and len(scores) == len(rows) and np.isfinite(scores).all():
            likeliest = self.decision.predict(scores)
            if (clear := ~self.near_ties(scores, likeliest)).any():
                self._compare(labels[0][clear], likeliest[clear])
        return scores

    def unsettled(self, scores: np.ndarray, decided: np.ndarray) -> np.ndarray:
        has_labels = len(self.function.outputs) > 1 and bool(self.classes or self.labels)
        return (self.near_ties(scores, decided) | self.may_overrule) & has_labels

    def decide(self, rows: np.ndarray, space: Space) -> np.ndarray:
        return label_indices(self.function(self.given(rows, space))[1], self.classes or self.labels or ())

    def _compare(self, labels: np.ndarray, likeliest: np.ndarray) -> None:
        if not (classes := self.classes or self.labels):
            if not (self.cut_off or _one_to_one(labels, likeliest)):
                raise InputError("the graph's label is not always its likeliest class. List its labels as `classes`")
        elif (label_indices(labels, classes) != likeliest).any():
            self.may_overrule = True
            if len(pd.unique(likeliest)) == len(classes) and _one_to_one(labels, likeliest):
                raise InputError(f"`classes` lists {listed(classes)}, but the graph's scores are in another order")


def slots_of(session: Any, columns: list[str]) -> tuple[list[str] | None, int | None]:
    """The names of its columns, or else how many there are."""
    slots = session.get_inputs()
    if len(slots) == 1:
        return None, slots[0].shape[-1] if len(slots[0].shape) == 2 and isinstance(slots[0].shape[-1], int) else None
    # Converters put an underscore for each character that a name may not hold.
    spelt = {"".join(c if c.isalnum() else "_" for c in column): column for column in columns}
    return [slot.name if slot.name in columns else spelt.get(slot.name, slot.name) for slot in slots], None


def _one_to_one(labels: np.ndarray, indices: np.ndarray) -> bool:
    """Whether each label goes with one index, and each index with one label."""
    return np.array_equal(pd.factorize(labels.ravel())[0], pd.factorize(indices)[0])


def _unzipped(rows: Sequence[dict[Any, float]]) -> pd.DataFrame:
    """From a mapping of classes to scores for each row, as ZipMap gives."""
    scores = np.fromiter(chain.from_iterable(map(dict.values, rows)), float)
    return pd.DataFrame(scores.reshape(len(rows), -1), columns=list(rows[0]), copy=False)


def _typed(part: Any, slot: Any) -> np.ndarray:
    name = slot.type.removeprefix("tensor(").removesuffix(")")
    values = dense(part) if name != "string" else part.astype(object).fillna("").astype(str).to_numpy()
    if "int" in name and (values != np.rint(values)).any():
        raise InputError(f"the graph's input `{slot.name}` takes whole numbers, and would misread a gap or a fraction")
    values = values.astype(TYPES.get(name, name))
    return values.ravel() if len(slot.shape) == 1 else values
