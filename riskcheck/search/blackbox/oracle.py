"""Every query passes through here: it is checked, counted, and kept if it is the best so far."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from math import ceil
from typing import NamedTuple

import numpy as np

from riskcheck.models.decision import as_logits
from riskcheck.models.victim import CELLS_A_BATCH
from riskcheck.problem import Problem
from riskcheck.problem.incumbent import Incumbent
from riskcheck.space.feature import changed

Lead = Callable[[np.ndarray, np.ndarray], np.ndarray]  # from edits and their rows' indices; positive for success

FRAIL = -1e-300  # the lead of a flip that a search should not settle on, and must not forget
MOST_LOG_ODDS = 40.0  # a probability of exactly 0 or 1 must not drown every other gain


def model_lead(problem: Problem) -> Lead:
    """The model's lead in log-odds, positive exactly for a firm flip."""
    victim = problem.victim

    def lead(edits: np.ndarray, rows: np.ndarray) -> np.ndarray:
        scores = victim.scores(edits)
        goal = problem.goal[rows]
        size = np.clip(np.abs(goal.lead(as_logits(scores))), 1e-12, MOST_LOG_ODDS)
        flipped = victim.grants(edits, goal, scores)
        return np.where(victim.frail(scores, goal, flipped), FRAIL, np.where(flipped, size, -size))

    return problem.watch(problem, lead) if problem.watch else lead


class Work(NamedTuple):
    queries: int  # a row
    rounds: int  # these run out first on a row with few legal edits

    def times(self, factor: float) -> "Work":
        return Work(ceil(self.queries * factor), ceil(self.rounds * factor))


class Oracle:
    def __init__(self, problem: Problem, lead: Lead) -> None:
        self.problem = problem
        self.lead = lead
        self.best = Incumbent(problem.rows)
        self.frail = problem.rows.copy()  # for each row, a frail flip within the budget if one was met
        self.spent = np.zeros(len(problem), int)
        self.halfway = self.best.costs.copy()
        self._allotted = 0
        space = problem.space
        self._any_fields = replace(space, max_fields=np.inf) if space.limits_fields else space

    @property
    def within_budget(self) -> np.ndarray:
        return self.best.costs <= self.problem.max_cost

    def rounds(self, work: Work, finished: np.ndarray, chosen: np.ndarray | bool = True) -> Iterator[np.ndarray]:
        """For each round of a tactic, the `chosen` rows that have queries left. The tactic marks rows `finished`."""
        start = self.spent.copy()
        before = self._allotted
        self._allotted += work.queries
        for done in range(work.rounds):
            if self.problem.stop[0]:
                return
            used = np.maximum(self.spent - start, work.queries * done / work.rounds)
            early = chosen & (2 * (before + used) <= self._allotted)
            self.halfway = np.where(early, self.best.costs, self.halfway)
            answered = self.within_budget & (finished | self.problem.budget_only) | (self.best.costs == 0)
            if not len(rows := np.flatnonzero(chosen & (used < work.queries) & ~answered)):
                return
            yield rows

    def ask(self, rows: np.ndarray, edits: np.ndarray, asked: np.ndarray | bool = True) -> np.ndarray:
        """The leads of snapped edits of the shape (rows, edits, features); -inf for any not put to the oracle."""
        asked = np.broadcast_to(asked, edits.shape[:2]) & self._few_enough(rows[:, None], edits)
        leads = np.full(asked.shape, -np.inf)
        leads[asked] = self._ask_each(rows[np.nonzero(asked)[0]], edits[asked])
        return leads

    def ask_changes(self, rows: np.ndarray, bases: np.ndarray, features: np.ndarray, values: np.ndarray) -> np.ndarray:
        """The same for a list of single changes, each to one of `rows`. `bases` holds an edit of every row.

        A change may be one more than `max_fields` allows. That is no flip, but it shows which field to swap in.
        """
        leads = np.empty(len(rows))
        size = CELLS_A_BATCH // bases.shape[-1]
        for batch in (slice(start, start + size) for start in range(0, len(rows), size)):
            own = rows[batch]
            edits = bases[own]
            edits[np.arange(len(own)), features[batch]] = values[batch]
            if self.problem.space.formulas:
                edits = self.problem.space.derive(self.problem.rows[own], edits)
            leads[batch] = self._ask_each(own, edits)
        return leads

    def _ask_each(self, rows: np.ndarray, edits: np.ndarray) -> np.ndarray:
        space = self._any_fields
        leads = np.full(len(rows), -np.inf)
        legal = space.obeys(self.problem.rows[rows], edits) if space.constraints or space.formulas else slice(None)
        if len(asked := rows[legal]):
            leads[legal] = self.lead(edits[legal], asked)
            self.spent += np.bincount(asked, minlength=len(self.problem))
            for keep, met in (self._keep_best, leads > 0), (self._keep_frail, leads == FRAIL):
                met[met] = self._few_enough(rows[met], edits[met])
                keep(rows[met], edits[met])
        return leads

    def _few_enough(self, rows: np.ndarray, edits: np.ndarray) -> np.ndarray | bool:
        space = self.problem.space
        return not space.limits_fields or space.edited(self.problem.rows[rows], edits).sum(axis=-1) <= space.max_fields

    def _keep_frail(self, rows: np.ndarray, flips: np.ndarray) -> None:
        if len(rows):
            affordable = self.problem[rows].costs(flips) <= self.problem.max_cost
            self.frail[rows[affordable]] = flips[affordable]

    def _keep_best(self, rows: np.ndarray, flips: np.ndarray) -> None:
        old = self.problem.rows[rows]
        # Of flips that cost the same, as many do under L∞, the one with the fewest changes.
        self.best.offer(flips, self.problem.space.cost(old, flips), rows, ranks=changed(old, flips).sum(axis=1))
