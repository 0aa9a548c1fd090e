"""XGBoost's boosters, classifiers and regressors."""

import json
import re
from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pydantic_core import from_json

from riskcheck.data.matching import FEW_VALUES
from riskcheck.errors import InputError
from riskcheck.models.base import Opaque
from riskcheck.models.links import both_classes, logistic, logistic_link, score_link
from riskcheck.models.objects import qualified
from riskcheck.models.preprocessing.trees import CODES, Trees, last_float32_at_most, rounding, spread
from riskcheck.models.readers.reader import CUSTOM, Reader, coded
from riskcheck.models.sources.integrity.xgboost import check_xgboost
from riskcheck.models.structure import Link
from riskcheck.space import Feature, Space
from riskcheck.text import counted, listed

LOGISTIC = ("binary:logistic", "reg:logistic")
MARGINS = ("binary:logitraw", "multi:softmax")  # these predict margins or labels, not probabilities
OBJECTIVES = (*LOGISTIC, *MARGINS, "multi:softprob", "binary:hinge")
EXPONENTIAL = ("count:poisson", "reg:gamma", "reg:tweedie", "survival:cox", "survival:aft")
RESAVE = "Save the model with `save_model('model.json')`"
EPSILON = float(np.finfo(np.float32).eps)


class XGBoost(Reader):
    flavour = "xgboost"
    margin = 0.0
    dtype = np.float32
    may_overrule = False
    thread_safe = True

    @classmethod
    def matches(cls, estimator: Any) -> bool:
        return qualified(estimator).startswith("xgboost.")

    @staticmethod
    def load(path: Path, content: bytes) -> Any:
        content = content.lstrip()
        if content.startswith(b"binf") or (b"gbtree" in content[:400] and not content.startswith((b"{", b"\x80"))):
            raise InputError(f"`{path.name}` is in XGBoost's old binary format. {RESAVE}, with a version before 3.1")
        if re.match(rb'booster\[0\]:|\[\s*\{\s*"nodeid"', content):
            raise InputError(f"`{path.name}` comes from XGBoost's `dump_model`, which leaves parts out. {RESAVE}")
        if not content.startswith(b"{"):
            return None
        import xgboost

        if b"learner" not in content:
            raise InputError("expected a JSON file to hold what XGBoost's `save_model` writes; it has no `learner`")
        check_xgboost(content)
        booster = xgboost.Booster(model_file=bytearray(content))
        saver = json.loads(booster.attr("scikit_learn") or "{}")
        booster.set_attr(served_as=saver.get("_estimator_type"))
        return booster

    def __init__(self, estimator: Any) -> None:
        super().__init__(estimator)
        self.booster = estimator.get_booster() if hasattr(estimator, "get_booster") else estimator
        missing = getattr(estimator, "missing", None)
        self.missing = np.nan if missing is None else float(missing)
        learner = from_json(self.booster.save_config())["learner"]
        self.objective = learner["objective"]["name"]
        self.method = learner["gradient_booster"]["name"]
        if int(learner["learner_model_param"].get("num_target", 1)) > 1:
            raise InputError("expected a model that gives each row one class; this one has several targets")
        # The scikit-learn wrappers stop at the best round, and `Booster.predict` does not.
        is_wrapper = hasattr(estimator, "predict_proba") or self.booster.attr("served_as") == "classifier"
        wrapped = estimator is not self.booster or self.booster.attr("served_as")
        best = self.booster.attr("best_iteration") if wrapped else None
        self.gives_margins = is_wrapper and self.objective == "binary:logitraw"
        self.rounds = self.booster.num_boosted_rounds() if best is None else int(best) + 1
        categorical = "c" in (self.booster.feature_types or ())
        named = categorical and hasattr(self.booster, "get_categories")  # from XGBoost 3.1
        stored = self.booster.get_categories(export_to_arrow=True).to_arrow() if named else None
        self.takes_matrix = not categorical and self.method != "gblinear"
        self.levels = [None if levels is None else levels.to_pylist() for _, levels in stored or ()]
        self.levels = self.levels or [None] * self.booster.num_features()

    @property
    def kind(self) -> str:
        stored = self.booster.num_boosted_rounds()
        return f"XGBoost, {counted(self.rounds, 'round')}" + f" (stopped early, of {stored:,})" * (self.rounds < stored)

    @property
    def is_classifier(self) -> bool:
        return self.objective.startswith(("binary:", "multi:")) or super().is_classifier

    def names(self, columns: Sequence[str]) -> list[str] | None:
        return self.booster.feature_names

    @property
    def width(self) -> int:
        return len(self.levels)

    @property
    def categorical(self) -> list[int]:
        return [index for index, kind in enumerate(self.booster.feature_types or ()) if kind == "c"]

    def categories(self, raw: Sequence[str | None], space: Space | None) -> dict[str, list[Any]]:
        found = {name: levels for name, levels in zip(raw, self.levels, strict=False) if name and levels}
        numbered = self.numbered(raw, space) if space else []
        for feature in space.features if space else ():
            if feature.name in found:
                if unseen := sorted(set(feature.levels).difference(found[feature.name]), key=str):
                    known = f"the model was trained on {listed(found[feature.name])}, and refuses any other"
                    raise InputError(f"`{feature.name}`: unknown category `{unseen[0]}`; {known}")
            elif feature.name in numbered:
                _require_training_order(feature)
                found[feature.name] = list(feature.levels)
        return found

    def numbered(self, raw: Sequence[str | None], space: Space) -> list[str]:
        """XGBoost keeps no names for categories that it got as codes, and kept none at all before version 3.1."""
        kinds = zip(raw, self.booster.feature_types or (), self.levels, strict=False)
        nameless = {name for name, kind, levels in kinds if kind == "c" and not levels}
        from_frame = self.booster.feature_names is not None

        def holds_codes(feature: Feature) -> bool:
            if any(isinstance(level, str) for level in feature.levels) or "levels" in feature.stated:
                return False
            if not from_frame:
                return True
            if feature.levels and ("type" in feature.stated or feature.dtype == "category"):
                return False
            values = feature.levels or feature.values
            return min(values, default=feature.low) == 0 and (
                len(values) > FEW_VALUES or values == tuple(range(len(values)))
            )

        return [feature.name for feature in space.features if feature.name in nameless and not holds_codes(feature)]

    def numbers(self, raw: Sequence[str | None]) -> list[str | None]:
        return [name for name, kind in zip(raw, self.booster.feature_types or (), strict=False) if kind != "c"]

    def take_as_logits(self) -> None:
        if self.objective == "reg:squarederror":  # what `train` leaves in place beside a custom one
            self.objective = "binary:logitraw"

    def predict_proba(self, given: Any) -> np.ndarray:
        """What XGBClassifier would say with a bare booster."""
        if self.objective not in OBJECTIVES:
            raise InputError(f"expected a classifier; this XGBoost model's objective is `{self.objective}`. {CUSTOM}")
        found = self.predict_score(given)
        if self.objective in MARGINS and not self.gives_margins:
            return logistic(found.astype(float))
        return both_classes(found) if found.shape[1] == 1 else found

    def predict_score(self, given: Any) -> np.ndarray:
        if self.method == "gblinear":
            from xgboost import DMatrix

            found = self.booster.predict(DMatrix(given, missing=self.missing), output_margin=self.objective in MARGINS)
        else:
            kind = "margin" if self.objective in MARGINS else "value"
            rounds = (0, self.rounds)
            found = self.booster.inplace_predict(given, iteration_range=rounds, predict_type=kind, missing=self.missing)
        return found.reshape(len(found), -1)

    def columns(self, given: Any) -> np.ndarray:
        return coded(given, self.levels)

    def describe(self) -> Trees:
        if self.method == "gblinear" or self.objective == "binary:hinge":
            raise Opaque("XGBoost's linear booster and hinge loss are not read")
        learner = from_json(self.booster.save_raw("json"))["learner"]
        booster = learner["gradient_booster"]
        model = booster.get("gbtree", booster)["model"]
        trees = model["trees"][: model["iteration_indptr"][self.rounds]]
        if not trees:
            raise Opaque("it has no trees")

        def joined(key: str, dtype: type) -> np.ndarray:
            return np.fromiter(chain.from_iterable(tree[key] for tree in trees), dtype)

        sizes = np.array([len(tree["left_children"]) for tree in trees])
        left, right = joined("left_children", int), joined("right_children", int)
        conditions = joined("split_conditions", np.float32)
        named = joined("split_type", bool) & (left >= 0)
        base = np.array(from_json(learner["learner_model_param"]["base_score"]), np.float32).reshape(-1)
        base = np.log(base) if self.objective in EXPONENTIAL else base
        base = (-np.log(1 / base - 1) if self.objective in LOGISTIC else base).astype(float)
        base = np.broadcast_to(base, max(int(learner["learner_model_param"]["num_class"]), 1)).copy()
        if int(trees[0]["tree_param"]["size_leaf_vector"]) > 1:
            values = _vector_leaves(trees, left, right, sizes, len(base))
        else:
            values = spread(conditions, sizes, model["tree_info"][: len(trees)], len(base))
        weights = np.array(booster.get("weight_drop", [1] * len(trees))[: len(trees)], np.float32)
        values = np.where(left[:, None] < 0, values * np.repeat(weights, sizes)[:, None], 0.0)
        # The base score and the link each round once or twice more.
        error = rounding(sizes, values, base, np.float32) + EPSILON * (4 + 2 * np.abs(base).max())
        if "weight_drop" in booster:  # each tree's output passes through the base score and a weight
            error += 2 * EPSILON * len(trees) * (np.abs(base).max() + np.abs(values).max())
        owners = np.repeat(np.cumsum(sizes) - sizes, [len(tree["categories_nodes"]) for tree in trees])
        owners = np.repeat(owners + joined("categories_nodes", int), joined("categories_sizes", int))
        just_below = last_float32_at_most(np.nextafter(conditions, np.float32(-np.inf)).astype(float))
        return Trees(
            sizes,
            joined("split_indices", int),
            np.where(named, right, left),  # XGBoost sends the listed categories right
            np.where(named, left, right),
            np.where(named, np.nan, just_below),
            joined("default_left", bool) != named,
            values,
            base,
            self._link(len(base), error),
            owners * CODES + joined("categories", int),
            dict.fromkeys(range(len(self.levels)), [] if np.isnan(self.missing) else [_cast_to(self.missing)]),
            sparse_blanks=True,
        )

    def _link(self, sums: int, error: float) -> Link:
        if not self.gives_score:
            if self.objective in LOGISTIC:
                return Link("monotone", _sigmoid, error)
            return logistic_link(sums, error, single=sums > 1)
        if self.objective in LOGISTIC:
            return score_link(sums, error, lambda sums: _sigmoid(sums)[..., 1:])
        return score_link(sums, error, np.exp if self.objective in EXPONENTIAL else np.positive)


