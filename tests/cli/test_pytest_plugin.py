import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from mlflow import MlflowClient

from tests.fixtures import loans

pytest_plugins = ["pytester"]

GATES = "  - flip_rate <= 0.05\n  - {check: flip_rate <= 0.01, level: warn}\n  - accuracy >= 0.5\n"


def test_each_gate_is_a_test_and_a_bad_suite_stops_no_other(pytester, store, hostile_result):
    loans.project(loans.SUITE.replace("loans", "plug-in") + GATES, "suites")
    loans.table().drop(columns="status").to_csv("suites/audit.csv", index=False)
    Path("suites/broken.yaml").write_text(loans.SUITE.replace("threat", "thread"))
    shutil.copytree(hostile_result.folder, "suites/out")
    for name in ("result.json", "MLmodel", "conda.yaml"):  # beside the suites, which must run all the same
        Path("suites", name).write_text('{"verdict": "pass"}')
    run = pytester.runpytest_subprocess("--riskcheck", "suites", "--showlocals", "--full-trace", "-v")
    run.assert_outcomes(passed=1, failed=1, xfailed=1, errors=2)
    text = run.stdout.str()
    assert "suites/suite.yaml::flip_rate <= 0.20 PASSED" in text and "10.0% on 500 rows breaks" in text
    assert "Did you mean `threat`?" in text and "Cannot be computed" in text and "L0-0" not in text
    client = MlflowClient(store)
    assert len(client.search_runs([client.get_experiment_by_name("plug-in").experiment_id])) == 1


def test_suites_are_left_alone_without_the_flag_and_required_with_it(pytester):
    pytester.makepyfile("def test_other(): pass")
    assert pytester.runpytest("--riskcheck").ret == pytest.ExitCode.USAGE_ERROR
    pytester.makefile(".yaml", suite=loans.SUITE)
    pytester.runpytest().assert_outcomes(passed=1)


def test_a_file_that_is_only_part_of_other_suites_is_no_test(pytester):
    part = loans.SUITE.replace("name: loans\n", "")
    pytester.makefile(".yaml", base=part, child="name: child\nextends: base.yaml", orphan=part)
    items = pytester.inline_run("--riskcheck", "--collect-only").getcall("pytest_collection_finish").session.items
    assert [item.nodeid for item in items] == ["child.yaml::flip_rate <= 0.20", "orphan.yaml::suite"]


def test_the_plugin_imports_no_library():
    heavy = "{'numpy', 'pandas', 'pydantic', 'mlflow', 'jinja2'}"
    code = f"import sys, riskcheck.cli.pytest_plugin; print({heavy} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
