"""What users stored must open, whole, in every release. `stored/` has an example of each format: never edit one."""

import json
import shutil
from pathlib import Path

import mlflow
import pytest

import riskcheck
from riskcheck.cli import main
from tests.core import loans

STORED = Path(__file__).with_name("stored")
each_format = pytest.mark.parametrize("folder", sorted(STORED.glob("format-*")), ids=lambda folder: folder.name)


def holds(found, stored):
    if isinstance(stored, dict):
        return all(key in found and holds(found[key], value) for key, value in stored.items())
    if isinstance(stored, list):
        return len(found) == len(stored) and all(map(holds, found, stored))
    return found == stored


@each_format
def test_a_stored_result_opens_whole_and_uploads(folder):
    result = riskcheck.load_result(folder)
    assert holds(json.loads(result.model_dump_json()), json.loads((folder / "result.json").read_text()))
    assert (result.verdict, result.metrics["flip_rate"], len(result.rows)) == ("pass", 0.1, 1000)
    assert main(["upload", shutil.copytree(folder, "copy")]) == 0


@each_format
def test_a_stored_suite_and_its_evidence_still_verify(folder):
    loans.project()
    given = ["--model", str(STORED / "model.ubj"), "--audit", "audit.csv", "--reference", "reference.csv"]
    assert main(["verify", str(folder), *given]) == 0


@each_format
def test_a_stored_detector_still_scores(folder):
    detector = mlflow.pyfunc.load_model(shutil.copytree(folder / "detectors/llm", "llm"))
    rows = loans.table(100)[loans.INPUTS].iloc[[50, 90]].assign(_predicted="approved")
    answers = detector.predict(rows)
    assert answers["score"].tolist() == pytest.approx([1, -1], abs=1e-3)  # the edits' rules fire only at 50
    assert answers["threshold"].iloc[0] == riskcheck.load_result(folder).detectors[0]["thresholds"]["approved"]


def test_a_stored_detector_of_format_2_tells_a_gap_from_any_number():
    detector = mlflow.pyfunc.load_model(shutil.copytree(STORED / "detector-format-2", "detector"))
    rows = loans.table(100)[loans.INPUTS].iloc[[50, 90, 90]].assign(_predicted="approved", debt=[10, float("nan"), -2])
    answers = detector.predict(rows)
    assert answers["score"].tolist() == pytest.approx([-0.191595, -11.177204, -9.748224])
    assert answers["flagged"].tolist() == [True, False, False]
