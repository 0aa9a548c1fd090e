"""The work of an audit, from a plan to a result."""

from contextlib import suppress
from datetime import datetime

import numpy as np

from riskcheck.attacks.campaign import run_campaign
from riskcheck.attacks.findings import Findings
from riskcheck.detectors.protocol.checking import Detection, check_detectors
from riskcheck.evaluation.gates import judge_gates
from riskcheck.evaluation.metrics import search_measures, table_measures
from riskcheck.evaluation.reliance import with_lone_flips
from riskcheck.evaluation.remedies import find_remedies
from riskcheck.evaluation.reservations import find_reservations
from riskcheck.evaluation.validity import check_samples
from riskcheck.models.meter import CapReached
from riskcheck.problem.parallel import Executor
from riskcheck.process.progress import Progress
from riskcheck.results.result import DataCheck
from riskcheck.results.review import Result
from riskcheck.runner.metering import watched, with_cap_doubt, within_cap
from riskcheck.runner.plan import Plan
from riskcheck.runner.record import assemble


def examine(plan: Plan, execute: Executor, stages: Progress, started: datetime) -> tuple[Result, Detection | None]:
    """Attacks, judges, detects and measures."""
    with watched(plan.setup.candidate, stages, "model"):
        return _examine(plan, within_cap(execute), stages, started)


def _examine(plan: Plan, execute: Executor, stages: Progress, started: datetime) -> tuple[Result, Detection | None]:
    setup = plan.setup
    baseline = None
    detection = None
    findings = with_cap_doubt(run_campaign(setup.candidate, plan.tuning, plan.attacks, execute, stages))
    if setup.baseline:
        strongest = {"minimal": plan.attacks["minimal"]}
        with watched(setup.baseline, stages, "baseline"):
            baseline = with_cap_doubt(run_campaign(setup.baseline, None, strongest, execute, stages, "baseline."))
    with stages.stage("checks"):
        sample_checks = _recheck(findings)
    with stages.stage("metrics"):
        measures = search_measures(setup, findings, baseline) | table_measures(setup, plan.validity)
    if plan.detectors:
        with (
            stages.stage("detectors", len(plan.detectors.detectors)) as advance,
            setup.candidate.victim.spending("detectors"),
        ):
            edits = {name: run.edits for name, run in findings.runs.items()}
            detection = check_detectors(plan.detectors, setup, edits, lambda _: advance(1), measures["flip_rate"])
        measures |= detection.measures
    with stages.stage("gates"):
        gates = judge_gates(setup, measures, find_reservations(setup, plan.reading, findings, baseline))
        fields = plan.fields
        with suppress(CapReached):  # this is only advice
            fields = with_lone_flips(findings, fields)
    with stages.stage("remedies"):
        remedies = find_remedies(findings)
    with stages.stage("gates"):
        result = assemble(plan, findings, measures, gates, fields, detection, remedies, sample_checks, started)
    result.seconds = stages.seconds | {f"detector.{k}": v for k, v in (detection.seconds if detection else {}).items()}
    return result, detection


def _recheck(findings: Findings) -> list[DataCheck]:
    edits = [run.edits for run in findings.runs.values()]
    old = np.concatenate([findings.problem.rows[each.found] for each in edits])
    return check_samples(findings.problem.space, old, np.concatenate([each.rows[each.found] for each in edits]))
