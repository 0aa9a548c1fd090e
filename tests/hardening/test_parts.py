"""The pieces of the refit, against closed forms and brute force."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
import xgboost
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from riskcheck.hardening.held_out import identities, reference_rows, validation_rows
from riskcheck.hardening.kinds import adjustable
from riskcheck.hardening.quality import AUC, Labels
from riskcheck.hardening.shares import Shares
from riskcheck.hardening.storage import Stored
from riskcheck.hardening.totals import gates_for_part
from riskcheck.hardening.trees.kernels import in_order
from riskcheck.hardening.tuning import best_of
from riskcheck.results.hardening import Trial
from riskcheck.runner.inputs import prepare
from tests.fixtures import applicants
from tests.fixtures.applicants import AUDIT, INPUTS, REFERENCE


def read(model, label="bad", **suite):
    model.fit(REFERENCE[INPUTS], REFERENCE[label])
    subject = prepare(applicants.suite(label=label, **suite), model=model, **applicants.tables(label)).candidate
    return adjustable(subject.victim, Stored(subject, model, None)), subject.problem[:40]


def test_no_edit_moves_the_trees_further_than_their_bound():
    model, problem = read(xgboost.XGBClassifier(n_estimators=10, max_depth=3), threat={"norm": "inf"})
    swing = model.batch(problem.rows, problem.budget).swing(model.start)
    reach = problem.space.cost.reach(problem.rows, 0.99 * problem.budget)
    changes = []
    for shares in product(np.linspace(-1, 1, 5), repeat=3):
        edits = problem.space.snap(problem.rows, problem.rows + reach * [0, 0, *shares])
        changes.append(model.sums(edits)(model.start) - swing.sums)
    assert (np.max(changes, axis=0) <= swing.rises + 1e-9).all() and np.max(changes) > 0.1
    assert (-np.min(changes, axis=0) <= swing.falls + 1e-9).all()


@pytest.mark.parametrize(("norm", "dual"), [(2, 2), ("inf", 1)])
def test_a_linear_model_moves_by_the_dual_norm(norm, dual):
    linear = LogisticRegression()
    model, problem = read(linear, threat={"norm": norm})
    swing = model.batch(np.zeros((1, 5)), problem.budget).swing(model.start)
    alone = (linear.coef_[0] * problem.budget * problem.space.scales)[2:]
    assert swing.rises[0, 0] == swing.falls[0, 0] == pytest.approx(np.linalg.norm(alone, dual), rel=0.01)


@pytest.mark.parametrize("estimator", [LogisticRegression(), xgboost.XGBClassifier(n_estimators=3, max_depth=2)])
def test_the_gradient_is_that_of_the_swing(estimator):
    model, problem = read(estimator, "grade")
    swing = model.batch(problem.rows, problem.budget).swing
    random = np.random.default_rng(0)
    values, step = model.start + random.standard_normal(len(model.start)), random.standard_normal(len(model.start))
    slopes = random.random((3, len(problem), 3))

    def loss(values):
        found = swing(values)
        return (slopes * [found.sums, found.rises, found.falls]).sum()

    expected = (loss(values + 1e-7 * step) - loss(values - 1e-7 * step)) / 2e-7
    assert swing(values).gradient(*slopes) @ step == pytest.approx(expected, rel=1e-4)


def test_values_are_put_in_order_and_ordered_ones_stay():
    chain = np.array([[2, 3], [0, 1], [1, 2]])
    assert in_order(np.array([3.0, 1, 2, 5]), chain).tolist() == [2, 2, 2.5, 5]
    assert in_order(np.array([1.0, 1, 2, 5]), chain).tolist() == [1, 1, 2, 5]


def test_the_margin_of_the_loss_is_its_spread_over_samples():
    random = np.random.default_rng(0)
    losses, errors = [], []
    for _ in range(400):
        truth = 1 * (random.random(500) < 0.3)
        first = (truth + random.standard_normal(500)).round(1)
        labels = Labels(np.arange(500), truth, np.arange(500), AUC, 0.95)
        old, new = (labels.quality(each[:, None]) for each in (first, first + random.standard_normal(500) / 2))
        losses.append(old.value - new.value)
        errors.append(labels.margin(old, new))
    assert old.value == pytest.approx(roc_auc_score(truth, first))
    assert np.mean(errors) == pytest.approx(1.645 * np.std(losses), rel=0.1)


def grouped(reference, audit):
    suite = applicants.suite()
    suite["data"]["group"] = "family"
    model = LogisticRegression().fit(REFERENCE[INPUTS], REFERENCE["bad"])
    return prepare(suite, model=model, reference=reference, audit=audit)


def test_neither_a_group_nor_the_copies_of_a_row_are_divided():
    families = AUDIT[:1000].assign(family=np.arange(1000) % 200)
    audit = pd.concat([families, families[:100].assign(family=200 + np.arange(100))])
    mask = validation_rows(grouped(REFERENCE, audit), 0.5)
    assert not set(audit["family"][mask]) & set(audit["family"][~mask]) and 550 <= mask.sum() < 557
    assert np.array_equal(mask[:100], mask[1000:])


def test_rows_that_are_equal_by_chance_are_no_copies():
    assert len(set(identities(np.random.default_rng(0).integers(4, size=(500, 5)).astype(float)))) == 500


def test_the_refit_sees_no_copy_and_no_group_of_a_judged_row():
    audit = AUDIT[:1000].assign(family=np.arange(1000))
    reference = pd.concat([audit[:50], REFERENCE]).assign(family=np.r_[-1 - np.arange(2000), 950:1000])
    kept = reference_rows(grouped(reference, audit), np.arange(1000) % 2 == 0)
    assert np.flatnonzero(~kept).tolist() == [*range(0, 50, 2), *range(2000, 2050, 2)]
    followed = REFERENCE.assign(family=np.arange(2000) % 1000)
    assert reference_rows(grouped(followed, audit), np.ones(1000, bool)).all()


@pytest.mark.parametrize(
    ("model", "count", "expected"),
    [
        (LogisticRegression(), 200, 2200),
        (LogisticRegression(), 1000, 1000),
        (RandomForestClassifier(20, random_state=0), 200, 200),  # it knows the reference by heart
    ],
)
def test_a_few_validation_rows_get_help_in_matching_the_shares(model, count, expected):
    model.fit(REFERENCE[INPUTS], REFERENCE["bad"])
    subject = prepare(applicants.suite(), model=model, reference=REFERENCE, audit=AUDIT[:count]).candidate
    assert len(Shares(subject, subject.victim.reference).rows) == expected


def test_a_limit_on_a_total_shrinks_with_the_rows():
    gates = ["exposure <= 100", {"check": "exposure < 20", "by": "home"}, "flip_rate <= 0.1"]
    suite = applicants.suite(gates=gates)
    suite["data"]["weight"] = "loss"
    model = LogisticRegression().fit(REFERENCE[INPUTS], REFERENCE["bad"])
    whole = prepare(suite, model=model, reference=REFERENCE, audit=AUDIT)
    part = (AUDIT["phone"] < 10).to_numpy()
    stakes = AUDIT["loss"] * model.predict(AUDIT[INPUTS])
    by_home = (stakes * part).groupby(AUDIT["home"]).sum() / stakes.groupby(AUDIT["home"]).sum()
    expected = [100 * stakes[part].sum() / stakes.sum(), 20 * by_home.min(), 0.1]
    assert [gate.parts[2] for gate in gates_for_part(whole, part)] == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize(("safe_meets", "expected"), [(True, 0.1), (False, 0.05)])
def test_the_margin_on_the_loss_is_given_up_only_for_the_gates(safe_meets, expected):
    trials = [
        Trial(settings={}, flip_rate=flip_rate, loss=loss, margin=0.002, meets_gates=meets, fault=fault)
        for flip_rate, loss, meets, fault in [
            (0.1, 0.002, safe_meets, ""),
            (0.05, 0.004, True, ""),
            (0.01, 0.006, True, ""),
            (0.0, 0.0, True, "it changes the share of a decision"),
        ]
    ]
    assert best_of(trials, 0.005).flip_rate == expected
