"""scikit-learn's trees and linear models."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from packaging.version import Version

from riskcheck.models.base import Opaque
from riskcheck.models.links import both_classes, each_alone, logistic_link, score_link, shares
from riskcheck.models.objects import qualified
from riskcheck.models.preprocessing.column_map import dense
from riskcheck.models.preprocessing.terms import Linear
from riskcheck.models.preprocessing.trees import CODES, Trees, last_float32_at_most, rounding, spread
from riskcheck.models.readers.reader import Reader
from riskcheck.models.structure import Link
from riskcheck.text import counted

FORESTS = ("DecisionTree", "ExtraTree", "RandomForest", "ExtraTrees")
PENALISED = ("Ridge", "Lasso", "ElasticNet", "Lars", "LassoLars", "OrthogonalMatchingPursuit")


class Family(Reader):
    members: tuple[str, ...]
    may_overrule = False

    @classmethod
    def matches(cls, estimator: Any) -> bool:
        return any(qualified(estimator) == f"sklearn.{name}" for name in cls.members)


class Forest(Family):
    """One tree or many. The sums are votes, undivided, so that a tie is exact."""

    members: tuple[str, ...] = (
        *(f"{name}Classifier" for name in FORESTS),
        *(f"{name}Regressor" for name in FORESTS),
        "IsolationForest",
    )
    margin = 0.0

    def __init__(self, estimator: Any) -> None:
        super().__init__(estimator)
        self.trees = [each.tree_ for each in np.ravel(getattr(estimator, "estimators_", [estimator]))]

    @property
    def kind(self) -> str:
        return super().kind + f", {len(self.trees):,} trees" * (len(self.trees) > 1)

    def describe(self) -> Trees:
        if qualified(self.estimator) == "sklearn.IsolationForest":
            return self._isolating()
        votes = np.concatenate([tree.value[:, 0] for tree in self.trees])
        votes = votes[:, 1:] if votes.shape[1] == 2 else votes
        return self._trees(votes, np.zeros(votes.shape[1]))

    def _isolating(self) -> Trees:
        """The anomaly score is 2 ** -(mean depth / usual depth): Liu, Ting and Zhou (2008), "Isolation Forest"."""
        from sklearn.ensemble._iforest import _average_path_length

        model = self.estimator
        depths = np.concatenate(model._decision_path_lengths) + np.concatenate(model._average_path_length_per_tree) - 1
        trees = self._trees(depths[:, None], np.zeros(1))
        usual = len(self.trees) * _average_path_length([model._max_samples]).item()
        link = score_link(1, trees.link.error + 1e-12 * usual, lambda depths: 2 ** -(depths / usual))
        if model._max_features == model.n_features_in_:
            return replace(trees, link=link)
        own = zip(model.estimators_features_, self.trees, strict=True)
        return replace(trees, link=link, column=np.concatenate([seen[tree.feature.clip(0)] for seen, tree in own]))

    def _link(self, leaves: np.ndarray, error: float) -> Link:
        if leaves.shape[1] > 1:
            return Link("shares", shares, error)
        exact = (leaves * 2**20 % 1 == 0).all() and np.abs(leaves).max() * len(self.trees) < 2**32
        if self.gives_score:
            return score_link(1, 0.0 if exact else error, lambda sums: sums / len(self.trees))
        return Link("monotone", partial(_votes, len(self.trees)), 0.0 if exact else error)

    def _trees(self, values: np.ndarray, base: np.ndarray) -> Trees:
        def joined(name: str) -> np.ndarray:
            return np.concatenate([getattr(tree, name) for tree in self.trees])

        sizes = np.array([tree.node_count for tree in self.trees])
        left = joined("children_left")
        values = np.where(left[:, None] < 0, values, 0.0)
        return Trees(
            sizes,
            joined("feature"),
            left,
            joined("children_right"),
            last_float32_at_most(joined("threshold")),
            joined("missing_go_to_left").astype(bool),
            values,
            base,
            self._link(values, 2 * rounding(sizes, values, base, np.float64) + 1e-12),
        )


class Boosting(Forest):
    members = ("GradientBoostingClassifier", "GradientBoostingRegressor")

    def describe(self) -> Trees:
        model = self.estimator
        if model.init not in (None, "zero"):
            raise Opaque("its boosting starts from another estimator")
        base = model._raw_predict_init(np.zeros((1, model.n_features_in_), np.float32))[0]
        leaves = model.learning_rate * np.concatenate([tree.value[:, 0, 0] for tree in self.trees])
        sizes = np.array([tree.node_count for tree in self.trees])
        values = spread(leaves, sizes, np.arange(len(sizes)) % len(base), len(base))
        return self._trees(values, base)

    def _link(self, leaves: np.ndarray, error: float) -> Link:
        if self.gives_score:
            return score_link(1, error)
        return logistic_link(leaves.shape[1], error, 2.0 if self.estimator.loss == "exponential" else 1.0)


class HistogramBoosting(Family):
    members = ("HistGradientBoostingClassifier", "HistGradientBoostingRegressor")
    margin = 0.0

    @property
    def kind(self) -> str:
        return f"{super().kind}, {counted(self.estimator.n_iter_, 'round')}"

    @property
    def steps(self) -> list[Any]:
        return [self.estimator._preprocessor]  # it encodes the categories and moves them first

    def describe(self) -> Trees:
        trees = [tree for each_class in self.estimator._predictors for tree in each_class]
        nodes = np.concatenate([tree.nodes for tree in trees])
        sizes = np.array([len(tree.nodes) for tree in trees])
        base = self.estimator._baseline_prediction.ravel()
        leaf = nodes["is_leaf"].astype(bool)
        values = spread(nodes["value"] * leaf, sizes, np.arange(len(trees)) % len(base), len(base))
        named = nodes["is_categorical"].astype(bool) & ~leaf
        counts = np.array([len(tree.raw_left_cat_bitsets) for tree in trees])
        places = (np.repeat(np.cumsum(counts) - counts, sizes) + nodes["bitset_idx"])[named]
        words = np.concatenate([tree.raw_left_cat_bitsets for tree in trees])[places].astype("<u4")
        owners, codes = np.nonzero(np.unpackbits(words.view(np.uint8), axis=1, bitorder="little"))
        link = partial(score_link, curve=self.estimator._loss.link.inverse) if self.gives_score else logistic_link
        return Trees(
            sizes,
            nodes["feature_idx"],
            np.where(leaf, -1, nodes["left"].astype(int)),
            nodes["right"].astype(int),
            np.where(named, np.nan, nodes["num_threshold"]),
            nodes["missing_go_to_left"].astype(bool),
            values,
            base,
            link(len(base), 2 * rounding(sizes, values, base, np.float64) + 1e-12),
            np.flatnonzero(named)[owners] * CODES + codes,
        )


class LinearModel(Family):
    members = (
        *("LogisticRegression", "LogisticRegressionCV", "LinearDiscriminantAnalysis", "LinearSVC"),
        *("RidgeClassifier", "RidgeClassifierCV", "SGDClassifier", "Perceptron", "PassiveAggressiveClassifier"),
        *("LinearRegression", "BayesianRidge", "ARDRegression", "LinearSVR", "LassoLarsIC"),
        *(name + tuned for name in PENALISED for tuned in ("", "CV")),
        *(f"{name}Regressor" for name in ("Poisson", "Gamma", "Tweedie", "Huber", "Quantile", "TheilSen", "SGD")),
    )
    margin = 1e-9

    @classmethod
    def matches(cls, estimator: Any) -> bool:
        if qualified(estimator) != "sklearn.SVC":
            return super().matches(estimator)
        is_one_plane = estimator.kernel == "linear" and len(getattr(estimator, "classes_", ())) == 2
        return is_one_plane and not hasattr(estimator, "predict_proba")

    def describe(self) -> Linear:
        coefficients = self.estimator.coef_
        weights = dense(coefficients if coefficients.ndim == 2 else coefficients[None]).T
        bias = np.zeros(weights.shape[1]) + self.estimator.intercept_
        return Linear(weights, bias, self._link)

    def _link(self, sums: int, error: float) -> Link:
        if self.gives_score:
            loss = getattr(self.estimator, "_base_loss", None)  # a GLM's
            return score_link(sums, error, loss.link.inverse if loss else np.positive)
        single = self.estimator.coef_.dtype == np.float32
        link = logistic_link(sums, error, single=single)
        scheme = _older_scheme(self.estimator)
        if scheme == "multinomial" and sums == 1:  # the softmax of -sum and +sum
            return logistic_link(sums, error, 2.0, single)
        if scheme == "ovr" and sums > 1:
            return _one_against_all(error)
        loss = getattr(self.estimator, "loss", None)
        if qualified(self.estimator) != "sklearn.SGDClassifier" or not hasattr(self.estimator, "predict_proba"):
            return link
        if loss == "modified_huber" and sums > 1:
            raise Opaque("its clipped probabilities do not rank more than two classes")
        if loss == "modified_huber":
            return replace(link, probabilities=lambda sums: both_classes((np.clip(sums, -1, 1) + 1) / 2))
        return link if sums == 1 else _one_against_all(error)


def _one_against_all(error: float) -> Link:
    return Link("ranks", lambda sums: shares(each_alone(sums)), error)


def _older_scheme(estimator: Any) -> str | None:
    """How a logistic regression's sums become probabilities, which was a choice before scikit-learn 1.8."""
    from sklearn import __version__

    if not qualified(estimator).startswith("sklearn.LogisticRegression") or Version(__version__) >= Version("1.8"):
        return None
    if estimator.multi_class in ("ovr", "multinomial"):
        return estimator.multi_class
    one_against_all = ["liblinear"] + ["newton-cholesky"] * (Version(__version__) < Version("1.6"))
    return "ovr" if estimator.solver in one_against_all else None


# These are not read, but always predict their likeliest class.
LIKELIEST = {
    *(f"sklearn.{name}Classifier" for name in ("MLP", "KNeighbors", "Bagging", "AdaBoost", "Voting")),
    *(f"sklearn.{name}NB" for name in ("Gaussian", "Bernoulli", "Multinomial", "Categorical")),
}


def _votes(trees: int, votes: np.ndarray) -> np.ndarray:
    votes = np.clip(votes, 0, trees)
    return np.concatenate([trees - votes, votes], axis=-1) / trees
