"""InterpretML's explainable boosting machines: a table of scores for each feature, and for some pairs of features."""

import re
from collections.abc import Sequence
from copy import copy
from functools import cached_property, partial
from itertools import groupby
from operator import itemgetter
from typing import Any

import numpy as np
import pandas as pd

from riskcheck.data.labels import CODE
from riskcheck.models.base import Opaque
from riskcheck.models.links import logistic_link, score_link
from riskcheck.models.objects import qualified
from riskcheck.models.preprocessing.column_map import ColumnMap
from riskcheck.models.preprocessing.lookups import table_trees
from riskcheck.models.preprocessing.trees import Trees
from riskcheck.models.readers.reader import Reader
from riskcheck.space import Space
from riskcheck.text import counted

MODELS = [f"{private}ExplainableBoosting{kind}" for private in ("", "DP") for kind in ("Classifier", "Regressor")]
LINKS: dict[str, Any] = {
    "logit": logistic_link,
    "mlogit": logistic_link,
    "identity": score_link,
    "log": partial(score_link, curve=np.exp),
}


class ExplainableBoosting(Reader):
    """Its columns are bin numbers. A feature has one set of bins for its own table, and a coarser one for pairs."""

    margin = 0.0
    may_overrule = False

    @classmethod
    def matches(cls, estimator: Any) -> bool:
        return any(qualified(estimator) == f"interpret.{name}" for name in MODELS)

    @property
    def kind(self) -> str:
        return f"explainable boosting machine, {counted(len(self.estimator.term_features_), 'term')}"

    def names(self, columns: Sequence[str]) -> list[str] | None:
        own = list(self.estimator.feature_names_in_)
        made_up = own == [f"feature_{index:04}" for index in range(len(own))] and own[0] not in columns
        return None if made_up else own

    @property
    def categorical(self) -> list[int]:
        return [index for index, kind in enumerate(self.estimator.feature_types_in_) if kind == "nominal"]

    def categories(self, raw: Sequence[str | None], space: Space | None) -> dict[str, list[Any]]:
        """It keeps every level as text, so only words and codes tell what their column held."""
        found = {name: list(self.estimator.bins_[j][0]) for j, name in enumerate(raw) if name and j in self._looked_up}
        return {name: levels for name, levels in found.items() if any(map(_is_text, levels))}

    def refined(self, column_map: ColumnMap) -> ColumnMap:
        features = set(column_map.sources[self._looked_up].tolist()) - {-1}
        binned = {j: np.hstack(own) for j, own in enumerate(self.estimator.bins_) if own and j not in self._looked_up}
        cuts = {column: np.nextafter(np.unique(starts), -np.inf) for column, starts in binned.items()}
        return column_map.enumerate(sorted(features), "a nominal feature").expecting(cuts)

    def columns(self, given: Any) -> np.ndarray:
        return np.hstack([numbering.eval_terms(given) for numbering in self._numberings])

    def describe(self) -> Trees:
        model = self.estimator
        if model.link_ not in LINKS:
            raise Opaque(f"its link is `{model.link_}`, which is not read")
        base = np.ravel(model.intercept_).astype(float)
        tables = [scores[..., None] if len(base) == 1 else scores for scores in model.term_scores_]
        columns = [[self._binnings.index(each) for each in self._binnings_of(term)] for term in model.term_features_]
        return table_trees(tables, columns, base, LINKS[model.link_])

    @cached_property
    def _looked_up(self) -> list[int]:
        return [j for j, levels in enumerate(self.estimator.bins_) if levels and isinstance(levels[0], dict)]

    def _binnings_of(self, term: Sequence[int]) -> list[tuple[int, int]]:
        """For each feature of a term, the set of bins that the term uses, and the feature."""
        return [(min(len(self.estimator.bins_[feature]), len(term)) - 1, feature) for feature in term]

    @cached_property
    def _binnings(self) -> list[tuple[int, int]]:
        return sorted({each for term in self.estimator.term_features_ for each in self._binnings_of(term)})

    @cached_property
    def _numberings(self) -> list[Any]:
        """For each set of bins, a copy of the model whose scores are their numbers, so its own code bins."""
        copies = []
        for level, binnings in groupby(self._binnings, key=itemgetter(0)):
            features = [feature for _, feature in binnings]
            numbering = copy(self.estimator)
            numbering.bins_ = [levels[: level + 1][-1:] for levels in self.estimator.bins_]
            numbering.term_features_ = [(feature,) for feature in features]
            numbering.term_scores_ = [np.arange(float(self._bin_count(level, feature))) for feature in features]
            numbering.intercept_ = np.zeros(1)
            copies.append(numbering)
        return copies

    def _bin_count(self, level: int, feature: int) -> int:
        """The first bin is for a gap, and the last for a level that it has not seen."""
        bins = self.estimator.bins_[feature][level]
        return max(bins.values(), default=0) + 2 if isinstance(bins, dict) else len(bins) + 3


def _is_text(level: str) -> bool:
    is_plain = level in ("True", "False") or np.isfinite(pd.to_numeric(level, errors="coerce"))
    return not is_plain or bool(re.fullmatch(CODE, level))
