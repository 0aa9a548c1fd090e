"""Every kind of model, from an unmodified object to an answer that is held to brute force."""

import numpy as np
import pytest
import xgboost as xgb
from sklearn import ensemble, linear_model, svm
from sklearn.calibration import CalibratedClassifierCV
from sklearn.decomposition import PCA
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import FunctionTransformer

from riskcheck import InputError
from riskcheck.testing.problems import brute_force
from tests.fixtures.answers import assert_matches_brute_force, solve
from tests.fixtures.audits import audited
from tests.fixtures.estimators import (
    BAGGED,
    EXACT,
    behind,
    bins,
    boost,
    fitted,
    forest,
    gradient,
    light,
    logit,
    numeric,
    typed,
    whole,
)
from tests.fixtures.mixed import NUMBERS, loans, pose
from tests.fixtures.releases import calibrated_afterwards, has, since

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning")


SEVERAL_CLASSES = {
    "xgboost": (boost(), typed),
    "xgboost softmax": (boost(objective="multi:softmax"), numeric),
    "xgboost vector leaves": (boost(multi_strategy="multi_output_tree", enable_categorical=False), numeric),
    "lightgbm": (light(), typed),
    "lightgbm one against all": (light(objective="multiclassova"), numeric),
    "lightgbm forest": (light(**BAGGED), numeric),
    "forest": (forest(), numeric),
    "gradient boosting": (behind(gradient()), whole),
    "histogram boosting": (
        ensemble.HistGradientBoostingClassifier(categorical_features="from_dtype", max_iter=5, learning_rate=0.4),
        typed,
    ),
    "logistic regression": (behind(logit()), whole),
    "ridge": (behind(linear_model.RidgeClassifier(), bins()), whole),
    "stochastic gradient": (behind(linear_model.SGDClassifier("log_loss", alpha=0.05, random_state=0)), whole),
}
if not has("xgboost", "3.2"):  # its vector leaves are searched
    del SEVERAL_CLASSES["xgboost vector leaves"]
SEARCHED = {
    "PCA is not known": (behind(forest(), PCA()), whole),
    "calls `<lambda>`": (behind(logit(), FunctionTransformer(lambda x: x.replace({2: 6}))), whole),
    "KNeighborsClassifier is not among": (behind(KNeighborsClassifier()), whole),
    "SVC is not among": (behind(svm.SVC()), whole),
    "linear trees": (light(linear_tree=True), numeric),
    "linear booster": (xgb.XGBClassifier(n_estimators=5, booster="gblinear"), numeric),
    "starts from another": (behind(gradient(init=logit())), whole),
}


@pytest.mark.parametrize("kind", EXACT)
def test_exact_and_proved(kind):
    assert_matches_brute_force(fitted(*EXACT[kind]))


@pytest.mark.parametrize("goal", ["any", 1])
@pytest.mark.parametrize("kind", SEVERAL_CLASSES)
def test_exact_with_three_classes(kind, goal):
    assert_matches_brute_force(fitted(*SEVERAL_CLASSES[kind], classes=3, goal=goal, rows=6))


@pytest.mark.parametrize("kind", ["xgboost", "lightgbm forest", "forest with tied votes", "isotonic calibration"])
@pytest.mark.quick
def test_exact_at_a_cut_off(kind):
    assert_matches_brute_force(fitted(*EXACT[kind], spec={"threshold": {0: 0.3}}))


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


@pytest.mark.parametrize(
    "kind",
    [
        pytest.param("xgboost", marks=since("xgboost", "3.1")),
        "lightgbm",
        "lightgbm with ordered categories",
        "histogram boosting",
    ],
)
def test_categories_are_matched_by_name(kind):
    model, prepare = EXACT[kind]
    victim = fitted(model, prepare).victim
    np.testing.assert_allclose(victim.scores(victim.reference), model.predict_proba(prepare(loans()[0])), atol=1e-12)


def test_frozen_and_calibrated_afterwards():
    table, labels = loans()
    assert_matches_brute_force(fitted(calibrated_afterwards(behind(gradient()).fit(table, labels)), whole))


@pytest.mark.parametrize("kind", ["logistic regression", "xgboost", "lightgbm", "histogram boosting"])
def test_an_encoded_integer_is_a_category(kind):
    branch = fitted(*EXACT[kind]).space.features[-1]
    assert (branch.kind, sorted(branch.levels)) == ("category", [10, 20, 30])


@pytest.mark.skipif(has("xgboost", "3.1"), reason="`make floors` runs it")
def test_an_older_xgboost_needs_the_order_of_its_levels():
    table, labels = loans()
    with pytest.raises(InputError, match="state `levels` in the order"):
        audited(boost().fit(typed(table), labels), table)
