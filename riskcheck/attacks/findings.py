"""What all the attacks on one model found, and what was proved."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from riskcheck.attacks.tuning import Trial
from riskcheck.problem import Problem, Proposal
from riskcheck.problem.judge import Edits

OTHER_QUERIES = 0.32  # for each of the search's, which keeps them under a quarter of all


@dataclass(frozen=True)
class AttackRun:
    edits: Edits
    proposal: Proposal
    settings: dict[str, Any]
    trials: list[Trial] = field(default_factory=list)


@dataclass(frozen=True)
class Findings:
    problem: Problem
    runs: dict[str, AttackRun]  # `minimal` holds the best of all
    lower_bounds: np.ndarray  # NaN where nothing is proved
    unconverged: np.ndarray  # rows that suggest the search had not stopped finding flips
    doubts: tuple[str, ...]
    weights: np.ndarray  # how many rows of the table each attacked row stands for

    def share(self, rows: np.ndarray) -> float:
        """The share of the table's attackable rows that these attacked rows stand for."""
        return float(np.average(rows, weights=self.weights / self.weights.max()))

    def sample(self, count: int, among: np.ndarray | None = None) -> np.ndarray:
        """The indices of some attacked rows, drawn so that their plain shares stand for the table's."""
        pool = np.arange(len(self.problem)) if among is None else np.flatnonzero(among)
        random = self.problem.random()
        weights = self.weights[pool]
        if len(np.unique(weights)) > 1:
            return np.sort(random.choice(pool, min(count, len(pool)), p=weights / weights.sum()))
        return np.sort(random.permutation(pool)[:count])

    @property
    def spare_queries(self) -> float:
        """What may still go to advice and explanations. A black box's queries can be dear, so most go to the search."""
        victim = self.problem.victim
        if not victim.is_black_box:
            return np.inf
        searches = sum(victim.spent[name] for name in (*self.runs, "tuning", "detectors"))
        return max(OTHER_QUERIES * victim.spent["minimal"] - (victim.queries - searches), 0)

    @property
    def best(self) -> Edits:
        return self.runs["minimal"].edits

    @property
    def flipped(self) -> np.ndarray:
        return self.best.within(self.problem.budget)

    @property
    def safe(self) -> np.ndarray:
        return self.lower_bounds > self.problem.max_cost

    @property
    def pessimistic_costs(self) -> np.ndarray:
        """Each row's least perceptibility, if the search missed it by as much as it often does."""
        return np.fmax(self.best.perceptibility / self.runs["minimal"].proposal.suboptimality, self.lower_bounds)

    @property
    def pessimistic_flips(self) -> np.ndarray:
        """Unconverged rows are left out, as a gate counts them itself."""
        return self.flipped | (self.pessimistic_costs <= self.problem.max_cost) & ~self.unconverged


def optimality(least: Edits, own: Edits) -> np.ndarray:
    """The least known perceptibility over an attack's own, for each row; 0 where the attack failed."""
    with np.errstate(invalid="ignore"):
        return np.where(own.found, np.fmin(least.perceptibility / own.perceptibility, 1), 0.0)  # 0 / 0 counts as 1
