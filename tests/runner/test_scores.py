"""Whole audits of scores, from the suite's text to what a reader is told."""

from pathlib import Path

import mlflow.pyfunc
import numpy as np
import pandas as pd
import pytest
import xgboost as xgb
from sklearn.metrics import mean_absolute_error, roc_auc_score

import riskcheck
from riskcheck.cli import main
from riskcheck.errors import InputError
from riskcheck.models.bands import cut_below_top
from riskcheck.runner.inputs import prepare
from riskcheck.suite import load_suite
from tests.fixtures import mixed
from tests.fixtures.audits import audited, problem_for
from tests.fixtures.scores import NUMBERS, prices

TABLE, PRICES = prices(2000)
X = TABLE[NUMBERS].assign(amount=TABLE["amount"] + np.random.default_rng(0).integers(0, 25, len(TABLE)) / 100)
PRICE = xgb.XGBRegressor(n_estimators=20, max_depth=3, objective="reg:gamma", base_score=PRICES.mean(), n_jobs=1).fit(
    X, PRICES
)
RISK = xgb.XGBClassifier(n_estimators=20, max_depth=3, n_jobs=1).fit(X, PRICES > 500)
SUITE = """name: quotes
model:
  uri: price.ubj
  bands: [cheap, 450, fair, top 25%, dear]
data: {reference: table.parquet, audit: audit.parquet, label: price, max_rows: 150}
threat:
  goal: lower
features:
  amount: {tolerance: 1}
  "*": {change: never}
gates: [flip_rate <= 0.1, mae <= 100]
"""
GAIN = SUITE.replace("  bands: [cheap, 450, fair, top 25%, dear]\n", "").replace("lower", "lower\n  gain: 5%")


def written(text):
    PRICE.save_model("price.ubj")
    RISK.save_model("risk.ubj")
    table = X.assign(price=PRICES, dear=PRICES > 500, quoted=PRICE.predict(X).round(2))
    table.to_parquet("table.parquet")
    table[:1000].to_parquet("audit.parquet")
    Path("suite.yaml").write_text(text)
    return "suite.yaml"


def test_bands_are_audited_reported_and_verified():
    result = riskcheck.audit(written(SUITE + "baseline: {uri: price.ubj}\nattacks: {fgsm: {tune: 2}}"), out="out")
    scores = PRICE.predict(X)
    cut = result.suite["model"]["bands"][3]
    assert np.mean(scores > cut) == pytest.approx(0.25, abs=0.01)
    assert result.suite["baseline"]["bands"] == ["cheap", 450, "fair", cut, "dear"]
    rows = result.rows.dropna(subset="perceptibility")
    assert set(rows["predicted"]) == {"fair", "dear"}
    assert (rows["score_before"] == scores[rows["row"]]).all()
    assert (rows["score_after"] < rows["predicted"].map({"fair": 450, "dear": cut})).all()
    assert (result.metrics["undecided_rate"], result.metrics["flip_rate_increase"]) == (0, 0)
    assert result.metrics["mae"] == pytest.approx(mean_absolute_error(PRICES[:1000], scores[:1000]))
    summary = Path("out/summary.md").read_text()
    assert "decisions can be moved to a lower band" in summary and "of the reference rows score above it" in summary
    assert main(["verify", "out"]) == main(["check", "suite.yaml"]) == 0
    assert riskcheck.audit("out/suite.yaml").metrics == result.metrics


def test_a_baseline_may_be_a_regressor_beside_a_classifier():
    text = SUITE.replace("price.ubj", "risk.ubj\n  score: 1").replace("450", "top 50%").replace(", mae <= 100", "")
    text = text.replace("label: price, max_rows: 150", "max_rows: 20") + "baseline: {uri: price.ubj, score: null}"
    result = riskcheck.audit(written(text), out="out")
    assert result.suite["model"]["bands"][1] < 1 < result.suite["baseline"]["bands"][1]
    assert main(["verify", "out"]) == main(["check", "out/suite.yaml"]) == 0


