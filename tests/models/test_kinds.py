"""Every kind of model, from an unmodified object to an answer that is held to brute force."""

import lightgbm as lgb
import numpy as np
import pandas as pd
import pytest
import xgboost as xgb
from sklearn import ensemble, linear_model, preprocessing, svm, tree
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.feature_selection import SelectKBest
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV, TunedThresholdClassifierCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import FunctionTransformer, KBinsDiscretizer, OneHotEncoder, StandardScaler

from tests.models.loans import NUMBERS, loans, pose, solve
from tests.support import brute_force

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning")


def boost(**options):
    return xgb.XGBClassifier(**{"n_estimators": 8, "max_depth": 3, "enable_categorical": True, **options})


def light(**options):
    return lgb.LGBMClassifier(
        n_estimators=8, num_leaves=6, learning_rate=0.3, verbose=-1, n_jobs=1, min_data_per_group=5, **options
    )


def forest(kind=ensemble.RandomForestClassifier, **options):
    return kind(6, random_state=0, **options)


def logit():
    return linear_model.LogisticRegression(max_iter=1000)


def gradient(**options):
    return ensemble.GradientBoostingClassifier(n_estimators=8, learning_rate=0.4, random_state=0, **options)


def bins(**options):
    return KBinsDiscretizer(4, strategy="uniform", **options)


def behind(last, numbers=None, words=None, **options):
    """`last`, behind a transformer for the numbers, another for the categories, and an imputer."""
    columns = make_column_transformer(
        (numbers or StandardScaler(), NUMBERS),
        (words or OneHotEncoder(drop="first"), ["housing", "branch"]),
        (SimpleImputer(add_indicator=True), ["late"]),
        **options,
    )
    return make_pipeline(columns, last)


def numeric(table):
    return table.drop(columns="housing")


def typed(table):
    """The levels are in an order of their own, unlike the one that the audit table suggests."""
    return table.astype({"housing": pd.CategoricalDtype(["rent", "free", "own"]), "branch": "category"})


def ordered(table):
    return table.astype({"housing": pd.CategoricalDtype(["rent", "free", "own"], ordered=True)})


def array(table):
    return numeric(table).to_numpy()


def whole(table):
    return table


def passing_categories(last):
    columns = make_column_transformer((StandardScaler(), NUMBERS), remainder="passthrough")
    return make_pipeline(columns.set_output(transform="pandas"), last)


