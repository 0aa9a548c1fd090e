"""From measures to each gate's verdict, by predicted class and by segment, and to the audit's."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pandas as pd

from riskcheck.analysis.limits import Limit
from riskcheck.analysis.metrics import SEARCH_METRICS, TABLE_METRICS
from riskcheck.errors import listed
from riskcheck.measures import Measure, RateDifference
from riskcheck.names import positions
from riskcheck.preparation import Setup, Subject
from riskcheck.result import SEVERITY, Gate, GatePart, Verdict
from riskcheck.suite import GateSpec


def judge_gates(setup: Setup, measures: dict[str, Measure]) -> list[Gate]:
    return [_gate(setup, spec, measures[spec.parts[0]]) for spec in setup.suite.gates]


def overall_verdict(gates: Iterable[Gate]) -> Verdict:
    return max((gate.verdict for gate in gates if gate.level == "fail"), key=SEVERITY.index)


def _gate(setup: Setup, spec: GateSpec, measure: Measure) -> Gate:
    limit = Limit(*spec.parts, setup.suite.confidence)
    whole = limit.judge(spec.name, measure)
    parts = []
    if whole.value is not None:
        classes = _by_class(setup, limit.metric, measure)
        parts = [limit.judge(_class_name(setup, index), each) for index, each in classes.items()]
        if spec.by:
            segments = _segments(setup, spec.by, limit, measure, classes)
            parts += [limit.judge(name, each, len(segments)) for name, each in segments.items()]
    # Rows are sampled for each class, so the pooled figure can fail the gate but need not settle it.
    deciding = max(
        [whole] if whole.verdict == "fail" or not parts else parts,
        key=lambda part: (SEVERITY.index(part.verdict), part.evidence == "searched", _badness(part, limit)),
    )
    reason = deciding.reason if deciding is whole else f"Worst is {deciding.name}: {deciding.reason}"
    decided = whole.model_copy(update={"verdict": deciding.verdict, "evidence": deciding.evidence, "reason": reason})
    return Gate(
        **dict(decided),
        check=spec.check,
        metric=limit.metric,
        limit=limit.limit,
        by=spec.by,
        level=spec.level,
        measured=whole.value is not None,
        parts=parts,
    )


def _badness(part: GatePart, limit: Limit) -> float:
    return np.inf if part.value is None else part.value if limit.is_ceiling else -part.value


def _class_name(setup: Setup, index: int) -> str:
    return f"predicted {setup.candidate.victim.classes[index]}"


def _by_class(setup: Setup, metric: str, measure: Measure) -> dict[int, Measure]:
    subject = setup.candidate
    if subject.goal is not None or metric in TABLE_METRICS:
        return {}
    if isinstance(measure, RateDifference) and setup.baseline:
        return _each_models_own(measure, subject, setup.baseline)
    # False alarms are counted in the classes that edits land in; all else in every class attacked, even if it is empty.
    rows = measure.positions if metric.endswith((".fpr", ".tnr")) else subject.eligible
    # A detector's certificate is issued for each predicted class, so it carries over.
    return {
        index: replace(measure.among(subject.predicted == index), certified=measure.certified)
        for index in np.unique(subject.predicted[rows])
    }


def _each_models_own(measure: RateDifference, candidate: Subject, baseline: Subject) -> dict[int, Measure]:
    """Compares the rows that the candidate puts in a class with those that the baseline puts in it."""
    classes = candidate.victim.classes
    renumbered = positions(baseline.victim.classes, classes)[baseline.predicted]
    predicted = np.column_stack([candidate.predicted, renumbered])[measure.positions]
    parts: dict[int, Measure] = {}
    for index in np.unique(candidate.predicted[candidate.eligible]):
        mask, present = np.where(predicted == index, 1, np.nan), (candidate.predicted == index) | (renumbered == index)
        masked = {name: getattr(measure, name) * mask for name in ("values", "proved", "feared")}
        parts[index] = replace(measure, **masked).among(present)
    return parts


def _segments(setup: Setup, by: str, limit: Limit, measure: Measure, classes: dict[int, Measure]) -> dict[str, Measure]:
    subject, column, name_rare = setup.candidate, setup.audit.frame[by], setup.suite.tracking.samples
    sampled = limit.metric in SEARCH_METRICS or limit.metric.endswith("flip_rate")
    owed = subject.eligible & (subject.predicted != subject.goal) & sampled
    if not classes:
        return _by_segment(column, measure, owed, limit, name_rare)
    return {
        f"{_class_name(setup, index)}, {name}": segment
        for index, each in classes.items()
        for name, segment in _by_segment(column, each, owed & (subject.predicted == index), limit, name_rare).items()
    }


def _by_segment(
    column: pd.Series, measure: Measure, owed: np.ndarray, limit: Limit, name_rare: bool
) -> dict[str, Measure]:
    """The measure stands for the `owed` rows, so their segments count even where its sample has missed them."""
    codes, values = pd.factorize(column, use_na_sentinel=False)
    names = ["(blank)" if pd.isna(value) else str(value) for value in values]
    sizes = np.bincount(codes[measure.positions], minlength=len(names))
    least = (limit.rows_needed() if measure.statistic == "rate" else None) or 5
    present = sorted(np.union1d(np.flatnonzero(sizes), codes[owed]), key=lambda code: names[code])
    groups = {f"{column.name} = {names[code]}": [code] for code in present if sizes[code] >= least}
    if small := [code for code in present if sizes[code] < least]:
        pooled = listed((names[code] for code in small), len(small)) if name_rare else f"{len(small)} rare values"
        groups[f"{column.name} in {pooled} (pooled)"] = small
    return {name: measure.among(np.isin(codes, members)) for name, members in groups.items()}
