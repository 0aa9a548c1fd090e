"""Bands and gains, held to brute force in every search."""

from dataclasses import replace

import numpy as np
import pytest
import torch
import xgboost as xgb
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import GradientBoostingRegressor, RandomForestClassifier, RandomForestRegressor, VotingClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression, PoissonRegressor
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.tree import DecisionTreeRegressor

from riskcheck.attacks.minimal import minimal
from riskcheck.plugins import load_plugin
from riskcheck.problem.judge import judge
from riskcheck.problem.parallel import executor
from riskcheck.testing.problems import brute_force
from tests.fixtures import mixed
from tests.fixtures.answers import assert_exact, assert_matches_brute_force, solve
from tests.fixtures.audits import problem_for
from tests.fixtures.scores import FORMS, NUMBERS, pose, prices

TABLE, PRICES = prices()
X = TABLE[NUMBERS]
GRID = X.assign(amount=X["amount"].round())
TREES = xgb.XGBRegressor(n_estimators=15, max_depth=3, objective="reg:gamma", n_jobs=1).fit(X, PRICES)
LINEAR = make_pipeline(StandardScaler(), PoissonRegressor()).fit(X, PRICES)
THREATS = {
    "tolerances": {"count": {"tolerance": 2}, "amount": {"tolerance": "30%"}, "branch": {"tolerance": 10}},
    "costs": {"count": {"cost": {"per_unit": 1, "fixed": 2}}, "amount": {"cost": 3}, "branch": {"cost": 4}},
}


def points(rows):
    return 600 + 10 * rows["count"] - 20 * rows["amount"].round()


def scorecard():
    model = LinearRegression().fit(GRID, points(GRID))
    model.coef_, model.intercept_ = np.array([10.0, -20.0, 0.0]), 600.0
    return model


def network(outputs=1, scale=400.0, shift=500.0):
    torch.manual_seed(0)
    layers = torch.nn.Sequential(torch.nn.Linear(3, 12), torch.nn.ReLU(), torch.nn.Linear(12, outputs))
    with torch.no_grad():
        layers[0].weight[:, 2] /= 10
        layers[2].weight *= scale
        layers[2].bias += shift
    return layers


def by_hand(problem, model, is_flip):
    """Brute force that shares no code with the goals. `is_flip` takes a row's own score, and those of its edits."""
    space = problem.space
    edits = np.stack(np.meshgrid(*(feature.grid(100) for feature in space.features)), axis=-1).reshape(-1, 3)
    scores = model.predict(space.decode(edits))
    owns = model.predict(space.decode(problem.rows))
    return [
        space.perceptibility(row, edits[is_flip(own, scores)]).min(initial=np.inf)
        for row, own in zip(problem.rows, owns, strict=True)
    ]


def assert_sound(problem, exact_share):
    edits, proposal = solve(problem)
    least = brute_force(problem)
    assert np.isfinite(least).any()
    assert proposal.lower_bounds is not None, proposal.method
    assert (proposal.lower_bounds <= least * (1 + 1e-9)).all()
    assert np.mean(proposal.lower_bounds >= 0.6 * least) >= 0.5
    assert np.isclose(edits.perceptibility, least, rtol=1e-6).mean() >= exact_share


@settings(max_examples=40)
@given(
    st.integers(0, 999),
    st.sampled_from([GradientBoostingRegressor, LinearRegression]),
    st.sampled_from(list(FORMS)),
    st.sampled_from([1, 2, "inf"]),
    st.sampled_from([[], ["count + amount <= 7"]]),
)
def test_random_models_match_brute_force(seed, kind, form, norm, constraints):
    random = np.random.default_rng(seed)
    labels = X @ random.normal(size=3) / 4 + np.sin(X @ random.normal(size=3)) + random.normal(0, 3)
    model = kind() if kind is LinearRegression else kind(n_estimators=8, learning_rate=0.5, random_state=0)
    spec, threat = FORMS[form]
    if spec:  # midway between two scores, a `top` share is often within rounding of a third
        low, high = np.quantile(model.fit(X, labels).predict(X[:12]), [0.35, 0.6]) + random.uniform([-0.1, 0], [0, 0.1])
        spec = {"bands": ["low", low, "middle", high, "high"]}
    problem = pose(model.fit(X, labels), X, (spec, threat), rows=12, norm=norm, constraints=constraints)
    edits, proposal = solve(problem)
    least = brute_force(problem)
    np.testing.assert_allclose(edits.perceptibility, least, rtol=1e-6)
    np.testing.assert_allclose(proposal.lower_bounds, least, rtol=1e-4)