BAGGED = {"boosting_type": "rf", "subsample": 0.6, "subsample_freq": 1}
TARGET = preprocessing.TargetEncoder
EXACT = {
    "xgboost": (boost(), typed),
    "xgboost on an array": (boost(), array),
    "xgboost on category codes": (boost(feature_types=["c", "q", "q", "c"]), array),
    "xgboost dart": (boost(booster="dart", rate_drop=0.4), typed),
    "xgboost missing=0": (boost(missing=0), numeric),
    "xgboost forest": (xgb.XGBRFClassifier(n_estimators=6, max_depth=3), numeric),
    "xgboost pruned": (boost(tree_method="exact", gamma=4, enable_categorical=False), numeric),
    "xgboost on a sparse matrix": (behind(boost(), "passthrough", sparse_threshold=1), whole),
    "xgboost with categories passed through": (passing_categories(boost()), typed),
    "lightgbm": (light(max_cat_to_onehot=1), typed),
    "lightgbm with ordered categories": (light(), ordered),
    "lightgbm zero_as_missing": (behind(light(zero_as_missing=True), "passthrough"), whole),
    "lightgbm without gaps": (light(use_missing=False), array),
    "lightgbm forest": (light(**BAGGED), typed),
    "lightgbm dart with a sigmoid": (light(boosting_type="dart", sigmoid=2.5), typed),
    "tree": (tree.DecisionTreeClassifier(max_depth=5, random_state=0), numeric),
    "forest with tied votes": (forest(), numeric),
    "extra trees": (forest(ensemble.ExtraTreesClassifier, min_samples_leaf=4), array),
    "gradient boosting": (behind(gradient()), whole),
    "exponential loss": (behind(gradient(loss="exponential", init="zero")), whole),
    "histogram boosting": (ensemble.HistGradientBoostingClassifier(max_iter=8, learning_rate=0.4), typed),
    "logistic regression": (behind(logit()), whole),
    "ridge": (behind(linear_model.RidgeClassifier()), whole),
    "linear SVM": (behind(svm.LinearSVC()), whole),
    "SVM with a linear kernel": (behind(svm.SVC(kernel="linear")), whole),
    "discriminant analysis": (behind(LinearDiscriminantAnalysis()), whole),
    "modified Huber": (behind(linear_model.SGDClassifier("modified_huber", alpha=0.1, random_state=0)), whole),
    "scorecard of bins": (behind(logit(), bins()), whole),
    "scorecard of evidence": (behind(logit(), make_pipeline(bins(encode="ordinal"), TARGET()), TARGET()), whole),
    "splines": (behind(logit(), preprocessing.SplineTransformer(4)), whole),
    "logarithm": (behind(logit(), FunctionTransformer(np.log1p)), whole),
    "a number beside its root": (behind(logit(), make_union("passthrough", FunctionTransformer(np.sqrt))), whole),
    "square": (behind(forest(), make_pipeline(StandardScaler(), FunctionTransformer(np.square))), whole),
    "sine": (behind(forest(), FunctionTransformer(np.sin)), whole),
    "falling": (behind(forest(), FunctionTransformer(np.negative), preprocessing.OrdinalEncoder()), whole),
    "quantiles": (behind(gradient(), preprocessing.QuantileTransformer(n_quantiles=20)), whole),
    "powers": (behind(logit(), preprocessing.PowerTransformer()), whole),
    "clipped scaling": (behind(logit(), preprocessing.MinMaxScaler(clip=True)), whole),
    "binarizer": (behind(logit(), preprocessing.Binarizer(threshold=2.5)), whole),
    "a sentinel before trees": (behind(forest(), SimpleImputer(missing_values=0)), whole),
    "a sentinel before a line": (behind(logit(), SimpleImputer(missing_values=3, strategy="constant")), whole),
    "selection, nested": (behind(make_pipeline(SelectKBest(k=5), "passthrough", forest())), whole),
    "grid search": (GridSearchCV(behind(forest()), {"randomforestclassifier__max_depth": [3, 5]}, cv=2), whole),
    "sigmoid calibration": (CalibratedClassifierCV(behind(svm.LinearSVC()), ensemble=False, cv=2), whole),
    "isotonic calibration": (CalibratedClassifierCV(boost(), method="isotonic", ensemble=False, cv=2), typed),
    "calibrated lightgbm": (CalibratedClassifierCV(light(sigmoid=2), ensemble=False, cv=2), typed),
    "calibrated forest": (behind(CalibratedClassifierCV(forest(), method="temperature", ensemble=False, cv=2)), whole),
    "a threshold on a tie": (FixedThresholdClassifier(forest(), threshold=0.5), numeric),
    "a threshold on the first class": (FixedThresholdClassifier(behind(logit()), threshold=0.8, pos_label=0), whole),
    "a threshold on raw scores": (behind(FixedThresholdClassifier(svm.LinearSVC(), threshold=0.4)), whole),
    "a threshold on large raw scores": (
        behind(FixedThresholdClassifier(linear_model.Perceptron(eta0=30, random_state=0), threshold=60)),
        whole,
    ),
    "a threshold on the first class's raw scores": (
        behind(FixedThresholdClassifier(linear_model.Perceptron(eta0=30, random_state=0), threshold=45, pos_label=0)),
        whole,
    ),
    "a tuned threshold": (TunedThresholdClassifierCV(behind(gradient()), scoring="f1", cv=2, thresholds=10), whole),
}
SEVERAL_CLASSES = {
    "xgboost": (boost(), typed),
    "xgboost softmax": (boost(objective="multi:softmax"), numeric),
    "xgboost vector leaves": (boost(multi_strategy="multi_output_tree", enable_categorical=False), numeric),
    "lightgbm": (light(), typed),
    "lightgbm one against all": (light(objective="multiclassova"), numeric),
    "lightgbm forest": (light(**BAGGED), numeric),
    "forest": (forest(), numeric),
    "gradient boosting": (behind(gradient()), whole),
    "histogram boosting": (ensemble.HistGradientBoostingClassifier(max_iter=5, learning_rate=0.4), typed),
    "logistic regression": (behind(logit()), whole),
    "ridge": (behind(linear_model.RidgeClassifier(), bins()), whole),
    "stochastic gradient": (behind(linear_model.SGDClassifier("log_loss", alpha=0.05, random_state=0)), whole),
}
SEARCHED = {
    "PCA is not known": (behind(forest(), PCA()), whole),
    "calls `<lambda>`": (behind(logit(), FunctionTransformer(lambda x: x.replace(2, 6))), whole),
    "2 separately calibrated": (CalibratedClassifierCV(forest(), cv=2), numeric),
    "KNeighborsClassifier is not among": (behind(KNeighborsClassifier()), whole),
    "SVC is not among": (behind(svm.SVC()), whole),
    "linear trees": (light(linear_tree=True), numeric),
    "linear booster": (xgb.XGBClassifier(n_estimators=5, booster="gblinear"), numeric),
    "starts from another": (behind(gradient(init=logit())), whole),
}


