"""Explainable boosting machines, statsmodels and custom objectives, held to brute force on the native model."""

import lightgbm
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
import xgboost
from interpret.glassbox import ExplainableBoostingClassifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from riskcheck import InputError
from riskcheck.attacks.minimal import minimal
from riskcheck.models import Opaque
from riskcheck.problem.judge import judge
from riskcheck.testing.problems import brute_force
from tests.fixtures.audits import problem_for
from tests.fixtures.releases import has

RANDOM = np.random.default_rng(0)
SIZE = 600
TABLE = pd.DataFrame(
    {
        "debt": RANDOM.integers(1, 16, SIZE) / 2,
        "years": RANDOM.integers(0, 14, SIZE),
        "owner": RANDOM.integers(0, 2, SIZE),
        "purpose": RANDOM.choice(["car", "debt", "years"], SIZE),  # levels that read like the other columns
    }
)
NUMBERS = TABLE.drop(columns="purpose")
GAPS = TABLE.assign(debt=TABLE["debt"].mask(RANDOM.random(SIZE) < 0.1))
MERIT = (
    TABLE["years"] / 4
    - TABLE["debt"] / 2
    + TABLE["owner"] * (TABLE["purpose"] == "car")
    + RANDOM.logistic(size=SIZE) / 2
)
LABELS = 1 * (MERIT > 0)
LABELLED = TABLE.assign(y=LABELS)
FEATURES = {"debt": {"step": 0.5}, "owner": {"importance": 0.2}}
LOGITS = {"spec": {"output": "logits"}}


def machine(**keys):
    return ExplainableBoostingClassifier(**{"interactions": 3} | keys, outer_bags=1, max_rounds=60, n_jobs=1)


def log_loss(truth, raw):
    chance = 1 / (1 + np.exp(-raw))
    return chance - truth, chance * (1 - chance)


def encoded(last):
    return make_pipeline(make_column_transformer((OneHotEncoder(), ["purpose"]), remainder=StandardScaler()), last)


def glm(link):
    return sm.GLM(LABELS, sm.add_constant(NUMBERS), family=sm.families.Binomial(link)).fit()


def booster(**parameters):
    custom = None if parameters else lambda raw, _: log_loss(LABELS.to_numpy(), raw)
    return xgboost.train({"max_depth": 3, "nthread": 1} | parameters, xgboost.DMatrix(NUMBERS, LABELS), 10, obj=custom)


def custom_lightgbm():
    return lightgbm.LGBMClassifier(n_estimators=10, objective=log_loss, verbose=-1, n_jobs=1)


WIDE_OWNER = {"features": FEATURES | {"owner": {"type": "integer", "min": -1, "max": 3, "importance": 0.2}}}
OPTIONAL = {"features": FEATURES | {"debt": {"step": 0.5, "optional": True, "importance": 0.3}}}
KINDS = {
    "EBM with pairs": (lambda: machine().fit(TABLE, LABELS), TABLE, {}),
    "EBM with coarse pairs and gaps": (lambda: machine(max_interaction_bins=5).fit(GAPS, LABELS), GAPS, OPTIONAL),
    "EBM on an array": (lambda: machine().fit(NUMBERS.to_numpy(), LABELS), NUMBERS, {}),
    "EBM beyond its levels": (lambda: machine().fit(TABLE, LABELS), TABLE, WIDE_OWNER),
    "EBM in a pipeline": (lambda: encoded(machine()).fit(TABLE, LABELS), TABLE, WIDE_OWNER),
    "EBM of three classes": (lambda: machine(interactions=0).fit(TABLE, np.digitize(MERIT, [-1, 1])), TABLE, {}),
    "logit": (lambda: sm.Logit(LABELS, sm.add_constant(NUMBERS)).fit(disp=0), NUMBERS, {}),
    "logit on an array": (
        lambda: sm.Logit(LABELS, sm.add_constant(NUMBERS.to_numpy(), False)).fit(disp=0),
        NUMBERS,
        {},
    ),
    "probit at a cut-off": (lambda: sm.Probit(LABELS, NUMBERS).fit(disp=0), NUMBERS, {"spec": {"threshold": {1: 0.7}}}),
    "GLM": (lambda: glm(sm.families.links.CLogLog()), NUMBERS, {}),
    "a formula": (lambda: smf.logit("y ~ np.log(debt) + years + C(owner) + purpose", LABELLED).fit(disp=0), TABLE, {}),
    "a formula with a peak": (
        lambda: smf.probit("y ~ I((years - 9) ** 2) + debt + owner", LABELLED).fit(disp=0),
        TABLE,
        {},
    ),
    "LightGBM, custom": (lambda: custom_lightgbm().fit(NUMBERS, LABELS), NUMBERS, LOGITS),
    "LightGBM's booster, custom": (lambda: custom_lightgbm().fit(NUMBERS, LABELS).booster_, NUMBERS, LOGITS),
    "LightGBM in a pipeline, custom": (lambda: encoded(custom_lightgbm()).fit(TABLE, LABELS), TABLE, LOGITS),
    "XGBoost's booster, custom": (booster, NUMBERS, LOGITS),
    "XGBoost's booster of margins": (lambda: booster(objective="binary:logitraw"), NUMBERS, {}),
    "XGBoost at a temperature": (
        lambda: CalibratedClassifierCV(
            xgboost.XGBClassifier(n_estimators=10), method="temperature", ensemble=False
        ).fit(NUMBERS, LABELS),
        NUMBERS,
        {},
    ),
}
if not has("scikit-learn", "1.8"):
    del KINDS["XGBoost at a temperature"]


