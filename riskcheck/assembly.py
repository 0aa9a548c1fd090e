"""Putting an audit's findings together as a result."""

import platform
import sys
from datetime import datetime
from importlib.metadata import PackageNotFoundError, version
from typing import Any

import numpy as np
import pandas as pd

from riskcheck.analysis.examples import example_edits
from riskcheck.analysis.gates import judge_gates, overall_verdict
from riskcheck.analysis.metrics import robustness_curve
from riskcheck.analysis.reach import with_lone_flips, with_use
from riskcheck.campaign import Findings
from riskcheck.detectors import Detection
from riskcheck.errors import without_credentials
from riskcheck.measures import Measure
from riskcheck.planning import Plan
from riskcheck.preparation import Setup, Subject
from riskcheck.reports import edition
from riskcheck.resolved import digest, resolved_suite, threat_of
from riskcheck.result import DataCheck, ModelFacts, Remedy, Result

_LIBRARIES = {"sklearn": "scikit-learn"} | {
    name: name
    for name in (
        *("riskcheck", "numpy", "pandas", "numba", "optuna", "mlflow", "great_expectations"),
        *("xgboost", "lightgbm", "torch", "onnxruntime"),
    )
}


def assemble(
    plan: Plan,
    findings: Findings,
    measures: dict[str, Measure],
    detection: Detection | None,
    remedies: list[Remedy],
    sample_checks: list[DataCheck],
    started: datetime,
) -> Result:
    setup, suite = plan.setup, plan.setup.suite
    gates, resolved = judge_gates(setup, measures), resolved_suite(setup)
    for name, run in findings.runs.items():
        resolved["attacks"][name] = {"tune": plan.attacks[name].trials, **_untuned(plan, name, run.settings)}
    trials = {name: run.trials for name, run in findings.runs.items()}
    trials |= {f"detector.{name}": each for name, each in (detection.trials if detection else {}).items()}
    tables = {"reference": setup.reference, "audit": setup.audit}
    subjects = {"model": setup.candidate} | ({"baseline": setup.baseline} if setup.baseline else {})
    content = {
        "name": suite.name,
        "verdict": overall_verdict(gates),
        "metrics": {name: measure.value for name, measure in measures.items()},
        "gates": gates,
        "started": started,
        "attacked": len(findings.problem),
        "goal": str(suite.threat.goal),
        "budget": suite.threat.budget,
        "norm": str(suite.threat.norm),
        "confidence": suite.confidence,
        **{key: model_facts(subject) for key, subject in subjects.items()},
        "tables": {role: {"source": table.name, "rows": len(table.frame)} for role, table in tables.items()},
        "fields": with_use(findings, with_lone_flips(findings.problem, plan.fields)),
        "attacks": {n: {"method": r.proposal.method, "settings": r.settings} for n, r in findings.runs.items()},
        "trials": {name: [vars(trial) for trial in each] for name, each in trials.items() if each},
        "curve": robustness_curve(findings),
        "remedies": remedies,
        "examples": example_edits(setup, findings) if suite.tracking.samples else [],
        "detectors": [
            {key: value for key, value in each.items() if suite.tracking.samples or key not in ("rules", "rankings")}
            for each in (detection.summary() if detection else [])
        ],
        "data_checks": plan.validity.checks + sample_checks,
        "notes": _notes(setup, findings),
        "seconds": {},
        "queries": {name: run.queries for name, run in findings.runs.items()},
        "hashes": {key: subject.victim.model.origin.digest for key, subject in subjects.items()}
        | {role: table.digest for role, table in tables.items()}
        | {"suite": digest(suite.model_dump(mode="json")), "threat": digest(threat_of(resolved))}
        | {"resolved": digest(resolved)},
        "versions": _versions(),
        "suite_file": suite.path and str(suite.path.resolve()),
        "suite": resolved,
        "rows": _rows(setup, findings),
        "samples": _samples(setup, findings),
    }
    return Result.model_validate(content)


