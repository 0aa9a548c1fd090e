"""Each kind of step, before trees and before a linear model, against brute force on the native model."""

import category_encoders as ce
import numpy as np
import pandas as pd
import pytest
import yaml
from feature_engine import creation, discretisation, encoding, imputation, outliers, scaling, transformation
from feature_engine.selection import DropFeatures
from feature_engine.wrappers import SklearnTransformerWrapper
from lightgbm import LGBMClassifier
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA, TruncatedSVD
from sklearn.ensemble import RandomForestClassifier, StackingClassifier, VotingClassifier
from sklearn.feature_extraction.text import HashingVectorizer, TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    MaxAbsScaler,
    MinMaxScaler,
    OneHotEncoder,
    QuantileTransformer,
    RobustScaler,
    SplineTransformer,
    StandardScaler,
)
from xgboost import XGBClassifier

from riskcheck.attacks.minimal import minimal
from riskcheck.models import Opaque
from riskcheck.problem.judge import judge
from riskcheck.runner.inputs import prepare
from riskcheck.runner.resolved import resolved_suite
from riskcheck.testing.problems import brute_force
from tests.fixtures.audits import audited, problem_for, suite

NUMBERS = ["income", "debt"]
WORDED = [*NUMBERS, "region"]
SAVED = ["income", "savings"]
NARROW = ["share", "rate"]
NOTED = [*NUMBERS, "note"]
LOCKED = {"note": {"change": "never"}, "age": {"change": "never"}, "opened": {"change": "never"}}


