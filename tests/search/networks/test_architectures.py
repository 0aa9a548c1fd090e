"""Proofs through smooth activations, layer norm, embeddings and calibration, held to brute force."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.calibration import CalibratedClassifierCV
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from torch import nn

from riskcheck.problem import Proposal
from riskcheck.search.networks.search import with_bounds
from riskcheck.testing.problems import brute_force
from tests.fixtures.audits import problem_for
from tests.fixtures.networks import ARCHITECTURES, Lambda, architecture, attack, continuous, numbers, random_network
from tests.search.networks.test_minimal import (
    FEATURES,
    NORMS,
    as_indices,
    assert_no_false_proof,
    held_to_brute_force,
    mixed_table,
)


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_each_architecture_matches_brute_force(name):
    seed = ARCHITECTURES.index(name)
    table = mixed_table(seed, rows=6)
    network = architecture(name, as_indices(table), classes=2 + seed % 2)
    problem = problem_for(network, table, features=FEATURES, goal="any", norm=NORMS[seed % 3], effort=0.3)
    held_to_brute_force(problem, found_share=0.65)


@pytest.mark.parametrize("name", ["relu", "tanh", "gelu", "layer norm"])
@pytest.mark.parametrize(("width", "norm", "classes"), [(3, "inf", 4), (9, 2, 2), (9, 1, 3)])
def test_no_amount_of_splitting_proves_a_real_flip_away(name, width, norm, classes):
    table = numbers(rows=4, width=width)
    problem = continuous(architecture(name, table, classes), table, limit=1, norm=norm)
    found = attack(replace(problem, proofs=False))[1]
    for index in np.flatnonzero(np.isfinite(found)):
        row = replace(problem[[index]], budget=found[index], budget_only=True, effort=0.03)
        assert with_bounds(row, problem.victim.network(), Proposal(row.rows)).lower_bounds == 0


def embedded(x, table, mix, network):
    codes = x[:, 3:].long() + torch.tensor([0, 3])
    count = table.weight[x[:, 0].round().long()]
    return network(torch.cat([x[:, 1:2], x[:, 2:3] / 30, mix(table(codes)).flatten(1), count], 1))


@pytest.mark.parametrize("norm", NORMS)
def test_embeddings_match_brute_force(norm):
    torch.manual_seed(0)
    table = mixed_table(1)
    parts = nn.Embedding(9, 2), nn.Linear(2, 2), random_network(np.random.default_rng(0).normal(0.5, 1, (50, 8)))
    held_to_brute_force(problem_for(Lambda(embedded, *parts), table, features=FEATURES, goal="any", norm=norm), 0.7)


class TwoArguments(nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.tables = nn.ModuleList(nn.Embedding(3, 2) for _ in range(2))
        self.rest = random_network(
            np.random.default_rng(0).normal([4, 2, 30, 0, 0, 0, 0], [3, 2, 20, 1, 1, 1, 1], (50, 7))
        )

    def forward(self, numbers, codes):
        return self.rest(torch.cat([numbers, *(table(codes[:, k]) for k, table in enumerate(self.tables))], 1))


def test_codes_as_an_argument_of_their_own_match_brute_force():
    spec = {"inputs": {"numbers": ["count", "amount", "term"], "codes": ["grade", "home"]}}
    held_to_brute_force(problem_for(TwoArguments(), mixed_table(2), spec=spec, features=FEATURES, goal="any"))


def test_a_lookup_of_a_fraction_gets_no_proof():
    network = Lambda(lambda x, net: net(torch.arange(9.0)[x[:, 1:2].long()]), random_network([[0], [5]]))
    proposal, _ = attack(problem_for(network, mixed_table(0)[:3], features=FEATURES, goal="any"))
    assert proposal.lower_bounds is None and "not a whole number" in proposal.method


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(("method", "cut"), [("sigmoid", 0.5), ("isotonic", 0.5), ("isotonic", 0.8)])
def test_a_calibrated_perceptron_matches_brute_force(method, cut):
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.integers(0, 21, (400, 3)), columns=list("abc"))
    labels = table["a"] + (table["b"] - 10).abs() + random.normal(0, 3, 400) > 15
    mlp = make_pipeline(StandardScaler(), MLPClassifier((10,), max_iter=40, learning_rate_init=0.03, random_state=0))
    model = CalibratedClassifierCV(mlp, method=method, cv=2, ensemble=False).fit(table, 1 * labels)
    features = {"*": {"type": "integer", "min": 0, "max": 20, "scale": 10}}
    problem = problem_for(model, table, features=features, goal="any", spec={"threshold": {1: cut}})[:10]
    held_to_brute_force(problem, tightness=0.9)


def test_a_calibration_inside_the_module_is_proved_through():
    table = mixed_table(3)
    network = Lambda(lambda x, net: (6 * net(x).softmax(1)[:, 1] - 2).sigmoid(), random_network(as_indices(table)))
    problem = problem_for(network, table, features=FEATURES, goal="any")
    proposal, _ = attack(problem)
    least = brute_force(problem)
    assert (proposal.lower_bounds <= least).all() and np.median(proposal.lower_bounds / least) > 0.8
    assert_no_false_proof(problem, least)
