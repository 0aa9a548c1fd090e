"""The attacker who knows the detector: an edit must flip the model, stay within the budget and pass unflagged."""

from dataclasses import replace

import numpy as np

from riskcheck.attacks import Problem
from riskcheck.detectors.deployed import Deployed
from riskcheck.detectors.fitting import Fitted
from riskcheck.judge import Edits, judge
from riskcheck.measures import Measure
from riskcheck.models.decision import as_logits
from riskcheck.search.blackbox import model_lead, search_oracle

MOST_SEARCHED = 300  # rows, at an effort of 1


def undetected_flips(
    detector: Fitted | Deployed, problem: Problem, chosen: np.ndarray, known: list[Edits], flips: Measure | None
) -> Measure:
    """The share of undetected flips among the problem's `chosen` rows, which are indices in random order.

    `flips` is the plain flip rate. Its proofs carry over, since a row that cannot flip cannot flip unseen,
    and so do its doubts.
    """
    known = [Edits(each.rows[chosen], each.perceptibility[chosen], each.scores[chosen]) for each in known]
    problem = replace(problem[chosen], budget_only=True)
    undetected = np.any([_passes(detector, problem, each) for each in known], axis=0)
    # Where no attack found any flip, a search under one more condition would find none either.
    caught = np.any([each.within(problem.budget) for each in known], axis=0) & ~undetected
    # The sample ends where the search's share of work does; the order is random, so it stays a fair sample.
    kept = np.cumsum(caught) <= max(MOST_SEARCHED * problem.effort, 30)
    late, doubts = np.zeros(len(problem), bool), tuple[str, ...]()
    # Climbing on scores stops at a wall of flagged edits, so what it leaves is searched again on yes or no alone.
    for graded in (False,) if problem.victim.model.labels_only else (True, False):
        if (searched := caught & kept & ~undetected).any():
            part, starts = problem[searched], np.stack([each.rows[searched] for each in known], axis=1)
            proposal = search_oracle(part, _Lead(detector, part), starts, graded)
            undetected[searched] = _passes(detector, part, judge(part, proposal.rows))
            late[searched] |= False if proposal.late is None else proposal.late
            doubts = proposal.doubts
    proved = None
    if flips is not None:
        at = np.searchsorted(flips.positions, problem.positions)
        proved = None if flips.proved is None else flips.proved[at][kept]
        late |= False if flips.late is None else flips.late[at]
        doubts += flips.doubts
    values, late = undetected[kept].astype(float), late[kept]
    return Measure(problem.positions[kept], values, flattered="low", proved=proved, late=late, doubts=doubts)


def _passes(detector: Fitted | Deployed, problem: Problem, edits: Edits) -> np.ndarray:
    passes = edits.within(problem.budget)
    rows, classes = edits.rows[passes], problem.victim.predict(edits.rows[passes], edits.scores[passes])
    passes[passes] = detector.slack(rows, classes, problem.positions[passes]) >= 0
    return passes


class _Lead:
    """Positive where an edit both flips and passes; otherwise less by how far it falls short of each."""

    def __init__(self, detector: Fitted | Deployed, problem: Problem) -> None:
        self.detector, self.problem, self.model_lead = detector, problem, model_lead(problem)

    def __call__(self, edits: np.ndarray, rows: np.ndarray) -> np.ndarray:
        lead = self.model_lead(edits, rows)
        slack = self.detector.slack(edits, self._classes(edits, rows), self.problem.positions[rows])
        slack = np.where(np.isneginf(slack), -10, slack + 1e-12)
        return np.minimum(lead, slack)

    def _classes(self, edits: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """The wanted class that each edit is nearest to, whose threshold it would have to pass."""
        wanted, victim = self.problem.wanted[rows], self.problem.victim
        if wanted.sum() == len(wanted):
            return wanted.argmax(axis=1)
        return np.where(wanted, victim.decision.adjust(as_logits(victim.scores(edits))), -np.inf).argmax(axis=1)
