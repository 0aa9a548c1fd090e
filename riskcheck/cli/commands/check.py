"""`riskcheck check`: everything that an audit does before its first attack."""

from pathlib import Path
from typing import Any

import numpy as np

from riskcheck.evaluation.exposure import exposure_measures
from riskcheck.evaluation.limits import Limit
from riskcheck.evaluation.measures import Measure
from riskcheck.problem.subject import Setup
from riskcheck.results.figures import figure
from riskcheck.results.reports.console import print_plan
from riskcheck.results.tracking import store
from riskcheck.runner.environments import caller_for
from riskcheck.runner.inputs import prepare
from riskcheck.runner.metering import estimate
from riskcheck.runner.plan import make_plan
from riskcheck.runner.record import model_facts
from riskcheck.suite import GateSpec, Suite, load_suite
from riskcheck.text import counted


def check(suite: Path, tracking_uri: str | None, **given: Any) -> int:
    loaded = load_suite(suite)
    uri = store.tracking_uri(tracking_uri)
    call = caller_for(loaded, given, uri)
    call(_check, loaded, given, uri)
    return 0


def _check(suite: Suite, given: dict[str, Any], tracking_uri: str) -> None:
    setup = prepare(suite, **given, tracking_uri=tracking_uri)
    plan = make_plan(setup)
    needs = [(gate.name, _rows(setup, gate)) for gate in setup.suite.gates]
    facts = model_facts(setup.candidate)
    attacked = len(setup.candidate.problem)
    rows = len(setup.audit.frame)
    print_plan(setup.suite.name, facts, attacked, rows, needs, plan.fields, plan.validity.checks, plan.reading.checks)
    if expected := estimate(setup.candidate):
        print(expected)


def _rows(setup: Setup, gate: GateSpec) -> str:
    limit = Limit(*gate.parts, setup.suite.confidence)
    if limit.metric == "median_perceptibility":
        limit = Limit(limit.metric, "<", 0.5, limit.confidence)  # the share of rows on the wrong side of the limit
    elif limit.metric in ("weighted_flip_rate", "exposure"):
        rows = setup.candidate.problem.positions
        spotless = Measure(rows, np.zeros(len(rows)), weights=setup.candidate.weights)
        bound = exposure_measures(setup, spotless)[limit.metric].bounds(limit.confidence)[1]
        return f"with no flip at all, its bound over all rows would be {figure(limit.metric, bound)}"
    elif not limit.kind.is_share:
        return "the rows it needs depend on the spread of its values"
    if (least := limit.rows_needed()) is None:
        return "cannot pass on any number of rows: a sample never shows a rate of exactly 0 or 1"
    halfway = limit.rows_needed(limit.limit / 2 if limit.is_ceiling else (1 + limit.limit) / 2) or least
    by_class = setup.candidate.goal is None and limit.kind.rows != "table"
    where = " in each segment" if gate.by else " in each predicted class" if by_class else ""
    return f"needs {counted(least, 'row')}{where} if all go well, and about {halfway:,} at half the room that it allows"
