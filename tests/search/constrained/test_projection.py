"""Trees on formulas of fine grids, where the planes carry the proof, against brute force."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier

from riskcheck.attacks.minimal import minimal
from riskcheck.testing.problems import brute_force
from tests.fixtures.answers import assert_exact
from tests.fixtures.audits import problem_for
from tests.fixtures.threats import restated

FORMULAS = ["a / b", "a + b + c", "a - 2 * c", "(a + c) / b", "c / (0 - b)", "a * c", "max(a, b) - c", "a / b + c"]
CONSTRAINTS = ["a + c <= 25", "a <= 2 * b", "a + b == c + 9", "d <= e + 10", "a * b >= 20 or c < 3"]
LIMITS = [{}, {}, {"change": "increase"}, {"change": "decrease"}, {"max_change": 4}, {"optional": True}, {"max": 12}]


def random_problem(seed):
    random = np.random.default_rng(seed)
    table = pd.DataFrame({"a": random.integers(0, 20, 500), "b": random.integers(1, 16, 500)}, dtype=float)
    table["c"] = random.integers(0, 28, 500) / 2  # half of these lie off a grid of whole numbers
    features = {name: {"step": 1, "importance": random.uniform(0.3, 2)} | random.choice(LIMITS) for name in "abc"}
    features["c"] |= {"type": "number", "step": random.choice([0.5, 1]).item()}
    for name, formula in zip("de", random.choice(FORMULAS, 2, replace=False).tolist(), strict=True):
        table[name] = eval(formula, {"max": np.maximum}, dict(table)) + (random.random(500) < 0.1) / 4  # or stale
        features[name] = {"derived": formula, "step": random.choice([0, 0, 0.25]).item()}
    risk = ((table - table.mean()) / table.std()) @ random.normal(0, [1, 1, 1, 2, 2]) + random.normal(size=500)
    model = LGBMClassifier(n_estimators=12, num_leaves=8, learning_rate=0.3, verbose=-1, n_jobs=1)
    keys = {"features": features, "constraints": random.choice(CONSTRAINTS, random.integers(3)).tolist()}
    if seed % 4 == 3:
        keys |= restated(features, random.choice(["tolerance", "tolerance", "importance"]), random)
    elif seed % 4 == 2:
        keys["norm"] = "inf"
    return problem_for(model.fit(table, 1 * (risk > 0)), table.head(6), table, goal="any", **keys)


@pytest.mark.parametrize("seed", range(16))
def test_the_search_is_exact_and_never_overstates_its_bound(seed):
    problem = random_problem(seed)
    optimum = brute_force(problem)
    assert_exact(replace(problem, effort=4), optimum)
    assert (minimal(replace(problem, effort=0.01)).lower_bounds <= optimum * (1 + 1e-9)).all()
