"""statsmodels' fitted logit, probit, GLM and linear regressions, from a matrix or from a formula."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from riskcheck.models.base import Opaque
from riskcheck.models.links import both_classes, score_link
from riskcheck.models.objects import qualified
from riskcheck.models.preprocessing.column_map import ColumnMap, dense
from riskcheck.models.preprocessing.terms import Linear
from riskcheck.models.readers.reader import Reader
from riskcheck.models.structure import Link

RISING_LINKS = ("logit", "probit", "cloglog", "loglog", "cauchy")  # onto the probabilities, from the whole line
COUNTS = [f"statsmodels.{name}" for name in ("Poisson", "GeneralizedPoisson", "NegativeBinomial", "NegativeBinomialP")]
REGRESSIONS = [*COUNTS, *(f"statsmodels.{name}" for name in ("GLM", "OLS", "WLS", "GLS", "RLM", "QuantReg"))]
MONOTONE = r"(np|numpy)\.(log|log1p|log2|log10|sqrt|cbrt|exp|expm1|tanh|arcsinh|arctan)"


class Statsmodels(Reader):
    flavour = "statsmodels"
    margin = 1e-9
    may_overrule = False

    def __init__(self, estimator: Any) -> None:
        super().__init__(estimator)
        self.model = estimator.model
        names = self.model.exog_names
        self.terms: list[str] = list(names[: len(names) - getattr(self.model, "k_extra", 0)])  # without a dispersion
        self.formula: str | None = getattr(self.model, "formula", None)

    @classmethod
    def matches(cls, estimator: Any) -> bool:
        if not qualified(estimator).startswith("statsmodels."):
            return False
        return qualified(getattr(estimator, "model", None)) in REGRESSIONS or cls.stands_in_for(estimator)

    @classmethod
    def stands_in_for(cls, estimator: Any) -> bool:
        model = getattr(estimator, "model", None)
        if qualified(model) == "statsmodels.GLM":
            return qualified(getattr(model, "family", None)) == "statsmodels.Binomial"
        return qualified(model) in ("statsmodels.Logit", "statsmodels.Probit")

    @property
    def is_classifier(self) -> bool:
        return self.stands_in_for(self.estimator)

    @property
    def kind(self) -> str:
        return f"statsmodels {type(self.model).__name__}"

    def names(self, columns: Sequence[str]) -> list[str] | None:
        if self.formula:
            trained_on = getattr(self.model.data, "frame", None)
            return _mentioned(":".join(self.terms), columns if trained_on is None else list(trained_on))
        own = [term for term in self.terms if term != "const" or term in columns]
        return None if re.fullmatch(r"x\d+", own[0]) and own[0] not in columns else own

    @property
    def width(self) -> int | None:
        return None if self.formula else len(self.terms) - self.terms.count("const")

    @property
    def categorical(self) -> list[int]:
        coded = ":".join(term for term in self.terms if term.startswith("C("))
        names = self.names(()) if self.formula else []
        return [index for index, name in enumerate(names or ()) if _mentioned(coded, [name])]

    def predict_proba(self, given: Any) -> np.ndarray:
        return both_classes(self.predict_score(given))

    def predict_score(self, given: Any) -> np.ndarray:
        return np.asarray(self.estimator.predict(self._complete(given)), float).reshape(-1, 1)

    def columns(self, given: Any) -> np.ndarray:
        columns = np.asarray(self.estimator._transform_predict_exog(self._complete(given))[0])
        if len(columns) < given.shape[0] or np.isnan(columns).all(axis=1).any():
            raise Opaque("its formula has no value for a gap, or for some legal values. Rule those out in `features`")
        return dense(columns)

    def refined(self, column_map: ColumnMap) -> ColumnMap:
        """A formula's term is a straight line, a monotone curve or anything at all, but of one variable."""
        if not self.formula:
            return column_map
        names = list(column_map.example.columns)
        curved = set()
        unknown = set()
        for term in (term for term in self.terms if term != "Intercept"):
            if not (variables := _mentioned(term, names)):
                raise Opaque(f"its term `{term}` names none of its columns")
            if len(variables) > 1:
                raise Opaque(f"its term `{term}` mixes several variables. Make it a column, and a `derived` feature")
            name = re.escape(variables[0])
            plain = rf"""({name}|Q\(["']{name}["']\))"""
            feature = int(column_map.sources[names.index(variables[0])])
            if re.fullmatch(rf"{MONOTONE}\({plain}\)", term):
                curved.add(feature)
            elif not re.fullmatch(plain, term):
                unknown.add(feature)
        column_map = replace(column_map, bent=column_map.bent | curved - {-1})
        return column_map.enumerate(sorted(unknown - {-1}), "a term of its formula")

    def describe(self) -> Linear:
        return Linear(np.asarray(self.estimator.params, float)[: len(self.terms), None], np.zeros(1), self._link)

    def _link(self, sums: int, error: float) -> Link:
        link = getattr(getattr(self.model, "family", None), "link", None)
        if self.gives_score:
            return self._score_link(link, error)
        if link and type(link).__name__.lower() not in RISING_LINKS:
            raise Opaque(f"its link, {type(link).__name__}, can leave the range of probabilities")
        probability = link.inverse if link else self.model.cdf
        return Link("monotone", lambda sums: both_classes(probability(sums)), error)

    def _score_link(self, link: Any, error: float) -> Link:
        name = type(link).__name__.lower().replace("_", "")
        if qualified(self.model) in COUNTS or name == "log":
            return score_link(1, error, np.exp)
        if link is None or name == "identity":
            return score_link(1, error)
        if name in ("power", "inversepower", "inversesquared", "sqrt"):  # a gamma GLM's default is 1 / sum
            return Link("score", link.inverse, error, turns=(0.0,))
        raise Opaque(f"its link, {type(link).__name__}, is not read")

    def _complete(self, given: Any) -> Any:
        """With the column of ones that `add_constant` put into the training table."""
        if self.formula:
            return given
        matrix = given.to_numpy(float) if isinstance(given, pd.DataFrame) else dense(given)
        if matrix.shape[1] == len(self.terms):
            return matrix
        return np.insert(matrix, self.terms.index("const"), 1.0, axis=1)


def lacks_constant(estimator: Any, inputs: Sequence[str]) -> bool:
    """Given too few columns, some of statsmodels' models use their first coefficients and say nothing."""
    model: Any = getattr(estimator, "model", None)
    return qualified(model).startswith("statsmodels.") and "const" in (model.exog_names or ()) and "const" not in inputs


def _mentioned(terms: str, names: Sequence[str]) -> list[str]:
    """The variables in some terms, which colons part. The level in square brackets that ends a term is none."""
    terms = re.sub(r"\[[^\[]*\](?=:|$)", "", terms)
    return [name for name in names if re.search(rf"(?<![\w.]){re.escape(str(name))}(?![\w(])", terms)]
