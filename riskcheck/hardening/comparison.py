"""What hardening changed, on the rows that judge it: the accuracy, the decisions, and the fields that matter."""

from contextlib import suppress

import numpy as np

from riskcheck.errors import AuditError
from riskcheck.evaluation.segments import segments_of
from riskcheck.hardening.quality import Labels
from riskcheck.problem.subject import Setup, Subject
from riskcheck.results.hardening import Accuracy, Changes, Comparison, Influence

SHUFFLED_ROWS = 2000
SHUFFLED_CELLS = 2e8
RARE_ROWS = 30  # a smaller segment is pooled, as its name may identify someone


def compare(setup: Setup, hardened: Subject) -> Comparison:
    original = setup.candidate
    labels = Labels.of(setup, "audit")
    before, after = labels.quality(original.scores), labels.quality(hardened.scores)
    accuracy = Accuracy(
        metric=labels.metric,
        before=before.value,
        after=after.value,
        margin=labels.margin(before, after),
        calibration_before=before.calibration,
        calibration_after=after.calibration,
    )

    def changes(name: str, rows: np.ndarray) -> Changes:
        old, new = original.predicted[rows], hardened.predicted[rows]
        count = len(original.victim.classes)
        shares = [(np.bincount(each, minlength=count) / len(each)).tolist() for each in (old, new)]
        return Changes(name=name, rows=len(old), changed=int((old != new).sum()), before=shares[0], after=shares[1])

    segments = [changes(name, rows) for name, rows in _segments(setup).items()]
    fields = list(zip(original.victim.space.features, _influence(original), _influence(hardened), strict=True))
    return Comparison(
        accuracy=accuracy,
        decisions=changes("all rows", np.ones(len(original.predicted), bool)),
        segments=segments,
        influence=[
            Influence(name=feature.name, locked=feature.change == "never", before=old, after=new)
            for feature, old, new in fields
            if not np.isnan(old + new)
        ],
        unshuffled=[feature.name for feature, old, new in fields if np.isnan(old + new)],
    )


def _segments(setup: Setup) -> dict[str, np.ndarray]:
    found: dict[str, np.ndarray] = {}
    for by in dict.fromkeys(gate.by for gate in setup.suite.gates if gate.by):
        segments = segments_of(setup, by)
        counts = np.bincount(segments.codes)
        common = np.flatnonzero(counts >= RARE_ROWS).tolist()
        found |= {segments.title(code): segments.codes == code for code in common}
        if (rare := counts[segments.codes] < RARE_ROWS).any():
            found[f"{by}, rare values (pooled)"] = rare
    return found


def _influence(subject: Subject) -> list[float]:
    """Each field's share of the mean change in score that comes of shuffling one field among the rows."""
    victim = subject.victim
    count = int(np.clip(SHUFFLED_CELLS / victim.audit.shape[1] ** 2, 50, SHUFFLED_ROWS))
    chosen = np.random.default_rng(subject.suite.seed).permutation(len(victim.audit))[:count]
    rows = victim.audit[chosen]
    effects = np.full(rows.shape[1], np.nan)
    for index in range(rows.shape[1]):
        shuffled = rows.copy()
        shuffled[:, index] = np.roll(rows[:, index], 1)
        with suppress(AuditError):  # the model may rely on a rule between fields
            effects[index] = np.abs(victim.scores(shuffled) - subject.scores[chosen]).mean()
    return (effects / (np.nansum(effects) or 1)).tolist()
