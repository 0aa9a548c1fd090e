"""Tolerances, costs and `max_fields`, held to brute force and to closed forms."""

import warnings

import numpy as np
import pandas as pd
import pytest

from riskcheck.problem.judge import judge
from riskcheck.search.blackbox import search_blackbox
from riskcheck.testing.problems import brute_force
from tests.fixtures.black_boxes import LOAN_FEATURES, box, loan_logit, loans
from tests.fixtures.threats import FORMS, restated

pytestmark = pytest.mark.parametrize("labels", [False, True], ids=["scores", "labels"])

LEVELS = {"purpose": LOAN_FEATURES["purpose"] | {"levels": ["car", "house", "other"]}}
WEIGHTS = np.linspace(1, 3, 12)
NUMBER = {"type": "number", "step": 0, "min": 0, "max": 20}


def least(problem):
    with warnings.catch_warnings(action="error", category=RuntimeWarning):
        return judge(problem, search_blackbox(problem).rows).perceptibility


def weighted_sum(labels, cut, features, **threat):
    """Twelve numbers between 5 and 10, whose weighted sum must rise by `cut`."""
    table = pd.DataFrame(np.random.default_rng(0).uniform(5, 10, (200, 12))).add_prefix("x")
    sums = table.to_numpy() @ WEIGHTS
    table = table.assign(own=sums)
    features = features | {"own": {"change": "never"}}

    def logit(x):
        return (x.to_numpy()[:, :-1] @ WEIGHTS - x.own.to_numpy() - cut) / 10

    return box(logit, table[:6], labels, table, features=features, threat=threat)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("seed", range(4))
def test_every_kind_of_feature_matches_brute_force(form, seed, labels):
    table = loans()
    keys = restated(LOAN_FEATURES | LEVELS, form, np.random.default_rng(seed))
    rules = ["late <= paid - 3", "purpose != 'house' or share < 0.3"] * (seed % 2)
    problem = box(loan_logit, table[:10], labels, table, constraints=rules, effort=0.3, **keys)
    assert least(problem) == pytest.approx(brute_force(problem))


def test_each_row_moves_the_fields_on_which_its_own_percentage_buys_most(labels):
    problem = weighted_sum(labels, 6, {"x*": NUMBER | {"tolerance": "10%"}}, budget=1, max_fields=3)
    gains = np.sort(0.1 * problem.rows[:, :-1] * WEIGHTS)[:, -3:]
    assert least(problem) == pytest.approx(6 / gains.sum(axis=1), rel=0.02)


def test_a_fixed_part_is_paid_for_one_field_only(labels):
    features = {"x*": NUMBER | {"cost": {"fixed": 10, "per_unit": 2}}}
    assert least(weighted_sum(labels, 15, features, budget=21)) == pytest.approx(
        10 + 2 * 15 / 3, rel=0.05 if labels else 0.01
    )


def test_free_fields_go_to_their_ends_before_anything_is_paid(labels):
    features = {name: NUMBER | {"cost": 0} for name in ("x0", "x1")} | {"x*": NUMBER | {"cost": {"per_unit": 1}}}
    problem = weighted_sum(labels, 45, features, budget=6)
    free = (20 - problem.rows[:, :2]) @ WEIGHTS[:2]
    assert least(problem) == pytest.approx((45 - free) / 3, rel=0.1 if labels else 0.02)


def test_an_edit_is_trusted_less_where_a_number_is_free(labels):
    features = {"x0": NUMBER | {"cost": 0}, "x*": NUMBER | {"cost": {"per_unit": 1}}}
    table = pd.DataFrame(np.random.default_rng(0).uniform(5, 10, (200, 3))).add_prefix("x")
    problem = box(lambda x: x.sum(axis=1) / 10 - 4, table[:3], labels, table, features=features, budget=6, effort=0.05)
    assert search_blackbox(problem).suboptimality == pytest.approx(3 if labels else 1.4)


def test_a_flip_may_cost_nothing_and_changes_only_what_it_needs(labels):
    table = pd.DataFrame(np.random.default_rng(0).uniform(5, 10, (50, 6))).add_prefix("x")
    problem = box(lambda x: x.x3 - 19, table[:4], labels, table, features={"*": NUMBER | {"tolerance": "any"}})
    edits = judge(problem, search_blackbox(problem).rows)
    assert (edits.perceptibility == 0).all() and ((edits.rows != problem.rows) == (table.columns == "x3")).all()


def test_an_equality_takes_one_of_the_fields(labels):
    table = pd.DataFrame(np.random.default_rng(0).integers(0, 200, (100, 3)), columns=list("abc")).eval("total = a + b")
    audit = pd.DataFrame({"a": [50], "b": [50], "c": [50], "total": [100]})
    keys = {"features": {"*": {"type": "integer", "tolerance": 10}}, "constraints": ["total == a + b"]}
    threat = {"budget": 1, "max_fields": 2}
    problem = box(lambda x: x.total + x.c / 2 - 144.5, audit, labels, table, threat=threat, **keys)
    assert least(problem) == pytest.approx([2])
