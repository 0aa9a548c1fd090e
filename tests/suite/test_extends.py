import shutil
from pathlib import Path

import pytest

import riskcheck
from riskcheck import InputError
from riskcheck.runner.inputs import prepare
from riskcheck.runner.plan import make_plan
from riskcheck.runner.resolved import suite_digest
from riskcheck.suite import load_suite
from tests.fixtures import loans


def child(text="", parent=loans.SUITE):
    for folder in ("base", "team"):
        Path(folder).mkdir(exist_ok=True)
    Path("base/suite.yaml").write_text(parent)
    Path("team/child.yaml").write_text(f"name: child\nextends: ../base/suite.yaml\n{text}")
    return "team/child.yaml"


@pytest.mark.quick
def test_mappings_merge_null_deletes_and_lists_replace():
    changes = """\
features: {income: {change: increase, max: null}, debt: null, age: {}}
gates: [flip_rate <= 0.05, accuracy >= 0.9]
model: {classes: [a, b]}
data: {id: null}
seed: null
baseline: {threshold: null}
"""
    found = load_suite(child(changes))
    income = found.features["income"]
    assert (income.change, income.min, income.max, list(found.features)) == (
        "increase",
        0,
        None,
        ["income", "region", "age"],
    )
    assert [gate.check for gate in found.gates] == ["flip_rate <= 0.05", "accuracy >= 0.9"]
    assert (found.name, found.model.classes, found.data.id, found.data.label) == ("child", ["a", "b"], None, "status")
    assert (found.seed, found.baseline.model_fields_set) == (0, {"threshold"})


@pytest.mark.quick
def test_a_path_is_relative_to_the_file_that_states_it():
    parent = loans.SUITE.replace("uri: model.ubj", "uri: 'python:m.py:make', preprocess: p.skops, environment: auto")
    parent += "baseline: {uri: 'models:/loans@live', environment: old.txt}\ndetectors: {use: [llm, 'python:d.py:own']}"
    child("data: {audit: own.csv}", parent.replace("label:", "expectations: /etc/rules.json, label:"))
    found = load_suite({"name": "third", "extends": "team/child.yaml"})
    base = "team/../base"
    assert (found.model.uri, found.model.preprocess) == (f"python:{base}/m.py:make", f"{base}/p.skops")
    assert (found.model.environment, found.baseline.environment) == ("auto", f"{base}/old.txt")
    assert (found.baseline.uri, found.detectors.use) == ("models:/loans@live", ["llm", f"python:{base}/d.py:own"])
    assert (found.tables, found.data.expectations) == (
        [Path(base, "reference.csv"), Path("team/own.csv")],
        "/etc/rules.json",
    )


@pytest.mark.parametrize(
    ("text", "old", "new", "message"),
    [
        ("", "budget: 0.05", "budget: -1", r"^team/../base/suite.yaml:8: threat.budget"),
        ("threat: {norm: 1}", "budget: 0.05", "budget: -1", r"^team/../base/suite.yaml:8: threat.budget"),
        ("threat: {budget: -1}", "", "", r"^team/child.yaml:3: threat.budget"),
        ("threat: {budget: null}", "", "", r"^team/child.yaml:3: threat.budget: this key is required"),
        ("\ngates: [nonsense]", "- flip_rate <= 0.20", "- {check: flip_rate <= 0.2}", r"^team/child.yaml:4: gates.0"),
        ("", "  debt:", "\tdebt:", r"^team/../base/suite.yaml:6: .*spaces, not tabs"),
        ("attacks: {noise: }", "", "", r"^team/child.yaml:3: attacks.noise: .* deletes.*write `{}`"),
        ("", "name: loans", "extends: ../team/child.yaml", r"suite.yaml:1: extends: .*itself: team/child.yaml → .* → "),
        ("", "name: loans", "extends: suite.yaml", r"suite.yaml:1: extends: a suite extends itself"),
        ("", "name: loans", "extends: gone.yaml", r"suite.yaml:1: extends: no such file"),
        ("", "name: loans", "extends: [a, b]", r"suite.yaml:1: extends: expected the path of one"),
    ],
)
@pytest.mark.quick
def test_a_mistake_is_named_at_its_own_file_and_line(text, old, new, message):
    with pytest.raises(InputError, match=message):
        load_suite(child(text, loans.SUITE.replace(old, new)))


@pytest.mark.quick
def test_the_name_is_not_inherited():
    Path(file := child()).write_text("extends: ../base/suite.yaml")
    with pytest.raises(InputError, match=r"^team/child.yaml: name: this key is required"):
        load_suite(file)


@pytest.mark.quick
def test_the_hash_covers_what_is_inherited_and_not_where_the_project_lies():
    before = suite_digest(load_suite(child()))
    assert suite_digest(load_suite(Path(child()).absolute())) == before
    assert suite_digest(load_suite(child(parent=loans.SUITE.replace("0.05", "0.06")))) != before


def test_a_result_stands_alone_and_later_errors_find_their_file():
    loans.project(folder="base")
    with pytest.raises(InputError, match=r"base/suite.yaml:10: gates.0: unknown metric"):
        make_plan(prepare(child(parent=loans.SUITE.replace("flip_rate", "flop_rate"))))
    result = riskcheck.audit(child("threat: {budget: 0.1}"), out="out", workers=1)
    assert result.metrics["flip_rate"] == 0.2 and "extends" not in result.suite
    shutil.rmtree("team")
    Path("base/suite.yaml").unlink()
    assert riskcheck.audit("out/suite.yaml", workers=1).metrics == result.metrics
