"""The one place where a proposed edit becomes a finding."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from riskcheck.errors import AuditError
from riskcheck.problem.incumbent import Incumbent
from riskcheck.problem.problem import Problem
from riskcheck.space import max_cost
from riskcheck.space.feature import changed


@dataclass(frozen=True)
class Edits:
    """For each attacked row, a confirmed flip or none."""

    rows: np.ndarray  # the row itself where there is none
    perceptibility: np.ndarray  # inf where there is none
    scores: np.ndarray  # the model's outputs after the edit; NaN where there is none
    decided: np.ndarray  # the index of the class that the model then gives; meaningless where there is none

    def __getitem__(self, which: np.ndarray) -> "Edits":
        return Edits(self.rows[which], self.perceptibility[which], self.scores[which], self.decided[which])

    @property
    def found(self) -> np.ndarray:
        return np.isfinite(self.perceptibility)

    def within(self, budget: float) -> np.ndarray:
        return self.perceptibility <= max_cost(budget)

    @staticmethod
    def best_of(several: Sequence["Edits"]) -> "Edits":
        best = Incumbent(several[0].rows)
        scores = several[0].scores.copy()
        decided = several[0].decided.copy()
        for edits in several:
            kept = best.offer(edits.rows, edits.perceptibility)
            scores[kept] = edits.scores[kept]
            decided[kept] = edits.decided[kept]
        return Edits(best.rows, best.costs, scores, decided)


def judge(problem: Problem, proposed: np.ndarray) -> Edits:
    """Keeps the proposals that are legal and that flip the model's own prediction, and measures them afresh."""
    old = problem.rows
    victim = problem.victim
    if np.shape(proposed) != old.shape:
        raise AuditError(f"expected an attack to propose rows of shape {old.shape}; found {np.shape(proposed)}")
    proposed = np.asarray(proposed, float)
    asked = np.flatnonzero(changed(old, proposed).any(axis=1) & problem.space.legal(old, proposed))
    scores = np.full((len(old), len(victim.outputs)), np.nan)
    scores[asked] = victim.scores(proposed[asked])
    decided = np.zeros(len(old), int)
    decided[asked] = victim.predict(proposed[asked], scores[asked])
    confirmed = np.zeros(len(old), bool)
    confirmed[asked] = problem.goal[asked].is_met_by(decided[asked], scores[asked])
    rows = np.where(confirmed[:, None], proposed, old)
    perceptibility = np.where(confirmed, problem.space.perceptibility(old, rows), np.inf)
    return Edits(rows, perceptibility, np.where(confirmed[:, None], scores, np.nan), decided)
