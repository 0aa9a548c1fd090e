"""The contract of an attack."""

from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.testing import assert_array_equal
from sklearn.linear_model import LogisticRegression

from riskcheck.problem import Proposal
from riskcheck.problem.judge import judge
from riskcheck.problem.parallel import Attack
from riskcheck.testing.problems import pose

ROWS = 600  # enough for an attack to divide them among workers
FEW_ROWS = 40


def check_attack(attack: Attack) -> None:
    """Runs it against a logistic regression on continuous features, where every row's least flip is known."""
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(ROWS, 3))).add_prefix("x")
    model = LogisticRegression().fit(table, table.sum(axis=1) > 0.5)
    problem = pose(model, table, {"*": {"step": 0, "min": -20, "max": 20, "scale": 1}})
    # Every scale and importance is 1, so a row's least flip costs its distance from the plane |w·x + b| / ‖w‖.
    least = abs(model.decision_function(table)) / np.linalg.norm(model.coef_)

    proposal = attack(problem)
    assert_array_equal(problem.rows, table, "the attack changed `problem.rows`; edit a copy")
    assert isinstance(proposal, Proposal), "expected the attack to return a `Proposal`"
    rows = proposal.rows
    assert rows.shape == table.shape, "expected the proposed rows to have the shape of `problem.rows`"
    assert problem.space.legal(problem.rows, rows).all(), "an edit is illegal; pass it through `space.project`"
    assert judge(problem, rows).found.any(), "no edit flips the model, though many rows lie near its boundary"
    if proposal.lower_bounds is not None:
        assert not any(proposal.lower_bounds > least + 1e-9), "a lower bound lies above the row's least flip"
    assert_array_equal(attack(problem).rows, rows, "the same seed gave other edits; draw from `problem.random()`")
    assert_array_equal(attack(replace(problem, workers=3)).rows, rows, "more workers gave other edits")

    tolerances = {"x0": {"tolerance": "any"}, "x*": {"tolerance": "50%"}}
    problem = pose(model, table[:FEW_ROWS], tolerances, max_fields=2)
    legal = problem.space.legal(problem.rows, attack(problem).rows)
    assert legal.all(), "under tolerances and `max_fields`, an edit is illegal; pass it through `space.project`"