@pytest.mark.parametrize("form", ["middle band", "any band", "a fall"])
@pytest.mark.parametrize("threat", THREATS)
@pytest.mark.parametrize("model", [TREES, LINEAR], ids=["trees", "linear"])
def test_tolerances_costs_and_a_limit_on_fields(model, threat, form):
    spec, goal = FORMS[form]
    features = {name: mixed.RULES.get(name, {}) | rule for name, rule in THREATS[threat].items()}
    del features["branch"]["importance"]
    problem = pose(model, X, (spec, goal | {"max_fields": 2}), features=features)
    assert_exact(problem, brute_force(problem))


@pytest.mark.parametrize("form", ["middle band", "a rise"])
@pytest.mark.parametrize("model", [GradientBoostingRegressor(n_estimators=10), LinearRegression()])
def test_a_derived_feature(model, form):
    table = X.assign(share=X["amount"] / (X["count"] + 1))
    features = {name: mixed.RULES[name] for name in NUMBERS} | {"share": {"derived": "amount / (count + 1)"}}
    assert_sound(pose(model.fit(table, PRICES), table, form, features=features), 1)


@pytest.mark.parametrize(
    ("threat", "is_flip"),
    [
        ({"goal": "refer"}, lambda own, new: (new >= 600) & (new < 610)),
        ({"goal": "approve"}, lambda own, new: new >= 610),
        ({"goal": "decline"}, lambda own, new: new < 600),
        ({"goal": "higher"}, lambda own, new: new >= (600 if own < 600 else 610)),
        ({"goal": "lower"}, lambda own, new: new < (600 if own < 610 else 610)),
        ({"goal": "higher", "gain": 20}, lambda own, new: new >= own + 20),
        ({"goal": "lower", "gain": 20}, lambda own, new: new <= own - 20),
        ({"goal": "lower", "gain": "5%"}, lambda own, new: 100 * new <= 95 * own),
    ],
)
@pytest.mark.parametrize(
    "model",
    [
        scorecard(),
        DecisionTreeRegressor().fit(GRID, points(GRID)),
        RandomForestRegressor(3, bootstrap=False).fit(GRID, points(GRID)),
    ],
    ids=["linear", "tree", "forest"],
)
def test_whole_points_that_land_on_the_cut_off(model, threat, is_flip):
    spec = {} if "gain" in threat else {"bands": ["decline", 600, "refer", 610, "approve"]}
    features = {"count": {"min": 0, "max": 6}, "amount": {"type": "integer"}, "branch": {"values": [10, 20, 30]}}
    problem = pose(model, GRID, (spec, threat), rows=40, features=features)
    edits, proposal = solve(problem)
    least = by_hand(problem, model, is_flip)
    np.testing.assert_allclose(edits.perceptibility, least, rtol=1e-9)
    np.testing.assert_allclose(proposal.lower_bounds, least, rtol=1e-7)


@pytest.mark.parametrize("norm", [1, 2, "inf"])
def test_a_continuous_price_falls_by_its_closed_form(norm):
    model = LinearRegression().fit(X, PRICES)
    features = {"*": {"type": "number", "step": 0, "min": -1e3, "max": 1e3, "scale": 1}}
    problem = problem_for(model, X[:20], X, features=features, goal="lower", norm=norm, threat={"gain": "5%"})
    least = 0.05 * model.predict(X[:20]) / np.linalg.norm(model.coef_, {1: np.inf, 2: 2, "inf": 1}[norm])
    edits, proposal = solve(problem)
    np.testing.assert_allclose([edits.perceptibility, proposal.lower_bounds], [least, least], rtol=1e-5)


def forest():
    return RandomForestClassifier(5, max_depth=4, random_state=0)


def logit():
    return make_pipeline(StandardScaler(), LogisticRegression(C=0.02))


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    ("model", "classes", "score"),
    [(logit(), 2, 0), (xgb.XGBClassifier(n_estimators=8, max_depth=3, n_jobs=1), 2, 1), (forest(), 3, 1)],
    ids=["linear", "boosted", "three shares"],
)
def test_a_class_probability_is_exact(model, classes, score, form):
    assert_matches_brute_force(pose(model.fit(X, mixed.loans(classes=classes)[1]), X, form, {"score": score}, rows=30))


