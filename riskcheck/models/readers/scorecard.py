"""The points of an optbinning scorecard: a table for each variable, which its bin's number looks up."""

from copy import copy
from typing import Any

import numpy as np

from riskcheck.models.links import score_link
from riskcheck.models.objects import qualified
from riskcheck.models.preprocessing.column_map import dense
from riskcheck.models.preprocessing.terms import Linear
from riskcheck.models.readers.reader import Reader


class Points(Reader):
    """It is no plug-in, since the same object is read as its classifier when no score is asked for."""

    margin = 1e-9
    may_overrule = False

    @classmethod
    def matches(cls, estimator: Any) -> bool:
        return qualified(estimator) == "optbinning.Scorecard"

    def __init__(self, estimator: Any) -> None:
        super().__init__(estimator)
        binning = estimator.binning_process_
        table = estimator._df_scorecard
        self.points = [
            table["Points"][table["Variable"] == name].to_numpy(float) for name in binning.get_support(names=True)
        ]
        self.numbering = copy(binning)  # the step that gives it its columns
        by_index = {"metric": "indices", "metric_special": "empirical", "metric_missing": "empirical"}
        own = binning.binning_transform_params or {}
        self.numbering.binning_transform_params = {
            name: by_index | own.get(name, {}) for name in binning.variable_names
        }

    @property
    def kind(self) -> str:
        return "optbinning Scorecard, by its points"

    @property
    def is_classifier(self) -> bool:
        return False

    def columns(self, given: Any) -> np.ndarray:
        bins = dense(given).astype(int).T
        return np.column_stack([points[own] for points, own in zip(self.points, bins, strict=True)])

    def describe(self) -> Linear:
        return Linear(np.ones((len(self.points), 1)), np.array([self.estimator.intercept_], float), score_link)
