"""Whatever the model's own decision counts as a flip is one, also on the cut-off."""

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from riskcheck.testing.problems import brute_force
from tests.fixtures.audits import audited, problem_for
from tests.fixtures.incomes import UNIT, incomes
from tests.fixtures.releases import calibrated_afterwards

POINTS = pd.DataFrame(np.random.default_rng(0).integers(0, 6, (120, 3)), columns=list("abc"))
STEPS = {"*": {"importance": 1, "scale": 10, "type": "integer"}}


def card(points):
    model = LogisticRegression().fit(POINTS, POINTS.sum(axis=1) > 7)
    model.coef_[:], model.intercept_[:] = points, -7 * points
    return model


def network():
    layer = torch.nn.Linear(3, 1)
    layer.load_state_dict({"weight": torch.ones(1, 3), "bias": torch.tensor([-7.0])})
    return layer


@pytest.mark.parametrize(
    "model",
    [
        card(1),
        card(0.25),
        network(),
        lambda frame: expit(frame.sum(axis=1) - 7),
        lambda f: expit(f.sum(axis=1) - 7 - 1e-8),
    ],
    ids=["points", "quarter points", "network", "function", "a hair past it"],
)
def test_points_that_land_on_the_cut_off(model):
    result = audited(model, POINTS, goal=0, norm=1, features=STEPS)
    totals = POINTS.sum(axis=1)
    assert result.metrics["flip_rate"] == pytest.approx((totals[totals > 7] == 8).mean())


@pytest.mark.parametrize("goal", [0, 1])
def test_a_points_card_is_solved_at_any_distance(goal):
    keys = {"goal": goal, "norm": 1, "features": STEPS}
    assert audited(card(1), POINTS, **keys).rows["perceptibility"].tolist() == pytest.approx(
        brute_force(problem_for(card(1), POINTS, **keys))
    )


@pytest.mark.parametrize("hidden", [False, True])
@pytest.mark.quick
def test_a_plateau_on_the_cut_off(hidden):
    table = incomes()
    labels = np.where(table["income"].between(30, 59), np.arange(1000) // 100 % 2, table["income"] >= 60)
    model = calibrated_afterwards(LogisticRegression().fit(table, labels), method="isotonic")
    assert model.fit(table, labels).predict_proba(table[30:60])[:, 1].tolist() == [0.5] * 30
    result = audited(model.predict_proba if hidden else model, table[60:100], table, goal=0, features={"income": UNIT})
    assert result.rows["perceptibility"].tolist() == pytest.approx(np.arange(1, 41) / 100)


def test_a_searched_pass_on_a_network_must_survive_near_misses():
    layer = torch.nn.Linear(1, 1)
    layer.load_state_dict({"weight": torch.ones(1, 1) / 100, "bias": torch.tensor([-0.495])})
    model, keys = (
        torch.nn.Sequential(layer, torch.nn.Softsign()),
        {"features": {"income": UNIT}, "spec": {"output": "logits"}},
    )
    near, far = (audited(model, pd.DataFrame({"income": [income] * 40}), incomes(), **keys) for income in (39, 30))
    assert near.metrics["flip_rate"] == 0 and "slightly smaller edits" in near.gates[0].reason
    assert (near.verdict, far.verdict, far.gates[0].evidence) == ("inconclusive", "pass", "searched")
