"""The few fields whose verification would cut the flip rate most, found by locking them and searching again."""

from dataclasses import replace

import numpy as np

from riskcheck.attacks import Problem
from riskcheck.attacks.minimal import minimal
from riskcheck.campaign import Findings
from riskcheck.judge import judge
from riskcheck.result import Remedy
from riskcheck.space.space import changed

MOST_FIELDS = 3
CANDIDATES = 3  # tried at each step: those that the remaining flips use most
MOST_ROWS = 200


def find_remedies(findings: Findings) -> list[Remedy]:
    """Locking a field can only save rows that flip, so only a sample of those is searched again."""
    flipped = np.flatnonzero(findings.flipped)
    chosen = np.sort(findings.problem.random().permutation(flipped)[:MOST_ROWS])
    problem = replace(findings.problem[chosen], budget_only=True, proofs=False)
    edits, remedies = findings.best.rows[chosen], list[Remedy]()
    while len(problem) and len(remedies) < MOST_FIELDS:
        uses = (changed(problem.rows, edits) & problem.space.changeable).sum(axis=0)
        candidates = [index for index in np.argsort(-uses, kind="stable")[:CANDIDATES] if uses[index]]
        outcomes = {index: _without(problem, edits, index) for index in candidates}
        best = min(outcomes, key=lambda index: len(outcomes[index][0]))
        problem, edits = outcomes[best]
        rate = float(findings.flipped.mean() * len(problem) / len(chosen))
        remedies.append(Remedy(field=problem.space.names[best], flip_rate=rate))
    rates = [float(findings.flipped.mean()), *(remedy.flip_rate for remedy in remedies)]
    return remedies[: int(np.argmin(np.round(rates, 12)))]


def _without(problem: Problem, edits: np.ndarray, index: int) -> tuple[Problem, np.ndarray]:
    """The rows that still flip within the budget with one more field locked, and their edits."""
    locked = replace(problem, space=problem.space.locking([problem.space.names[index]]))
    affected = changed(problem.rows[:, index], edits[:, index])
    edits, flips = edits.copy(), ~affected
    if locked.space.changeable.any():
        again = judge(locked[affected], minimal(locked[affected]).rows)
        edits[affected], flips[affected] = again.rows, again.within(problem.budget)
    return locked[flips], edits[flips]
