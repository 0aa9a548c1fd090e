"""A blend of linear models is met by way of linear conditions on its members' scores.

Edits below a limit on cost keep the scores within a box, by `ranges`. There `search/stairs.py` gives a line that every
flip meets, so a linear solve gives a lower bound, as far as the limit. If its answer is no flip, its scores are raised
to a *corner* that is still none. Every flip has some score above the corner's, so the box gives way to one for each
member, with a *wall* that holds that score up. The open boxes hold every flip below the limit, so the least of their
bounds is one too.

Fitted members mostly agree, so that once a good flip sets the limit the box is small, and one solve is often enough.
"""

import heapq
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import count

import numpy as np
from numpy import inf

from riskcheck.models.conditions import Stairs
from riskcheck.search.linear.branching import Found
from riskcheck.search.linear.ranges import line_within, moved_to, shares_at, totals_at

# For strength and speed only.
PRECISION = 1e-3  # a search ends once its bound is within this share of its best flip
CLOSE_ENOUGH = 1e-2  # or within this share, after `FEW_BOXES`
FEW_BOXES = 4
STRIDE = 0.2  # on either side of a score, over which its slope is taken
AIMS = 3  # solves that look for a first flip
MOST_BOXES = 48  # for one limit
OVERSHOOT = 1e-4  # of the way from the row's own scores, so that a small misjudgment still flips


@dataclass
class BlendSearch:
    """The search for one row."""

    stairs: Stairs
    own: np.ndarray  # the row's scores
    solve: Callable[[np.ndarray, np.ndarray, float, float], Found]  # for mix @ scores >= least, by benefit and ceiling
    scores_at: Callable[[Found], tuple[np.ndarray, float]]  # and their error
    box_within: Callable[[float], np.ndarray]  # the least and greatest scores of edits up to a cost
    best: Found = field(init=False)
    doubt: Found = field(init=False)  # the cheapest edit that only the model itself can judge
    work: float = 0.0

    def run(self, ceiling: float, budget: float) -> Found:
        self.best = self.doubt = self.solve(np.zeros((1, len(self.own))), np.ones(1), 1.0, ceiling)  # none yet
        self._aim(ceiling)
        bound = self._prove(min(ceiling, self.best.costs[0]))
        if bound <= budget < min(ceiling, self.best.costs[0]):
            bound = max(bound, self._prove(budget * (1 + PRECISION)))
        to_budget = 0.0 if self.best.costs[0] <= budget else np.nan
        bounds, work, work_to_budget = np.array([[min(bound, self.best.costs[0])], [self.work], [to_budget]])
        return self.best._replace(bounds=bounds, work=work, work_to_budget=work_to_budget)

    def _aim(self, ceiling: float) -> None:
        """Looks for a flip beyond the plane that touches the boundary near the last answer."""
        stairs = self.stairs
        scores = self.own
        for _ in range(AIMS):
            aim = moved_to(stairs.table, stairs.enough, stairs.error, scores, True)
            slopes = shares_at(stairs.table, aim + STRIDE) - shares_at(stairs.table, aim - STRIDE)
            slopes = (slopes + 1e-9) / (slopes.max() + 1e-9)
            least = slopes @ aim + OVERSHOOT * abs(slopes @ (aim - self.own))
            before = min(ceiling, self.best.costs[0])
            found = self.solve(slopes[None], np.array([least]), -1.0, before)
            if np.isinf(found.costs[0]):
                return
            scores, _ = self._offer(found)
            if before * (1 - PRECISION) < self.best.costs[0] < inf:
                return

    def _top_up(self, scores: np.ndarray, limit: float) -> None:
        """Looks for a flip with every score a little above these."""
        stairs = self.stairs
        aim = moved_to(stairs.table, stairs.enough, stairs.error, scores, True)
        least = aim + OVERSHOOT * np.abs(aim - self.own)
        found = self.solve(np.eye(len(aim)), least, -1.0, min(limit, self.best.costs[0]))
        if found.costs[0] < inf:
            self._offer(found)

    def _offer(self, found: Found) -> tuple[np.ndarray, bool]:
        """Keeps an edit if it flips. Returns its scores, and whether it may flip."""
        stairs = self.stairs
        self.work += found.work[0]
        scores, error = self.scores_at(found)
        least, most = totals_at(stairs.table, scores, stairs.error + error)
        if least > stairs.enough and found.costs[0] < self.best.costs[0]:
            self.best = found
        elif most >= stairs.needed and found.costs[0] < self.doubt.costs[0]:
            self.doubt = found
        return scores, most >= stairs.needed

    def _prove(self, limit: float) -> float:
        """A lower bound on the cost of a flip, as far as `limit`."""
        stairs = self.stairs
        queue = [(0.0, 0, self.box_within(limit), np.zeros(len(self.own), bool))]
        order = count(1)
        closed = limit
        for turn in range(MOST_BOXES):
            gap = PRECISION if turn < FEW_BOXES else CLOSE_ENOUGH
            if not queue or queue[0][0] >= min(closed, self.best.costs[0] * (1 - gap)):
                break
            bound, _, box, walled = heapq.heappop(queue)
            box = self._narrowed(box, limit)
            slopes, least = line_within(stairs.table, stairs.needed, stairs.error, box)
            if least == inf:
                continue
            scale = slopes.max() or 1.0
            mix = np.vstack([slopes / scale, np.eye(len(slopes))[walled]])
            needs = np.append(least / scale, box[0, walled])
            found = self.solve(mix, needs, 1.0, min(limit, self.best.costs[0]))
            bound = max(bound, found.bounds[0])
            if np.isinf(found.costs[0]):
                closed = min(closed, bound)
                continue
            scores, may_flip = self._offer(found)
            if (may_flip or turn % FEW_BOXES == 0) and bound < self.best.costs[0] * (1 - CLOSE_ENOUGH):
                self._top_up(scores, limit)
            if may_flip:
                closed = min(closed, bound)
                continue
            corner = moved_to(stairs.table, stairs.needed, stairs.error, scores, False)
            for part in _beyond(corner, box, walled):
                heapq.heappush(queue, (bound, next(order), *part))
        return min(closed, self.best.costs[0], queue[0][0] if queue else inf)

    def _narrowed(self, box: np.ndarray, limit: float) -> np.ndarray:
        if self.best.costs[0] >= limit:
            return box
        low, high = self.box_within(self.best.costs[0])
        return np.array([np.maximum(box[0], low), np.minimum(box[1], high)])


def _beyond(corner: np.ndarray, box: np.ndarray, walled: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """A box for each member, in which it is the first whose score is above the corner's."""
    members = np.arange(len(corner))
    for member in members[corner < box[1]]:
        low = np.where(members == member, np.maximum(box[0], corner), box[0])
        high = np.where(members < member, np.minimum(box[1], corner), box[1])
        yield np.array([low, high]), walled | (members == member)
