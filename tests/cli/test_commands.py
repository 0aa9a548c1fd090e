import json
import re
import shutil
import subprocess
import sys
from pathlib import Path
from urllib.parse import unquote

import pytest

import riskcheck
from riskcheck.cli import main
from tests.fixtures import loans
from tests.fixtures.releases import since


def imports_of(*arguments):
    command = [sys.executable, "-X", "importtime", "-m", "riskcheck", *arguments]
    finished = subprocess.run(command, capture_output=True, text=True, check=True)
    return {line.split("|")[-1].strip() for line in finished.stderr.splitlines()}


def test_heavy_libraries_load_only_when_used():
    assert not imports_of("--help") & {"numpy", "mlflow", "great_expectations", "xgboost", "torch"}
    of_trees = imports_of("run", loans.project())
    assert "numba" in of_trees and "torch" not in of_trees


@pytest.mark.parametrize(("limit", "status", "word"), [(0.2, 0, "PASS"), (0.11, 1, "INCONCLUSIVE"), (0.05, 1, "FAIL")])
@pytest.mark.quick
def test_the_exit_status_is_the_verdict(limit, status, word, capsys):
    assert main(["run", loans.project(loans.SUITE.replace("0.20", str(limit))), "--out", "out"]) == status
    printed = capsys.readouterr().out
    assert f"{word}: loans" in printed and "up to ±5" in printed
    assert "L0-" not in printed and "→ 50" not in printed


def test_a_terminal_shows_edits(capsys, monkeypatch):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    main(["run", loans.project()])
    assert "L0-000049: income 49 → 50 (refused → approved)" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("budget", "bugdet", "Did you mean `budget`?"),
        ("audit.csv", "absent.csv", "absent.csv: no such file"),
        ("model.ubj", "absent.ubj", "absent.ubj"),
        ("label: status", "label: outcome", "no column `outcome`"),
        ("region: {", "region: {levels: [EU, NA], ", "unknown category `None`"),
        ("[approved, refused]", "[approved, refused, other]", "the model scores 2 classes"),
        ("goal: approved", "goal: aproved", "Did you mean `approved`?"),
        ("id: loan", "id: loan, where: income > 60", "no row to attack"),
        ("budget: 0.05", "budget: 0.00001", "no feature can change"),
        ("flip_rate", "flip_rat", "Did you mean `flip_rate`?"),
        ("flip_rate", "minimal.flip_rate", "could pass these gates"),
        ("flip_rate", "flip_rate_increase", "needs a `baseline`"),
        ("flip_rate", "accuracy >= 0.5\n  - fgsm.flip_rate <= 1\nattacks: {fgsm: {}}\n#", "could pass these gates"),
        ("audit.csv", "'https://ann:secret@host/audit.csv'", "found a URI"),
        ("0.20", "20", "write 0.2 or 20%"),
        ("gates:", "attacks: {fgsm: {stp: 1}}\ngates:", "Did you mean `step`?"),
        ("gates:", "attacks: {lowprofol: {}}\ngates:", "Did you mean `lowprofool`?"),
    ],
)
@pytest.mark.quick
def test_bad_input_names_its_cause_and_leaves_no_verdict(old, new, message, capsys):
    Path("out").mkdir()
    Path("out/result.json").write_text('{"verdict": "pass"}')
    suite = loans.project(loans.SUITE.replace(old, new))
    assert main(["run", suite, "--out", "out"]) == main(["check", suite]) == 2
    assert message in capsys.readouterr().err
    assert not list(Path("out").iterdir())


def test_a_missing_input_column_is_named(capsys):
    suite = loans.project()
    loans.table().drop(columns="debt").to_csv("other.csv", index=False)
    assert main(["run", suite, "--audit", "other.csv"]) == 2
    assert "other.csv: no column `debt`" in capsys.readouterr().err


def test_results_never_overwrite_the_users_suite():
    assert main(["run", loans.project(), "--out", "."]) == 2
    assert Path("suite.yaml").read_text() == loans.SUITE


def test_results_never_overwrite_a_table_or_a_file_of_the_users():
    suite = loans.project()
    Path("mine").mkdir()
    Path("mine/summary.md").write_text("notes")
    assert main(["run", suite, "--out", "mine"]) == main(["run", suite, "--out", "mine/summary.md/out"]) == 2
    assert main(["run", suite, "--out", "out"]) == 0
    assert main(["run", suite, "--out", "out", "--audit", "out/samples.parquet"]) == 2
    assert Path("mine/summary.md").read_text() == "notes" and Path("out/samples.parquet").exists()


