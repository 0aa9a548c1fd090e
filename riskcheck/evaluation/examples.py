"""A few edits in the table's own words and units."""

import numpy as np

from riskcheck.attacks.findings import Findings
from riskcheck.models import Victim
from riskcheck.problem.subject import Setup
from riskcheck.results.edits import told_apart
from riskcheck.results.figures import rounded
from riskcheck.results.result import Change, Example
from riskcheck.space import Feature
from riskcheck.space.dates import iso
from riskcheck.space.feature import changed

MOST_EXAMPLES = 8


def example_edits(setup: Setup, findings: Findings) -> list[Example]:
    """Flips within the budget, evenly spread from the least perceptible to the most."""
    problem = findings.problem
    best = findings.best
    victim = findings.problem.victim
    ranked = np.argsort(best.perceptibility, kind="stable")[: findings.flipped.sum()]
    chosen = ranked[np.linspace(0, len(ranked) - 1, min(MOST_EXAMPLES, len(ranked))).round().astype(int)]
    identifier = setup.suite.data.id
    positions = problem.positions[chosen]
    before = _answers(victim, setup.candidate.predicted[positions], setup.candidate.scores[positions])
    after = _answers(victim, best.decided[chosen], best.scores[chosen])
    return [
        Example(
            row=position,
            id=str(setup.audit.frame[identifier].iloc[position]) if identifier else None,
            perceptibility=best.perceptibility[index],
            before=old,
            after=new,
            changes=_changes(setup.space.features, problem.rows[index], best.rows[index]),
        )
        for index, position, old, new in zip(chosen, positions, before, after, strict=True)
    ]


def _answers(victim: Victim, predicted: np.ndarray, scores: np.ndarray) -> list[str]:
    """The classes or, where a score has no bands, the scores."""
    if victim.bands and not victim.bands.edges:
        return [rounded(score) for score in victim.bands.score(scores)]
    return [str(victim.classes[index]) for index in predicted]


def _changes(features: tuple[Feature, ...], old: np.ndarray, new: np.ndarray) -> list[Change]:
    changes = []
    for j in np.flatnonzero(changed(old, new)):
        before, after = told_apart(_value(features[j], old[j]), _value(features[j], new[j]))
        changes.append(Change(field=features[j].name, old=before, new=after))
    return changes


def _value(feature: Feature, value: float) -> str | float | None:
    if np.isnan(value):
        return None
    if feature.calendar:
        return iso(value)
    return str(feature.levels[int(value)]) if feature.levels else float(value)
