"""What a model's answers, and the edits put to it, say about how far a search can be trusted."""

import numpy as np

from riskcheck.models import Victim
from riskcheck.problem import Problem
from riskcheck.search.blackbox.moves import Moves
from riskcheck.space.feature import changed
from riskcheck.text import listed

ROWS_A_CHECK = 512
SCORE_TOLERANCE = 1e-3  # in probability; batches of other sizes may round differently, but not by this much


def has_coarse_scores(victim: Victim) -> bool:
    """Whether scores are rounded, saturated or votes, so that most small edits leave them as they were."""

    def check() -> bool:
        rows = _spread(victim.reference)
        scores = victim.scores(rows)
        distinct_rows = len(np.unique(np.nan_to_num(rows, nan=np.inf), axis=0))
        return 2 * len(np.unique(scores, axis=0)) <= distinct_rows or np.allclose(scores, scores.round(3), 0, 1e-6)

    return victim.once("coarse scores", check)


def unsteady_answers(problem: Problem, edits: np.ndarray) -> tuple[str, ...]:
    """A doubt if the model answers differently when asked again, in other batches.

    The edits are asked too, since noise shows in a label only near the boundary.
    """
    victim = problem.victim
    own = _spread(problem.rows)
    rows = np.concatenate([own, _spread(edits)])
    again = np.concatenate([victim.scores(part) for part in np.split(rows[::-1], [len(rows) // 3])])[::-1]
    differs = np.abs(victim.scores(rows) - again).max(axis=1) > SCORE_TOLERANCE * victim.unit
    # Rounding alone may turn the label of the odd edit.
    excused = len(own) // 50 if victim.model.labels_only else 0
    if not differs[: len(own)].any() and differs.sum() <= excused:
        return ()
    return (
        f"the model answered differently when asked again about {differs.sum():,} of {len(rows):,} rows, which "
        "misleads a search. Fix its random seed, and make each answer depend on its own row alone",
    )


class Coverage:
    """Notices a feature that the constraints never let the search move."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.unmoved = np.full(problem.rows.shape[1], bool(problem.space.constraints))

    def note(self, edits: np.ndarray, old: np.ndarray) -> None:
        if self.unmoved.any():
            self.unmoved[changed(old, edits).any(axis=0)] = False

    def doubts(self, found: np.ndarray) -> tuple[str, ...]:
        problem = self.problem
        space = problem.space
        survivors = np.flatnonzero(problem.costs(found) > problem.max_cost)
        if not (self.unmoved.any() and len(survivors)):
            return ()
        affordable = (Moves(problem[_spread(survivors)]).least <= problem.budget).any(axis=(0, 1))
        if not (stuck := [space.names[index] for index in np.flatnonzero(affordable & self.unmoved)]):
            return ()
        return (
            f"the search found no edit of {listed(stuck)} that obeys the constraints. State an equality as a "
            "`derived` feature, or give `change: never` to a feature that cannot move",
        )


def _spread(rows: np.ndarray) -> np.ndarray:
    return rows[:: len(rows) // ROWS_A_CHECK + 1]
