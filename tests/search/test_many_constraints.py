"""Hundreds of constraints, against the optimum of the linear program that they make with a linear model."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.optimize import linprog

from riskcheck.attacks.minimal import minimal
from riskcheck.problem.judge import judge
from riskcheck.runner.inputs import prepare
from riskcheck.runner.resolved import resolved_suite
from riskcheck.search.blackbox import search_blackbox
from tests.fixtures.audits import problem_for, suite

GROUPS = 40


def network(weights, bias):
    """Linear, behind a unit that keeps it from being read as linear."""
    first, last = torch.nn.Linear(len(weights), 2), torch.nn.Linear(2, 1)
    first.weight.data = torch.tensor(np.array([weights, -weights]))
    first.bias.data = torch.tensor([bias, -bias], dtype=torch.float64)
    last.weight.data = torch.tensor([[1.0, -1]], dtype=torch.float64)
    last.bias.data = torch.zeros(1, dtype=torch.float64)
    return torch.nn.Sequential(first, torch.nn.ReLU(), last)


def traffic(norm):
    """Whole numbers, with least ≤ most ≤ total in each group, and totals that must keep their sum."""
    random = np.random.default_rng(0)
    values = np.sort(random.integers(30_000, 33_000, (2, GROUPS, 3)), axis=2).reshape(2, -1)
    names = [f"{part}{group}" for group in range(GROUPS) for part in ("least", "most", "total")]
    table = pd.DataFrame(values, columns=names).assign(overall=values[:, 2::3].sum(axis=1))
    rules = [f"least{group} <= most{group} <= total{group}" for group in range(GROUPS)]
    rules.append(" + ".join(names[2::3]) + " == overall")
    weights = np.append(random.normal(size=len(names)) / 1e4, 0)
    bias = -float((table @ weights).max()) - 4
    features = {name: {"type": "integer", "min": 0, "max": 60_000, "scale": 60_000} for name in names}
    keys = {"features": features | {"overall": {"change": "never"}}, "constraints": rules}
    threat = {"goal": 1, "budget": 0.1, "norm": norm}
    problem = problem_for(network(weights, bias), table, spec={"output": "logits"}, threat=threat, **keys)
    return replace(problem, proofs=False), weights[:-1], bias


def least_cost(row, weights, bias, norm):
    """The variables are the moves, their sizes and the largest of those."""
    count = len(weights)
    eye, zeros = np.eye(count), np.zeros((count, 1))
    order = np.delete(eye - np.eye(count, k=1), np.s_[2::3], axis=0)
    sizes = np.block([[eye, -eye, zeros], [-eye, -eye, zeros], [0 * eye, eye, zeros - 1]])
    upper = np.vstack([np.pad(np.vstack([order, -weights]), [(0, 0), (0, count + 1)]), sizes])
    limits = np.concatenate([-order @ row, [weights @ row + bias], np.zeros(len(sizes))])
    totals = np.pad(np.arange(count) % 3 == 2, (0, count + 1))
    cost = np.concatenate([np.zeros(count), np.full(count, norm == 1), [norm != 1]])
    bounds = [*zip(-row, 60_000 - row, strict=True), *[(0, None)] * (count + 1)]
    return linprog(cost, upper, limits, [totals], [0], bounds).fun / 60_000


@pytest.mark.parametrize(
    ("search", "norm", "within"), [(minimal, 1, 1.03), (minimal, "inf", 1.03), (search_blackbox, "inf", 1.5)]
)
def test_the_flips_are_legal_and_near_the_least(search, norm, within):
    problem, weights, bias = traffic(norm)
    least = np.array([least_cost(row[:-1], weights, bias, norm) for row in problem.rows])
    ratios = judge(problem, search(problem).rows).perceptibility / least
    assert ((ratios >= 1 - 1e-6) & (ratios <= within)).all(), ratios


def test_a_bound_on_a_derived_feature_holds_when_its_input_is_nearly_free():
    """The ratio goes to its bound at almost no cost, and `age` must then do the rest."""
    table = pd.DataFrame({"loan": [10_000.0], "income": [50_000.0], "ratio": [0.2], "age": [0.0]})
    features = {
        "loan": {"change": "never"},
        "income": {"step": 0, "min": 1000, "max": 1e8, "scale": 1e8},
        "ratio": {"derived": "loan / income", "step": 0, "max": 0.8},
        "age": {"step": 0, "min": 0, "max": 1, "scale": 1},
    }
    model = network(np.array([0, 0, 5.0, 10]), -7.0)
    stated = suite(model={"output": "logits"}, features=features, threat={"goal": 1, "budget": 0.5})
    setup = prepare(stated, model=model, audit=table, reference=table)
    problem = setup.candidate.problem
    found = minimal(problem)
    assert judge(problem, found.rows).perceptibility == pytest.approx(0.3, rel=1e-3)
    assert found.lower_bounds <= 0.3001 and found.rows[0, 2] <= 0.8 + 1e-9
    assert resolved_suite(setup)["constraints"] == ["`ratio` <= 0.8"]
