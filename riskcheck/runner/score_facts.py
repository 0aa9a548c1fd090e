"""What a result says of a score's cut-offs."""

import numpy as np

from riskcheck.models import Victim
from riskcheck.models.score_goals import GainGoal
from riskcheck.problem.subject import Setup, Subject
from riskcheck.results.figures import amount, share
from riskcheck.suite.scores import top_share
from riskcheck.text import counted


def bands_in_words(victim: Victim) -> str:
    bands = victim.bands
    assert bands
    score = "its score" if bands.cut_class is None else f"the probability of {bands.outputs[bands.cut_class]}"
    if not bands.edges:
        return f"none, since the attacker moves {score}"
    lowest, *others = victim.classes
    rising = ", ".join(f"{name} from {amount(edge)}" for name, edge in zip(others, bands.edges, strict=True))
    return f"by {score}, {lowest} below {amount(bands.edges[0])}, {rising}"


def score_notes(setup: Setup) -> list[str]:
    notes = _top_shares("model", setup.candidate)
    if setup.baseline:
        notes += _top_shares("baseline", setup.baseline)
    goal = setup.candidate.problem.goal
    if isinstance(goal, GainGoal) and (zeros := int(np.sum(goal.gains == 0))):
        direction = "rise" if goal.sign > 0 else "fall"
        notes.append(f"The score is 0 in {counted(zeros, 'attacked row')}, so there any {direction} is a flip.")
    return notes


def _top_shares(role: str, subject: Subject) -> list[str]:
    stated = zip(subject.spec.cuts, subject.victim.decision.cuts.tolist(), strict=False)
    return [
        f"The {role}'s cut-off for the {cut} is {amount(number)}: {share(subject.victim.shares_above[number])} "
        "of the reference rows score above it."
        for cut, number in stated
        if top_share(cut)
    ]