@pytest.mark.parametrize("kind", KINDS)
def test_the_answers_are_those_of_brute_force(kind):
    fit, table, keys = KINDS[kind]
    problem = problem_for(fit(), table, **{"features": FEATURES, "data": {"max_rows": 8}} | keys)
    problem.victim.structure()
    proposal = minimal(problem)
    least = brute_force(problem)
    np.testing.assert_allclose(judge(problem, proposal.rows).perceptibility, least, rtol=1e-6)
    np.testing.assert_allclose(proposal.lower_bounds, least, rtol=1e-4)


def test_statsmodels_gives_its_own_probabilities():
    model = glm(sm.families.links.Probit())
    victim = problem_for(model, NUMBERS[["years", "owner", "debt"]]).victim
    np.testing.assert_allclose(victim.scores(victim.audit)[:, 1], model.predict(sm.add_constant(NUMBERS)))


def test_a_gap_that_a_formula_drops_is_named():
    victim = problem_for(smf.logit("y ~ debt + years", LABELLED).fit(disp=0), TABLE, **OPTIONAL).victim
    with pytest.raises(Opaque, match="no value for a gap"):
        victim.structure()


def test_an_interaction_in_a_formula_is_named():
    victim = problem_for(smf.logit("y ~ debt * years", LABELLED).fit(disp=0), TABLE).victim
    with pytest.raises(Opaque, match="`debt:years` mixes"):
        victim.structure()


@pytest.mark.parametrize(
    ("make", "table", "way_out"),
    [
        (booster, NUMBERS, "`output: logits`"),
        (lambda: custom_lightgbm().fit(NUMBERS, LABELS), NUMBERS, "`output: logits`"),
        (lambda: lambda frame: np.full((2, len(frame), 2), 0.5), NUMBERS, "several outputs"),
        (lambda: lambda frame: frame.to_numpy(float).sum(axis=1), TABLE, "words in `purpose`.*`preprocess`"),
    ],
)
def test_a_refused_model_is_told_the_way_out(make, table, way_out):
    with pytest.raises(InputError, match=way_out):
        problem_for(make(), table)


def test_a_refused_file_is_told_the_way_out(tmp_path):
    booster().dump_model(tmp_path / "dump.txt")
    booster().dump_model(tmp_path / "dump.json", dump_format="json")
    (tmp_path / "old.model").write_bytes(b"binf" + bytes(136) + b"binary:logistic" + bytes(8) + b"gbtree")
    (tmp_path / "net.keras").write_bytes(b"PK")
    for name, way_out in {
        "dump.txt": "save_model",
        "dump.json": "save_model",
        "old.model": "old binary",
        "net.keras": "ONNX",
    }.items():
        with pytest.raises(InputError, match=way_out):
            problem_for(tmp_path / name, NUMBERS)
