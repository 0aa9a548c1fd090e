"""Calibrated folds, soft votes and stacks, from an unmodified object to an answer that is held to brute force."""

from functools import cache

import numpy as np
import pytest
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import FunctionTransformer
from sklearn.svm import LinearSVC

from riskcheck.attacks.minimal import minimal
from riskcheck.models import Opaque
from riskcheck.problem.judge import judge
from riskcheck.testing.problems import brute_force
from tests.fixtures.audits import problem_for
from tests.fixtures.blends import RULES, applicants, boost, encoded, forest, light, logit, stack, vote


def reversed_stack():
    """A stack whose final step counts one member against the others."""
    model = stack(boost(), light(), logit()).fit(*applicants())
    model.final_estimator_.coef_[:] = [4, -2, 3]
    model.final_estimator_.intercept_[:] = -2.5
    return model


EXACT = {
    "calibrated booster": CalibratedClassifierCV(boost()),
    "isotonic lightgbm": CalibratedClassifierCV(light(), method="isotonic", cv=3),
    "calibrated forest behind steps": encoded(CalibratedClassifierCV(forest(), cv=3)),
    "calibrated linear pipeline": CalibratedClassifierCV(encoded(LinearSVC())),
    "isotonic linear": encoded(CalibratedClassifierCV(LogisticRegression(), method="isotonic")),
    "vote of trees": vote(boost(), "drop", light(), encoded(forest()), weights=[2, 5, 1, 0.5]),
    "vote of lines": vote(logit(), logit(FunctionTransformer(np.log1p), C=0.05)),
    "vote of trees and a line": vote(boost(), logit()),
    "vote of calibrations": vote(
        CalibratedClassifierCV(boost(), cv=2), CalibratedClassifierCV(logit(), ensemble=False)
    ),
    "calibrated vote": CalibratedClassifierCV(vote(boost(), light()), ensemble=False, cv=2),
    "stack": stack(boost(), "drop", encoded(LinearSVC()), light()),
    "stack with passthrough": encoded(stack(forest(), LogisticRegression(), passthrough=True)),
    "stack of raw scores under a ridge": encoded(
        stack(
            GradientBoostingClassifier(n_estimators=6, random_state=0),
            LinearSVC(),
            stack_method="decision_function",
            final_estimator=RidgeClassifier(),
        )
    ),
    "stack with its own cut-off": FixedThresholdClassifier(
        stack(boost(), light(), final_estimator=LogisticRegression()), threshold=0.3
    ),
}
SOLVERS = ["calibrated booster", "calibrated linear pipeline", "vote of trees and a line"]
SEARCHED = {
    "of 3 classes": (CalibratedClassifierCV(boost(), cv=2), 3),
    "KNeighborsClassifier is not among": (vote(boost(), encoded(KNeighborsClassifier())), 2),
    "is not a plain linear model": (stack(boost(), light(), final_estimator=forest()), 2),
    "not their scores": (stack(boost(), light(), stack_method="predict"), 2),
    "a whole VotingClassifier": (CalibratedClassifierCV(vote(boost(), light()), cv=2), 2),
}


@cache
def fitted(kind):
    return EXACT[kind].fit(*applicants())


def pose(model, rows=12, features=RULES, **keys):
    table, _ = applicants()
    return problem_for(model, table.head(rows), table, goal="any", features=features, **keys)


def assert_exact(problem, within=1e-6):
    proposal = minimal(problem)
    least = brute_force(problem)
    assert np.isfinite(least).any()
    assert proposal.lower_bounds is not None, proposal.method
    assert (proposal.lower_bounds <= least * (1 + 1e-9)).all()
    np.testing.assert_allclose(judge(problem, proposal.rows).perceptibility, least, rtol=within)
    np.testing.assert_allclose(proposal.lower_bounds, least, rtol=max(within, 1e-3))


@pytest.mark.parametrize("kind", EXACT)
def test_exact_and_proved(kind):
    assert_exact(pose(fitted(kind)))


def test_a_member_may_count_against_the_others():
    assert_exact(pose(reversed_stack()))


@pytest.mark.parametrize(
    "keys",
    [{"norm": 1}, {"norm": "inf"}, {"spec": {"threshold": {1: 0.2}}}, {"constraints": ["count <= amount + 4"]}],
    ids=["L1", "Linf", "cut-off", "constraint"],
)
@pytest.mark.parametrize("kind", SOLVERS)
def test_exact_under_other_threats(kind, keys):
    assert_exact(pose(fitted(kind), **keys))


@pytest.mark.parametrize("kind", ["calibrated linear pipeline", "vote of trees and a line"])
def test_a_fine_grid_is_bracketed_closely(kind):
    fine = RULES | {"amount": {"type": "number", "min": 0, "max": 5, "step": 0.00625}, "late": {"change": "never"}}
    assert_exact(pose(fitted(kind), rows=6, features=fine), within=0.15)


@pytest.mark.parametrize("reason", SEARCHED)
def test_searched_with_a_reason(reason):
    model, classes = SEARCHED[reason]
    with pytest.raises(Opaque, match=reason):
        pose(model.fit(*applicants(classes))).victim.structure()
