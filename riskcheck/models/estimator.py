"""Boosters and scikit-learn classifiers, alone or behind preprocessing, as models."""

from collections.abc import Collection
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.sparse import issparse
from sklearn.base import RegressorMixin
from sklearn.utils.validation import check_is_fitted

from riskcheck.data.labels import UNKNOWN, positions
from riskcheck.errors import InputError
from riskcheck.models.base import Model, Opaque
from riskcheck.models.decision import Decision
from riskcheck.models.links import logistic, logistic_link
from riskcheck.models.objects import classes_of, qualified
from riskcheck.models.outputs import as_scores, label_indices
from riskcheck.models.preprocessing.column_map import ColumnMap
from riskcheck.models.preprocessing.lifting import Lifter
from riskcheck.models.preprocessing.steps import as_array, chained, passed, transform
from riskcheck.models.preprocessing.tracing import Trace, inputs_of
from riskcheck.models.preprocessing.trees import Trees
from riskcheck.models.readers.blends import read_blend
from riskcheck.models.readers.reader import Reader, reader_for
from riskcheck.models.readers.sklearn import LIKELIEST
from riskcheck.models.readers.wrappers import Parts, is_blend
from riskcheck.models.signature import Signature, choose_inputs
from riskcheck.models.structure import Additive, Ensemble
from riskcheck.space import Feature, Space
from riskcheck.space.feature import is_float32
from riskcheck.suite import ModelSpec
from riskcheck.text import brief

if TYPE_CHECKING:
    import torch


