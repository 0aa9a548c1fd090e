"""The pieces of the refit, against closed forms and brute force."""

from dataclasses import asdict
from itertools import product

import numpy as np
import pandas as pd
import pytest
import xgboost
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import roc_auc_score

from riskcheck.hardening.examples import Examples, as_scores, hybrids
from riskcheck.hardening.held_out import identities, reference_rows, validation_rows
from riskcheck.hardening.kinds import adjustable
from riskcheck.hardening.quality import AUC, Labels
from riskcheck.hardening.refit import Refit, Settings
from riskcheck.hardening.shares import Shares
from riskcheck.hardening.storage import Stored
from riskcheck.hardening.totals import gates_for_part
from riskcheck.hardening.trees.kernels import in_order
from riskcheck.hardening.tuning import best_of, tune
from riskcheck.results.hardening import Trial
from riskcheck.runner.inputs import prepare
from tests.fixtures import applicants
from tests.fixtures.applicants import AUDIT, FRESH, INPUTS, REFERENCE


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


@pytest.mark.parametrize(("count", "expected"), [(200, 4200), (1000, 1000)])
def test_a_few_validation_rows_get_help_in_matching_the_shares(count, expected):
    model = LogisticRegression().fit(REFERENCE[INPUTS], REFERENCE["bad"])
    subject = prepare(applicants.suite(), model=model, reference=REFERENCE, audit=AUDIT[:count]).candidate
    rows = Shares(subject, subject.victim.reference).rows
    assert len(rows) == expected and np.isin(rows, subject.victim.audit).all()


def test_hybrids_are_new_rows_that_keep_to_the_formulas_and_constraints():
    table = REFERENCE.query("savings <= income").eval("spare = income - debt")[[*INPUTS, "spare", "bad"]]
    suite = applicants.suite(features={"spare": {"derived": "income - debt"}}, constraints=["savings <= income"])
    model = LogisticRegression().fit(table.drop(columns="bad"), table["bad"])
    victim = prepare(suite, model=model, reference=table, audit=table[:50]).candidate.victim
    found = victim.space.decode(hybrids(victim, victim.reference, 5000, np.random.default_rng(0)))
    assert len(found.drop_duplicates()) > 3000 and (found["savings"] <= found["income"]).all()
    assert found["spare"].to_numpy() == pytest.approx(found.eval("income - debt").to_numpy(), abs=1e-6)
    assert found.corr().to_numpy() == pytest.approx(table[found.columns].corr().to_numpy(), abs=0.1)


def test_the_labels_of_rows_that_measure_the_loss_are_not_learnt():
    """Values are so common here that an equal row could be chance, and stays in the refit."""
    coarse = REFERENCE.assign(**REFERENCE[INPUTS].round()).drop_duplicates(INPUTS).assign(family=np.nan)
    whole, validation = (grouped(coarse, coarse[start : start + 100]) for start in (0, 100))
    examples = Examples.of(whole, np.ones(100, bool), validation)
    hidden = len(examples.rows) - len(coarse[200:])
    assert hidden > 150 and np.isnan(examples.labels[:hidden]).all()
    assert examples.labels[hidden:].tolist() == coarse["bad"][200:].tolist()


def test_the_labels_of_their_groups_are_not_learnt_though_the_rows_stay():
    followed = REFERENCE.assign(family=np.arange(2000))
    whole = grouped(followed, AUDIT[:1600].assign(family=np.arange(1600)))
    validation = grouped(followed, FRESH[:300].assign(family=np.arange(1600, 1900)))
    labels = Examples.of(whole, np.ones(1600, bool), validation).labels
    assert np.isnan(labels[:1900]).all() and labels[1900:].tolist() == REFERENCE["bad"][1900:].tolist()


