"""`harden` from end to end: the folder, the verdict, MLflow, and the rows that each step may see."""

import json
from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
import pytest
import xgboost
from mlflow import MlflowClient
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import riskcheck
from riskcheck import InputError
from riskcheck.cli import main
from riskcheck.results.hardening import Changes
from riskcheck.results.reports import advice
from riskcheck.results.reports.hardening import render_hardening
from tests.fixtures import applicants, hostile
from tests.fixtures.applicants import AUDIT, FRESH, INPUTS, REFERENCE


@pytest.fixture(autouse=True)
def hurried(monkeypatch):
    applicants.hurry(monkeypatch)


def model():
    return xgboost.XGBClassifier(n_estimators=30, max_depth=3, n_jobs=1).fit(REFERENCE[INPUTS], REFERENCE["bad"])


def project(data=None, audit=AUDIT, **more):
    model().save_model("risk.ubj")
    REFERENCE.to_csv("reference.csv", index=False)
    audit.to_csv("audit.csv", index=False)
    suite = applicants.suite("risk.ubj", **more)
    suite["data"] |= {"reference": "reference.csv", "audit": "audit.csv"} | (data or {})
    Path("suite.yaml").write_text(json.dumps(suite))
    return "suite.yaml"


def test_the_command_turns_a_failing_model_into_one_that_provably_passes(capsys):
    recorded = AUDIT.assign(said=model().predict(AUDIT[INPUTS]))
    gates = ["flip_rate <= 0.15", {"check": "flip_rate <= 0.5", "by": "home"}]
    suite = project({"prediction": "said"}, recorded, gates=gates)
    assert main(["harden", suite, "--out", "new", "--max-loss", "0.02", "--register", "risk"]) == 0
    shown = capsys.readouterr()
    assert "PASS: applicants, hardened" in shown.out and "trial 1:" in shown.err
    names = {"risk.ubj", "before", "after", "audit.parquet", "report.html", "hardening.json"}
    assert {path.name for path in Path("new").iterdir()} == names
    before, after = (riskcheck.load_result(f"new/{name}") for name in ("before", "after"))
    assert (before.verdict, after.verdict, after.gates[0].evidence) == ("fail", "pass", "proved")
    assert "riskcheck harden" in advice.next_steps(before)[0]
    assert before.hashes["threat"] == after.hashes["threat"] and before.hashes["audit"] == after.hashes["audit"]
    assert main(["verify", "new/after"]) == 0

    judged = pd.read_parquet("new/audit.parquet")
    new = xgboost.XGBClassifier()
    new.load_model("new/risk.ubj")
    facts = json.loads(Path("new/hardening.json").read_text())
    assert len(judged) == facts["validation_rows"] == 5000
    auc = roc_auc_score(judged["bad"], new.predict_proba(judged[INPUTS])[:, 1])
    assert facts["accuracy"]["after"] == pytest.approx(auc)
    changed = (new.predict(judged[INPUTS]) != judged["said"]).groupby(judged["home"]).sum()
    assert {each["name"]: each["changed"] for each in facts["segments"]} == changed.add_prefix("home = ").to_dict()
    moves = {each["name"]: each["after"] - each["before"] for each in facts["influence"]}
    assert moves["bureau"] > 0 > moves["income"]
    assert "Influence moved onto locked fields" in Path("new/report.html").read_text()

    client = MlflowClient()
    run = client.get_run(facts["run_id"])
    assert run.data.metrics["after.flip_rate"] == after.metrics["flip_rate"]
    assert run.data.tags["riskcheck.before"] == before.run_id and run.info.run_name.startswith("PASS hardened")
    assert {"report.html", "risk.ubj"} <= {each.path for each in client.list_artifacts(facts["run_id"])}
    assert client.get_model_version(*facts["registered"]).tags["riskcheck.verdict"] == "pass"
    served = mlflow.pyfunc.load_model("models:/{}/{}".format(*facts["registered"]))
    assert np.array_equal(served.predict(judged[INPUTS]), new.predict(judged[INPUTS]))

    # A second run replaces its own files, but never the model that it is given.
    assert main(["harden", suite, "--out", "new", "--model", "new/risk.ubj"]) == 2
    assert main(["harden", suite, "--out", "new", "--baseline", "new/risk.ubj"]) == 2
    assert Path("new/risk.ubj").exists() and facts["verdict"] == "pass"
    assert main(["harden", suite, "--out", "new", "--max-loss", "2"]) == 2


