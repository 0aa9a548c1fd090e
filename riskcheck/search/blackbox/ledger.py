"""Every query passes through here: it is checked, counted, and kept if it is the best so far."""

from collections.abc import Callable

import numpy as np

from riskcheck.attacks import Problem
from riskcheck.space import TOLERANCE

Lead = Callable[[np.ndarray, np.ndarray], np.ndarray]  # from edits and their rows' indices; positive for success


def model_lead(problem: Problem) -> Lead:
    """The model's lead in log-odds, positive exactly where the judge would confirm a flip."""
    victim = problem.victim

    def lead(edits: np.ndarray, rows: np.ndarray) -> np.ndarray:
        scores, wanted = victim.scores(edits), problem.wanted[rows]
        size = np.clip(np.abs(victim.lead(scores, wanted)), 1e-12, 40)
        return np.where(victim.flips(edits, wanted, scores), size, -size)

    return lead


class Ledger:
    def __init__(self, problem: Problem, lead: Lead, allowance: int) -> None:
        self.problem, self.lead, self.allowance = problem, lead, allowance
        self.best = problem.rows.copy()
        self.costs = np.full(len(problem), np.inf)
        self.spent = np.zeros(len(problem), int)
        self.late = np.zeros(len(problem), bool)

    @property
    def within_budget(self) -> np.ndarray:
        return self.costs <= self.problem.budget + TOLERANCE

    def open(self, share: float = 1.0) -> np.ndarray:
        """The rows that are still worth searching and have spent less than this share of their allowance."""
        return (self.spent < share * self.allowance) & ~(self.within_budget & self.problem.budget_only)

    def ask(self, edits: np.ndarray, asked: np.ndarray) -> np.ndarray:
        """The leads of snapped edits of the shape (rows, edits, features); -inf for any not put to the oracle."""
        leads = np.full(asked.shape, -np.inf)
        leads[asked] = self.ask_each(edits[asked], np.nonzero(asked)[0])
        return leads

    def ask_each(self, edits: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """The same for a list of edits, given their rows in ascending order."""
        space, leads = self.problem.space, np.full(len(rows), -np.inf)
        turn = self.spent[rows] + np.arange(len(rows)) - np.searchsorted(rows, rows)
        asked = self.open()[rows] & (turn < self.allowance)
        if space.constraints or space.formulas:
            asked &= space.obeys(self.problem.rows[rows], edits)
        if asked.any():
            leads[asked] = self.lead(edits[asked], rows[asked])
            self._keep_best(edits[leads > 0], rows[leads > 0], turn[leads > 0])
            self.spent += np.bincount(rows[asked], minlength=len(self.spent))
        return leads

    def _keep_best(self, edits: np.ndarray, rows: np.ndarray, turn: np.ndarray) -> None:
        costs = self.problem.space.perceptibility(self.problem.rows[rows], edits)
        order = np.lexsort((costs, rows))
        cheapest = order[np.unique(rows[order], return_index=True)[1]]
        better = cheapest[costs[cheapest] < self.costs[rows[cheapest]]]
        before = self.within_budget
        self.best[rows[better]], self.costs[rows[better]] = edits[better], costs[better]
        self.late |= self.within_budget & ~before & (2 * self.spent >= self.allowance)
