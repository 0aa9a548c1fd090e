import json
import shutil
from pathlib import Path

import joblib
import pandas as pd
import pytest
from mlflow import MlflowClient

import riskcheck
from riskcheck.cli import main
from riskcheck.results import folders
from riskcheck.results.reports import edition
from riskcheck.runner.verification.replay import verify_result
from tests.fixtures import hostile, loans

SUITE = loans.SUITE.replace("0.20", "0.05") + "  - {check: accuracy >= 0.9, by: region}\nattacks: {noise: {}}\n"


@pytest.fixture(scope="module")
def audited(tmp_path_factory, store):
    folder = tmp_path_factory.mktemp("audited")
    return riskcheck.audit(loans.project(SUITE, folder), out=folder / "out", tracking_uri=store, workers=1)


@pytest.fixture
def out(audited):
    return Path(shutil.copytree(audited.folder, "out"))


@pytest.fixture
def verify(capsys):
    def run(*arguments):
        status = main(["verify", *map(str, arguments)])
        return status, "".join(capsys.readouterr())

    return run


def replace_in(file, old, new):
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))


def test_an_honest_failure_verifies_from_its_folder_and_from_its_run(audited, out, verify, store):
    status, text = verify(out)
    assert status == 0 and "whose verdict is fail" in text and "Not replayed" not in text
    assert verify(audited.run_id, "--tracking-uri", store)[0] == 0
    MlflowClient(store).set_tag(audited.run_id, "riskcheck.verdict", "pass")
    status, text = verify(audited.run_id, "--tracking-uri", store)
    assert status == 1 and "its tag `riskcheck.verdict` is pass" in text


def test_the_rows_before_the_edits_and_the_decisions_after_are_verified(out, verify):
    pd.read_parquet(out / "originals.parquet").eval("income = income - 1").to_parquet(out / "originals.parquet")
    pd.read_parquet(out / "rows.parquet").assign(predicted_after="refused").to_parquet(out / "rows.parquet")
    status, text = verify(out)
    assert status == 1 and "originals.parquet does not hold" in text and "`predicted_after` differs" in text


def test_live_objects_hostile_names_and_detectors_verify(hostile_result, verify, store):
    rows = hostile.table()
    given = {"model": hostile.model(), "reference": rows, "audit": rows.drop(columns="label")}
    found = verify_result(riskcheck.load_result(hostile_result.folder), False, store, **given)
    assert [line for check in found.checks for line in check.mismatches] == []
    assert found.unchecked and all(name.startswith("detector.") for name in found.unchecked)
    status, text = verify(hostile_result.folder)
    assert status == 2 and "--model and --reference and --audit" in text


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        ("result.json", '"verdict": "fail"', '"verdict": "pass"', "stored as pass; the evidence gives fail"),
        ("result.json", '\n  "verdict": "fail"', '\n  "verdict": "pass"', "the stored gates give fail"),
        ("result.json", '"flip_rate": 0.1,', '"flip_rate": 0.01,', "flip_rate is stored as 0.01"),
        ("result.json", '"limit": 0.05', '"limit": 0.5', "gates are not the suite's"),
        ("result.json", '"status": "out of reach"', '"status": "locked"', "`fields` in result.json"),
        ("result.json", '"used": 1.0', '"used": 0.1', "`fields` in result.json"),
        ("result.json", '"name": "loans"', '"name": "other"', "`name` in result.json"),
        ("result.json", '"id": "L0-', '"id": "L9-', "`examples` in result.json"),
        ("result.json", '"metric": "flip_rate"', '"metric": "accuracy"', "gates are not the suite's"),
        ("suite.yaml", "budget: 0.05", "budget: 0.04", "suite.yaml has hash"),
        ("report.html", "FAIL", "PASS", "report.html is not"),
        ("junit.xml", 'failures="1"', 'failures="0"', "junit.xml is not"),
    ],
)
def test_an_edited_file_is_named(out, verify, file, old, new, message):
    replace_in(out / file, old, new)
    status, text = verify(out)
    assert status == 1 and message in text


@pytest.mark.parametrize(
    ("file", "old", "new"),
    [("report.html", ">FAIL<", ">PASS<"), ("summary.md", "**FAIL", "**PASS"), ("junit.xml", "failure", "system-out")],
)
def test_reports_of_another_edition_must_exist_and_state_the_same_verdicts(out, verify, file, old, new):
    replace_in(out / "result.json", edition(), "another")
    replace_in(out / file, "It predicts", "In other words")
    assert verify(out)[0] == 0
    replace_in(out / file, old, new)
    assert f"{file} is not what" in verify(out)[1]
    (out / file).unlink()
    status, text = verify(out)
    assert status == 1 and f"{file} is missing" in text


