"""The few fields whose verification would cut the flip rate most, found by locking them and searching again."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from riskcheck.attacks.findings import Findings
from riskcheck.attacks.minimal import minimal
from riskcheck.models.meter import OutOfQueries
from riskcheck.problem import Problem
from riskcheck.problem.judge import judge
from riskcheck.results.result import Remedy
from riskcheck.search.blackbox import breadth
from riskcheck.space.feature import changed

MOST_FIELDS = 3
CANDIDATES = 3  # tried at each step: those that the remaining flips use most
MOST_ROWS = 200

# A black box gets one candidate at each step, a briefer search, and as many rows as its spare queries pay for.
BRIEF_EFFORT = 0.25
QUERIES_A_ROW = 14_000  # at an effort of 1, about, over all steps
SHARED_QUERIES = 500


def find_remedies(findings: Findings) -> list[Remedy]:
    """Locking a field can only save rows that flip, so only a sample of those is searched again."""
    problem = findings.problem
    spare = findings.spare_queries
    count = MOST_ROWS
    candidates = CANDIDATES
    if np.isfinite(spare):
        problem = replace(problem, effort=problem.effort * BRIEF_EFFORT)
        count = int(
            min(max(spare - SHARED_QUERIES, 0) / (QUERIES_A_ROW * problem.effort * breadth(problem.space)), count)
        )
        candidates = 1
    chosen = findings.sample(count, among=findings.flipped)
    problem = replace(problem[chosen], budget_only=True, proofs=False)
    edits = findings.best.rows[chosen]
    remedies = list[Remedy]()
    flip_rate = findings.share(findings.flipped)
    with suppress(OutOfQueries), problem.victim.spending("remedies", most=spare):
        while len(problem) and len(remedies) < MOST_FIELDS:
            uses = (changed(problem.rows, edits) & problem.space.changeable).sum(axis=0)
            most_used = [index for index in np.argsort(-uses, kind="stable")[:candidates] if uses[index]]
            outcomes = {index: _without(problem, edits, index) for index in most_used}
            best = min(outcomes, key=lambda index: len(outcomes[index][0]))
            problem, edits = outcomes[best]
            left = flip_rate * len(problem) / len(chosen)
            remedies.append(Remedy(field=problem.space.names[best], flip_rate=left, rows=len(chosen)))
    rates = [flip_rate, *(remedy.flip_rate for remedy in remedies)]
    return remedies[: int(np.argmin(np.round(rates, 12)))]


def _without(problem: Problem, edits: np.ndarray, index: int) -> tuple[Problem, np.ndarray]:
    """The rows that still flip within the budget with one more field locked, and their edits."""
    locked = replace(problem, space=problem.space.locking([problem.space.names[index]]))
    affected = changed(problem.rows[:, index], edits[:, index])
    edits = edits.copy()
    flips = ~affected
    if locked.space.changeable.any():
        again = judge(locked[affected], minimal(locked[affected]).rows)
        edits[affected] = again.rows
        flips[affected] = again.within(problem.budget)
    return locked[flips], edits[flips]