def test_a_gain_is_audited_reported_guarded_and_verified():
    more = (
        "attacks: {deepfool: {}, fgsm: {tune: 2}, noise: {}}\ndetectors: {use: [range_check], false_positive_rate: 0.1}"
    )
    result = riskcheck.audit(written(GAIN.replace("max_rows", "prediction: quoted, max_rows") + more), out="out")
    samples = result.samples
    assert (PRICE.predict(samples[NUMBERS]) <= 0.95 * PRICE.predict(X.iloc[samples["_row"]]).astype(float)).all()
    assert 0 < result.metrics["detector.range_check.undetected_flip_rate"] < 1
    assert all(float(each.after) < float(each.before) for each in result.examples)
    assert [check.confirmed for check in result.reading if check.name != "labels"] == [True, True]
    for name in ("summary.md", "report.html"):
        assert "150 scores can be lowered by 5% or more" in Path("out", name).read_text()
    assert not mlflow.pyfunc.load_model("out/detectors/range_check").predict(X[:5])["flagged"].all()
    assert main(["verify", "out"]) == 0


def test_a_top_share_of_a_classifier_is_resolved_for_each_model():
    weaker = xgb.XGBClassifier(n_estimators=10, n_jobs=1).fit(X[:300], PRICES[:300] > 600)
    data = {"label": "dear", "max_rows": 30}
    table = X.assign(dear=1 * (PRICES > 500))
    result = audited(RISK, table, spec={"threshold": {1: "top 10%"}}, baseline=weaker, goal=0, data=data)
    for key, model in (("model", RISK), ("baseline", weaker)):
        [cut] = result.suite[key]["threshold"].values()
        assert np.mean(model.predict_proba(X)[:, 1] > cut) == pytest.approx(0.1, abs=0.01)
    assert result.metrics["auc"] == pytest.approx(roc_auc_score(table["dear"], RISK.predict_proba(X)[:, 1]))


@pytest.mark.parametrize(
    ("scores", "share", "cut"),
    [([1, 2, 3, 4], 0.25, 3.5), ([1, 2, 2, 2, 2, 5], 0.4, 3.5), ([1, 2, 2, 2, 2, 5], 0.6, 1.5), ([1, 3], 1e-6, 2)],
)
def test_a_top_share_is_as_near_as_ties_allow(scores, share, cut):
    assert cut_below_top(np.array(scores, float), share) == cut


@pytest.mark.parametrize("bands", [["accept", 0.5, "review"], [0, 0.5, 1]])
def test_recorded_classes_are_not_taken_for_rounded_probabilities(bands):
    def reading(served):
        keys = {"spec": {"score": 1, "bands": bands}, "goal": "lower", "data": {"prediction": "served", "max_rows": 5}}
        return audited(RISK, X[:50].assign(served=served), **keys).reading

    assert reading(RISK.predict(X[:50]))[1].confirmed
    with pytest.raises(InputError, match="differs from the model's answer in 50 of 50 rows"):
        reading(1 - RISK.predict(X[:50]))


def test_a_list_of_classes_spares_the_rows_that_have_one():
    model = xgb.XGBClassifier(n_estimators=5, n_jobs=1).fit(X, mixed.loans(2000, classes=3)[1])
    result = audited(model, X[:60], X, goal=[0, 1], budget=0.5)
    assert result.attacked == np.sum(model.predict(X[:60]) == 2)
    assert set(model.predict(result.samples[NUMBERS])) <= {0, 1} and result.goal == "0 or 1"


def test_a_class_named_higher_is_still_a_class():
    problem = problem_for(RISK, X[:40], spec={"classes": ["higher", "lower"]}, goal="higher")
    assert problem.wanted[:, 0].all()


def test_any_move_from_a_score_of_zero_is_a_flip():
    table = pd.DataFrame({"claims": np.arange(40) % 4})
    result = audited(lambda rows: 100.0 * rows["claims"], table, goal="higher", budget=0.5, threat={"gain": "40%"})
    rows = result.rows.groupby("score_before")["score_after"].max()
    assert rows.dropna().to_dict() == {0: 100, 100: 200, 200: 300}
    assert "The score is 0 in 10 attacked rows, so there any rise is a flip." in result.notes


@pytest.mark.parametrize(("spec", "threat"), [({}, {"gain": 5000}), ({"bands": ["low", 5000, "high"]}, {})])
def test_a_goal_on_another_scale_than_the_score_cannot_pass(spec, threat):
    result = audited(PRICE, X[:100], spec=spec, goal="higher", threat=threat)
    assert (result.metrics["proved_safe_rate"], result.verdict) == (1, "inconclusive")


