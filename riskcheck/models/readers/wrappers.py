"""Taking apart what scikit-learn puts around an estimator: pipelines, searches, calibration and thresholds."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from riskcheck.data.labels import position
from riskcheck.models.base import Opaque
from riskcheck.models.decision import Decision
from riskcheck.models.links import both_classes
from riskcheck.models.objects import qualified
from riskcheck.models.preprocessing.steps import PIPELINES, in_order
from riskcheck.models.structure import Link

SEARCHES = tuple(f"sklearn.{name}SearchCV" for name in ("Grid", "Randomized", "HalvingGrid", "HalvingRandom"))
THRESHOLDS = ("sklearn.FixedThresholdClassifier", "sklearn.TunedThresholdClassifierCV")


@dataclass
class Parts:
    last: Any
    front: Any  # a transformer that is kept apart from the model
    steps: list[Any]  # every transformer, `front` included
    calibrations: list[Any] = field(default_factory=list)
    threshold: Any = None  # the wrapper that makes the decision
    targets: list[Any] = field(default_factory=list)  # the transformers of a regressor's target

    @staticmethod
    def of(model: Any, front: Any, until: Callable[[Any], bool] = lambda _: False) -> "Parts":
        parts = Parts(model, front, in_order(front))
        while not until(parts.last) and (inner := parts._inner()) is not None:
            parts.last = inner
        return parts

    def _inner(self) -> Any:
        outer = self.last
        name = qualified(self.last)
        if name in PIPELINES:
            self.steps += [each for _, step in outer.steps[:-1] for each in in_order(step)]
            return outer.steps[-1][1]
        if name == "optbinning.Scorecard":
            self.steps.append(outer.binning_process_)
            return outer.estimator_
        if name == "sklearn.TransformedTargetRegressor":
            self.targets.append(outer.transformer_)
            return outer.regressor_
        if name in SEARCHES:
            return outer.best_estimator_
        if name in THRESHOLDS and not (self.threshold or self.calibrations):
            self.threshold = outer
        if name in (*THRESHOLDS, "sklearn.FrozenEstimator"):
            return outer.estimator_ if name in THRESHOLDS and hasattr(outer, "estimator_") else outer.estimator
        if name == "sklearn.CalibratedClassifierCV":
            self.calibrations.append(outer)
            return outer.calibrated_classifiers_[0].estimator
        return None

    @property
    def cuts_raw_scores(self) -> bool:
        """Whether the threshold applies to `decision_function`, not to a probability."""
        if self.threshold is None:
            return False
        return self.threshold.response_method == "decision_function" or not hasattr(self.threshold, "predict_proba")

    @property
    def raw_cut(self) -> float:
        """The value of `decision_function` at which the decision changes. It may be too far out for a probability."""
        if not self.cuts_raw_scores:
            return 0.0
        index, cut = self._cut(default=0.0)
        return cut if index else -cut

    def decision(self) -> Decision:
        """On probabilities, or on the logistic of raw scores less `raw_cut`."""
        if self.threshold is None:
            return Decision()
        index, cut = self._cut(default=0.5)
        return Decision(index, 0.5 if self.cuts_raw_scores else min(max(cut, 1e-300), 1 - 1e-16), inclusive=True)

    def _cut(self, default: float) -> tuple[int, float]:
        """The threshold's class, and its value."""
        if hasattr(wrapper := self.threshold, "best_threshold_"):
            cut = wrapper.best_threshold_
            label = wrapper._curve_scorer._get_pos_label()
        else:
            cut = wrapper.threshold
            label = wrapper.pos_label
        index = 1 if label is None else position(label, wrapper.classes_.tolist())
        return index, default if cut == "auto" else float(cut)

    def require_one_calibration(self) -> None:
        folds = [fold for wrapper in self.calibrations for fold in wrapper.calibrated_classifiers_]
        if len(folds) > 1:
            raise Opaque("it calibrates a model that is already calibrated")

    def calibrated(self, link: Link, dtype: type) -> Link:
        """`link`, followed by the calibration. `dtype` is that of the estimator's probabilities."""
        if not self.calibrations:
            return link
        fold = self.calibrations[0].calibrated_classifiers_[0]
        if link.kind != "monotone":
            raise Opaque("it calibrates more than two classes")
        if getattr(fold.calibrators[0], "a_", -1) > 0:
            raise Opaque("its calibration reverses the order of its scores")
        return calibrated_by(fold, link, dtype)


def is_blend(model: Any) -> bool:
    """Whether it adds up the answers of several models."""
    if qualified(model) == "sklearn.CalibratedClassifierCV":
        return len(model.calibrated_classifiers_) > 1
    return qualified(model) in ("sklearn.VotingClassifier", "sklearn.StackingClassifier")


def calibrated_by(fold: Any, link: Link, dtype: type) -> Link:
    return replace(link, probabilities=partial(_calibrate, fold, link, dtype))


def _calibrate(fold: Any, link: Link, dtype: type, sums: np.ndarray) -> np.ndarray:
    raw = hasattr(fold.estimator, "decision_function")
    response: np.ndarray = (sums if raw else link.probabilities(sums)[..., 1:]).reshape(-1, 1).astype(dtype)
    if fold.method == "temperature":  # it rounds each class's probability by itself
        scores = fold.calibrators[0].predict(response if raw else both_classes(response))
        return scores.astype(float).reshape(*sums.shape[:-1], 2)
    second = fold.calibrators[0].predict(response[:, 0])
    return both_classes(np.minimum(second, 1).astype(float).reshape(sums.shape))
