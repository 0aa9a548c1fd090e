"""Which objects and files are CatBoost's, how they decide, and what they are given."""

import json
import re
from collections.abc import Sequence
from copy import copy
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from riskcheck.errors import InputError
from riskcheck.models.base import Opaque
from riskcheck.models.decision import Decision
from riskcheck.models.links import each_alone, logistic_link, score_link
from riskcheck.models.objects import qualified
from riskcheck.models.preprocessing.column_map import ColumnMap, dense
from riskcheck.models.preprocessing.trees import Trees, rounding
from riskcheck.models.readers.catboost.expansion import expanded
from riskcheck.models.readers.catboost.export import exported
from riskcheck.models.readers.catboost.splits import Splits
from riskcheck.models.readers.reader import Reader
from riskcheck.models.sources.integrity.catboost import check_catboost
from riskcheck.models.structure import Link
from riskcheck.text import counted

JSON_START = re.compile(rb'\s*\{\s*"(ctr_data|features_info|model_info|oblivious_trees|scale_and_bias)"')


class CatBoostLike(Reader):
    """A user's subclass or wrapper. It may predict differently, so only its cut-off and its categories are read."""

    @classmethod
    def matches(cls, estimator: Any) -> bool:
        return hasattr(estimator, "get_cat_feature_indices")

    @property
    def is_known(self) -> bool:
        return False

    @property
    def decision(self) -> Decision:
        return _cutting_at(getattr(self.estimator, "get_probability_threshold", lambda: 0.5)())

    @property
    def categorical(self) -> list[int]:
        return self.estimator.get_cat_feature_indices()

    @property
    def spelt(self) -> list[int]:
        return self.categorical

    @property
    def width(self) -> int | None:
        """A model that was loaded says that `n_features_in_` is 0."""
        return len(getattr(self.estimator, "feature_names_", None) or ()) or None