def test_the_importances_of_a_regressor_follow_its_amounts():
    suite = load_suite(written(GAIN)).model_dump(exclude_unset=True, exclude={"features"})
    space = prepare(suite | {"threat": {"goal": "lower", "gain": 1, "budget": 1}}).space
    expected = X.corrwith(pd.Series(PRICES)).abs()
    assert [feature.importance for feature in space.features] == pytest.approx(expected / np.linalg.norm(expected))


@pytest.mark.parametrize(
    ("text", "old", "new", "message"),
    [
        (SUITE, "450, fair, top 25%", "450, fair, 450", r":4: model.bands: expected rising"),
        (SUITE, "450, fair, top 25%", "top 5%, fair, top 25%", r":4: model.bands: expected rising"),
        (SUITE, "450", "900", r":4: model.bands.3: expected rising cut-offs; on the reference they come to 900 and"),
        (SUITE, "top 25%", "top 100%", r":4: model.bands: expected a `top` share above 0% and below 100%"),
        (SUITE, "450", "many", r":4: model.bands: expected a number"),
        (SUITE, "450", ".nan", r":4: model.bands: expected a number"),
        (SUITE, ", dear]", "]", r":4: model.bands: expected names with a cut-off between"),
        (SUITE, "dear", "cheap", r":4: model.bands: expected each band to have a name of its own"),
        (SUITE, "lower", "[cheap, faer]", r":7: threat.goal: unknown class `faer`. Did you mean `fair`"),
        (SUITE, "lower", "[]", r":7: threat.goal: expected at least one class"),
        (SUITE, "lower", "[cheap, fair, dear]", r":7: threat.goal: no row to attack"),
        (SUITE, "lower", "lower\n  gain: 3", r":8: threat.gain: .*not both"),
        (SUITE, "price.ubj", "risk.ubj", r":3: model.uri: .*name that class as `score`"),
        (SUITE, "price.ubj", "risk.ubj\n  score: 1", r":5: model.bands.1: expected a probability"),
        (SUITE, "price.ubj", "risk.ubj\n  score: 2", r":4: model.score: unknown class `2`"),
        (SUITE, "price.ubj", "price.ubj\n  threshold: {a: 0.5}", r":4: model.threshold: this cuts a classifier"),
        (SUITE, "max_rows", "prediction: price, max_rows", r":5: data.prediction: read as scores"),
        (GAIN, "5%", "0%", r":7: threat.gain: expected an amount above 0"),
        (GAIN, "5%", "-3", r":7: threat.gain: expected an amount above 0"),
        (GAIN, "lower", "any", r":6: threat.goal: with a `gain`, expected `higher` or `lower`"),
        (GAIN, "\n  gain: 5%", "", r":2: model: .*state its `bands`, or `threat.gain`"),
        (GAIN.replace("\n  gain: 5%", ""), "price.ubj", "risk.ubj", r":6: threat.goal: `lower` needs `model.bands`"),
        (GAIN.replace("\n  gain: 5%", ""), "price.ubj", "price.ubj\n  output: score", r":4: .*decides nothing"),
        (GAIN, "price.ubj", "risk.ubj\n  score: 1", r"`mae` needs a model with `output: score`"),
    ],
    ids=lambda each: "suite" if each.startswith("name") else None,
)
def test_keys_with_no_clear_meaning_are_bad_input_at_their_line(text, old, new, message):
    with pytest.raises(InputError, match=message):
        riskcheck.audit(written(text.replace(old, new)))


@pytest.mark.parametrize(
    ("options", "model", "threat"),
    [
        ("price.ubj --label price --goal lower", {"output": "score"}, {"goal": "lower", "gain": "5%"}),
        ("price.ubj --label price --goal higher --gain 20", {}, {"goal": "higher", "gain": 20}),
        ("price.ubj --label price --bands a 450 b top5% c", {"bands": ["a", 450, "b", "top5%", "c"]}, {"goal": "any"}),
        ("risk.ubj --label dear --score 1 --bands a 0.3 b --goal a", {"classes": [0, 1]}, {"goal": "a"}),
    ],
)
def test_init_drafts_a_suite_for_a_score(options, model, threat):
    written("")
    assert main(["init", "--data", "table.parquet", "--out", "draft.yaml", "--model", *options.split()]) == 0
    draft = load_suite("draft.yaml")
    assert model.items() <= dict(draft.model).items() and threat.items() <= dict(draft.threat).items()
    assert main(["check", "draft.yaml"]) == 0