@pytest.mark.parametrize(
    ("check", "forgery", "message"),
    [
        ("flip_rate_increase <= 0.04", {"bound": 0.0}, "its value breaks the limit"),
        ("minimal.mean_norm >= 0.1", {"evidence": "searched"}, "the evidence gives inconclusive"),
    ],
)
def test_a_gate_rewritten_as_a_pass_in_every_file_is_named(verify, check, forgery, message):
    suite = loans.SUITE.replace("0.05}", "0.05, effort: 0.1}") + f"  - {check}\nbaseline: {{uri: old.ubj}}"
    loans.model(cut=99).save_model("old.ubj")
    result = riskcheck.audit(loans.project(suite), workers=1)
    gates = [result.gates[0], result.gates[1].model_copy(update={"verdict": "pass", **forgery})]
    folders.save(result.model_copy(update={"verdict": "pass", "gates": gates}), Path("forged"))
    status, text = verify("forged")
    assert (status, text.count("MISMATCH")) == (1, 1) and message in text


@pytest.mark.parametrize(
    ("file", "tamper", "message"),
    [
        ("samples", lambda frame: frame.assign(income=frame["income"] - 1), "does not flip the model in"),
        ("samples", lambda frame: frame.assign(income=4321), "is illegal in"),
        ("samples", lambda frame: frame.assign(region="4321"), "a value that its field cannot take"),
        ("samples", lambda frame: frame.iloc[1:], "`perceptibility` differs in row 0"),
        ("samples", lambda frame: frame.drop(columns="debt"), "samples.parquet lacks `debt`"),
        ("samples", lambda frame: frame.assign(_row=frame["_row"] + 50), "holds unattacked"),
        ("rows", lambda frame: frame[frame["row"] != 49], "the 499 listed are not those"),
        ("rows", lambda frame: frame.assign(score_after=0.0), "`score_after` differs"),
        ("rows", lambda frame: frame.assign(lower_bound=9.0), "lies below `lower_bound`"),
    ],
)
def test_edited_evidence_is_named_without_its_values(out, verify, file, tamper, message):
    tamper(pd.read_parquet(out / f"{file}.parquet")).to_parquet(out / f"{file}.parquet")
    status, text = verify(out)
    assert status == 1 and message in text and "4321" not in text


def test_flips_hidden_behind_false_proofs_are_found_again(audited, verify):
    rows = audited.rows.assign(perceptibility=float("nan"), score_after=float("nan"), lower_bound=9.0)
    folders.save(audited.model_copy(update={"rows": rows, "samples": audited.samples.head(0)}), Path("forged"))
    status, text = verify("forged")
    assert status == 1 and "stored as proved safe, but flipped" in text


def test_another_model_or_table_is_named(out, verify):
    loans.model(cut=60).save_model("other.ubj")
    loans.table().assign(debt=1.5).to_csv("other.csv", index=False)
    for option, file, message in (("--model", "other.ubj", "the model"), ("--audit", "other.csv", "the audit table")):
        status, text = verify(out, option, file)
        assert status == 1 and f"{message} has hash" in text


@pytest.mark.parametrize("kind", ["factory", "preprocess", "pickle"])
def test_a_stored_suite_runs_no_code_on_its_own_word(audited, out, verify, kind):
    Path("made.py").write_text("open('ran', 'w').close()\ndef make(): ...\n")
    joblib.dump(loans.model(), "model.pkl")
    factory, uri = f"python:{Path('made.py').absolute()}:make", audited.suite["model"]["uri"]
    stated = {"factory": factory, "preprocess": f"{uri}\n  preprocess: {factory}", "pickle": "model.pkl"}
    replace_in(out / "suite.yaml", uri, stated[kind])
    replace_in(out / "suite.yaml", "trust_pickle: false", "trust_pickle: true")
    status, text = verify(out)
    assert status == 2 and "--trust-pickle" in text and not Path("ran").exists()
    assert "--trust-pickle" not in verify(out, "--trust-pickle")[1]
    assert Path("ran").exists() == (kind != "pickle")


def test_a_private_audit_with_a_baseline_and_no_flip_verifies_from_its_folder_only(verify, store):
    suite = loans.SUITE.replace("scale: 100, importance: 1}", "change: never}", 1)
    suite += "  - flip_rate_increase <= 0.05\n  - median_perceptibility >= 0.01\n"
    suite += "baseline: {uri: old.ubj}\ntracking: {samples: false}\n"
    loans.model(cut=40).save_model("old.ubj")
    result = riskcheck.audit(loans.project(suite), out="private", tracking_uri=store, workers=1)
    assert json.loads(Path("private/result.json").read_text())["verdict"] == "pass"
    status, text = verify("private")
    assert status == 0 and "Not replayed: baseline.flip_rate, flip_rate_increase." in text
    status, text = verify(result.run_id, "--tracking-uri", store)
    assert status == 2 and "tracking.samples: false" in text


@pytest.mark.parametrize(("source", "message"), [("nowhere", "expected a result folder"), ("0" * 32, "holds no run")])
def test_an_unknown_source_is_bad_input(verify, store, source, message):
    status, text = verify(source, "--tracking-uri", store)
    assert status == 2 and message in text
