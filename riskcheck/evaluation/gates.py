"""From measures to each gate's verdict, by predicted class and by segment, and to the audit's."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from riskcheck.data.labels import positions
from riskcheck.evaluation.limits import Limit
from riskcheck.evaluation.measures import Measure, RateDifference
from riskcheck.evaluation.reservations import Reservations
from riskcheck.evaluation.segments import Segments, segments_of
from riskcheck.problem.subject import Setup, Subject
from riskcheck.results.figures import figure
from riskcheck.results.metric_kinds import MetricKind
from riskcheck.results.result import SEVERITY, Gate, GatePart, Verdict
from riskcheck.suite import GateSpec
from riskcheck.text import listed


def judge_gates(setup: Setup, measures: dict[str, Measure], reservations: Reservations) -> list[Gate]:
    return [_reserved(setup, spec, measures[spec.parts[0]], reservations) for spec in setup.suite.gates]


def overall_verdict(gates: Iterable[Gate]) -> Verdict:
    return max((gate.verdict for gate in gates if gate.level == "fail"), key=SEVERITY.index)


def _reserved(setup: Setup, spec: GateSpec, measure: Measure, reservations: Reservations) -> Gate:
    """A pass on flips stands only if it survives whatever nobody has ruled out."""
    limit = Limit(*spec.parts, setup.suite.confidence)
    measure = measure.grouped(setup.groups)
    gate = _gate(setup, spec, limit, measure)
    if gate.verdict != "pass" or not limit.holds_flips:
        return gate
    for reservation in reservations():
        conceded = _gate(setup, spec, limit, measure.conceding(reservation.lost, outcome=float(limit.is_ceiling)))
        if conceded.verdict != "pass" or reservation.absolute:
            reason = f"{figure(limit.metric, gate.value)} keeps to the limit of {figure(limit.metric, limit.limit)}, "
            reason += reservation.reason(figure(limit.metric, conceded.value))
            return gate.model_copy(update={"verdict": "inconclusive", "evidence": None, "reason": reason})
    return gate


def _gate(setup: Setup, spec: GateSpec, limit: Limit, measure: Measure) -> Gate:
    whole = limit.judge(spec.name, measure)
    parts = []
    if whole.value is not None:
        classes = _by_class(setup, limit.kind, measure)
        parts = [limit.judge(_class_name(setup, index), each) for index, each in classes.items()]
        if spec.by:
            parts += _segments(setup, spec.by, limit, measure, classes)
    # Rows are sampled for each class, so the pooled figure can fail the gate but need not settle it.
    # A limit on each segment's total says nothing of their sum.
    deciding = max(
        [whole] if not parts or (whole.verdict == "fail" and not limit.kind.is_total) else parts,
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


def _by_class(setup: Setup, kind: MetricKind, measure: Measure) -> dict[int, Measure]:
    subject = setup.candidate
    if subject.goal is not None or kind.rows == "table" or kind.is_total:
        return {}
    if isinstance(measure, RateDifference) and setup.baseline:
        return _each_models_own(measure, subject, setup.baseline)
    # False alarms are counted in the classes that edits land in; all else in every class attacked, even if it is empty.
    rows = measure.positions if kind.rows == "legitimate" else subject.eligible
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
        mask = np.where(predicted == index, 1, np.nan)
        present = (candidate.predicted == index) | (renumbered == index)
        masked = {name: getattr(measure, name) * mask for name in ("values", "proved", "pessimistic")}
        parts[index] = replace(measure, **masked).among(present)
    return parts


def _segments(setup: Setup, by: str, limit: Limit, measure: Measure, classes: dict[int, Measure]) -> list[GatePart]:
    subject = setup.candidate
    column = segments_of(setup, by)
    name_rare = setup.suite.tracking.samples
    owed = subject.attackable & (limit.kind.rows == "attacked")
    wholes = {f"{_class_name(setup, index)}, ": (each, subject.predicted == index) for index, each in classes.items()}
    segments: dict[str, Measure] = {}
    for prefix, (whole, own) in (wholes or {"": (measure, owed)}).items():
        segments |= {
            prefix + name: each for name, each in _by_segment(column, whole, owed & own, limit, name_rare).items()
        }
    return [limit.judge(name, each, len(segments)) for name, each in segments.items()]


def _by_segment(
    column: Segments, measure: Measure, owed: np.ndarray, limit: Limit, name_rare: bool
) -> dict[str, Measure]:
    """Those too small ever to pass are pooled, unless they fail on their own. Totals are never pooled.

    The measure stands for the `owed` rows, so their segments count even where its sample has missed them.
    """
    codes = column.codes
    least = (limit.rows_needed() if measure.statistic == "rate" else None) or 5
    present = np.union1d(codes[measure.positions], codes[owed])
    segments: dict[str, Measure] = {}
    small = []
    for code in present:
        own = measure.among(codes == code)
        is_large = own.draws >= least
        if is_large or limit.kind.is_total or limit.judge("", own, len(present)).verdict == "fail":
            is_named = is_large or name_rare or column.binned
            segments[column.title(code) if is_named else f"{column.column} = rare value {len(segments) + 1}"] = own
        else:
            small.append(code)
    if small:
        pooled = listed((column.names[code] for code in small), len(small))
        pooled = pooled if name_rare or column.binned else f"{len(small)} rare values"
        segments[f"{column.column} in {pooled} (pooled)"] = measure.among(np.isin(codes, small))
    return segments