def test_an_mlflow_model_stays_one_and_nothing_is_registered_unasked(own_store):
    pipeline = make_pipeline(StandardScaler(), LogisticRegression()).fit(REFERENCE[INPUTS], REFERENCE["bad"])
    signature = mlflow.models.infer_signature(REFERENCE[INPUTS])
    mlflow.sklearn.save_model(pipeline, "saved", signature=signature, pip_requirements=["scikit-learn"])
    own_store.create_registered_model("scores")
    own_store.create_model_version("scores", str(Path("saved").absolute()))
    original = applicants.contents("saved")
    found = riskcheck.harden(applicants.suite("models:/scores/1"), **applicants.tables(), out="new", max_loss=0.02)
    assert found.passed and found.path == Path("new/model") and applicants.contents("saved") == original
    served = mlflow.pyfunc.load_model(found.model)
    assert served.metadata.signature == signature
    assert 0 < (served.predict(FRESH[INPUTS]) != pipeline.predict(FRESH[INPUTS])).mean() < 0.15
    assert len(own_store.search_model_versions()) == 1


def test_the_rows_that_judge_the_model_have_no_part_in_making_it():
    tables = applicants.tables() | {"validation": FRESH[[*INPUTS, "bad"]][:2000]}
    options = {"model": model(), "max_loss": 0.02}
    first = riskcheck.harden(applicants.suite(), **tables, **options)
    # These labels follow just what hardening took out, so the same new model loses far more than it may.
    other = tables["audit"][::-1][:3000].copy()
    other["bad"] = 1 * (
        options["model"].predict_proba(other[INPUTS])[:, 1] > first.model.predict_proba(other[INPUTS])[:, 1]
    )
    second = riskcheck.harden(applicants.suite(), **tables | {"audit": other}, **options)
    assert first.model.get_booster().save_raw() == second.model.get_booster().save_raw()
    assert first.passed and first.after.tables["audit"].rows == len(AUDIT)
    assert second.after.passed and second.lost_too_much and not second.passed


def test_a_gate_out_of_reach_is_priced():
    suite = applicants.suite(gates=["flip_rate <= 0.03"])
    linear = LogisticRegression().fit(REFERENCE[INPUTS], REFERENCE["bad"])
    found = riskcheck.harden(suite, model=linear, **applicants.tables(), out="new", max_loss=0.0001)
    assert not found.passed and found.needed.loss > 0.0001 and found.needed.flip_rate <= 0.03
    report = Path("new/report.html").read_text()
    assert "The gate is not met within a loss of 0.0001" in report and "--max-loss 0." in report

    for trial in found.trials[1:]:
        trial.fault = "it is less well calibrated" * (trial.loss > 0.0001)
    assert "but it is less well calibrated" in render_hardening(found)

    found.after.name = found.influence[0].name = found.after.model.classes[0] = hostile.NAME
    found.influence[0].before = 2
    assert "<script" not in render_hardening(found) and "<img" not in render_hardening(found)


@pytest.mark.parametrize(
    ("data", "audit", "message"),
    [
        ({"label": None}, AUDIT, "needs labels. Name their column as `data.label`"),
        ({}, AUDIT.drop(columns="bad"), "needs labels. It has no column `bad`"),
        ({}, AUDIT[:30], "at least 10 labelled"),
        ({}, REFERENCE, "100% of the audit rows are also in the reference"),
        ({"validation": "reference.csv"}, AUDIT, "100% of the validation rows are also in the reference"),
        ({"validation": "audit.csv"}, AUDIT, "audit rows are also in `data.validation`"),
    ],
)
def test_rows_that_cannot_measure_the_loss_are_refused(data, audit, message):
    with pytest.raises(InputError, match=message):
        riskcheck.harden(project(data, audit), out="new")
    assert not Path("new").exists()