@dataclass(eq=False, kw_only=True)
class Estimator(Model):
    native: Any  # the user's object, or its reader if it is a bare booster
    parts: Parts
    reader: Reader
    raw: list[str | None]  # the raw column behind each of the reader's
    labels: list[Any] | None  # the suite's classes
    named: bool  # it was fitted on a frame
    whole: "Estimator | None" = None  # the blend that it is a member of, whose input it shares

    def scores(self, rows: np.ndarray, space: Space) -> np.ndarray:
        if self.raw_cut is not None:
            raw = np.asarray(self._call("decision_function", rows, space), float)
            return logistic(raw.reshape(len(rows), -1) - self.raw_cut)
        scores = self._call("predict_proba", rows, space)
        if self.reader.gives_logits:
            return as_scores(scores, "logits")
        if self.reader.gives_margins and not self.parts.calibrations:
            return logistic(np.asarray(scores, float)[:, 1:])
        return np.asarray(scores, float) if self.reader.is_known else as_scores(scores, "probabilities")

    def unsettled(self, scores: np.ndarray, decided: np.ndarray) -> np.ndarray:
        predicts = hasattr(self.native, "predict") and not self.reader.gives_logits
        return (self.near_ties(scores, decided) | self.may_overrule) & predicts

    def decide(self, rows: np.ndarray, space: Space) -> np.ndarray:
        predicted = np.asarray(self._call("predict", rows, space))
        if self.classes is not None:
            return label_indices(predicted, self.classes)
        self.meter.count(len(rows))
        scores = self.scores(rows, space)
        if predicted.dtype.kind == "f" and (predicted.size > len(rows) or np.any(predicted % 1)):
            return self.decision.predict(scores)  # its `predict` gives scores too
        return label_indices(predicted, self.labels or range(scores.shape[1]))

    def numbered(self, space: Space) -> list[str]:
        return self.reader.numbered(self.raw, space)

    @property
    def numbers(self) -> set[str]:
        unencoded = set(filter(None, self.raw)) - self.words if self.reader.is_known else set()
        return super().numbers | (unencoded - self._raw_names(self.reader.spelt))

    @property
    def categories(self) -> set[str]:
        return self._raw_names(self.reader.categorical)

    def _raw_names(self, columns: Collection[int]) -> set[str]:
        return {name for index, name in enumerate(self.raw) if name and index in columns}

    def frame(self, rows: np.ndarray, space: Space) -> pd.DataFrame:
        frame = super().frame(rows, space)
        categories = self.reader.categories(self.raw, space)
        for name, levels in categories.items():
            frame[name] = _as_category(frame[name], levels)
        if typed := {feature.name for feature in space.features if _is_category_of_numbers(feature)}:
            frame = frame.astype(dict.fromkeys(typed.intersection(self.reader.numbers(self.raw)), float))
        return frame

    @property
    def blend(self) -> Parts | None:
        """Its parts down to a vote, a stack or several calibrated folds, if it is one of those."""
        parts = Parts.of(self.native, self.parts.front, until=is_blend)
        return parts if is_blend(parts.last) else None

    def structure(self, space: Space, known: np.ndarray, lifter: Lifter | None = None) -> Ensemble | Additive:
        try:
            if blend := self.blend:
                return read_blend(blend, partial(self._read_member, space, known, lifter), self.raw_cut)
            return self._read(space, known, lifter)
        except (Opaque, InputError):
            raise
        except Exception as error:  # such as a version of its library that stores things another way
            raise Opaque(f"reading it failed ({brief(error)})") from error

    def network(self, space: Space, known: np.ndarray) -> "torch.nn.Module":
        if qualified(self.parts.last) == "sklearn.MLPClassifier":
            from riskcheck.models.networks import perceptron

            raw = partial(self._given, space=space)
            mlp = self.parts.last
            self.parts.require_one_calibration()
            link = self.parts.calibrated(logistic_link(mlp.n_outputs_, 0.0), mlp.coefs_[0].dtype.type)
            calibration = link if self.parts.calibrations else None
            return perceptron.as_network(mlp, chained(self.parts.steps), raw, space, known, link=calibration)
        raise Opaque("it gives no gradients")

    def last_input(self, rows: np.ndarray, space: Space) -> Any:
        """What the reader's estimator gets for these rows."""
        return transform(chained([*self.parts.steps, *self.reader.steps]), self._given(rows, space))

    def fed(self, space: Space, known: np.ndarray, lifter: Lifter | None = None) -> ColumnMap:
        """How the raw features drive that input."""
        categories = self.reader.categories(self.raw, space)
        numbers = [j for j, feature in enumerate(space.features) if feature.name in categories and not feature.levels]
        column_map = ColumnMap.of(partial(self._given, space=space), space, known).enumerate(numbers, "a category")
        fed = (lifter.passed if lifter else passed)(chained([*self.parts.steps, *self.reader.steps]), column_map)
        return self.reader.refined(fed)

    def _read(self, space: Space, known: np.ndarray, lifter: Lifter | None = None) -> Ensemble | Additive:
        self.reader.require_readable()
        self.parts.require_one_calibration()
        fed = self.fed(space, known, lifter)
        reader = self.reader.behind(fed)
        if fed.held and reader is not self.reader:
            raise Opaque(
                "it splits on categories, and a locked column keeps riskcheck from listing those that reach it"
            )
        described = reader.describe()
        if isinstance(described, Trees) and described.sparse_blanks and issparse(fed.example):
            described = described.blank_at_zero()
        if lifter:
            structure = lifter.restated(described, fed, reader.columns)
        else:
            structure = described.restated(fed.through(lambda rows: reader.columns(fed.feed(rows))))
        if self.raw_cut is not None:
            error = structure.link.error + 1e-15 * abs(self.raw_cut)
            link = logistic_link(len(structure.base), error)
            structure = replace(structure, base=structure.base - self.raw_cut, link=link)
        return replace(structure, link=self.parts.calibrated(structure.link, self.reader.dtype))

    def _read_member(
        self, space: Space, known: np.ndarray, lifter: Lifter | None, parts: Parts, reader: Reader
    ) -> Ensemble | Additive:
        raw = Trace().start(chained(parts.steps), self.inputs)
        return replace(self, parts=parts, reader=reader, raw=raw, raw_cut=None, whole=self)._read(space, known, lifter)

    def _call(self, method: str, rows: np.ndarray, space: Space) -> Any:
        given = self._given(rows, space)
        front = self.parts.front
        with nullcontext() if self.reader.thread_safe or _is_sklearn(self.parts.last) else self.lock:
            return getattr(self.native, method)(given if front is None else front.transform(given))

    def _given(self, rows: np.ndarray, space: Space) -> Any:
        """The rows as the first step was fitted on them."""
        if self.whole:
            return self.whole._given(rows, space)
        if self._takes_matrix(space):
            return np.ascontiguousarray(space.matrix(rows, self.inputs))
        frame = self.frame(rows, space)
        if self.named or self.reader.categories(self.raw, space) or self.signature.own_names:
            return self.served(frame)
        array = as_array(frame)
        return array.astype(float) if array.dtype.kind in "biu" else array  # LightGBM narrows integers to float32

    def _takes_matrix(self, space: Space) -> bool:
        """Whether the encoded rows, as they are, are the same to it as the user's frame."""
        if self.parts.steps or self.parts.calibrations or self.signature.types or not self.reader.takes_matrix:
            return False
        narrowed = self.reader.dtype is not np.float32 and any(is_float32(f.dtype) for f in space.features)
        return not narrowed and all(f.one_hot or not (f.levels or f.calendar) for f in space.features)


