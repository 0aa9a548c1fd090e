"""One protocol for every detector: fit it if it is ours, then measure it on rows that it has not seen."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np

from riskcheck.attacks.tuning import Trial
from riskcheck.detectors.examples import TooFewRows
from riskcheck.detectors.guard import Fitted
from riskcheck.detectors.protocol.deployed import Deployed
from riskcheck.detectors.protocol.describing import describe
from riskcheck.detectors.protocol.evasion import Detector, undetected_flips
from riskcheck.detectors.protocol.evidence import Evidence, Labelled
from riskcheck.detectors.protocol.fitting import learn
from riskcheck.detectors.protocol.planning import Plan
from riskcheck.detectors.protocol.splitting import REPEAT_SHARES, SHARES
from riskcheck.detectors.scorers import Scorer
from riskcheck.evaluation.measures import Measure
from riskcheck.plugins import Plugin
from riskcheck.problem import Problem
from riskcheck.problem.judge import Edits
from riskcheck.problem.subject import Setup
from riskcheck.results.metric_kinds import kind_of

# The user's own detector was fitted on none of the rows, so all of them can test it.
TESTED_ON = {Fitted: ("test", "retest"), Deployed: (*SHARES, *REPEAT_SHARES)}


@dataclass
class Detection:
    classes: list[Any] = field(default_factory=list)
    measures: dict[str, Measure] = field(default_factory=dict)
    fitted: dict[str, Fitted] = field(default_factory=dict)
    descriptions: dict[str, dict[str, Any]] = field(default_factory=dict)
    trials: dict[str, list[Trial]] = field(default_factory=dict)
    seconds: dict[str, float] = field(default_factory=dict)

    def summary(self) -> list[dict[str, Any]]:
        """Each detector in plain data. `rules` and `rankings` are drawn from row values."""
        blank: dict[str, Any] = {
            "settings": {},
            "thresholds": {},
            "trained_on": [],
            "rows": {},
            "rules": [],
            "rankings": [],
            "flip_rate": None,  # with no detector, on the rows behind `undetected_flip_rate`
        }
        return [{"name": name, **blank, **description} for name, description in self.descriptions.items()]

    def save_models(self, folder: Path) -> None:
        """Writes each fitted detector as an MLflow model, `folder/NAME`. A plain function cannot be stored."""
        from riskcheck.detectors.serving import save_model

        for name, fitted in self.fitted.items():
            if all(isinstance(guard.score, Scorer) for guard in fitted.guards.values()):
                save_model(folder / name, fitted, self.classes)


def check_detectors(
    plan: Plan, setup: Setup, edits: dict[str, Edits], step: Callable[[str], None], flips: Measure
) -> Detection:
    """`edits` are each attack's, of the candidate's problem. `flips` is the flip rate that they add up to."""
    detection = Detection(setup.candidate.victim.classes)
    ready = {}
    if setup.suite.detectors is None:
        return detection
    evidence = Evidence(setup, setup.suite.detectors, edits)
    for name, planned in plan.detectors.items():
        start = perf_counter()
        try:
            ready[name] = _ready(name, planned, evidence, detection)
        except TooFewRows as shortage:
            absent = Measure.unavailable(str(shortage))
            detection.measures |= dict.fromkeys(Plan({name: planned}).metric_names(list(edits)), absent)
            detection.descriptions[name] = {"notes": [str(shortage)]}
            step(name)
        detection.seconds[name] = perf_counter() - start
    # Nearly all the time goes to the attacker who knows a detector, so the detectors are measured side by side.
    with setup.candidate.problem.threads() as (pool, problem):
        measure = partial(_measure, evidence=evidence, problem=problem, known=[*edits.values()], flips=flips)
        for name, (measures, seconds) in zip(ready, pool.map(measure, ready.values()), strict=True):
            detection.measures |= {f"detector.{name}.{ending}": each for ending, each in measures.items()}
            sampled = np.isin(evidence.audit.positions, measures["undetected_flip_rate"].positions)
            description = detection.descriptions[name]
            description["flip_rate"] = flips.among(sampled).value
            description["rows"]["attacked"] = len(measures["undetected_flip_rate"])
            description["bounds"] = _bounds(measures | {"flip_rate": flips.among(sampled)}, setup)
            detection.seconds[name] += seconds
            step(name)
    return detection


def _bounds(measures: dict[str, Measure], setup: Setup) -> dict[str, list[float]]:
    """Each rate's lower and upper bound, each one-sided, from the test rows alone."""
    return {
        ending: list(each.grouped(setup.groups).bounds(setup.suite.confidence))
        for ending, each in measures.items()
        if len(each)
    }


