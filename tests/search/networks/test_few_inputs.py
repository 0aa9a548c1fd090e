"""With few inputs, the region around a row is sampled densely and its box is split."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline

from riskcheck.problem import Proposal
from riskcheck.problem.judge import judge
from riskcheck.search.networks.attack.sampling import sample_flips
from riskcheck.search.networks.search import with_bounds
from tests.fixtures.audits import problem_for
from tests.fixtures.networks import Lambda, attack, continuous, linear, numbers, random_network
from tests.fixtures.threats import FORMS, restated

ORIGIN = pd.DataFrame({"x0": [0.0], "x1": [0.0], "x2": [0.0]})


def test_sampling_finds_an_island_that_the_gradient_leads_away_from():
    def network(x):
        island = 1 - 12 * (x - torch.tensor([-0.4, 0.3, 0.2])).abs().amax(dim=1)
        return torch.maximum(x[:, 0] - 0.9, island)

    problem = continuous(Lambda(network), ORIGIN, limit=1, norm="inf", spec={"output": "logits"})
    found = sample_flips(problem, problem.victim.network(), np.array([[0.91, 0, 0]]))
    assert judge(problem, found).perceptibility == pytest.approx(0.4 - 1 / 12, rel=0.01)


def test_a_flip_near_the_row_only_just_clears_the_margin():
    problem = continuous(linear([[0.01, 0.01, 0.01]], [-1e-4]), ORIGIN, norm="inf")
    assert attack(problem)[1] == pytest.approx((1e-4 + problem.victim.model.margin) / 0.03, rel=0.01)


def test_a_flip_narrower_than_the_margin_still_counts():
    network = Lambda(lambda x: 3e-5 + 1e-4 * (x[:, 0] - 1) - (x[:, 1] - 0.3 * x[:, 0]).abs() - (x[:, 2] - 0.2).abs())
    problem = continuous(network, ORIGIN, limit=1, norm="inf", budget=1, spec={"output": "logits"})
    none = Proposal(problem.rows, halfway=np.array([np.inf]))
    assert judge(problem, with_bounds(problem, problem.victim.network(), none).rows).within(1).all()


def test_a_deep_network_is_proved_almost_up_to_its_least_flip():
    table = numbers(rows=4)
    problem = continuous(random_network(table, (30,) * 5, classes=4), table, limit=1, norm="inf")
    found = attack(problem)[1]
    for index in range(len(problem)):
        row = replace(problem[[index]], budget=0.97 * found[index], budget_only=True)
        assert with_bounds(row, problem.victim.network(), Proposal(row.rows)).lower_bounds > row.budget


@pytest.mark.parametrize("form", FORMS)
def test_sampling_keeps_to_each_form_of_threat_beside_gaps_and_open_ends(form):
    table = numbers(rows=6)
    model = make_pipeline(SimpleImputer().fit(table), random_network(table))
    table.loc[0, "x0"] = np.nan
    features = {name: {"type": "number", "step": 0, "optional": name == "x0"} for name in table}
    problem = problem_for(model, table, goal="any", **restated(features, form, np.random.default_rng(1)))
    found = sample_flips(problem, problem.victim.network(), problem.rows)
    proposed = np.isfinite(problem.costs(found))
    assert proposed.any() and (judge(problem, found).found == proposed).all()