class CatBoost(CatBoostLike):
    flavour = "catboost"
    may_overrule = False

    @classmethod
    def matches(cls, estimator: Any) -> bool:
        if qualified(estimator) == "catboost.CatBoost":
            return estimator.is_fitted()
        return qualified(estimator) in ("catboost.CatBoostClassifier", "catboost.CatBoostRegressor")

    @classmethod
    def stands_in_for(cls, estimator: Any) -> bool:
        return estimator.is_fitted() and len(estimator.classes_) > 0

    @staticmethod
    def load(path: Path, content: bytes) -> Any:
        is_json = JSON_START.match(content)
        if not (is_json or content.startswith(b"CBM1") or path.suffix.lower() == ".cbm"):
            return None
        import catboost

        form = "json" if is_json else "cbm"
        check_catboost(path, form)
        model = catboost.CatBoostClassifier().load_model(path, form)
        if not len(model.classes_):
            model = catboost.CatBoostRegressor().load_model(path, form)
            model.served_as = "regressor"
        return model

    def __init__(self, estimator: Any) -> None:
        super().__init__(estimator)
        if not estimator.is_fitted():
            raise InputError("expected a fitted model; this CatBoost model has no trees yet")
        self.loss = _loss(estimator)
        if self.loss in ("MultiLogloss", "MultiCrossEntropy"):
            raise InputError("expected a model that gives each row one class; this one has several targets")
        self.sums = len(estimator.get_leaf_values()) // max(int(estimator.get_tree_leaf_counts().sum()), 1)
        self.takes_matrix = not self.spelt
        self.levels: dict[int, list[str]] = {}  # by column; a level's place is its code
        self.sample: Any = None  # an input that holds them all

    @property
    def is_known(self) -> bool:
        return True

    @property
    def kind(self) -> str:
        return f"CatBoost, {counted(self.estimator.tree_count_, 'tree')}"

    @property
    def decision(self) -> Decision:
        """With a sum for each class, even of two, CatBoost ignores the threshold."""
        cut = dict(self.estimator.get_metadata()).get("binclass_probability_threshold", 0.5)
        return _cutting_at(float(cut)) if self.sums == 1 else Decision()

    @property
    def spelt(self) -> list[int]:
        model = self.estimator
        return [*self.categorical, *model.get_text_feature_indices(), *model.get_embedding_feature_indices()]

    def numbers(self, raw: Sequence[str | None]) -> list[str | None]:
        spelt = self.spelt
        return [name for index, name in enumerate(raw) if index not in spelt]

    def predict_proba(self, given: Any) -> np.ndarray:
        """What CatBoostClassifier would say with a bare model."""
        return self.estimator.predict(given, prediction_type="Probability")

    def require_readable(self) -> None:
        if self.estimator.get_text_feature_indices() or self.estimator.get_embedding_feature_indices():
            raise Opaque("CatBoost's text and embedding features are not read")
        if not self.gives_score and max(self.sums, 2) != len(self.estimator.classes_):
            raise Opaque("it has classes that no training row had")

    def behind(self, fed: ColumnMap) -> "CatBoost":
        """The model keeps only hashes of its levels, so it is described on the levels that can reach it."""
        if not self.categorical:
            return self
        fed = fed.enumerate(fed.moving(self.categorical), "a split on categories")
        size = max(len(pieces.ends) for pieces in fed.pieces)
        reader = copy(self)
        reader.sample = fed.feed(np.column_stack([np.resize(pieces.ends, size) for pieces in fed.pieces]))
        table = pd.DataFrame(reader.sample)
        reader.levels = {column: sorted(set(_texts(table.iloc[:, column]))) for column in self.categorical}
        return reader

    def columns(self, given: Any) -> np.ndarray:
        if not self.levels:
            return dense(given).astype(float, copy=False)
        table = pd.DataFrame(given)
        return np.column_stack([self._coded(index, table.iloc[:, index]) for index in range(table.shape[1])])

    def describe(self) -> Trees:
        self.require_readable()
        if self.categorical and not self.levels:
            raise Opaque("CatBoost's categories are read only where it is the model's last step")
        export = exported(self.estimator, self.sample)
        nodes = expanded(export, Splits(export, self.levels), self.sums)
        scale, bias = export["scale_and_bias"]
        values = scale * nodes.pop("values")
        base = np.zeros(self.sums) + (bias or 0)
        # CatBoost adds the leaves first, and then scales and shifts their sum.
        error = 4 * (rounding(nodes["sizes"], values, 0 * base, np.float64) + np.spacing(np.abs(base)).max()) + 1e-12
        one_against_all = self.loss == "MultiClassOneVsAll"
        link = Link("ranks", each_alone, error) if one_against_all else logistic_link(self.sums, error)
        if self.gives_score:  # CatBoostRegressor undoes a log link, and the bare class does not
            default = getattr(self.estimator, "_get_default_prediction_type", str)()
            link = score_link(self.sums, error, np.exp if default == "Exponent" else np.positive)
        return Trees(**nodes, values=values, base=base, link=link)

    def _coded(self, index: int, column: pd.Series) -> np.ndarray:
        if index not in self.levels:
            return column.astype(object).where(column.notna(), np.nan).to_numpy(float)
        codes = pd.Index(self.levels[index]).get_indexer(_texts(column))
        if (codes < 0).any():
            raise Opaque("its preprocessing gives categories that cannot be listed")
        return codes.astype(float)


def _texts(column: pd.Series) -> list[str]:
    """Each level as the text that CatBoost hashes: `7` and `"7"` are one level, and `"007"` is another."""
    if column.isna().any():
        raise Opaque("CatBoost takes no gap in a category")
    return [level if isinstance(level, str) else str(int(level)) for level in column.tolist()]


def _cutting_at(cut: float) -> Decision:
    return Decision() if cut == 0.5 else Decision(1, min(max(float(cut), 1e-300), 1 - 1e-16))


def _loss(model: Any) -> str:
    """A sum of models keeps its loss apart from the training parameters."""
    metadata = dict(model.get_metadata())
    trained = json.loads(metadata.get("params", "{}")).get("loss_function", {})
    loss = json.loads(metadata["loss_function"]) if "loss_function" in metadata else trained
    return loss.get("type", "unknown")
