"""A result in Python: its edits, one row's story, its charts and its advice."""

import re
import shutil
from datetime import timedelta
from pathlib import Path

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from sklearn.linear_model import LinearRegression

import riskcheck
from riskcheck import InputError
from riskcheck.results.edits import changed_fields, described
from riskcheck.results.reports import advice, wording
from riskcheck.results.reports.html import render_report
from riskcheck.results.reports.markdown import render_summary
from riskcheck.results.result import EarlierRun, Remedy
from riskcheck.results.tracking.entries import sample_table
from tests.fixtures import hostile
from tests.fixtures.audits import audited
from tests.fixtures.incomes import UNIT, incomes, smooth, stump
from tests.fixtures.stores import STORED


@pytest.fixture(scope="module")
def result():
    """Refusals below 50; the first ten cannot reach it."""
    table = incomes().assign(who=lambda rows: rows.index + 5000)
    features = {"income": UNIT | {"max_change": 40}}
    return audited(stump(), table, features=features, data={"id": "who"}, spec={"classes": ["no", "yes"]}, goal="yes")


def test_edits_have_a_line_for_each_changed_field(result):
    rows = [row for row in range(1000) if 10 <= row % 100 < 50]
    expected = {"row": rows, "attack": "minimal", "field": "income", "old": np.mod(rows, 100), "new": 50}
    assert result.edits.to_dict("list") == pd.DataFrame(expected).to_dict("list")


def test_edits_turn_the_table_into_the_samples_also_when_reopened(hostile_result):
    reopened = riskcheck.load_result(hostile_result.folder)
    pd.testing.assert_frame_equal(reopened.edits, hostile_result.edits)
    table, samples = hostile.table(), reopened.samples.set_index(["_row", "_attack"]).drop(columns="key")
    for (row, attack), lines in reopened.edits.groupby(["row", "attack"]):
        before = table.loc[row, samples.columns].to_dict()
        assert [before[field] for field in lines["field"]] == lines["old"].tolist()
        assert before | dict(lines[["field", "new"]].to_numpy()) == samples.loc[row, attack].to_dict()
    assert reopened.edits.groupby(["row", "attack"]).ngroups == len(samples)


@pytest.mark.quick
def test_each_type_of_field_reads_as_a_change():
    old = {
        "rate": np.float32([0.1]),
        "n": [3913],
        "gap": [np.nan],
        "same": [np.nan],
        "flag": [True],
        "b": [0],
        "c": [0],
    }
    new = old | {"rate": np.float32([0.3]), "n": [3904], "gap": [2.0], "flag": [False], "c": [1]}
    old["day"], new["day"] = pd.to_datetime(["2024-01-31"]), pd.to_datetime(["2024-02-01"])
    features = {"home": {"one_hot": ["b", "c"], "levels": ["rent", "own", "free"]}}
    samples, originals = pd.DataFrame(new).assign(_row=7, _attack="minimal"), pd.DataFrame(old).assign(_row=7)
    assert described(changed_fields(samples, originals, features), features) == [
        *("rate 0.1 → 0.3", "n 3,913 → 3,904", "gap (blank) → 2", "flag True → False"),
        *("day 2024-01-31 → 2024-02-01", "home rent → free"),
    ]
    assert changed_fields(samples[:0], originals[:0], features).empty


def test_a_minute_change_shows_its_digits_and_a_code_has_no_thousands():
    edits = pd.DataFrame({"field": ["x", "zip"], "old": [5.0, 94110], "new": [np.nextafter(5, 6), 10001]})
    assert described(edits, {"zip": {"type": "category"}}) == ["x 5.0 → 5.000000000000001", "zip 94110 → 10001"]


@pytest.mark.parametrize("samples", [True, False])
def test_a_stray_label_is_quoted_only_if_rows_may_be_shown(samples):
    table = incomes(100).eval("y = income >= 50")
    stray = table.assign(y=table["y"].astype(object).mask(table.index == 3, "SECRET"))
    keys = {"features": {"income": UNIT}, "data": {"label": "y"}, "tracking": {"samples": samples}}
    found = audited(stump(), stray, table, gates=["flip_rate <= 0.5", "accuracy >= 0.9"], **keys)
    assert "in row 3" in found.gates[1].reason and ("SECRET" in found.model_dump_json()) == samples


def test_mlflows_table_reads_as_changes(result):
    table = sample_table(result)
    assert table.iloc[0].tolist() == [
        "income",
        "49 → 50",
        "no → yes",
        "yes",
        "0.01",
        49,
        5049,
        "minimal",
        "income 49 → 50",
    ]
    assert table["within budget"].value_counts().to_dict() == {"no": 300, "yes": 100}


def test_one_rows_story(result):
    assert repr(result.explain(47)).splitlines() == [
        "Row 47 (id 5047) gets “no”, with a probability of 100.0%.",
        "This edit gets it “yes”, with a probability of 0.0% for “no”:",
        "  income 47 → 50",
        "Its perceptibility is 0.03, within the budget of 0.1.",
        "The row counts as flipped. No smaller edit would do it.",
    ]
    assert "beyond the budget" in result.explain(20) and "proved safe" in result.explain(20)
    assert "no legal edit of any size" in result.explain(3) and "not attacked" in result.explain(70)
    assert "is undecided" in audited(smooth, incomes(100), features={"income": UNIT}).explain(20)
    with pytest.raises(InputError, match="from 0 to 999"):
        result.explain(1000)


