"""The search and the bounds, held to closed forms and to brute force."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from torch import nn

from riskcheck.problem import Proposal
from riskcheck.problem.judge import judge
from riskcheck.runner.inputs import prepare
from riskcheck.search.networks.search import search_flips, with_bounds
from riskcheck.testing.problems import brute_force
from tests.fixtures.answers import DUAL
from tests.fixtures.audits import problem_for
from tests.fixtures.networks import Lambda, attack, continuous, linear, numbers, random_network

NORMS = [1, 2, "inf"]

FEATURES = {
    "count": {"type": "integer", "min": 0, "max": 8, "importance": 0.8},
    "amount": {"type": "number", "min": 0, "max": 5, "step": 0.25, "max_change": 3, "importance": 0.7},
    "term": {"type": "integer", "values": [12, 24, 60], "change": "increase", "importance": 0.4},
    "grade": {"type": "ordinal", "levels": ["low", "mid", "high"], "importance": 0.5},
    "home": {"type": "category", "levels": ["own", "rent", "free"], "importance": 0.2},
}


def mixed_table(seed, rows=12):
    random = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "count": random.integers(0, 9, rows),
            "amount": random.integers(0, 21, rows) / 4 + 0.1 * (np.arange(rows) == 0),  # one lies off the grid
            "term": np.resize([12, 24, 60], rows),
            "grade": random.permutation(np.resize(["low", "mid", "high"], rows)),
            "home": random.permutation(np.resize(["own", "rent", "free"], rows)),
        }
    )


def as_indices(table):
    codes = {name: table[name].map(FEATURES[name]["levels"].index) for name in ("grade", "home")}
    return table.assign(**codes)


def held_to_brute_force(problem, found_share=0.85, tightness=0.6):
    least, (proposal, found) = brute_force(problem), attack(problem)
    assert (proposal.lower_bounds <= least).all()
    assert np.isclose(found, least, rtol=0.01).mean() >= found_share
    flippable = np.isfinite(least)
    assert np.median(proposal.lower_bounds[flippable] / least[flippable]) >= tightness
    assert_no_false_proof(problem, least)


def assert_no_false_proof(problem, least):
    """Told of no flip, and asked for the very radius of the nearest one, the proof must fail."""
    for index in np.flatnonzero(np.isfinite(least)):
        row = replace(problem[[index]], budget=least[index], budget_only=True, effort=0.01)
        assert with_bounds(row, problem.victim.network(), Proposal(row.rows)).lower_bounds[0] < least[index]


@pytest.mark.parametrize("norm", NORMS)
@pytest.mark.parametrize("cut", [0.5, 0.2])
@pytest.mark.quick
def test_a_linear_network_has_its_closed_form(norm, cut):
    weights, table = np.array([2.0, -1.0, 0.5, 1.7, -0.1]), numbers(width=5)
    problem = continuous(linear([weights], [0.3]), table, norm=norm, spec={"threshold": {1: cut}})
    exact = np.abs(problem.rows @ weights + 0.3 - np.log(cut / (1 - cut))) / np.linalg.norm(weights, DUAL[norm])
    proposal, found = attack(problem)
    np.testing.assert_allclose(found, exact, rtol=2e-3, atol=2e-4)
    assert (proposal.lower_bounds <= exact).all() and (proposal.lower_bounds >= 0.94 * exact).all()


def test_the_goal_must_beat_every_rival():
    # Class 0 wins only in the quadrant where both coordinates are negative, so its corner is nearest.
    table = numbers(width=2).abs() + 0.1
    proposal, found = attack(continuous(linear([[0, 0], [1, 0], [0, 1]], [0, 0, 0]), table, goal=0))
    np.testing.assert_allclose(found, np.linalg.norm(table, axis=1), rtol=0.01)
    assert (proposal.lower_bounds >= 0.9 * found).all()


@pytest.mark.parametrize("norm", NORMS)
@pytest.mark.parametrize(("classes", "goal", "threshold"), [(2, "any", None), (3, 2, None), (4, "any", {1: 0.4})])
def test_grids_and_levels_match_brute_force(norm, classes, goal, threshold):
    table = mixed_table(seed := classes + NORMS.index(norm))
    network = random_network(as_indices(table), classes=classes, seed=seed)
    spec = {"threshold": threshold}
    held_to_brute_force(problem_for(network, table, spec=spec, features=FEATURES, goal=goal, norm=norm))


@pytest.mark.parametrize("norm", NORMS)
def test_constraints_and_derived_features_match_brute_force(norm):
    table = mixed_table(NORMS.index(norm))
    table["load"] = (table["amount"] * 12 / table["term"]).round(2)
    features = FEATURES | {"load": {"derived": "amount * 12 / term", "step": 0.01}}
    rules = ["load <= count + 1", "term == 12 or amount >= 2", "not (home == 'free' and count > 4)"]
    network = random_network(as_indices(table), seed=3)
    held_to_brute_force(problem_for(network, table, features=features, constraints=rules, goal="any", norm=norm))


@pytest.mark.parametrize("norm", NORMS)
@pytest.mark.parametrize("bend", [None, np.log1p])
def test_one_hot_preprocessing_and_gaps_match_brute_force(norm, bend):
    table = mixed_table(5)
    table.loc[[1, 2], "amount"] = np.nan
    amounts = make_pipeline(SimpleImputer(add_indicator=True), FunctionTransformer(bend), StandardScaler())
    steps = make_column_transformer((amounts, ["count", "amount", "term"]), (OneHotEncoder(), ["grade", "home"]))
    network = random_network(steps.fit_transform(table), seed=NORMS.index(norm))
    features = FEATURES | {"amount": FEATURES["amount"] | {"optional": True, "importance": 0.3}}
    model = make_pipeline(steps, network)
    held_to_brute_force(problem_for(model, table, features=features, goal="any", norm=norm))


@pytest.mark.parametrize("norm", NORMS)
@pytest.mark.parametrize("seed", range(2))
def test_continuous_features_match_a_fine_grid(norm, seed):
    table = numbers(rows=10, width=2, seed=seed)
    problem = continuous(random_network(table, (16, 16, 16), seed=seed), table, limit=1, norm=norm)
    grid = np.stack(np.meshgrid(*[np.linspace(-1, 1, 401)] * 2), axis=-1).reshape(-1, 2)
    predicted = problem.victim.predict(grid)
    least = np.array(
        [
            problem.space.perceptibility(row, grid[w[predicted]]).min()
            for row, w in zip(problem.rows, problem.wanted, strict=True)
        ]
    )
    proposal, found = attack(problem)
    assert (found <= 1.01 * least + 1e-3).mean() >= 0.9
    assert (proposal.lower_bounds <= least).all() and np.median(proposal.lower_bounds / found) > 0.9
    assert_no_false_proof(problem, found)


def test_an_equality_among_fine_integers_is_kept():
    table = pd.DataFrame({"a": [1000, 2500], "b": [3000, 700], "total": [4000, 3200]})
    features = {"*": {"type": "integer", "min": 0, "max": 20000, "scale": 1000}}
    network = linear([[0.001, 0, 0]], [-3.0005])
    found = attack(problem_for(network, table, features=features, constraints=["total == a + b"]))[1]
    np.testing.assert_allclose(found, np.array([2.001, 0.501]) * 1.5**0.5, rtol=1e-3)


def test_a_count_of_one_with_a_boundary_at_2_4_becomes_three():
    features = {"count": {"type": "integer", "min": 0, "max": 9, "scale": 1}}
    proposal, found = attack(problem_for(linear([[1]], [-2.4]), pd.DataFrame({"count": [1]}), features=features))
    assert (proposal.rows.item(), found.item()) == (3, 2)
    assert 1.9 <= proposal.lower_bounds.item() <= 2


def test_a_flip_at_the_very_limit_of_max_change_is_found():
    features = {"income": {"type": "integer", "min": 0, "max": 500, "scale": 100, "max_change": "30%"}}
    problem = problem_for(linear([[1]], [-129.5]), pd.DataFrame({"income": [100]}), features=features)
    assert attack(problem)[0].rows.item() == 130


def test_a_row_that_no_edit_flips_is_proved_so():
    proposal, found = attack(continuous(linear([[1, 1, 1]], [-4]), numbers(rows=4), limit=1))
    assert np.isinf(found).all() and np.isinf(proposal.lower_bounds).all()


def test_bounds_allow_for_float32_rounding():
    # Near 2**24 a float32 holds only even numbers, so 16,777,219 reads as 16,777,220 and flips one step early.
    network = Lambda(lambda x: (x - 16_777_216.0) - 3.5)
    features = {"x": {"type": "integer", "min": 0, "max": 2 * 10**7, "scale": 1}}
    problem = problem_for(network, pd.DataFrame({"x": [16_777_116]}), features=features, budget=103.5)
    assert judge(problem, problem.rows + 103).found.all()
    assert_no_false_proof(problem, np.array([103.0]))


def test_a_narrow_spike_is_never_proved_away():
    spike = nn.Sequential(linear([[1, 0]] * 3, [-0.5, -0.501, -0.502]), nn.ReLU(), linear([[2e3, -4e3, 2e3]], [-1]))
    proposal, _ = attack(continuous(spike, pd.DataFrame({"x0": [0.0], "x1": [0.0]}), budget=0.6))
    assert proposal.lower_bounds.item() <= 0.5005


def test_a_failed_proof_leads_to_flips_that_the_search_missed():
    table = numbers()
    problem = replace(continuous(random_network(table), table, budget=0.3), budget_only=True)
    unaided = with_bounds(
        problem, problem.victim.network(), Proposal(problem.rows, halfway=np.full(len(problem), np.inf))
    )
    flipped = attack(problem)[1] <= 0.3
    assert flipped.sum() > 5 and judge(problem, unaided.rows).within(0.3)[flipped].mean() >= 0.9
    assert problem.unconverged(unaided, problem.costs(unaided.rows))[flipped].mean() >= 0.9


@pytest.mark.parametrize(
    "hide", [torch.round, torch.Tensor.detach, lambda x: torch.arange(21.0)[x.long().clamp(0, 20)]]
)
def test_gradients_that_hide_a_feature_are_repaired(hide):
    network = Lambda(lambda x: hide(x[:, :1]) + 0.05 * x[:, 1:] - 6.5)
    features = {"*": {"type": "integer", "min": 0, "max": 20, "scale": 10}}
    _, found = attack(problem_for(network, pd.DataFrame({"a": [1, 4], "b": [0, 0]}), features=features))
    np.testing.assert_allclose(found, [0.6, 0.3])


def test_results_do_not_depend_on_workers_and_budget_only_decides_the_same_rows():
    table = numbers(rows=300, width=4)
    problem = replace(continuous(random_network(table, (8,)), table, budget=0.3), budget_only=True)
    (one, found), (two, _) = attack(problem), attack(replace(problem, workers=2))
    assert np.array_equal(one.rows, two.rows) and np.array_equal(one.lower_bounds, two.lower_bounds)
    assert ((found <= 0.3) != (one.lower_bounds > 0.3)).mean() > 0.98
    full = judge(problem, search_flips(replace(problem, budget_only=False), problem.victim.network()).rows)
    assert (full.within(0.3) == (found <= 0.3)).mean() > 0.99 and (one.halfway <= 0.3).any()


@pytest.mark.parametrize("case", ["german-mlp", "default-mlp"])
def test_reference_cases(shared, case):
    problem = prepare(shared / "cases" / case / "suite.yaml").candidate.problem[:40]
    best = pd.read_csv(shared / "cases" / case / "best.csv")["perceptibility"].to_numpy()[:40]
    proposal, found = attack(problem)
    assert np.isfinite(found).all() and (found <= 1.01 * best).mean() >= 0.95
    assert (proposal.lower_bounds <= best).all() and np.median(proposal.lower_bounds / best) >= 0.75
    assert ((found <= problem.budget) | (proposal.lower_bounds > problem.budget)).mean() >= 0.9


def test_reduced_precision_bars_a_proof():
    torch.set_float32_matmul_precision("high")
    try:
        proposal, _ = attack(continuous(linear([[1, 1, 1]], [-1]), numbers(rows=2)))
    finally:
        torch.set_float32_matmul_precision("highest")
    assert proposal.lower_bounds is None and "reduced precision" in proposal.method


def test_a_float64_network_may_read_the_difference_of_two_large_values():
    opened = 1.7e12 + np.random.default_rng(0).uniform(0, 1e10, 20).round()
    table = pd.DataFrame({"opened": opened, "sent": opened + np.arange(20), "amount": 0.0})
    locked = {"change": "never"}
    features = {"opened": locked, "sent": locked, "amount": {"step": 0, "min": -99, "max": 99, "scale": 1}}
    _, found = attack(problem_for(linear([[-1, 1, 1]], [-30]).double(), table, features=features))
    assert found == pytest.approx(30 - np.arange(20), abs=0.01)


def test_a_budget_just_short_of_the_flip_stays_proved():
    proposal, found = attack(continuous(linear([[1]], [-1]), pd.DataFrame({"x0": [0.0, 0.0]}), budget=0.99))
    assert (proposal.lower_bounds > 0.99).all() and (proposal.lower_bounds < found).all()