def model_facts(subject: Subject) -> ModelFacts:
    victim = subject.victim
    decision, origin = victim.decision, victim.model.origin
    if decision.cut_class is not None:
        comparison = "at least" if decision.inclusive else "above"
        cutoff = f"{victim.classes[decision.cut_class]} when its probability is {comparison} {decision.cut:g}"
    elif victim.model.labels_only:
        cutoff = "the model's own labels"
    else:
        cutoff = "the model's own, " + ("at 0.5" if len(victim.classes) == 2 else "which picks the likeliest class")
    return ModelFacts(
        kind=victim.model.kind,
        uri=without_credentials(origin.uri),
        classes=[str(name) for name in victim.classes],
        cutoff=cutoff,
        shares=(np.bincount(subject.predicted, minlength=len(victim.classes)) / len(subject.predicted)).tolist(),
        registered=origin.version,
        logged_id=origin.logged_id,
    )


def _untuned(plan: Plan, name: str, settings: dict[str, Any]) -> dict[str, Any]:
    """Tuned values stay out of the resolved suite: stated there, they would be held fixed."""
    attack = plan.attacks[name]
    tuned = {key for key, each in attack.plugin.parameters.items() if attack.trials and each.search}
    return {key: value for key, value in settings.items() if key in attack.fixed or key not in tuned}


def _notes(setup: Setup, findings: Findings) -> list[str]:
    notes = [f"The search is in doubt: {doubt}." for doubt in findings.doubts]
    subject, baseline = setup.candidate, setup.baseline
    if (eligible := int((subject.eligible & (subject.predicted != subject.goal)).sum())) > len(findings.problem):
        notes.append(f"{len(findings.problem):,} of {eligible:,} eligible rows were sampled (`data.max_rows`).")
    if baseline and np.array_equal(baseline.scores, subject.scores):
        notes.append("The baseline is the candidate itself: both give the same score to every audit row.")
    return notes


def _rows(setup: Setup, findings: Findings) -> pd.DataFrame:
    """Scores are the probability of the class that the row had before its edit."""
    where = findings.problem.positions
    own_class, frames = setup.candidate.predicted[where], []
    for name, run in findings.runs.items():
        columns = {
            "row": where,
            "attack": name,
            "perceptibility": np.where(run.edits.found, run.edits.perceptibility, np.nan),
            "lower_bound": findings.lower_bounds if name == "minimal" else np.nan,
            "predicted": np.array([str(each) for each in findings.problem.victim.classes])[own_class],
            "score_before": setup.candidate.scores[where, own_class],
            "score_after": run.edits.scores[np.arange(len(where)), own_class],
        }
        if identifier := setup.suite.data.id:
            columns["id"] = _ids(setup.audit.frame[identifier], where)
        frames.append(pd.DataFrame(columns))
    return pd.concat(frames, ignore_index=True)


def _samples(setup: Setup, findings: Findings) -> pd.DataFrame:
    edits = {name: run.edits for name, run in findings.runs.items()}
    where = np.concatenate([findings.problem.positions[each.found] for each in edits.values()])
    names = np.repeat(list(edits), [each.found.sum() for each in edits.values()])
    # A field that only a rule reads is part of the evidence if an edit can change it.
    inputs = findings.problem.victim.model.inputs
    space = findings.problem.space
    movable = space.sources @ space.changeable
    edited = [
        c for f, moves in zip(space.features, movable, strict=True) if moves for c in f.columns if c not in inputs
    ]
    samples = setup.space.decode(np.concatenate([each.rows[each.found] for each in edits.values()]), inputs + edited)
    if (identifier := setup.suite.data.id) and identifier not in samples:
        samples[identifier] = _ids(setup.audit.frame[identifier], where)
    return pd.concat([pd.DataFrame({"_row": where, "_attack": pd.array(names, "str")}), samples], axis=1)


def _ids(column: pd.Series, where: np.ndarray) -> Any:
    """Parquet cannot hold arbitrary objects, such as a mix of words and numbers."""
    chosen = column.iloc[where]
    return (chosen.astype(str) if chosen.dtype == object else chosen).array


def _versions() -> dict[str, str]:
    found = {"python": platform.python_version(), "reports": edition()}
    for module, distribution in _LIBRARIES.items():
        if module in sys.modules:
            try:
                found[distribution] = version(distribution)
            except PackageNotFoundError:  # installed under another name, as xgboost-cpu is
                found[distribution] = getattr(sys.modules[module], "__version__", "unknown")
    return found
