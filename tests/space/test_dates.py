"""A date is ordered, however the table holds it."""

from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
import pytest

import riskcheck
from riskcheck import InputError
from riskcheck.cli import main
from tests.fixtures.audits import audited, problem_for, suite

DAYS = pd.Series(pd.date_range("2024-01-01", periods=100))
FORMS = {
    "datetime": DAYS,
    "nanoseconds": DAYS.astype("datetime64[ns]"),
    "date": DAYS.dt.date,
    "arrow date": DAYS.astype("date32[pyarrow]"),
    "arrow timestamp": DAYS.astype("timestamp[us][pyarrow]"),
    "utc": DAYS.dt.tz_localize("UTC"),
    "text": DAYS.dt.strftime("%Y-%m-%d"),
    "text with a zone": DAYS.dt.strftime("%Y-%m-%dT%H:%M:%SZ"),
    "day first": DAYS.dt.strftime("%d/%m/%Y"),
}
A_DAY = {"opened": {"importance": 1, "scale": 100}}


def recent(frame):
    """True from the 51st day on."""
    column = frame["opened"].astype(object)
    dates = pd.to_datetime(column, dayfirst="/" in str(column.iloc[0]), utc=True)
    return 1 * (dates >= pd.Timestamp("2024-02-20", tz="UTC"))


@pytest.mark.parametrize("form", FORMS)
def test_a_date_moves_by_days_and_comes_back_in_its_own_type(form):
    table = pd.DataFrame({"opened": FORMS[form]})
    result = audited(recent, table, features=A_DAY, data={"where": 'opened >= "2024-01-31"'}, effort=0.25)
    assert result.rows["perceptibility"].tolist() == pytest.approx(np.arange(20, 0, -1) / 100)
    assert result.samples["opened"].dtype == table["opened"].dtype and set(result.samples["opened"]) == {
        table["opened"][50]
    }
    assert (result.fields[0].allows, result.examples[0].changes[0].new) == ("up to ±10 days", "2024-02-20")


def test_times_of_day_and_zones_reach_the_model_unchanged():
    stamps = (
        (DAYS + pd.to_timedelta(np.arange(100) * 987_654_321, "us")).dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo")
    )
    table = pd.DataFrame({"opened": stamps.mask(stamps.index == 3)})
    victim = problem_for(recent, table).victim
    pd.testing.assert_frame_equal(victim.model.frame(victim.audit, victim.space), table)


def test_months_move_by_whole_months():
    table = pd.DataFrame({"opened": pd.date_range("2023-01-01", periods=24, freq="MS").strftime("%b-%Y")})
    result = audited(lambda frame: 1 * frame["opened"].str.endswith("2024"), table, features=A_DAY, budget=0.31)
    assert result.metrics["flip_rate"] == 1 / 12 and set(result.samples["opened"]) == {"Jan-2024"}


def test_dates_in_a_file_are_bounded_ruled_stored_and_verified():
    pd.DataFrame({"opened": FORMS["text"], "closed": (DAYS + pd.Timedelta(days=5)).dt.date}).to_csv(
        "table.csv", index=False
    )
    Path("model.py").write_text("def load(): return lambda rows: 1 * (rows['opened'] >= '2024-02-20')")
    keys = {"features": {"opened": A_DAY["opened"] | {"max": "2024-03-01"}}, "constraints": ["opened <= closed"]}
    keys |= {"model": {"uri": "python:model.py:load", "inputs": ["opened"]}, "effort": 0.25}
    result = riskcheck.audit(suite(**keys), reference="table.csv", audit="table.csv", out="out")
    assert result.metrics["flip_rate"] == 0.1 and result.suite["features"]["opened"]["max"] == "2024-03-01"
    assert main(["verify", "out", "--trust-pickle"]) == 0
    assert riskcheck.audit("out/suite.yaml").hashes["threat"] == result.hashes["threat"]


def test_a_function_that_needs_real_dates_gets_them_from_text():
    table = pd.DataFrame({"opened": FORMS["text"]})
    assert len(problem_for(lambda frame: 1 * (frame["opened"].dt.month > 1), table)) == 31


def test_a_stored_detector_reads_dates():
    table = pd.DataFrame({"opened": np.repeat(FORMS["day first"], 8), "amount": range(800)})
    keys = {"detectors": {"use": ["decision_tree"], "tune": 0, "false_positive_rate": 0.1}, "effort": 0.05}
    result = riskcheck.audit(suite(features=A_DAY, **keys), model=recent, reference=table, audit=table, out="out")
    answers = mlflow.pyfunc.load_model("out/detectors/decision_tree").predict(table[400::200].assign(_predicted=1))
    assert answers["score"].iloc[0] > answers["score"].iloc[1]
    assert any("opened <= 2024-02-2" in rule["text"] for rule in result.detectors[0]["rules"])


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"data": {"where": "opened >= 2024-10-31"}}, "put quotes around a date"),
        ({"data": {"where": 'opened >= "soon"'}}, "expected a date such as"),
        ({"features": {"opened": {"max_change": "10%"}}}, "counts days"),
    ],
)
def test_what_a_date_cannot_do_is_bad_input(keys, message):
    with pytest.raises(InputError, match=message):
        problem_for(recent, pd.DataFrame({"opened": DAYS}), **keys)


def test_text_that_reads_two_ways_is_not_guessed_to_be_a_date():
    table = pd.DataFrame({"opened": ["01/02/2024", "03/04/2024"]})
    with pytest.raises(InputError, match=r'can be read in one way.*dates` to "%d/%m/%Y" or "%m/%d/%Y"'):
        problem_for(recent, table)
    assert problem_for(recent, table, features={"opened": {"type": "category"}}).space.features[0].kind == "category"
    opened = problem_for(recent, table, data={"read": {"dates": "%d/%m/%Y"}}).space.features[0]
    assert opened.high - opened.low == 62
