"""The accuracy metrics against scikit-learn's, and their bounds against their stated error rates."""

import numpy as np
import pytest
from scipy.special import ndtr
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import mean_absolute_error, mean_squared_error, roc_auc_score

from riskcheck.evaluation.accuracy import Area, Error, accuracy_measures
from riskcheck.runner.inputs import prepare
from tests.fixtures import mixed
from tests.fixtures.audits import suite
from tests.fixtures.scores import NUMBERS, prices

TABLE, PRICES = prices()
X = TABLE[NUMBERS]
TRIALS = 600
MOST_MISSES = 0.05 + 2 * np.sqrt(0.05 * 0.95 / TRIALS)


def measured(model, labels, spec=None, **keys):
    table = X.assign(label=labels)
    setup = prepare(suite(model=spec or {}, data={"label": "label"}, **keys), model=model, audit=table, reference=table)
    return {name: measure.value for name, measure in accuracy_measures(setup).items()}


@pytest.mark.parametrize("classes", [2, 3])
def test_a_classifiers_auc(classes):
    labels = mixed.loans(classes=classes)[1]
    model = LogisticRegression(max_iter=1000).fit(X, labels)
    scores = model.predict_proba(X)
    expected = roc_auc_score(labels, scores[:, 1] if classes == 2 else scores, multi_class="ovr")
    assert measured(model, labels)["auc"] == pytest.approx(expected)
    banded = measured(model, labels, {"score": 0, "bands": ["a", 0.3, "b"]}, goal="any")
    assert banded["auc"] == pytest.approx(roc_auc_score(labels == 0, scores[:, 0]))
    assert banded["accuracy"] is None  # the labels 0 and 1 are not the bands' places


def test_a_regressors_errors_and_auc():
    model = LinearRegression().fit(X, PRICES)
    scores = model.predict(X)
    threat = {"goal": "lower", "threat": {"gain": 1}}
    found = measured(model, np.where(np.arange(len(X)) < 5, np.nan, PRICES), **threat)
    assert found["mae"] == pytest.approx(mean_absolute_error(PRICES[5:], scores[5:]))
    assert found["rmse"] == pytest.approx(mean_squared_error(PRICES[5:], scores[5:]) ** 0.5)
    assert found["auc"] is None
    found = measured(model, np.where(PRICES > 500, "dear", "cheap"), **threat)
    assert (found["auc"], found["mae"]) == (pytest.approx(roc_auc_score(PRICES > 500, scores)), None)


@pytest.mark.parametrize(
    ("rare", "common", "gap", "spread", "copies"),
    [(100, 100, 1, 1, 1), (15, 1000, 2.5, 1, 1), (20, 20, 3.5, 1, 1), (30, 600, 4, 4, 1), (40, 80, 1, 1, 5)],
)
def test_the_bound_on_auc_holds(rare, common, gap, spread, copies):
    random = np.random.default_rng(0)
    truth = ndtr(gap / np.hypot(1, spread))
    labels = np.arange(rare + common) < rare
    groups = np.repeat(np.arange(len(labels)), copies)
    lows = []
    for _ in range(TRIALS):
        scores = random.normal(gap * labels, np.where(labels, spread, 1))
        values = np.column_stack([scores, labels])[groups]
        lows.append(Area(np.arange(len(groups)), values, "mean", groups=groups, classes=(1,)).bounds(0.95)[0])
    assert np.mean(np.array(lows) > truth) <= MOST_MISSES
    assert np.median(lows) > truth - 0.16


@pytest.mark.parametrize(("power", "skew", "rows"), [(1, 0.5, 30), (1, 1, 100), (2, 0.5, 200), (2, 0.3, 30)])
def test_the_bound_on_an_error_holds(power, skew, rows):
    errors = np.random.default_rng(0).lognormal(0, skew, (TRIALS, rows))
    truth = np.exp(power * skew**2 / 2)
    highs = np.array([Error(np.arange(rows), each**power, "mean", power=power).bounds(0.95)[1] for each in errors])
    assert np.mean(highs < truth) <= MOST_MISSES
    assert np.median(highs) < 1.5 * truth