@pytest.mark.parametrize("form", ["middle band", "any band", "a fall"])
@pytest.mark.parametrize(
    ("model", "classes"),
    [
        (logit(), 3),
        (xgb.XGBClassifier(n_estimators=5, max_depth=3, n_jobs=1), 3),
        (CalibratedClassifierCV(forest(), cv=2), 2),
        (VotingClassifier([("trees", forest()), ("linear", logit())], voting="soft"), 2),
    ],
    ids=["linear softmax", "boosted softmax", "folds", "vote"],
)
def test_a_probability_of_several_sums_is_bounded(model, classes, form):
    assert_sound(pose(model.fit(X, mixed.loans(classes=classes)[1]), X, form, {"score": 0}, rows=8), 1)


@pytest.mark.parametrize("form", FORMS)
def test_a_networks_bounds_lie_below_brute_force(form):
    features = {
        "count": mixed.RULES["count"],
        "amount": mixed.RULES["amount"],
        "branch": {"type": "integer", "step": 10},
    }
    assert_sound(pose(network(), X, form, features=features), 0.8)


@pytest.mark.parametrize("form", ["middle band", "a rise"])
@pytest.mark.parametrize("outputs", [1, 3])
def test_a_networks_probability_is_bounded(outputs, form):
    features = {
        "count": mixed.RULES["count"],
        "amount": mixed.RULES["amount"],
        "branch": {"type": "integer", "step": 10},
    }
    assert_sound(pose(network(outputs, 2, 0), X, form, {"score": 1, "output": "logits"}, features=features), 0.8)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_perceptron_on_a_scaled_target_is_bounded():
    mlp = make_pipeline(StandardScaler(), MLPRegressor(hidden_layer_sizes=[8], max_iter=60, random_state=0))
    assert_sound(pose(TransformedTargetRegressor(mlp, transformer=StandardScaler()).fit(X, PRICES), X, "a fall"), 0.8)


def test_a_network_that_ends_in_a_curve_is_searched_and_bounded():
    features = {"branch": {"type": "integer", "step": 10}, "*": {"step": 1}}
    problem = pose(torch.nn.Sequential(network(1, 2, 0), torch.nn.Softplus()), GRID, "a fall", features=features)
    edits, proposal = solve(problem)
    least = brute_force(problem)
    assert (proposal.lower_bounds <= least).all() and np.median(proposal.lower_bounds / least) > 0.9
    np.testing.assert_allclose(edits.perceptibility, least, rtol=1e-6)


def test_a_skorch_regressor_is_bounded():
    net = pytest.importorskip("skorch").NeuralNetRegressor(network()).initialize()
    features = {"branch": {"type": "integer", "step": 10}, "*": {"step": 1}}
    assert_sound(pose(net, GRID, "higher band", features=features), 0.8)


@pytest.mark.parametrize("last", [LinearRegression(), GradientBoostingRegressor(n_estimators=10)])
def test_a_ratio_that_the_pipeline_computes(last):
    ratio = FunctionTransformer(lambda rows: rows.assign(share=rows["amount"] / (rows["count"] + 1)))
    assert_sound(pose(make_pipeline(ratio, last).fit(X, PRICES), X, "a fall"), 1)


def test_a_gain_is_the_same_on_a_dask_cluster():
    distributed = pytest.importorskip("distributed")
    problem = pose(TREES, X, "a fall")
    with (
        distributed.LocalCluster(
            n_workers=1, processes=False, protocol="tcp", host="127.0.0.1", dashboard_address=None
        ) as cluster,
        executor(cluster.scheduler_address) as execute,
    ):
        assert (execute(minimal, problem, lambda _: None).rows == minimal(problem).rows).all()


@pytest.mark.parametrize("form", FORMS)
def test_a_black_box_finds_the_least_flips(form):
    problem = pose(lambda rows: TREES.predict(rows), X, form)
    np.testing.assert_allclose(solve(problem)[0].perceptibility, brute_force(problem), rtol=1e-6)


@pytest.mark.parametrize("form", ["higher band", "a fall"])
@pytest.mark.parametrize("model", [LINEAR, TREES], ids=["own gradients", "surrogate"])
def test_the_published_attacks_come_near_the_least_flip(model, form):
    problem = pose(model, X, form, rows=20, features={"*": {"type": "number", "step": 0.01}})
    least = solve(problem)[0].perceptibility
    for name in ("cw", "deepfool", "lowprofool"):
        found = judge(problem, load_plugin("attacks", name).function(problem).rows).perceptibility
        assert np.isfinite(found[least < np.inf]).mean() >= 0.8, name
        assert model is TREES or np.median(found[least < np.inf] / least[least < np.inf]) < 1.1, name
    for name in ("fgsm", "jsma", "noise"):
        assert judge(problem, load_plugin("attacks", name).function(replace(problem, budget=0.5)).rows).found.any()