def test_reference_labels_may_be_words_gaps_or_strangers():
    words = {0: "good", 1: "bad"}
    model = LogisticRegression().fit(REFERENCE[INPUTS], REFERENCE["bad"].map(words))
    reference = REFERENCE[:400].assign(bad=["bad", "Good", None, "pending"] * 100)
    audit = AUDIT.assign(bad=AUDIT["bad"].map(words))
    setup = prepare(applicants.suite(threat={"goal": "good"}), model=model, reference=reference, audit=audit)
    labels = Examples.of(setup, np.ones(len(audit), bool), setup).labels
    np.testing.assert_array_equal(labels, [0, 1, np.nan, np.nan] * 100)


def test_labels_get_the_class_weights_that_the_original_was_trained_with():
    rows, labels = REFERENCE[INPUTS], REFERENCE["grade"].to_numpy()
    trained_with = np.array([1.0, 3, 8])[labels]
    scores = LogisticRegression(tol=1e-8).fit(rows, labels, sample_weight=trained_with).predict_proba(rows)
    asked, weights = as_scores(np.append(labels, np.nan), np.vstack([scores, scores[:1]]))
    assert weights == pytest.approx(np.append(trained_with / trained_with.mean(), 1), rel=1e-3)
    assert asked.tolist() == [*np.eye(3)[labels].tolist(), scores[0].tolist()]


@pytest.mark.parametrize("weight", [1, 4])
def test_labels_win_accuracy_for_an_underfitted_model_and_leave_its_mean_score(weight):
    model = xgboost.XGBClassifier(n_estimators=30, max_depth=2, learning_rate=0.02, scale_pos_weight=weight, n_jobs=1)
    model.fit(REFERENCE[INPUTS], REFERENCE["bad"])
    subject = prepare(applicants.suite(), model=model, **applicants.tables()).candidate
    victim = subject.victim
    leaves = adjustable(victim, Stored(subject, model, None))
    refit = Refit(leaves, subject, Examples(victim.reference, REFERENCE["bad"].to_numpy(float)), victim.audit)
    without, taught = (
        leaves.link.probabilities(leaves.sums(victim.audit)(refit(Settings(0.5, labels))))[:, 1] for labels in (0, 1)
    )
    assert roc_auc_score(AUDIT["bad"], taught) > roc_auc_score(AUDIT["bad"], without) + 0.002
    assert taught.mean() == pytest.approx(subject.scores[:, 1].mean(), abs=0.03)


def test_labels_are_put_on_the_scale_of_the_score():
    points = 600 - 50 * REFERENCE["loss"].to_numpy()
    scores = LinearRegression().fit(REFERENCE[INPUTS], points).predict(REFERENCE[INPUTS])
    assert as_scores(REFERENCE["loss"].to_numpy(), scores[:, None])[0][:, 0] == pytest.approx(points)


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


def tuned(gate, loss, max_loss=0.005):
    """On a made-up trade, where the flip rate is 1 / (1 + 10 · strength)."""

    def attempt(settings):
        rate = 1 / (1 + 10 * settings.strength)
        return Trial(
            settings=asdict(settings), flip_rate=rate, loss=loss(settings), margin=0.002, meets_gates=rate <= gate
        )

    trials = tune(Trial(settings={}, flip_rate=1, loss=0, margin=0, meets_gates=False), attempt, max_loss, seed=0)
    return trials, best_of(trials, max_loss)


@pytest.mark.parametrize(("gate", "spent"), [(0.5, 0.003), (0.025, 0.005), (0.01, 0.003)])
def test_the_tuning_spends_the_loss_that_it_may(gate, spent):
    trials, best = tuned(gate, lambda settings: settings.strength / 1000 + settings.labels)
    assert spent / 1.2 <= best.loss <= spent and best.settings["labels"] == 0
    if not best.meets_gates:
        assert 0.0099 <= min(trial.loss for trial in trials if trial.meets_gates) <= 1.2 * 0.0099


def test_the_tuning_takes_the_labels_where_they_win_accuracy_back():
    _, best = tuned(0.5, lambda settings: settings.strength / 1000 - settings.labels / 100)
    assert best.settings["strength"] > 10


def test_no_loss_is_spent_on_the_last_hundredth_of_the_flips():
    _, best = tuned(0.5, lambda settings: settings.labels)
    assert 0.01 / 1.5 < best.flip_rate <= 0.01