@pytest.mark.parametrize(
    ("spec", "threat", "told", "cells"),
    [
        ({}, {"gain": 25}, "gets a score of 470.\nThis edit gets it a score of 500:", {"score": "470 → 500"}),
        (
            {"bands": ["decline", 495, "approve"]},
            {},
            "This edit gets it “approve”, with a score of 500:",
            {"score": "470 → 500", "decision": "decline → approve"},
        ),
    ],
)
def test_a_score_is_told_as_a_score(spec, threat, told, cells):
    model = LinearRegression().fit(incomes(), 10 * incomes()["income"])
    threat = {"goal": "higher", "budget": 0.1, **threat}
    found = audited(model, incomes(100), spec=spec, threat=threat, features={"income": UNIT})
    assert told in found.explain(47)
    assert sample_table(found).query("row == 47").filter(["score", "decision"]).iloc[0].to_dict() == cells


def test_a_result_of_an_earlier_release_shows_what_it_holds():
    stored = riskcheck.load_result(shutil.copytree(STORED / "format-1", Path("old")))
    assert "PASS" in stored._repr_html_() and isinstance(stored.plot(), Figure)
    with pytest.raises(InputError, match="audit again"):
        stored.explain(49)


def test_the_figure_holds_the_curve_and_the_callers_style_changes_no_report(result):
    [axes] = result.plot().axes
    assert axes.lines[0].get_xydata().tolist() == [[point.budget, point.flipped] for point in result.curve]
    assert result.plot()._repr_png_().startswith(b"\x89PNG")
    report = render_report(result)
    with matplotlib.rc_context({"font.size": 30, "axes.facecolor": "black"}):
        assert render_report(result) == report and matplotlib.rcParams["font.size"] == 30
    with pytest.raises(InputError, match="no chart `trend`"):
        result.plot("trend")


@pytest.mark.parametrize("apart", [timedelta(0), timedelta(seconds=20), timedelta(hours=7)])
def test_no_tick_of_a_trend_repeats(result, apart):
    runs = [EarlierRun(run_id="", started=result.started - n * apart, verdict="pass", flip_rate=0) for n in range(30)]
    [axes] = result.model_copy(update={"trend": runs[::-1]}).plot("trend").axes
    ticks = [label.get_text() for label in axes.get_xticklabels()]
    assert 1 <= len(ticks) == len(set(ticks)) <= 5


def test_a_failed_accuracy_is_not_blamed_on_flips():
    table = incomes().eval("y = income >= 80")
    keys = {"features": {"income": UNIT}, "data": {"label": "y"}}
    found = audited(stump(), table, gates=["flip_rate <= 0.5", "accuracy >= 0.9"], **keys)
    assert advice.title(found) == "FAIL accuracy 70.0%"
    [(requirement, finding)], [step] = advice.causes(found), advice.next_steps(found)
    assert requirement.startswith("Accuracy") and "70.0% on 1,000 rows" in finding and "`accuracy`" in step
    assert "Verifying" not in render_summary(found)


@pytest.mark.parametrize(
    ("rates", "words"),
    [
        ([0.18, 0.15, 0.12], "Verifying a, b and c .* from 20.0% to about 12.0%. The model would still fail"),
        ([0.15, 0.05, 0.0], "Verifying a and b .* about 5.0%. To see whether that passes"),
        ([0.2, 0.05], "Verifying a and b .* about 5.0%"),
        ([], "No few fields"),
    ],
)
def test_advice_says_whether_it_would_be_enough(result, rates, words):
    remedies = [Remedy(field=field, flip_rate=rate) for field, rate in zip("abc", rates, strict=False)]
    advised = result.model_copy(update={"remedies": remedies})
    assert re.match(words, advice.next_steps(advised)[0])
    assert all(step.flip_rate < 0.2 for step in advice.verification_steps(advised))


def test_an_inconclusive_gate_gives_its_own_next_step():
    found = audited(stump(), incomes(10), incomes(), features={"income": UNIT})
    assert advice.next_steps(found) == ["About 19 more rows at this rate would settle it."]


@pytest.mark.parametrize(("unseen", "bound", "words"), [(20 / 23, 0.94, "too few to show"), (0.2, 0.4, "It cuts")])
def test_a_detectors_gain_is_a_finding_only_beyond_chance(result, unseen, bound, words):
    detector = {
        "name": "d",
        "flip_rate": 22 / 23,
        "rows": {"attacked": 23},
        "bounds": {"flip_rate": [0.81, 1], "undetected_flip_rate": [0, bound]},
    }
    measured = result.model_copy(update={"metrics": {"detector.d.undetected_flip_rate": unseen}})
    assert words in wording.benefit(measured, detector)


@pytest.mark.quick
def test_long_text_is_cut_between_words():
    assert (
        wording.one_line("skilled employee or official of the higher civil service", 40)
        == "skilled employee or … civil service"
    )
