"""Regressors and isolation forests, alone or behind preprocessing, as models that give one number a row."""

from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from riskcheck.errors import InputError
from riskcheck.models.base import Opaque
from riskcheck.models.estimator import Estimator, fitted_reader, is_regressor, settings_of
from riskcheck.models.objects import qualified
from riskcheck.models.outputs import as_scores
from riskcheck.models.preprocessing.lifting import Lifter
from riskcheck.models.preprocessing.steps import chained, in_order
from riskcheck.models.readers import targets
from riskcheck.models.readers.reader import Reader
from riskcheck.models.readers.scorecard import Points
from riskcheck.models.readers.statsmodels import lacks_constant
from riskcheck.models.readers.wrappers import Parts
from riskcheck.models.signature import Signature
from riskcheck.models.structure import Additive, Ensemble
from riskcheck.space import Space
from riskcheck.suite import ModelSpec

if TYPE_CHECKING:
    import torch

ROWS_SIZED = 1000


@dataclass(eq=False, kw_only=True)
class Regressor(Estimator):
    method: str  # of `native`
    gives_score: bool = True

    def scores(self, rows: np.ndarray, space: Space) -> np.ndarray:
        scores = as_scores(self._call(self.method, rows, space), "score")
        return -scores if self.method == "score_samples" else scores  # scikit-learn negates an anomaly score

    def network(self, space: Space, known: np.ndarray) -> "torch.nn.Module":
        mlp = self.parts.last
        if qualified(mlp) != "sklearn.MLPRegressor" or mlp.out_activation_ != "identity":
            raise Opaque("it gives no gradients")
        from riskcheck.models.networks import perceptron

        raw = partial(self._given, space=space)
        return perceptron.as_network(
            mlp, chained(self.parts.steps), raw, space, known, targets.line(self.parts.targets)
        )

    def _read(self, space: Space, known: np.ndarray, lifter: Lifter | None = None) -> Ensemble | Additive:
        structure = super()._read(space, known, lifter)
        if structure.link.kind != "score":
            raise Opaque("its reader describes probabilities, not a score")
        structure = replace(structure, link=targets.undone(structure.link, self.parts.targets, self.reader.dtype))
        if isinstance(structure, Ensemble):
            return structure
        return _in_own_unit(structure, (lifter.maps[-1].known if lifter else known)[:ROWS_SIZED])


def from_regressor(native: Any, parts: Parts, spec: ModelSpec, columns: list[str], signature: Signature) -> Regressor:
    method = "score_samples" if hasattr(native, "score_samples") else "predict"
    reader: Reader
    if Points.matches(native):
        reader = Points(native)
        parts = Parts(native, parts.front, [*in_order(parts.front), reader.numbering])
        method = "score"
    else:
        reader = fitted_reader(parts)
    if reader.is_classifier:
        remedy = "To band a class's probability, or move it by a `gain`, name that class as `score`, with no `output`"
        raise InputError(f"expected a model that gives one number a row; {reader.kind} gives classes. {remedy}")
    reader.gives_score = True
    if native is parts.last and hasattr(reader, "predict_score") and not is_regressor(native):
        native, method = reader, "predict_score"
    if not hasattr(native, method):
        raise InputError(f"expected a model; found a {type(native).__name__} that does not predict")
    settings = settings_of(parts, reader, spec, columns, signature)
    if not reader.is_known and lacks_constant(native, settings["inputs"]):
        remedy = "Fit it from a formula, or audit a function that adds the column and calls it"
        raise InputError(
            f"this {type(native.model).__name__} expects the column `const`, which the table lacks. {remedy}"
        )
    settings["kind"] += ", on a transformed target" * bool(parts.targets)
    settings["kind"] += ", by its anomaly score" * (method == "score_samples")
    return Regressor(native=native, method=method, **settings)


def _in_own_unit(structure: Additive, rows: np.ndarray) -> Additive:
    """With sums that spread about as log-odds do, since the solver's tolerances are set for those.

    The unit is a power of two, so nothing is rounded.
    """
    spread = np.nanstd(structure.sums(rows))
    unit = 2.0 ** np.round(np.log2(spread)) if 0 < spread < np.inf else 1.0
    link = structure.link
    link = replace(
        link,
        probabilities=partial(_of_multiple, link.probabilities, unit),
        error=link.error / unit,
        grain=link.grain / unit,
        turns=tuple(turn / unit for turn in link.turns),
    )
    terms = [replace(term, function=partial(_divided, term.function, unit)) for term in structure.terms]
    return Additive(terms, structure.base / unit, link)


def _of_multiple(function: Any, unit: float, sums: np.ndarray) -> np.ndarray:
    return function(sums * unit)


def _divided(function: Any, unit: float, values: np.ndarray) -> np.ndarray:
    return function(values) / unit