@pytest.mark.parametrize(("reference", "audit"), [(AUDIT[:900], AUDIT), (pd.concat([AUDIT[:900]] * 2),) * 2])
def test_a_reference_that_was_drawn_from_the_audit_table_is_refused(reference, audit):
    with pytest.raises(InputError, match="100% of its rows are also in the audit table"):
        riskcheck.harden(applicants.suite(), model=model(), reference=reference, audit=audit, validation=FRESH[:2000])


def test_the_report_says_what_was_made_up_and_which_promise_was_missed():
    found = riskcheck.harden(applicants.suite(), model=model(), reference=REFERENCE, audit=AUDIT[:800], max_loss=0.05)
    found.decisions = Changes(name="all rows", rows=400, changed=64, before=[0.75, 0.25], after=[0.76, 0.24])
    found.accuracy.calibration_before, found.accuracy.calibration_after = 0.05, 0.06
    report = render_hardening(found)
    assert "counted on made-up rows" in report and "hardening aims" not in report
    found.decisions.after, found.accuracy.calibration_after = [0.79, 0.21], 0.07
    found.trials[found.chosen].settings["labels"] = 1
    report = render_hardening(found)
    assert "from 75.0% to 79.0%. That is 4.0 ± 4.0 points" in report and "matched on 400 validation rows" in report
    assert "calibration error went from 0.050 to 0.070" in report and "It learnt from the reference" in report


def test_half_of_the_audit_table_is_not_held_to_the_limit_of_the_whole():
    linear = LogisticRegression().fit(REFERENCE[INPUTS], REFERENCE["bad"])
    given = {"model": linear, "reference": REFERENCE, "audit": AUDIT}
    suite = applicants.suite(gates=["exposure <= 1"])
    suite["data"]["weight"] = "loss"
    suite["gates"] = [f"exposure <= {0.8 * riskcheck.audit(suite, **given).metrics['exposure']}"]
    found = riskcheck.harden(suite, **given, max_loss=0.02, out="new")
    assert found.before.verdict == "fail" and found.before.gates[0].limit == found.after.gates[0].limit
    assert "cut to their share" in Path("new/report.html").read_text()


def test_copies_of_audit_rows_take_no_part_in_the_tuning():
    linear = LogisticRegression().fit(REFERENCE[INPUTS], REFERENCE["bad"])
    validation = pd.concat([FRESH[:1500], AUDIT[:100]])
    found = riskcheck.harden(applicants.suite(), model=linear, reference=REFERENCE, audit=AUDIT, validation=validation)
    assert found.validation_rows == 1500


@pytest.mark.parametrize("uri", ["models:/scores/1", "file"])
def test_an_earlier_model_is_not_cleared_away_when_mlflow_names_it(own_store, uri):
    mlflow.sklearn.save_model(LogisticRegression(), "new/model", pip_requirements=["scikit-learn"])
    Path("new/hardening.json").write_text(json.dumps({"files": ["model"], "divided": True}))
    own_store.create_registered_model("scores")
    own_store.create_model_version("scores", str(Path("new/model").absolute()))
    uri = Path("new/model").absolute().as_uri() if uri == "file" else uri
    with pytest.raises(InputError, match="would overwrite its own input"):
        riskcheck.harden(applicants.suite(uri), **applicants.tables(), out="new")
    assert Path("new/model/MLmodel").exists()


@pytest.mark.parametrize(
    ("own", "earlier"), [("before/result.json", None), ("audit.parquet", {"files": ["risk.ubj"], "divided": False})]
)
def test_what_the_user_keeps_in_the_folder_stays(own, earlier):
    Path("new/before").mkdir(parents=True)
    Path("new", own).write_text('{"verdict": "fail"}')
    if earlier:
        Path("new/hardening.json").write_text(json.dumps(earlier))
    with pytest.raises(InputError, match="would overwrite this"):
        riskcheck.harden(project(), out="new")
    assert Path("new", own).exists()


def test_a_model_may_not_take_the_name_of_an_audit():
    suite = project()
    with pytest.raises(InputError, match="would be named `after`"):
        riskcheck.harden(suite, model=Path("risk.ubj").rename("after"), out="new")


def test_the_original_is_never_overwritten():
    suite = project()
    original = applicants.contents("risk.ubj")
    with pytest.raises(InputError, match=r"risk\.ubj: hardening would overwrite this"):
        riskcheck.harden(suite, out=".")
    assert applicants.contents("risk.ubj") == original