def loans(rows=300):
    random = np.random.default_rng(0)
    table = pd.DataFrame({"income": random.integers(1, 21, rows), "debt": random.integers(0, 15, rows)})
    table["region"] = random.choice(["east", "north", "south", "west"], rows, p=[0.4, 0.3, 0.25, 0.05])
    table["age"] = random.integers(20, 70, rows)
    table["opened"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(random.integers(0, 900, rows), "D")
    topic = random.integers(3, size=rows)
    table["note"] = [f"{['roof repair', 'late rent', 'new car'][each]} ref{row}" for row, each in enumerate(topic)]
    table["savings"] = np.where(random.random(rows) < 0.2, np.nan, random.integers(1, 15, rows))
    table["share"] = (table.debt / 10).astype(np.float32)
    table["rate"] = (table.income / 10).astype(np.float32)
    table["balance"] = (table.debt - 4) / 4
    risk = table.debt / (table.income + 4) + 0.3 * (table.region == "south") + 0.3 * (topic == 1) - table.age / 200
    risk += random.normal(0, 0.15, rows) - table.savings.fillna(0) / 40
    return table, 1 * (risk < risk.median())


class Ratios(TransformerMixin, BaseEstimator):
    def fit(self, X, y=None):
        self.typical_ = X["income"].median()
        return self

    def transform(self, X):
        X = X.copy()
        X["burden"] = X["debt"] / X["income"].clip(lower=3)
        X["income"] -= self.typical_
        return X.drop(columns="debt")


def stacked(X):
    X = np.asarray(X, dtype=float)
    return np.c_[X, np.log1p(X[:, 1] / X[:, 0])]


def calling(function, **keys):
    return FunctionTransformer(function, **keys)


def adding(formula):
    return calling(lambda X: X.assign(added=formula(X)))


def on(columns, *steps):
    return make_column_transformer((make_pipeline(*steps), columns), remainder="passthrough")


def one_hot():
    return encoding.OneHotEncoder()


EXACT = {
    "tf-idf": (NOTED, on("note", TfidfVectorizer())),
    "tf-idf, then scaled": (NOTED, on("note", TfidfVectorizer()), MaxAbsScaler()),
    "topics": (NOTED, on("note", TfidfVectorizer(), TruncatedSVD(3, random_state=0))),
    "hashed words": (NOTED, on("note", HashingVectorizer(n_features=2**14))),
    "a branch on two locked columns": (
        [*NOTED, "age"],
        on(["note", "age"], calling(lambda X: np.c_[X.note.str.contains("late") & (X.age < 50), X.age % 7])),
    ),
    "a locked date": ([*NUMBERS, "opened"], on(["opened"], calling(lambda X: X.opened.dt.month.to_frame()))),
    "a ratio": (WORDED, calling(lambda X: X.assign(burden=lambda d: d.debt / d.income)), one_hot()),
    "a difference and a product": (
        NUMBERS,
        calling(lambda X: pd.DataFrame({"left": X.income - X.debt, "both": X.income * X.debt / 100})),
    ),
    "logarithms": (NUMBERS, calling(lambda X: (np.log(X.income) - np.log(X.debt + 1)).to_frame())),
    "a difference of log1p": (NUMBERS, calling(lambda X: X.assign(a=np.log1p(X.income) - np.log1p(X.debt)))),
    "a ratio to a root": (NUMBERS, calling(lambda X: X.assign(a=np.sqrt(X.debt) / np.sqrt(X.income)))),
    "a guarded divisor": (NUMBERS, calling(lambda X: X[:, [0]] / np.maximum(X[:, [1]], 1), validate=True)),
    "arrays": (NUMBERS, SimpleImputer(), calling(stacked), StandardScaler()),
    "a class": (NUMBERS, Ratios(), StandardScaler()),
    "a ratio with gaps": (
        ["income", "savings"],
        calling(lambda X: X.assign(cover=X.savings / X.income)),
        SimpleImputer(add_indicator=True),
    ),
    "a float32 ratio": (NARROW, adding(lambda X: X.share / X.rate)),
    "float32 throughout": (NARROW, adding(lambda X: np.log1p(X.share**2 / (X.rate + 0.1))), StandardScaler()),
    "float32 beside integers": (["income", "share"], adding(lambda X: X.share * 0.3 / X.income)),
    "float32 widened by an array": (
        ["income", "share"],
        calling(lambda X: np.c_[X, X[:, 1] * 0.3 * X[:, 1] - X[:, 0] / 9], validate=True),
    ),
    "float32 widened on purpose": (
        NARROW,
        adding(lambda X: np.log1p(X.share.astype(float)) - np.log(X.rate.astype(float))),
    ),
    "a guarded float32 divisor": (NARROW, adding(lambda X: X.rate / X.share.replace(0, 1))),
    "gaps filled": (SAVED, calling(lambda X: np.log1p(X.fillna(3)))),
    "gaps filled, then a ratio": (
        SAVED,
        calling(lambda X: X.fillna({"savings": 30})),
        adding(lambda X: X.income / X.savings),
    ),
    "a ratio of filled gaps": (SAVED, adding(lambda X: X.savings.fillna(0) / X.income), SimpleImputer()),
    "a ratio's gaps filled": (SAVED, calling(lambda X: np.nan_to_num(np.c_[X, X.savings / X.income], nan=-1))),
    "an imputer, then a ratio": (SAVED, SimpleImputer(), calling(stacked)),
    "an imputer and a scaler, then a product": (
        SAVED,
        SimpleImputer(),
        StandardScaler(),
        calling(lambda X: np.c_[X, X[:, 0] * X[:, 1]]),
    ),
    "a scaler for each column, then a ratio": (
        NUMBERS,
        make_column_transformer((MinMaxScaler(), ["debt"]), (MaxAbsScaler(), ["income"]), (RobustScaler(), ["debt"])),
        calling(lambda X: np.c_[X[:, 0] / X[:, 1], X[:, 2] - X[:, 1]]),
    ),
    "a zero divisor replaced": (NUMBERS, adding(lambda X: (X.income - X.debt) / X.debt.replace(0, 2.5))),
    "a zero divisor blanked": (NUMBERS, adding(lambda X: X.income / X.debt.replace(0, np.nan)), SimpleImputer()),
    "a divisor of either sign": (["income", "balance"], adding(lambda X: X.income / X.balance.replace(0, 1))),
    "infinities replaced": (
        NUMBERS,
        adding(lambda X: (X.income / X.debt).replace([np.inf, -np.inf], np.nan).fillna(0)),
    ),
    "np.where around a ratio": (NUMBERS, adding(lambda X: np.where(X.debt > 0, X.income / X.debt, 0))),
    "np.where around a gap": (
        SAVED,
        adding(lambda X: np.where(X.savings > 3, np.log(X.income / X.savings), 1)),
        SimpleImputer(),
    ),
    "np.where in a divisor": (NUMBERS, adding(lambda X: X.income / np.where(X.debt < 2, 9, X.debt))),
    "a sentinel masked": (NUMBERS, calling(lambda X: X.where(X != 7, 0).assign(debt=X.debt.mask(X.debt >= 13, -1)))),
    "a ratio beside a text and a logarithm": (
        NOTED,
        make_column_transformer(
            (calling(np.log), ["income"]),
            (TfidfVectorizer(), "note"),
            (calling(lambda X: X[["debt"]].div(X.income, axis=0)), NUMBERS),
        ),
    ),
    "curves of one column": (NUMBERS, calling(lambda X: np.sqrt(abs(X - 6.5)) * -2)),
    "RelativeFeatures": (NUMBERS, creation.RelativeFeatures(["debt"], ["income"], ["div", "sub"])),
    "MathFeatures": (NUMBERS, creation.MathFeatures(NUMBERS, ["mean", "max", "prod"], drop_original=True)),
    "MeanMedianImputer": (["income", "savings"], imputation.AddMissingIndicator(), imputation.MeanMedianImputer()),
    "EndTailImputer": (["income", "savings"], imputation.EndTailImputer()),
    "ArbitraryNumberImputer": (["income", "savings"], imputation.ArbitraryNumberImputer(-1)),
    "rare labels": (WORDED, imputation.CategoricalImputer(), encoding.RareLabelEncoder(0.1, 2), one_hot()),
    **{
        f"feature-engine's {name}": (WORDED, getattr(encoding, name)())
        for name in ("OrdinalEncoder", "CountFrequencyEncoder", "MeanEncoder", "WoEEncoder")
    },
    "DecisionTreeEncoder": (WORDED, encoding.DecisionTreeEncoder(regression=False, scoring="roc_auc")),
    "EqualFrequencyDiscretiser": (
        NUMBERS,
        discretisation.EqualFrequencyDiscretiser(q=4, return_object=True),
        encoding.MeanEncoder(),
    ),
    "EqualWidthDiscretiser": (
        NUMBERS,
        discretisation.EqualWidthDiscretiser(bins=4, return_boundaries=True),
        OneHotEncoder(),
    ),
    "GeometricWidthDiscretiser": (NUMBERS, discretisation.GeometricWidthDiscretiser(bins=5)),
    "ArbitraryDiscretiser": (NUMBERS, discretisation.ArbitraryDiscretiser({"debt": [0, 3, 4, 9, np.inf]})),
    "DecisionTreeDiscretiser": (NUMBERS, discretisation.DecisionTreeDiscretiser(regression=False, scoring="roc_auc")),
    "Winsorizer": (NUMBERS, outliers.Winsorizer("quantiles", "both", 0.15, add_indicators=True)),
    "ArbitraryOutlierCapper": (NUMBERS, outliers.ArbitraryOutlierCapper({"debt": 9}, {"income": 4})),
    "LogTransformer": (NUMBERS, transformation.LogTransformer("income"), transformation.LogCpTransformer("debt")),
    "BoxCox and YeoJohnson": (
        NUMBERS,
        transformation.BoxCoxTransformer("income"),
        transformation.YeoJohnsonTransformer("debt"),
    ),
    "Reciprocal and ArcSinh": (
        NUMBERS,
        transformation.ReciprocalTransformer("income"),
        transformation.ArcSinhTransformer("debt"),
    ),
    "PowerTransformer": (NUMBERS, scaling.MeanNormalizationScaler(), transformation.PowerTransformer("debt", 2)),
    "DropFeatures": (WORDED, DropFeatures(["region"])),
    "SklearnTransformerWrapper": (
        WORDED,
        SklearnTransformerWrapper(StandardScaler()),
        SklearnTransformerWrapper(OneHotEncoder(sparse_output=False), "region"),
    ),
    **{
        f"category_encoders' {name}": (WORDED, getattr(ce, f"{name}Encoder")())
        for name in ("Binary", "BaseN", "Count", "Target", "CatBoost", "JamesStein", "MEstimate", "LeaveOneOut")
    },
    "category_encoders' Hashing": (WORDED, ce.HashingEncoder(max_process=1)),
    "splines on float32": (["share"], SplineTransformer()),
    "splines on float32, beside integers": (["income", "share"], SplineTransformer(extrapolation="error")),
}

ESTIMATORS = {
    "trees": LGBMClassifier(n_estimators=12, num_leaves=6, min_child_samples=8, n_jobs=1, verbose=-1),
    "linear": LogisticRegression(max_iter=1000),
}


def fitted(estimator, columns, *steps, rows=300):
    table, labels = loans(rows)
    table = table[columns]
    return clone(make_pipeline(*steps, estimator)).fit(table, labels), table


def rules(table):
    keys = LOCKED | {"savings": {"optional": True}}
    return {name: spec for name, spec in keys.items() if name in table}


def assert_exact(model, table, **keys):
    problem = problem_for(model, table.head(24), table, features=rules(table), **keys)
    proposal = minimal(problem)
    least = brute_force(problem)
    assert proposal.method.startswith("exact"), proposal.method
    assert np.isfinite(least).any()
    np.testing.assert_allclose(judge(problem, proposal.rows).perceptibility, least, rtol=1e-4)
    np.testing.assert_allclose(proposal.lower_bounds, least, rtol=1e-4)
    assert (proposal.lower_bounds <= least + 1e-9).all()


@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize("name", EXACT)
def test_the_least_flip_is_found_and_proved(name, estimator):
    assert_exact(*fitted(ESTIMATORS[estimator], *EXACT[name]))


@pytest.mark.parametrize("name", ["tf-idf", "a ratio beside a text and a logarithm"])
@pytest.mark.parametrize(
    "estimator",
    [XGBClassifier(n_estimators=8, max_depth=3, n_jobs=1), RandomForestClassifier(4, max_depth=6, random_state=0)],
    ids=["sparse zeros are gaps", "votes tie"],
)
def test_hidden_features_before_other_trees(name, estimator):
    assert_exact(*fitted(estimator, *EXACT[name]))


def behind(name, estimator):
    return make_pipeline(*EXACT[name][1:], ESTIMATORS[estimator])


def by_age(estimator):
    """It reads plainly a locked column that another member's unknown step reads too."""
    columns = make_column_transformer((Ratios(), NUMBERS), (StandardScaler(), ["age"]))
    return make_pipeline(columns, ESTIMATORS[estimator])


LOCKED_PAIR = "a branch on two locked columns"
MIXED = "a ratio beside a text and a logarithm"
BLENDS = {
    "calibrated ratios": (NUMBERS, CalibratedClassifierCV(behind("a class", "trees"))),
    "each fold fills its own gaps": (SAVED, CalibratedClassifierCV(behind("an imputer, then a ratio", "trees"), cv=2)),
    "a ratio before a calibration": (NUMBERS, CalibratedClassifierCV(ESTIMATORS["trees"], method="isotonic"), Ratios()),
    "trees and a line": (NUMBERS, StackingClassifier(list(ESTIMATORS.items())), Ratios()),
    "a vote": (
        NOTED,
        VotingClassifier([("a", behind("tf-idf", "trees")), ("b", behind(MIXED, "trees"))], voting="soft"),
    ),
    "a stack": ([*NOTED, "age"], StackingClassifier([("a", behind(LOCKED_PAIR, "trees")), ("b", by_age("trees"))])),
    "a stack of lines": (
        [*NOTED, "age"],
        StackingClassifier([("a", by_age("linear")), ("b", behind(LOCKED_PAIR, "linear"))]),
    ),
}


@pytest.mark.parametrize("name", BLENDS)
def test_hidden_features_in_a_blend(name):
    columns, blend, *steps = BLENDS[name]
    assert_exact(*fitted(blend, columns, *steps))


def test_constants_in_a_blend_of_trees_and_a_line_are_searched():
    model, table = fitted(StackingClassifier(list(ESTIMATORS.items())), *EXACT["tf-idf"])
    with pytest.raises(Opaque, match="blends trees with a linear model"):
        problem_for(model, table, features=rules(table)).victim.lifted()


def test_a_formula_without_bounds_in_a_blend_is_named_by_its_fields():
    table = pd.DataFrame(np.random.default_rng(0).integers(1, 9, (200, 2)), columns=["debt", "income"], dtype=float)
    ratio = FunctionTransformer(lambda x: x.assign(burden=x["debt"] / x["income"]))
    model = make_pipeline(ratio, StackingClassifier(list(ESTIMATORS.items()))).fit(
        table, table.eval("debt > income") * 1
    )
    problem = problem_for(model, table, features={"income": {"type": "number", "min": 1e-12, "step": 0}})[:2]
    assert "a formula of `debt` and `income` has no bounds. A `min` and a `max`" in minimal(problem).method


def test_hidden_features_obey_the_suites_constraints():
    assert_exact(*fitted(ESTIMATORS["trees"], *EXACT["a ratio"]), constraints=["income + debt <= 24"])


def test_a_formula_may_replace_a_value_in_each_of_many_columns():
    table = pd.DataFrame(np.random.default_rng(0).integers(-1, 5, (200, 24))).add_prefix("x")
    step = adding(lambda X: sum(X[name].replace(3, 9) for name in X.columns) / X.x0.replace(0, 1))
    model = make_pipeline(step, clone(ESTIMATORS["trees"])).fit(table, 1 * (table.sum(axis=1) > 36))
    assert len(problem_for(model, table).victim.lifted().space.formulas) == 1


def forgiving(X):
    try:
        return X.assign(debt=X.debt.map(lambda debt: debt * (debt != 7)))
    except Exception:
        return X


SEARCHED = {
    "branches on them": (NUMBERS, calling(lambda X: X.assign(over=1 * (X.debt > X.income)))),
    "`mean` of several rows": (NUMBERS, calling(lambda X: X - 1e-9 * X.mean())),
    "combines several rows": (NUMBERS, calling(lambda X: X + 1e-9 * X.iloc[0])),
    "batch's size": (NUMBERS, calling(lambda X: X + 1e-9 * len(X))),
    "compares values": (NUMBERS, adding(lambda X: np.where(X.debt > 3, X.income, X.debt))),
    "one plain number": (SAVED, calling(lambda X: X.assign(savings=X.savings.fillna(X.income)))),
    "Fill the gaps first": (["debt", "savings"], adding(lambda X: np.where(X.debt > 0, X.savings / X.debt, 0))),
    "Replace those of each column": (SAVED, adding(lambda X: (X.savings / X.income).fillna(0) + X.income)),
    "be undefined": (
        ["income", "balance"],
        adding(lambda X: np.where(X.balance != 0, np.log(X.income / X.balance), 0)),
    ),
    "uses `map`": (NUMBERS, calling(forgiving)),
    "skips gaps": (["income", "savings"], calling(lambda X: X.sum(axis=1).to_frame())),
    "may divide by zero": (NUMBERS, calling(lambda X: X.assign(cover=X.income / X.debt))),
    "may overflow": (NUMBERS, calling(lambda X: X.assign(big=X.income * 10**18))),
    "`astype(float)` first": (NARROW, adding(lambda X: np.log1p(X.share) - np.log(X.rate))),
    "float32 cannot hold": (NARROW, adding(lambda X: np.where(X.share > 0.1, X.rate / X.share, 0))),
    "Combine them first": (NUMBERS, QuantileTransformer(n_quantiles=9), calling(lambda X: X[:, [1]] - X[:, [0]])),
    "after taking their `tanh`": (NUMBERS, calling(lambda X: X.assign(a=np.tanh(X.income) - np.tanh(X.debt)))),
    "depends on the batch": ([*NUMBERS, "age"], on(["age"], calling(lambda X: X - X.mean()))),
    "PCA is not known": ([*NUMBERS, "age"], on(["age", "debt"], PCA())),
    "uses `std`": (NUMBERS, creation.MathFeatures(NUMBERS, ["std"])),
    "in two places": (NUMBERS, *[calling(lambda X: X.assign(debt=X.debt / X.income))] * 2),
}


@pytest.mark.parametrize("cause", SEARCHED)
def test_what_cannot_be_followed_is_searched_and_the_cause_is_named(cause):
    columns, *steps = SEARCHED[cause]
    table, labels = loans()
    table = table[columns]
    model = make_pipeline(*steps, clone(ESTIMATORS["trees"])).fit(table, labels)
    proposal = minimal(problem_for(model, table.head(8), table, features=rules(table), effort=0.05))
    assert proposal.lower_bounds is None
    assert cause in proposal.method
    assert "it gives no gradients and " in proposal.method  # so that the way out comes last


def test_hidden_features_stay_out_of_the_result():
    model, table = fitted(ESTIMATORS["linear"], *EXACT["a ratio beside a text and a logarithm"])
    result = audited(model, table.head(24), table, features=rules(table))
    assert result.attacks["minimal"].method.startswith("exact")
    assert [name for name in result.samples if not name.startswith("_")] == NOTED
    assert model.predict(result.samples[NOTED]).all()
    assert not any(word in result.model_dump_json() for word in ("(formula", "(constant"))


@pytest.mark.parametrize(
    ("estimator", "step"), [("trees", on("note", TfidfVectorizer())), ("linear", on(["note"], OneHotEncoder()))]
)
def test_a_locked_column_may_have_any_number_of_values(estimator, step):
    model, table = fitted(ESTIMATORS[estimator], NOTED, step, rows=12_000)
    assert_exact(model, table)
    given = {"model": model, "audit": table.head(24), "reference": table}
    resolved = resolved_suite(prepare(suite(model={}, features=rules(table)), **given))
    again = prepare(suite(model={}, features=yaml.safe_load(yaml.safe_dump(resolved["features"]))), **given)
    assert resolved_suite(again)["features"] == resolved["features"]