def fitted(model, prepare, classes=2, **keys):
    table, labels = loans(classes=classes)
    model.fit(prepare(table), labels)
    return pose(model, numeric(table) if prepare in (numeric, array) else table, **keys)


def assert_exact(problem):
    edits, proposal = solve(problem)
    least = brute_force(problem)
    assert np.isfinite(least).any()
    assert proposal.lower_bounds is not None, proposal.method
    np.testing.assert_allclose(edits.perceptibility, least, rtol=1e-6)
    np.testing.assert_allclose(proposal.lower_bounds, least, rtol=1e-6)


@pytest.mark.parametrize("kind", EXACT)
def test_exact_and_proved(kind):
    assert_exact(fitted(*EXACT[kind]))


@pytest.mark.parametrize("goal", ["any", 1])
@pytest.mark.parametrize("kind", SEVERAL_CLASSES)
def test_exact_with_three_classes(kind, goal):
    assert_exact(fitted(*SEVERAL_CLASSES[kind], classes=3, goal=goal, rows=6))


@pytest.mark.parametrize("kind", ["xgboost", "lightgbm forest", "forest with tied votes", "isotonic calibration"])
def test_exact_at_a_cut_off(kind):
    assert_exact(fitted(*EXACT[kind], spec={"threshold": {0: 0.3}}))


@pytest.mark.parametrize("reason", SEARCHED)
def test_searched_with_a_reason_and_no_proof(reason):
    problem = fitted(*SEARCHED[reason], rows=3, effort=0.05)
    edits, proposal = solve(problem)
    assert reason in proposal.method.partition("No proof is claimed, because ")[2]
    assert proposal.lower_bounds is None
    assert edits.found.all()
    assert (edits.perceptibility >= brute_force(problem) - 1e-9).all()


@pytest.mark.parametrize("kind", [kind for kind in EXACT if "threshold" in kind or "tie" in kind or kind == "ridge"])
def test_the_decision_is_the_models_own(kind):
    model, prepare = EXACT[kind]
    victim = fitted(model, prepare).victim
    np.testing.assert_array_equal(victim.predict(victim.reference), model.predict(prepare(loans()[0])))


@pytest.mark.parametrize(
    "model",
    [
        KNeighborsClassifier(4),
        ensemble.BaggingClassifier(n_estimators=4, random_state=0),
        ensemble.AdaBoostClassifier(n_estimators=4),
        ensemble.VotingClassifier([("line", logit()), ("forest", forest())], voting="soft"),
        CalibratedClassifierCV(svm.SVC(), cv=2),
    ],
)
def test_the_likeliest_class_is_the_decision_of_a_model_that_is_not_read(model):
    table, labels = loans(classes=3)
    victim = pose(model.fit(table[NUMBERS], labels), table).victim
    np.testing.assert_array_equal(victim.predict(victim.reference), model.predict(table[NUMBERS]))


@pytest.mark.parametrize("kind", ["xgboost", "lightgbm", "lightgbm with ordered categories", "histogram boosting"])
def test_categories_are_matched_by_name(kind):
    model, prepare = EXACT[kind]
    victim = fitted(model, prepare).victim
    np.testing.assert_allclose(victim.scores(victim.reference), model.predict_proba(prepare(loans()[0])), atol=1e-12)


def test_frozen_and_calibrated_afterwards():
    table, labels = loans()
    assert_exact(fitted(CalibratedClassifierCV(FrozenEstimator(behind(gradient()).fit(table, labels))), whole))


@pytest.mark.parametrize("kind", ["logistic regression", "xgboost", "lightgbm", "histogram boosting"])
def test_an_encoded_integer_is_a_category(kind):
    branch = fitted(*EXACT[kind]).space.features[-1]
    assert (branch.kind, sorted(branch.levels)) == ("category", [10, 20, 30])