def from_estimator(native: Any, parts: Parts, spec: ModelSpec, columns: list[str], signature: Signature) -> Estimator:
    reader = fitted_reader(parts)
    if spec.output == "logits":
        reader.take_as_logits()
    classes = classes_of(native)
    lacks_probabilities = reader.has_custom_objective or not hasattr(native, "predict_proba")
    if native is parts.last and lacks_probabilities and hasattr(reader, "predict_proba"):
        native = reader
    settings = settings_of(parts, reader, spec, columns, signature)
    if spec.cuts_probabilities and not hasattr(native, "predict_proba"):
        key = "threshold" if spec.threshold else "score"
        raise InputError(f"{reader.kind} gives no probabilities, so `{key}` cannot apply. Calibrate it first")
    raw_scores = not hasattr(native, "predict_proba") or (parts.cuts_raw_scores and not spec.cuts_probabilities)
    settings["kind"] += f", with raw scores counted from {parts.raw_cut:.6g}" * bool(raw_scores and parts.raw_cut)
    return Estimator(
        classes=classes,
        decision=_decision(parts, reader),
        native=native,
        may_overrule=_may_overrule(native, parts, reader),
        raw_cut=parts.raw_cut if raw_scores else None,
        **settings,
    )


def fitted_reader(parts: Parts) -> Reader:
    if getattr(parts.last, "n_outputs_", 1) > 1 and isinstance(getattr(parts.last, "classes_", None), list):
        raise InputError("expected a model that gives each row one class; this one has several targets")
    if _is_sklearn(parts.last):
        check_is_fitted(parts.last)
    return reader_for(parts.last)(parts.last)


def settings_of(
    parts: Parts, reader: Reader, spec: ModelSpec, columns: list[str], signature: Signature
) -> dict[str, Any]:
    """The fields of an `Estimator` that say how it is fed, whatever it answers."""
    first = Reader(parts.steps[0]) if parts.steps else reader
    if parts.steps:
        inputs = inputs_of(chained(parts.steps), spec.columns, columns, signature.names)
    else:
        inputs = choose_inputs(reader.names(columns) or signature.names, reader.width, spec.columns, columns)
    trace = Trace()
    raw = trace.start(chained(parts.steps), inputs)
    trace.follow(chained(reader.steps), raw)
    return {
        "kind": reader.kind + ", in a pipeline" * bool(parts.steps) + ", calibrated" * bool(parts.calibrations),
        "inputs": inputs,
        "levels": trace.levels | reader.categories(raw, None),
        "margin": reader.margin,
        "parts": parts,
        "reader": reader,
        "signature": trace.signed(signature),
        "raw": raw,
        "labels": spec.classes,
        "named": first.names(columns) is not None or first.width is None or bool(first.spelt),
    }


def _may_overrule(native: Any, parts: Parts, reader: Reader) -> bool:
    if any("predict" in getattr(each, "__dict__", ()) for each in (native, parts.last)):
        return True  # someone replaced it on this very object
    return reader.may_overrule and not (parts.calibrations or qualified(parts.last) in LIKELIEST)


def _decision(parts: Parts, reader: Reader) -> Decision:
    if parts.calibrations:
        return parts.decision()
    decision = parts.decision() if parts.threshold else reader.decision
    if not reader.gives_margins:
        return decision
    # It takes its margin for the second class's probability, and cuts that.
    cut_class = 1 if decision.cut_class is None else decision.cut_class
    margin = decision.cut if cut_class else 1 - decision.cut
    return Decision(cut_class, float(logistic(np.array([margin]))[cut_class]), decision.inclusive)


def _as_category(column: pd.Series, levels: list[Any]) -> pd.Categorical:
    """The trained levels keep their codes, and any others follow them."""
    codes = positions(column, levels)
    if (unknown := codes == UNKNOWN).any():
        places, others = pd.factorize(column[unknown])
        codes[unknown] = len(levels) + places
        levels = [*levels, *others]
    return pd.Categorical.from_codes(np.nan_to_num(codes, nan=-1).astype(int), levels)


def is_classifier(thing: Any) -> bool:
    """Whether it gives scores for classes."""
    ranks = hasattr(thing, "decision_function") and hasattr(thing, "classes_")
    return ranks or hasattr(thing, "predict_proba") or reader_for(thing).stands_in_for(thing)


def is_regressor(thing: Any) -> bool:
    return isinstance(thing, RegressorMixin) or getattr(thing, "served_as", None) == "regressor"


def _is_category_of_numbers(feature: Feature) -> bool:
    boxed = isinstance(feature.dtype, pd.CategoricalDtype) or feature.dtype == np.dtype(object)
    return boxed and not any(isinstance(level, str) for level in feature.levels)


def _is_sklearn(thing: Any) -> bool:
    return qualified(thing).startswith("sklearn.")
