"""Models that differ from a careless reading only where parity's sample does not look."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from category_encoders import HashingEncoder
from scipy.sparse import csr_matrix
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from xgboost import XGBClassifier

from riskcheck import AuditError
from riskcheck.attacks.minimal import minimal
from riskcheck.models import Opaque
from riskcheck.models.conditions import ways_to_flip
from riskcheck.models.decision import Decision
from riskcheck.models.lifted import lifted
from riskcheck.problem.judge import judge
from tests.fixtures.audits import audited, problem_for

RANDOM = np.random.default_rng(0)
SIZE = 6000
TABLE = pd.DataFrame({"x": RANDOM.integers(0, 50, SIZE), "income": RANDOM.normal(50, 15, SIZE)})
LABELS = 1 * (TABLE["x"] + TABLE["income"] + RANDOM.normal(0, 5, SIZE) > 90)
LOCKED = {"income": {"change": "never"}}


def proves(model, table, **keys):
    return minimal(problem_for(model, table, effort=0.05, data={"max_rows": 2}, **keys)).lower_bounds is not None


@pytest.mark.parametrize("term", ["x.eq(300)", "x.between(299.5, 300.5)", "np.select([x == 300], [1.0], 0.0)"])
def test_a_formula_term_is_never_taken_for_a_straight_line(term):
    trained = pd.DataFrame({"x": np.r_[RANDOM.integers(0, 1000, 600), [300] * 100]})
    trained["y"] = 1 * (RANDOM.random(700) < np.where(trained["x"] == 300, 0.9, 0.1))
    model = smf.logit(f"y ~ x + {term}", trained).fit(disp=0)
    table = pd.DataFrame({"x": [0, 290, 1000]})
    problem = problem_for(model, table, features={"x": {"type": "integer", "scale": 1000}})
    proposal = minimal(problem)
    assert judge(problem, proposal.rows).perceptibility == pytest.approx([0.3, 0.01, 0.7])
    assert proposal.lower_bounds == pytest.approx([0.3, 0.01, 0.7], rel=1e-4)


def shifted_after_the_test(frame):
    table = np.array(frame, dtype=float)
    is_sentinel = table[:, 1] == 4321
    table[:, 1] -= 7
    return np.c_[table[:, 0], np.where(is_sentinel, 0, table[:, 1])]


def overflowing(frame):
    return frame.assign(debt=np.log(np.exp(frame.debt / 7.04).replace(np.inf, 1)))


def truncated_by_its_array(frame):
    table = np.array(frame)
    table[:, 1] = np.where(table[:, 1] == 4321, 0.9, table[:, 1])
    return np.c_[frame, table[:, 0] / (table[:, 1] + 1)]


def read_behind(function):
    """Trees behind the function, and rows with every legal debt."""
    random = np.random.default_rng(0)
    table = pd.DataFrame({"income": random.integers(1, 2000, 400), "debt": random.integers(0, 4300, 400)})
    model = make_pipeline(FunctionTransformer(function), XGBClassifier(n_estimators=5, n_jobs=1))
    model.fit(table, 1 * (table["debt"] + random.normal(0, 500, 400) > 2500))
    victim = problem_for(model, table, features={"debt": {"max": 5000}}).victim
    return victim, np.c_[np.full(5001, 500.0), np.arange(5001)]


@pytest.mark.filterwarnings("ignore:overflow")
@pytest.mark.parametrize("function", [shifted_after_the_test, overflowing])
def test_a_rare_value_that_a_step_replaces_is_read(function):
    victim, rows = read_behind(function)
    twin = victim.lifted()
    structure = twin.structure()
    read = structure.link.probabilities(structure.sums(twin.model.lift(rows)))
    np.testing.assert_allclose(read, victim.scores(rows), atol=1e-6)


def test_a_step_is_held_to_its_formulas_at_the_values_that_it_replaces():
    with pytest.raises(Opaque, match="other values on real rows"):
        read_behind(truncated_by_its_array)[0].lifted()


def test_a_stored_zero_is_no_gap_to_xgboost():
    def stored(frame):
        values = frame.to_numpy().ravel()
        return csr_matrix((values, np.zeros(len(values), int), np.arange(len(values) + 1)), (len(values), 2))

    columns = make_column_transformer(
        (FunctionTransformer(stored), ["income"]), remainder="passthrough", sparse_threshold=1
    )
    model = make_pipeline(columns, XGBClassifier(n_estimators=5, n_jobs=1)).fit(TABLE, LABELS)
    assert proves(model, TABLE, features=LOCKED)
    assert not proves(model, TABLE.assign(income=TABLE["income"].mask(TABLE.index == 4321, 0)), features=LOCKED)


def test_a_statistic_of_the_batch_is_noticed_in_a_rare_gap():
    table = TABLE.assign(income=TABLE["income"].mask(TABLE.index == 4321))
    filling = FunctionTransformer(lambda frame: frame.fillna(frame.median()).fillna(0))
    columns = make_column_transformer((filling, ["income"]), remainder="passthrough")
    assert not proves(make_pipeline(columns, LogisticRegression()).fit(table, LABELS), table, features=LOCKED)


def test_a_locked_column_may_share_its_hashes():
    table = TABLE[:1200].assign(shop=np.arange(1200).astype(str), kind=np.resize(["p", "q"], 1200))
    hashing = HashingEncoder(cols=["shop", "kind"], n_components=1024, max_process=1)
    model = make_pipeline(hashing, LogisticRegression()).fit(table, LABELS[:1200])
    victim = problem_for(model, table, features={"shop": {"type": "category", "change": "never"}}).victim
    with pytest.raises(Opaque, match="HashingEncoder"):
        lifted(victim.model, victim.space, victim.audit)


@pytest.mark.parametrize("faults", [1, 10**9])
def test_a_fault_is_not_taken_for_the_refusal_of_a_blank(faults):
    reference = TABLE[:200].assign(income=TABLE["income"].mask(TABLE.index % 10 == 0))
    left = []

    def approves(frame):
        if not left and len(frame) == 60 and frame["income"].isna().all():
            left.append(faults)
        if left and left[0]:
            left[0] -= 1
            raise ValueError("the scorer has broken")
        return 1 * frame["income"].isna()

    if faults == 1:
        assert audited(approves, TABLE[:60], reference, effort=0.25).verdict == "inconclusive"
    else:
        with pytest.raises(AuditError, match="has broken"):
            audited(approves, TABLE[:60], reference, effort=0.25)


def sure_booster(table, labels):
    return XGBClassifier(n_estimators=30, learning_rate=1, min_child_weight=0, reg_lambda=0.01).fit(table, labels)


@pytest.mark.parametrize(
    ("fit", "classes"),
    [(sure_booster, 2), (sure_booster, 3), (LogisticRegression(max_iter=1000).fit, 2)],
    ids=["XGBoost", "XGBoost's softmax", "linear"],
)
def test_a_float32_probability_near_1_may_round_across_the_cut_off(fit, classes):
    table = ((TABLE - TABLE.mean()) / TABLE.std()).astype(np.float32)
    model = fit(table, np.digitize(table.sum(axis=1), [0, -1][: classes - 1]))
    victim = problem_for(model, table).victim
    structure = victim.structure()
    sums, scores = structure.sums(victim.audit), victim.scores(victim.audit)
    wanted = np.arange(classes) == 0
    near_one = np.unique(scores[(scores[:, 0] > 0.9999) & (scores[:, 0] < 1 - 5e-8), 0])
    assert len(near_one) > 10
    for cut in near_one[-30:]:
        (way,) = ways_to_flip(structure.link, Decision(0, cut, inclusive=True), wanted)
        assert (sums[scores[:, 0] >= cut] @ way.weights.T >= way.needed).all()