def _ready(name: str, planned: Plugin | Deployed, evidence: Evidence, detection: Detection) -> Detector:
    """Fits and calibrates the detector, unless it is the user's own, and describes it."""
    if isinstance(planned, Deployed):
        rows = {"test": len(evidence.legitimate(TESTED_ON[Deployed]))}
        detection.descriptions[name] = {"rows": rows, "notes": ["measured as it is, not recalibrated"]}
        detection.descriptions[name]["about"] = "Your own detector."
        return planned
    learnt, trials = learn(planned, evidence)
    fitted = learnt.calibrated(evidence, evidence.spec.false_positive_rate)
    detection.fitted[name] = fitted
    detection.descriptions[name] = describe(planned, fitted, evidence)
    if trials:
        detection.trials[name] = trials
    return fitted


def _measure(
    detector: Detector, evidence: Evidence, problem: Problem, known: list[Edits], flips: Measure
) -> tuple[dict[str, Measure], float]:
    """One detector's metrics, by the endings of their names, and the seconds that they took."""
    start = perf_counter()
    parts = TESTED_ON[type(detector)]
    attacked = evidence.split.among(np.isin(evidence.audit.positions, problem.positions), *parts)
    chosen = np.searchsorted(problem.positions, attacked)
    measures = error_rates(detector, evidence, parts)
    measures["undetected_flip_rate"] = undetected_flips(detector, problem, chosen, known, flips)
    for ending, measure in measures.items():
        kind = kind_of(ending.rpartition(".")[2])
        doubts = flips.doubts if kind.rows == "edited" else measure.doubts
        if isinstance(detector, Fitted):
            measure = _with_or_without_repeats(measure, kind.good == "high", evidence)
            doubts += evidence.doubts
        measures[ending] = replace(measure, doubts=doubts)
    return measures, perf_counter() - start


def _with_or_without_repeats(measure: Measure, high_is_good: bool, evidence: Evidence) -> Measure:
    """Whichever leaves the detector the worse bound."""
    distinct = replace(measure.among(evidence.split.mask("test")), certified=measure.certified)
    (low, high), (distinct_low, distinct_high) = (
        m.bounds(evidence.setup.suite.confidence) for m in (measure, distinct)
    )
    return measure if (low < distinct_low if high_is_good else high > distinct_high) else distinct


def error_rates(detector: Detector, evidence: Evidence, parts: tuple[str, ...]) -> dict[str, Measure]:
    """`ATTACK.tpr`, `.fpr`, `.tnr` and `.fnr` on these parts of the table."""

    def flagged(rows: Labelled) -> np.ndarray:
        return (detector.slack(rows.rows, rows.classes, rows.positions) < 0).astype(float)

    legitimate = evidence.audit[evidence.legitimate(parts)]
    rate = evidence.spec.false_positive_rate
    alarms = flagged(legitimate)
    measures = {}
    certified = isinstance(detector, Fitted) and not evidence.doubts
    for attack, every in evidence.edits.items():
        edits = (tested := evidence.within(every, parts)).positions
        caught = flagged(tested)
        absent = f"`{attack}` flipped none of the rows kept for testing"
        subject = evidence.setup.candidate
        weights = subject.weights[np.searchsorted(subject.problem.positions, edits)]
        measures[f"{attack}.tpr"] = Measure(edits, caught, weights=weights, absent=absent)
        measures[f"{attack}.fnr"] = Measure(edits, 1 - caught, weights=weights, absent=absent)
        alike = np.isin(legitimate.classes, every.classes if len(every) else evidence.classes)
        fpr = Measure(legitimate.positions[alike], alarms[alike])
        tnr = replace(fpr, values=1 - fpr.values)
        measures[f"{attack}.fpr"] = replace(fpr, certified=(0, rate)) if certified else fpr
        measures[f"{attack}.tnr"] = replace(tnr, certified=(round(1 - rate, 12), 1)) if certified else tnr
    return measures