def test_several_suites_never_delete_the_table_that_they_audit():
    riskcheck.audit(first := loans.project(), out="out/loans")
    Path("other.yaml").write_text(loans.SUITE.replace("name: loans", "name: other"))
    assert main(["run", first, "other.yaml", "--out", "out", "--audit", "out/loans/samples.parquet"]) == 2
    assert Path("out/loans/samples.parquet").exists()


def test_one_broken_suite_neither_stops_the_rest_nor_keeps_its_old_verdict():
    first = loans.project(loans.SUITE.replace("name: loans", "name: ../first"))
    Path("second.yaml").write_text(loans.SUITE)
    assert main(["run", first, "--out", "out"]) == 0
    shutil.move(shutil.copytree("out", "kept"), "out")
    assert main(["run", first, "second.yaml", "--out", "out"]) == 0
    assert len(list(Path("out").rglob("result.json"))) == 3
    index = Path("out/index.html").read_text()
    links = [Path("out", unquote(link)) for link in re.findall(r'<a href="([^"]+)', index)]
    assert "2 of 2 suites passed" in index and len(links) == 2 and all(link.is_file() for link in links)
    Path(first).write_text("name: [")
    assert main(["run", first, "second.yaml", "--out", "out"]) == 2
    assert {file.parent for file in Path().rglob("result.json")} == {Path("out/loans"), Path("out/kept")}
    index = Path("out/index.html").read_text()
    assert "<title>INCOMPLETE" in index and "1 of 2 suites passed" in index and "Bad input" in index
    assert main(["run", first, "--out", "out"]) == 2 and not Path("out/index.html").exists()
    Path("out/index.html").write_text("mine")
    assert main(["run", first, "second.yaml", "--out", "out"]) == 2 and Path("out/index.html").read_text() == "mine"


@pytest.mark.parametrize("arguments", [["run"], ["upload"], ["run", "s.yaml", "--out"], ["run", "s.yaml", "--typo"]])
def test_a_misplaced_uri_is_refused_without_its_password(arguments, capsys):
    with pytest.raises(SystemExit, match="2"):
        main([*arguments, "s3://ann:secret@bucket/x"])
    assert "s3://***@bucket/x" in capsys.readouterr().err and not list(Path().iterdir())


def test_the_browser_is_given_no_password(monkeypatch):
    browser = Path("browser").absolute()
    browser.write_text('#!/bin/sh\necho "$1" > opened')
    browser.chmod(0o700)
    monkeypatch.setenv("BROWSER", str(browser))
    printed = loans.start("ui", "--tracking-uri", "http://ann:secret@127.0.0.1:1/mlflow?key=secret").communicate()[0]
    assert Path("opened").read_text() == "http://127.0.0.1:1/mlflow\n" and "secret" not in printed


def test_a_traceback_leaves_the_status_as_it_is(monkeypatch, capsys):
    monkeypatch.setenv("RISKCHECK_DEBUG", "1")
    assert main(["check", "absent.yaml"]) == 2 and "Traceback" in capsys.readouterr().err


def test_check_says_how_many_rows_a_gate_needs(capsys):
    assert main(["check", loans.project()]) == 0
    assert "flip_rate <= 0.20: needs 14 rows" in capsys.readouterr().out


def test_the_schema_accepts_a_suite_and_refuses_a_typo(capsys):
    from jsonschema import Draft202012Validator
    from ruamel.yaml import YAML

    main(["schema"])
    validator = Draft202012Validator(json.loads(capsys.readouterr().out))
    assert validator.is_valid(YAML().load(loans.SUITE))
    assert not validator.is_valid(YAML().load(loans.SUITE.replace("scale", "scael")))


def test_the_demo_overwrites_no_table_of_the_users():
    loans.project()
    before = Path("audit.csv").read_text()
    assert main(["demo", "--out", "."]) == 2 and Path("audit.csv").read_text() == before


@since("xgboost", "3.1")
def test_the_demo_goes_from_a_failure_to_a_proved_pass():
    assert main(["demo"]) == 0
    trees, network = (riskcheck.load_result(f"riskcheck-demo/results/german-{kind}") for kind in ("xgboost", "network"))
    assert [gate.verdict for gate in trees.gates] == ["pass", "fail"]
    assert trees.metrics["undecided_rate"] == 0
    assert network.metrics["flip_rate"] > network.metrics["lowprofool.flip_rate"] > 0
    before, after = (riskcheck.load_result(f"riskcheck-demo/hardened/{name}") for name in ("before", "after"))
    assert before.metrics["flip_rate"] == trees.metrics["flip_rate"] > 0.5
    assert after.passed and after.gates[1].evidence == "proved"
