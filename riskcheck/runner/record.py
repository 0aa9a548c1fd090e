"""Putting an audit's findings together as a result."""

import platform
import sys
from datetime import datetime
from importlib.metadata import PackageNotFoundError, version
from math import fsum
from typing import Any

import numpy as np

from riskcheck.attacks.findings import Findings
from riskcheck.detectors.protocol.checking import Detection
from riskcheck.evaluation.examples import example_edits
from riskcheck.evaluation.exposure import stakes_of
from riskcheck.evaluation.gates import overall_verdict
from riskcheck.evaluation.limits import CROWDED
from riskcheck.evaluation.measures import Measure
from riskcheck.evaluation.metrics import robustness_curve
from riskcheck.evaluation.reading import inferences
from riskcheck.evaluation.reliance import with_use
from riskcheck.hardening.scope import why_not
from riskcheck.problem.subject import Setup, Subject
from riskcheck.results.reports import edition
from riskcheck.results.result import DataCheck, FieldReach, Gate, ModelFacts, Remedy, WeightFacts
from riskcheck.results.review import Result
from riskcheck.runner.plan import Plan
from riskcheck.runner.resolved import digest, resolved_suite, suite_digest, threat_of
from riskcheck.runner.samples import evidence_tables
from riskcheck.runner.score_facts import bands_in_words, score_notes
from riskcheck.suite.scores import top_share
from riskcheck.text import without_credentials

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
    gates: list[Gate],
    fields: list[FieldReach],
    detection: Detection | None,
    remedies: list[Remedy],
    sample_checks: list[DataCheck],
    started: datetime,
) -> Result:
    setup = plan.setup
    suite = plan.setup.suite
    resolved = resolved_suite(setup)
    rows, samples, originals = evidence_tables(setup, findings)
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
        "counts": {name: len(measure) for name, measure in measures.items()},
        "gates": gates,
        "started": started,
        "attacked": len(findings.problem),
        "weight": weight_facts(setup),
        "goal": suite.threat.goal_text,
        "budget": suite.threat.budget,
        "norm": str(suite.norm),
        "form": suite.form,
        "confidence": suite.confidence,
        **{key: model_facts(subject) for key, subject in subjects.items()},
        "reading": plan.reading.checks,
        "inferred": inferences(setup),
        "tables": {role: {"source": table.name, "rows": len(table.frame)} for role, table in tables.items()},
        "fields": with_use(findings, fields),
        "attacks": {n: {"method": r.proposal.method, "settings": r.settings} for n, r in findings.runs.items()},
        "trials": {name: [vars(trial) for trial in each] for name, each in trials.items() if each},
        "curve": robustness_curve(findings),
        "remedies": remedies,
        "can_harden": not why_not(setup.candidate.victim.model),
        "examples": example_edits(setup, findings) if suite.tracking.samples else [],
        "detectors": [
            {key: value for key, value in each.items() if suite.tracking.samples or key not in ("rules", "rankings")}
            for each in (detection.summary() if detection else [])
        ],
        "data_checks": plan.validity.checks + sample_checks,
        "notes": _notes(setup, findings),
        "seconds": {},
        "queries": _queries(setup),
        "hashes": {key: found for key, each in subjects.items() if (found := each.victim.model.origin.digest)}
        | {role: table.digest for role, table in tables.items()}
        | {"suite": suite_digest(suite), "threat": digest(threat_of(resolved))}
        | {"resolved": digest(resolved)},
        "versions": _versions(),
        "suite_file": suite.path and str(suite.path.resolve()),
        "suite": resolved,
        "rows": rows,
        "samples": samples,
        "originals": originals,
    }
    return Result.model_validate(content)


def model_facts(subject: Subject) -> ModelFacts:
    victim = subject.victim
    decision = victim.decision
    origin = victim.model.origin
    overruled = victim.model.may_overrule and (subject.predicted != decision.predict(subject.scores)).any()
    if victim.bands:
        cutoff = bands_in_words(victim)
    elif decision.cut_class is not None:
        comparison = "at least" if decision.inclusive else "above about" if decision.estimated else "above"
        cutoff = f"{victim.classes[decision.cut_class]} when its probability is {comparison} {decision.cut:g}"
    elif victim.model.labels_only or overruled:
        cutoff = "the model's own labels"
    else:
        cutoff = "the model's own, " + ("at 0.5" if len(victim.classes) == 2 else "which picks the likeliest class")
    return ModelFacts(
        kind=victim.model.kind,
        uri=without_credentials(origin.uri),
        classes=[str(name) for name in victim.classes],
        cutoff=cutoff,
        top=", ".join(map(str, subject.spec.cuts)) if any(map(top_share, subject.spec.cuts)) else None,
        shares=(np.bincount(subject.predicted, minlength=len(victim.classes)) / len(subject.predicted)).tolist(),
        registered=origin.version,
        logged_id=origin.logged_id,
    )


def weight_facts(setup: Setup) -> WeightFacts | None:
    column = setup.suite.data.weight
    return WeightFacts(column=column, total=fsum(stakes_of(setup))) if column else None


def _untuned(plan: Plan, name: str, settings: dict[str, Any]) -> dict[str, Any]:
    """Tuned values stay out of the resolved suite: stated there, they would be held fixed."""
    attack = plan.attacks[name]
    tuned = {key for key, each in attack.plugin.parameters.items() if attack.trials and each.search}
    return {key: value for key, value in settings.items() if key in attack.fixed or key not in tuned}


def _notes(setup: Setup, findings: Findings) -> list[str]:
    notes = [f"The search is in doubt: {doubt}." for doubt in findings.doubts]
    subject = setup.candidate
    baseline = setup.baseline
    if baseline and baseline.victim.model.meter.cut_short:
        notes.append("`max_queries` cut the baseline's search short, so its flip rate may be too low.")
    for role, each in (("model", subject), ("baseline", baseline)):
        if each and (versions := each.victim.model.origin.saved_with):
            notes.append(f"The {role} may answer differently here than in production. It was {versions}.")
    notes += score_notes(setup)
    if (eligible := int(subject.attackable.sum())) > len(findings.problem):
        notes.append(f"{len(findings.problem):,} of {eligible:,} eligible rows were sampled (`data.max_rows`).")
    if len(np.unique(findings.weights)) > 1:
        notes.append("The sample is even by class, so each rate is weighted back to the table's own mix of classes.")
    if baseline and np.array_equal(baseline.scores, subject.scores):
        notes.append("The baseline is the candidate itself: both give the same score to every audit row.")
    if baseline and eligible > CROWDED * (before := int(baseline.attackable.sum())):
        notes.append(
            f"The model leaves {eligible:,} rows to attack and the baseline {before:,}, "
            "so their flip rates are shares of very different rows."
        )
    return notes


def _queries(setup: Setup) -> dict[str, int]:
    """Every row put to a model, by purpose. The rest of the checks are whatever had no other."""
    queries: dict[str, int] = {}
    for prefix, subject in (("", setup.candidate), ("baseline.", setup.baseline)):
        if subject:
            spent = subject.victim.spent.copy()
            spent["checks"] += subject.victim.all_queries - spent.total()
            queries |= {prefix + purpose: count for purpose, count in spent.items()}
    return queries


def _versions() -> dict[str, str]:
    found = {"python": platform.python_version(), "reports": edition()}
    for module, distribution in _LIBRARIES.items():
        if module in sys.modules:
            try:
                found[distribution] = version(distribution)
            except PackageNotFoundError:  # installed under another name, as xgboost-cpu is
                found[distribution] = getattr(sys.modules[module], "__version__", "unknown")
    return found
