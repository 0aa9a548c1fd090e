"""Every query passes through here: it is checked, counted, and kept if it is the best so far."""

from collections.abc import Callable, Iterator

import numpy as np

from riskcheck.attacks import Problem
from riskcheck.space import TOLERANCE

Lead = Callable[[np.ndarray, np.ndarray], np.ndarray]  # from edits and their rows' indices; positive for success

SUREST = 40.0  # log-odds; a probability of exactly 0 or 1 must not drown every other gain


def model_lead(problem: Problem) -> Lead:
    """The model's lead in log-odds, positive exactly where the judge would confirm a flip."""
    victim = problem.victim

    def lead(edits: np.ndarray, rows: np.ndarray) -> np.ndarray:
        scores, wanted = victim.scores(edits), problem.wanted[rows]
        size = np.clip(np.abs(victim.lead(scores, wanted)), 1e-12, SUREST)
        return np.where(victim.flips(edits, wanted, scores), size, -size)

    return lead


class Ledger:
    def __init__(self, problem: Problem, lead: Lead, allowance: int) -> None:
        self.problem, self.lead, self.allowance = problem, lead, allowance
        self.best = problem.rows.copy()
        self.costs = np.full(len(problem), np.inf)
        self.spent = np.zeros(len(problem), int)
        self._halfway = self.costs.copy()
        self._allotted = 0

    @property
    def within_budget(self) -> np.ndarray:
        return self.costs <= self.problem.budget + TOLERANCE

    @property
    def late(self) -> np.ndarray:
        """Rows that came within the budget in the second half, or that would if they gained as much again."""
        budget = self.problem.budget + TOLERANCE
        with np.errstate(invalid="ignore"):
            closing_in = np.isfinite(self._halfway) & (self.costs**2 <= budget * self._halfway)
        return (self._halfway > budget) & (self.within_budget | closing_in)

    def rounds(self, queries: int, most: int, settled: np.ndarray) -> Iterator[np.ndarray]:
        """For each round of a stage, the rows that have some of its `queries` left. The stage marks rows `settled`."""
        start, before = self.spent.copy(), self._allotted
        self._allotted += queries
        for done in range(most):
            if self.problem.stop[0]:
                return
            used = np.maximum(self.spent - start, queries * done / most)
            self._halfway = np.where(2 * (before + used) <= self.allowance, self.costs, self._halfway)
            answered = self.within_budget & (settled | self.problem.budget_only)
            if not len(rows := np.flatnonzero((used < queries) & (self.spent < self.allowance) & ~answered)):
                return
            yield rows

    def ask(self, rows: np.ndarray, edits: np.ndarray, asked: np.ndarray | bool = True) -> np.ndarray:
        """The leads of snapped edits of the shape (rows, edits, features); -inf for any not put to the oracle."""
        asked = np.broadcast_to(asked, edits.shape[:2])
        leads = np.full(asked.shape, -np.inf)
        leads[asked] = self.ask_each(rows[np.nonzero(asked)[0]], edits[asked])
        return leads

    def ask_each(self, rows: np.ndarray, edits: np.ndarray) -> np.ndarray:
        """The same for a list of edits, given the row of each in ascending order."""
        space, count = self.problem.space, len(self.problem)
        asked = self.spent[rows] + np.arange(len(rows)) - np.searchsorted(rows, rows) < self.allowance
        if space.constraints or space.formulas:
            asked &= space.obeys(self.problem.rows[rows], edits)
        leads = np.full(len(rows), -np.inf)
        if asked.any():
            leads[asked] = self.lead(edits[asked], rows[asked])
            self.spent += np.bincount(rows[asked], minlength=count)
            self._keep_best(rows[leads > 0], edits[leads > 0])
        return leads

    def _keep_best(self, rows: np.ndarray, flips: np.ndarray) -> None:
        costs = self.problem.space.perceptibility(self.problem.rows[rows], flips)
        order = np.lexsort((costs, rows))
        cheapest = order[np.unique(rows[order], return_index=True)[1]]
        better = cheapest[costs[cheapest] < self.costs[rows[cheapest]]]
        self.best[rows[better]], self.costs[rows[better]] = flips[better], costs[better]
