from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
import xgboost
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier

import riskcheck
from riskcheck.cli import main
from riskcheck.runner.inputs import prepare
from riskcheck.suite import load_suite
from tests.fixtures import hostile, loans
from tests.fixtures.releases import since

LABELS = {
    "australian.csv": "A15",
    "credit_g.csv": "class",
    "default_credit_card.csv.gz": "default.payment.next.month",
    "dns_tunnel_p2p_zscored.csv.gz": "g",
    "lending_club_2007_2011.csv.gz": "loan_status",
    "platooning.csv": "collision",
    "rul_windows_zscored.csv.gz": "RUL_binary",
    "url_phishing.csv.gz": "status",
}


def init(model, table, label, *options):
    return main(["init", "--model", model, "--data", str(table), "--label", label, *options])


def drafted(model, table, *options):
    joblib.dump(model, "model.joblib")
    table.to_parquet("table.parquet")
    assert init("model.joblib", "table.parquet", "label", "--trust-pickle", *options) == 0
    return load_suite("suite.yaml")


@since("xgboost", "3.1")
@pytest.mark.parametrize(("file", "label"), LABELS.items())
def test_init_then_run_on_public_tables(shared, file, label):
    table = pd.read_csv(shared / "data" / file, keep_default_na=False, na_values=[""]).sample(690, random_state=0)
    inputs = table.drop(columns=[label, "ID"], errors="ignore")
    inputs = inputs.astype(dict.fromkeys(inputs.select_dtypes(exclude="number"), "category"))
    codes, classes = pd.factorize(table[label], sort=True)
    xgboost.XGBClassifier(n_estimators=5, max_depth=3, enable_categorical=True).fit(inputs, codes).save_model("m.ubj")
    table.to_csv("table.csv", index=False)
    assert init("m.ubj", "table.csv", label) == 0
    result = riskcheck.audit("suite.yaml", workers=1)
    assert result.model.classes == [str(name) for name in classes]
    assert result.metrics["accuracy"] > 0.7 and result.metrics["undecided_rate"] == 0


@since("xgboost", "3.1")
def test_the_suite_states_its_numbers_and_runs_from_anywhere(monkeypatch):
    loans.project(folder="inputs")
    options = ["--audit", "inputs/audit.csv", "--goal", "approved", "--out", "suites/loans.yaml"]
    assert init("inputs/model.ubj", "inputs/reference.csv", "status", *options) == 0
    suite = load_suite(path := Path("suites/loans.yaml").absolute())
    assert (suite.model.uri, suite.data.audit) == ("../inputs/model.ubj", "../inputs/audit.csv")
    assert (suite.model.classes, suite.model.threshold) == (["approved", "refused"], {"refused": 0.5})
    income = suite.features["income"]
    assert (income.min, income.max, income.scale) == (0, 99, 97.02) and income.inferred_importance > 0.99
    monkeypatch.chdir("inputs")
    first, second = (riskcheck.audit(path, reference=name) for name in (None, "audit.csv"))
    assert first.hashes["threat"] == second.hashes["threat"]
    assert all(f"{f.name}:  # {f.allows}" in path.read_text() for f in first.fields if f.status == "movable")


def test_hostile_names_survive_the_round_trip():
    suite = drafted(hostile.model(), hostile.table(), "--goal", hostile.CLASSES[1])
    assert list(suite.features) == suite.model.inputs == [hostile.AMOUNT, hostile.KIND, hostile.NOISE]
    assert suite.features[hostile.KIND].levels == sorted(hostile.LEVELS)
    assert (suite.model.classes, suite.threat.goal) == (hostile.CLASSES, hostile.CLASSES[1])
    assert len(prepare("suite.yaml").candidate.problem) == 300


@since("xgboost", "3.1")
def test_a_password_in_the_models_uri_stays_out_of_the_suite(capsys):
    loans.project()
    uri = f"file://ann:secret@localhost{Path('model.ubj').absolute()}"
    assert init(uri, "reference.csv", "status", "--out", "new.yaml") == 0
    printed = capsys.readouterr().out
    assert "secret" not in Path("new.yaml").read_text() + printed and "with --model" in printed
    assert main(["check", "new.yaml", "--model", uri]) == 0


def test_a_networks_levels_are_left_for_a_person_to_state(capsys):
    loans.project()
    Path("net.py").write_text("import torch\ndef load(): return torch.nn.Linear(3, 2)")
    assert init("python:net.py:load", "reference.csv", "status", "--out", "new.yaml", "--inputs", *loans.INPUTS) == 0
    assert "add the `levels` of `region` in" in capsys.readouterr().out
    assert Path("new.yaml").read_text().count("as its index") == 1 and main(["check", "new.yaml"]) == 2


def test_the_budget_is_a_quarter_of_the_gap_between_rows_or_enough_to_move():
    for step, expected in ((0.001, 0.0026), (1, 0.011)):  # rows lie 1 apart on a scale of 97
        Path("suite.yaml").unlink(missing_ok=True)
        table = pd.DataFrame({"x": np.arange(100) + step % 1, "label": np.arange(100) >= 50})
        budget = drafted(LogisticRegression().fit(table[["x"]], table["label"]), table).threat.budget
        assert expected <= budget <= expected * 1.25


def test_three_classes_are_matched_to_the_label_in_any_order():
    x = pd.DataFrame({"x": np.arange(300) / 10})
    codes = np.arange(300) // 100
    suite = drafted(LogisticRegression().fit(x, codes), x.assign(label=np.array(["mid", "top", "low"])[codes]))
    assert (suite.model.classes, suite.model.threshold) == (["mid", "top", "low"], None)


def test_a_model_with_no_skill_keeps_its_numbers_and_its_own_cut_off():
    x = pd.DataFrame({"x": np.arange(300) / 10})
    model = FixedThresholdClassifier(LogisticRegression(), threshold=0.2).fit(x, np.arange(300) // 150)
    suite = drafted(model, x.assign(label=["yes", "no"] * 150))
    assert (suite.model.classes, suite.model.threshold) == ([0, 1], {1: 0.2})


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        ("model.ubj", [], "suite.yaml exists already"),
        ("model.ubj", ["--out", "new.yaml", "--goal", "aproved"], "Did you mean `approved`?"),
        ("model.pkl", ["--out", "new.yaml"], "pass --trust-pickle"),
    ],
)
def test_bad_input_writes_nothing(model, options, message, capsys):
    loans.project()
    joblib.dump(loans.model(), "model.pkl")
    assert init(model, "reference.csv", "status", *options) == 2
    assert message in capsys.readouterr().err
    assert Path("suite.yaml").read_text() == loans.SUITE and not Path("new.yaml").exists()


def test_a_draft_of_tolerances_runs_only_once_a_person_has_decided_on_every_field(capsys):
    table = pd.DataFrame({"income": np.arange(100) * 10, "age": np.arange(100) % 40, "label": np.arange(100) // 50})
    suite = drafted(
        LogisticRegression().fit(table[["income", "age"]], table["label"]),
        table,
        "--threat",
        "tolerance",
        "--goal",
        "1",
    )
    assert (suite.form, list(suite.features)) == ("tolerance", ["income", "age"])
    assert main(["check", "suite.yaml"]) == 2
    assert "give `income`, `age` a `tolerance`, or `change: never`" in capsys.readouterr().err
    text = Path("suite.yaml").read_text().replace("{tolerance: null", "{tolerance: 100", 1)
    Path("suite.yaml").write_text(text.replace("{tolerance: null", "{change: never"))
    assert riskcheck.audit("suite.yaml").metrics["flip_rate"] == 10 / 50
