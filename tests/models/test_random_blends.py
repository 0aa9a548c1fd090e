"""Random votes, stacks and calibrations under random threats, against brute force."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import ExtraTreesClassifier, GradientBoostingClassifier, HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression, RidgeClassifier, SGDClassifier
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.preprocessing import FunctionTransformer, KBinsDiscretizer
from sklearn.svm import LinearSVC

from riskcheck.testing.problems import brute_force
from tests.fixtures.answers import solve
from tests.fixtures.audits import problem_for
from tests.fixtures.blends import RULES, applicants, boost, encoded, forest, light, logit, stack, vote
from tests.fixtures.threats import FORMS, restated

TREES = [
    boost,
    light,
    lambda: encoded(forest()),
    lambda: encoded(ExtraTreesClassifier(3, max_depth=4, random_state=0)),
    lambda: encoded(GradientBoostingClassifier(loss="exponential", n_estimators=5, random_state=0)),
    lambda: HistGradientBoostingClassifier(max_iter=5, max_depth=3, categorical_features="from_dtype"),
]
LINES = [
    logit,
    lambda: logit(FunctionTransformer(np.log1p), C=0.05),
    lambda: logit(KBinsDiscretizer(3, encode="onehot-dense", strategy="uniform")),
    lambda: encoded(SGDClassifier(loss="modified_huber", alpha=0.1, random_state=0)),
]
FINALS = [LogisticRegression, RidgeClassifier, LinearSVC, lambda: SGDClassifier(loss="modified_huber", random_state=0)]
LIMITS = [{}, {}, {"change": "increase"}, {"change": "decrease"}, {"max_change": 2}]


def pick(random, choices):
    return choices[random.integers(len(choices))]


def calibrated(random, model, **options):
    return CalibratedClassifierCV(model, method=pick(random, ["sigmoid", "isotonic"]), cv=2, **options)


def random_blend(random):
    kinds = pick(random, [TREES, LINES, TREES + LINES, TREES + LINES])
    members = [pick(random, kinds)() for _ in range(random.integers(2, 4))]
    if random.random() < 0.3:
        members[0] = pick(random, [calibrated(random, members[0]), vote(members[0], pick(random, kinds)())])
    members.insert(random.integers(len(members)), "drop")
    plain = [forest(), LinearSVC(), LogisticRegression(), GradientBoostingClassifier(n_estimators=4, random_state=0)]
    return pick(
        random,
        [
            calibrated(random, pick(random, kinds)()),
            vote(*members, weights=random.choice([0.1, 1, 3], len(members)).tolist()),
            stack(*members, final_estimator=pick(random, FINALS)()),
            stack(*members, final_estimator=LogisticRegression()),
            calibrated(random, stack(*members, final_estimator=LogisticRegression()), ensemble=False),
            encoded(stack(*plain[random.integers(3) :], passthrough=True, final_estimator=pick(random, FINALS)())),
            encoded(stack(*plain[1:], stack_method="decision_function", final_estimator=LogisticRegression())),
        ],
    )


def random_problem(seed):
    random = np.random.default_rng(seed)
    table, labels = applicants()
    labels = np.array(pick(random, [[0, 1], ["good", "bad"], [5, -1]]))[labels]
    model = random_blend(random)
    if isinstance(model, CalibratedClassifierCV):  # XGBoost takes no other labels
        labels = 1 * (labels == labels[0])
    model.fit(table, labels)
    last = model[-1] if hasattr(model, "steps") else model
    if hasattr(last, "final_estimator_") and random.random() < 0.5:
        final = last.final_estimator_
        final.coef_.flat[0] *= -1
        final.intercept_ = final.intercept_ - np.median(model.decision_function(table))
    spec = {}
    if hasattr(model, "predict_proba") and random.random() < 0.5:
        label, cut = pick(random, model.classes_.tolist()), pick(random, [0.3, 0.4, 0.65])
        spec = pick(random, [{}, {"threshold": {label: cut}}])
        model = model if spec else FixedThresholdClassifier(model, threshold=cut, pos_label=label).fit(table, labels)
    features = RULES | {"housing": {"type": "category", "levels": ["rent", "free", "own"], "importance": 0.3}}
    features |= {name: RULES[name] | pick(random, LIMITS) for name in ("count", "amount")}
    keys = {"features": features, "norm": pick(random, [1, 2, "inf"])}
    if random.random() < 0.6:
        keys |= restated(features, pick(random, FORMS), random)
    keys["constraints"] = pick(random, [[], [], ["count <= amount + 4"]])
    return problem_for(model, table.head(8), table, spec, goal="any", **keys)


@pytest.mark.parametrize("seed", range(3, 14))
def test_the_bound_holds_and_the_flip_is_found(seed):
    problem = random_problem(seed)
    least = brute_force(problem)
    edits, proposal = solve(problem)
    assert proposal.lower_bounds is not None, proposal.method
    assert (proposal.lower_bounds <= least * (1 + 1e-9)).all()
    np.testing.assert_allclose(edits.perceptibility, least, rtol=0.02)
    assert (solve(replace(problem, effort=1e-3))[1].lower_bounds <= least * (1 + 1e-9)).all()
