import re

import numpy as np
import pandas as pd
import pytest

from papers.lowprofool import __main__ as command
from papers.lowprofool.datasets import DATASETS, split
from riskcheck.suite import load_suite


@pytest.fixture
def applications(tmp_path):
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.uniform(size=(700, 14)), columns=[f"A{number}" for number in range(1, 15)])
    table["A15"] = (table.A2 + table.A3 / 3 + random.normal(0, 0.1, 700) > 0.75).astype(int)
    table.to_csv(tmp_path / "australian.csv", index=False)
    return tmp_path


def test_the_command_prints_its_results_beside_the_published_ones(applications, monkeypatch, capsys):
    monkeypatch.setattr(command, "LEAST_BATCHES", 300)
    suite = (command.SUITES / "australian.yaml").read_text()
    quick = re.sub(r"tune: \d+", "tune: 2", suite).replace("label: label", "label: label, max_rows: 20")
    (applications / "australian.yaml").write_text(quick)
    assert command.main(["--data", str(applications), "--suites", str(applications), "--sets", "australian"]) == 0
    printed = capsys.readouterr().out
    assert re.search(r"lowprofool +1\.00 \(0\.968\)", printed)
    assert re.search(r"lowprofool +WMean +published +0\.80", printed)
    attack, least = (
        float(re.search(rf"{name} +WMean +measured +(\S+)", printed)[1]) for name in ("lowprofool", "minimal")
    )
    assert least <= attack < 1


def test_the_split_is_balanced_and_shares_no_row(applications):
    parts = split(DATASETS["australian"].load(applications), seed=0)
    whole = pd.concat(parts)
    assert [len(part) for part in parts[1:]] == [50, 250]
    assert whole.label.mean() == 0.5
    assert not whole.duplicated().any()


def test_a_missing_file_is_named(applications, capsys):
    assert command.main(["--data", str(applications)]) == 2
    assert "credit_g.csv" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("name", "shape"),
    [("german", (1000, 13)), ("australian", (690, 11)), ("default", (30_000, 23)), ("lending", (37964, 18))],
)
def test_the_public_files_become_numeric_tables(shared, name, shape):
    table = DATASETS[name].load(shared / "data")
    assert table.shape == shape
    assert load_suite(command.SUITES / f"{name}.yaml").data.label in table