def _require_training_order(feature: Feature) -> None:
    """An ordinal's `levels` give its ranks, which need not be the order that numbered them in training."""
    is_typed = isinstance(feature.dtype, pd.CategoricalDtype)
    evident = list(feature.dtype.categories) if is_typed else sorted(feature.levels, key=_as_pandas_sorts)
    if feature.kind == "ordinal" and list(feature.levels) != evident:
        raise InputError(
            f"`{feature.name}`: this XGBoost model knows each level only by its index, and an ordinal's `levels` "
            "may be in another order. Give it `type: category` with the `levels` in training order or, if the two "
            "orders are the same, give the tables that column as a pandas category"
        )


def _as_pandas_sorts(level: Any) -> tuple[bool, Any]:
    return isinstance(level, str), level


def _vector_leaves(trees: list[Any], left: np.ndarray, right: np.ndarray, sizes: np.ndarray, sums: int) -> np.ndarray:
    """A leaf's `right` is its place among its tree's `leaf_weights`."""
    if "leaf_weights" not in trees[0]:
        raise Opaque("this version of XGBoost stores vector leaves in a way that is not read")
    leaves = [np.array(tree["leaf_weights"], np.float32).reshape(-1, sums) for tree in trees]
    counts = np.array([len(each) for each in leaves])
    return np.concatenate(leaves)[np.where(left < 0, right, 0) + np.repeat(np.cumsum(counts) - counts, sizes)]


def _cast_to(value: float) -> tuple[float, float]:
    """The float64 values that become `value` as a float32."""
    limits = last_float32_at_most(np.array([-np.float32(value), np.float32(value)], float))
    return -limits[0], limits[1]


def _sigmoid(sums: np.ndarray) -> np.ndarray:
    """Rounded as XGBoost rounds it, which matters near a cut-off close to 1."""
    with np.errstate(over="ignore"):
        return both_classes(1 / (1 + np.exp(-sums).astype(np.float32))).astype(float)
