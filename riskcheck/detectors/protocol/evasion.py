"""The attacker who knows the detector: an edit must flip the model, stay within the budget and pass unflagged."""

from dataclasses import replace

import numpy as np

from riskcheck.detectors.guard import Fitted
from riskcheck.detectors.protocol.deployed import Deployed
from riskcheck.evaluation.measures import Measure
from riskcheck.models.decision import as_logits
from riskcheck.problem import Problem
from riskcheck.problem.judge import Edits, judge
from riskcheck.search.blackbox import Lead, breadth, model_lead, search_oracle

Detector = Fitted | Deployed

MOST_SEARCHED = 300  # rows, at an effort of 1; fewer if many features make each row dearer
FEWEST_SEARCHED = 30
FLAGGED = -10.0  # the lead, in log-odds, of an edit flagged by a detector that gives no score


def undetected_flips(
    detector: Detector, problem: Problem, chosen: np.ndarray, known: list[Edits], flips: Measure
) -> Measure:
    """The share of undetected flips among the problem's `chosen` rows, which are indices in random order.

    `flips` is the plain flip rate. Its proofs carry over, since a row that cannot flip cannot flip unseen,
    and so do its doubts.
    """
    known = [each[chosen] for each in known]
    problem, limit = replace(problem[chosen], budget_only=True), problem.max_cost
    least = np.min([_unflagged_sizes(detector, problem, each) for each in known], axis=0)
    # Where no attack found any flip, a search under one more condition would find none either.
    flipped = flips.values[chosen].astype(bool)
    # The sample ends where the search's share of work does; the order is random, so it stays a fair sample.
    most = max(MOST_SEARCHED * problem.effort / breadth(problem.space), FEWEST_SEARCHED)
    kept = np.cumsum(flipped & (least > limit)) <= most
    unconverged = np.zeros(len(problem), bool)
    suboptimality = np.full(len(problem), np.nan)
    doubts = tuple[str, ...]()
    trusted = np.fmax if isinstance(detector, Deployed) else np.fmin  # a bare yes or no gives nothing to climb
    # Climbing on scores stops at a wall of flagged edits, so what it leaves is searched again on yes or no alone.
    for graded in (False,) if problem.victim.model.labels_only else (True, False):
        if (searched := flipped & kept & (least > limit)).any():
            part = problem[searched]
            starts = np.stack([each.rows[searched] for each in known], axis=1)
            found = search_oracle(part, _lead(detector, part, graded), starts, graded)
            least[searched] = np.minimum(least[searched], _unflagged_sizes(detector, part, judge(part, found.rows)))
            suboptimality[searched] = trusted(suboptimality[searched], found.suboptimality)
            unconverged[searched] |= part.unconverged(found, part.costs(found.rows))
            doubts = found.doubts
    unconverged |= False if flips.unconverged is None else flips.unconverged[chosen]
    undetected = least <= limit
    near = least <= limit * suboptimality
    near |= False if flips.pessimistic is None else ~flipped & flips.pessimistic[chosen]
    return Measure(
        problem.positions[kept],
        undetected[kept].astype(float),
        weights=None if flips.weights is None else flips.weights[chosen][kept],
        proved=None if flips.proved is None else flips.proved[chosen][kept],
        unconverged=unconverged[kept],
        pessimistic=(undetected | near & ~unconverged)[kept],
        doubts=doubts + flips.doubts,
        capped=not kept.all(),
    )


def _unflagged_sizes(detector: Detector, problem: Problem, edits: Edits) -> np.ndarray:
    """Each edit's perceptibility; inf if it is flagged."""
    sizes = edits.perceptibility.copy()
    found = np.flatnonzero(edits.found)
    classes = problem.victim.predict(edits.rows[found], edits.scores[found])
    sizes[found[detector.slack(edits.rows[found], classes, problem.positions[found]) < 0]] = np.inf
    return sizes


def _lead(detector: Detector, problem: Problem, graded: bool) -> Lead:
    """Positive where an edit both flips and passes. If `graded`, it is otherwise the worse of its two shortfalls."""
    of_model = model_lead(problem)

    def lead(edits: np.ndarray, rows: np.ndarray) -> np.ndarray:
        slack = detector.slack(edits, _nearest_wanted(problem, edits, rows), problem.positions[rows])
        leads = np.where(np.isneginf(slack), FLAGGED, slack + 1e-12)
        if graded:
            return np.minimum(leads, of_model(edits, rows))
        passes = leads > 0  # the model need not be asked about the others
        leads[passes] = of_model(edits[passes], rows[passes])
        return leads

    return lead


def _nearest_wanted(problem: Problem, edits: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The wanted class that each edit is nearest to, whose threshold it would have to pass."""
    goal = problem.goal[rows]
    nearness = goal.decision.adjust(as_logits(problem.victim.scores(edits))) if goal.choices > 1 else np.zeros(1)
    return goal.ranked(nearness)[:, 0]
