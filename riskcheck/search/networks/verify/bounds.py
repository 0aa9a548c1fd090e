"""Proved lower bounds for networks: the budget first, then radii ever nearer to the best flip.

A row's bound is the largest radius at which `branching` ruled out every flip, or 0. If that radius holds every legal
edit, the bound is infinite. Each radius is proved afresh, so how they are chosen has no bearing on soundness.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from riskcheck.models.conditions import Conditions
from riskcheck.models.links import logistic, score_link
from riskcheck.models.networks.calibration import Calibrated
from riskcheck.models.networks.columns import Columns
from riskcheck.models.networks.layers import Layer
from riskcheck.models.structure import Link
from riskcheck.problem import Problem, Proposal
from riskcheck.search.networks.verify.branching import obstacle
from riskcheck.search.networks.verify.neighbourhood import Neighbourhood, neighbourhoods
from riskcheck.search.networks.verify.relaxation import Meter
from riskcheck.space import TOLERANCE

# The proof needs this: the error allowed in a float32 probability, which is some eight units in the last place of 1.
PROBABILITY_ERROR = 1e-6

# These affect only how far the bounds are pushed.
WORK_AT_THE_BUDGET = 2e10  # for each row
WORK_AT_OTHER_RADII = 1e9  # for all of a row's together
WORK_WHILE_LOOSE = 4e9  # beside that, while a row's bound is below LOOSE times its best flip
LOOSE = 0.76
EASY = 0.08  # a proof that took this share of the work left
MOST_RADII = 6
TIGHT_ENOUGH = 0.95  # a bound at this share of the best flip is left as it is


def lower_bounds(problem: Problem, columns: Columns, layers: Sequence[Layer], costs: np.ndarray) -> Proposal:
    """For each row, a radius within which no edit flips it, and an edit that stood in the way of a larger one.

    `costs` are those of the best flips known.
    """
    space = problem.space
    proved = np.zeros(len(problem))
    failed = costs.copy()  # the least radius that holds a flip, or at which a proof failed
    hints = problem.rows.copy()

    def attempt(which: np.ndarray, radii: np.ndarray, allowances: np.ndarray) -> np.ndarray:
        """Returns the work done on each row."""
        spent = np.zeros(len(problem))
        if not len(which) or problem.stop[0]:
            return spent
        for i, near in zip(which, neighbourhoods(columns, space, problem.rows[which], radii[which]), strict=True):
            if near is None:
                failed[i] = radii[i]
                continue
            meter = Meter(allowances[i], problem.stop)
            moves = obstacle(layers, near, _ways(problem[[i]]), partial(_flips, problem[[i]], near), meter)
            if moves is None:
                proved[i] = radii[i]
            else:
                if failed[i] == costs[i] or _flips(problem[[i]], near, moves):
                    hints[i] = near.edit(space, problem.rows[i], moves)
                failed[i] = radii[i]
            spent[i] = allowances[i] - meter.left
        return spent

    budget = np.full(len(problem), 2 * problem.max_cost - problem.budget)
    attempt(np.flatnonzero(costs > budget), budget, np.full(len(problem), WORK_AT_THE_BUDGET * problem.effort))
    if problem.budget_only:
        return Proposal(hints, proved)

    widest = _widest(problem)
    left = np.full(len(problem), WORK_AT_OTHER_RADII * problem.effort)
    reserve = np.where(np.isinf(costs), 0, WORK_WHILE_LOOSE * problem.effort)
    going = proved < TIGHT_ENOUGH * costs
    easy = np.zeros(len(problem), bool)
    for _ in range(MOST_RADII):
        radii = _next_radii(proved, failed, costs, easy)
        radii = np.where(np.isinf(failed) & (radii > widest / 8), widest, radii)
        extra = reserve * (radii <= LOOSE * costs)
        spent = attempt(np.flatnonzero(going & (proved < widest)), radii, 0.7 * (left + extra))
        left -= spent
        easy = (proved == radii) & (spent < EASY * left)
        # The next radius costs more after a success, and less after a failure.
        loose = proved < LOOSE * costs
        work = left + reserve * loose
        going &= np.where(proved == radii, work > 2 * spent, (proved < 0.7 * failed) | loose & (radii > LOOSE * costs))
        going &= (work > 0) & (proved < TIGHT_ENOUGH * costs)
    return Proposal(hints, np.where(proved >= widest, np.inf, proved))


@np.errstate(invalid="ignore")
def _next_radii(proved: np.ndarray, failed: np.ndarray, costs: np.ndarray, easy: np.ndarray) -> np.ndarray:
    """Between the two ends: boldly if the last proof was `easy`, or the upper end is no flip. With none, they grow."""
    bold = easy | (failed < costs)
    radii = np.maximum(proved + np.where(bold, 0.6, 0.4) * (failed - proved), 0.64 * failed * ~bold)
    capped = (proved < LOOSE * costs) & ~easy & (radii < 0.8 * costs)
    radii = np.minimum(radii, np.where(capped, LOOSE, 1.005 * TIGHT_ENOUGH) * costs)
    return np.where(np.isinf(failed), 4 * proved, radii)


def _ways(problem: Problem) -> list[Conditions]:
    """The first row's ways to flip, on the network's logits. A lone score is the second of two."""
    if problem.victim.model.gives_score:
        ways = problem.goal.conditions(score_link(1, 0.0))
        return [replace(way, weights=way.weights * [0, 1]) for way in ways]
    if isinstance(network := problem.victim.network(), Calibrated):
        return [_before_calibration(way) for way in problem.goal.conditions(network.link)]
    # An error d in a probability p is one of d / (p (1 − p)) in its log-odds, so it grows as the cut-off nears 0 or 1.
    cuts = problem.goal.cuts.clip(1e-300, 1 - 1e-16)
    return problem.goal.conditions(Link("softmax", logistic, PROBABILITY_ERROR / np.minimum(cuts, 1 - cuts).min()))


def _before_calibration(way: Conditions) -> Conditions:
    """The calibration reads a rounded probability, which may err as any other does."""
    odds = np.abs(way.needed).clip(max=100)
    return replace(way, weights=way.weights * [0, 1], needed=way.needed - PROBABILITY_ERROR * (1 + np.exp(odds)))


def _flips(problem: Problem, near: Neighbourhood, moves: np.ndarray) -> bool:
    """Whether the moves stand for a flip of the one row, within the neighbourhood's radius."""
    edit = near.edit(problem.space, problem.rows[0], moves)[None]
    return bool(problem.costs(edit)[0] <= near.threat[0] and problem.victim.flips(edit, problem.goal)[0])


def _widest(problem: Problem) -> np.ndarray:
    """No legal edit of a row costs more than this: every feature at its farther limit, or jumping if that is more."""
    space = problem.space
    rows = problem.rows
    low, high = space.limits(rows)
    to_limits = [space.cost.sizes_before_tolls(rows, np.where(low <= high, end, rows)) for end in (low, high)]
    jumps = space.may_blank | space.changeable & space.is_category
    largest = np.maximum(np.maximum(*to_limits), jumps * space.cost.jumps)
    for j, tolls in space.cost.tolls.items():
        largest[:, j] += tolls[tolls < np.inf].max(initial=0)
    return space.cost.total(largest) * (1 + 1e-6) + TOLERANCE
