"""The cap on a black box's queries, its timeout, and what the user is told while it is searched."""

import time
from datetime import UTC, datetime
from urllib.error import HTTPError

import numpy as np
import pandas as pd
import pytest
from sklearn.neighbors import KNeighborsClassifier

from riskcheck.errors import AuditError, InputError
from riskcheck.problem.parallel import run_locally
from riskcheck.process import progress
from riskcheck.runner.core import examine
from riskcheck.runner.inputs import prepare
from riskcheck.runner.plan import make_plan
from tests.fixtures.audits import audited, problem_for, suite

TABLE = pd.DataFrame({"income": np.arange(100.0) + 0.25, "debt": np.arange(100.0) * 37 % 100 + 0.5})
SAFE = TABLE[:30]
WEAK = TABLE[52:60]  # within the budget of an income of 60


class Scorer:
    def __init__(self, seconds_a_row=0.0):
        self.sizes = []
        self.seconds_a_row = seconds_a_row

    def __call__(self, frame):
        self.sizes.append(len(frame))
        time.sleep(self.seconds_a_row * len(frame))
        return 1 / (1 + np.exp((60 - frame["income"].fillna(0)) / 10))


def test_a_cap_that_is_not_reached_changes_nothing():
    free = audited(Scorer(), SAFE, TABLE, effort=0.25)
    capped = audited(Scorer(), SAFE, TABLE, {"max_queries": 10**7, "timeout": 60}, effort=0.25)
    assert (capped.verdict, capped.queries, capped.metrics) == ("pass", free.queries, free.metrics)


@pytest.mark.parametrize("cap", [400, 5000, 20_000])
def test_a_search_cut_short_gives_no_pass(cap):
    result = audited(scorer := Scorer(), SAFE, TABLE, {"max_queries": cap}, attacks={"noise": {}})
    assert sum(scorer.sizes) == sum(result.queries.values()) <= cap
    assert result.verdict == "inconclusive"
    assert f"`max_queries` cut the search short at {cap:,} queries" in result.gates[0].reason


def test_flips_found_before_the_cap_count():
    result = audited(scorer := Scorer(), WEAK, TABLE, {"max_queries": 900})
    assert sum(scorer.sizes) <= 900
    assert (result.verdict, result.metrics["flip_rate"]) == ("fail", 1)
    assert (result.samples["income"] >= 60).all()
    assert "cut short" in result.attacks["minimal"].method


def test_a_cap_that_ends_the_check_of_blanks_gives_no_pass():
    table = TABLE.assign(age=TABLE["debt"], rent=TABLE["debt"])
    reference = table.assign(
        **{name: table[name].mask(table.index == 97 + n) for n, name in enumerate(table.columns[1:])}
    )
    rows = table[:30]
    free = audited(Scorer(), rows, reference, effort=0.25)
    searched = free.queries["checks"] + free.queries["minimal"]
    # The search leaves two queries a row, and the blanks need three.
    capped = audited(Scorer(), rows, reference, {"max_queries": searched + 2 * len(rows)}, effort=0.25)
    assert (free.verdict, capped.verdict) == ("pass", "inconclusive")
    assert "`max_queries` ran out before blanks" in capped.gates[0].reason


def test_an_estimators_own_predict_counts_too():
    asked = []

    class Counting(KNeighborsClassifier):
        def predict_proba(self, rows):
            asked.append(len(rows))
            return super().predict_proba(rows)

        def predict(self, rows):
            return self.predict_proba(rows).argmax(axis=1)

    result = audited(Counting().fit(TABLE, TABLE["income"] > 60), WEAK, TABLE, {"max_queries": 1500})
    assert sum(asked) <= 1500
    assert result.verdict == "fail"


def test_a_cap_below_the_table_is_bad_input():
    with pytest.raises(InputError, match="max_queries: expected at least 200"):
        problem_for(Scorer(), TABLE, spec={"max_queries": 150})


def test_a_call_that_outlasts_the_timeout_ends_the_audit():
    with pytest.raises(AuditError, match=r"no answer for 100 rows within the `timeout` of 0\.1 s"):
        problem_for(Scorer(0.03), TABLE, spec={"timeout": 0.1})


def test_calls_are_sized_to_fit_the_timeout():
    victim = problem_for(scorer := Scorer(1e-4), TABLE, spec={"timeout": 1}).victim
    assert len(victim.scores(np.tile(victim.audit, (120, 1)))) == 12_000
    assert max(scorer.sizes) <= 3334


@pytest.mark.parametrize(
    ("error", "refuses"),
    [
        (ValueError("no blanks"), True),
        (HTTPError("", 400, "", {}, None), True),
        (HTTPError("", 503, "", {}, None), False),
        (ConnectionResetError(), False),
    ],
)
def test_a_functions_outage_is_no_refusal_of_a_blank(error, refuses):
    def score(frame):
        if frame.isna().any(axis=None):
            raise error
        return Scorer()(frame)

    if refuses:
        assert audited(score, SAFE, TABLE, effort=0.25).verdict == "pass"
    else:
        with pytest.raises(AuditError, match=type(error).__name__):
            audited(score, SAFE, TABLE, effort=0.25)


def test_a_slow_function_gets_an_estimate_and_steady_progress(monkeypatch, capsys):
    monkeypatch.setattr(progress, "LINE_SECONDS", 0.05)
    setup = prepare(suite(effort=0.25), model=Scorer(5e-5), audit=SAFE[:10], reference=TABLE)
    result, _ = examine(make_plan(setup), run_locally, progress.Progress(True), datetime.now(UTC))
    estimate, *lines = capsys.readouterr().err.splitlines()
    counts = [int(line.split()[1].replace(",", "")) for line in lines if "queries so far" in line]
    assert estimate.startswith("model: Searching 10 rows may take about 20,000 queries: about ")
    assert 5000 < sum(result.queries.values()) < 30_000
    assert counts == sorted(counts) and len(set(counts)) > 2
