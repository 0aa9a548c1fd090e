"""A cut-off on a softmax of several classes is a curve. Here it is met by way of linear conditions on its terms.

The condition is h(t) = side · logsumexp(side · t) ≥ level. A node holds linear *cuts* that every t on the right side of
the curve (and in the node's box) meets, so its linear solve gives a lower bound. If the answer misses the curve, the
node is tightened at that answer, s.

With side −1, h is concave and lies below its tangents. So h(t) ≥ level implies the cut

    h(s) + ∇h(s) · (t − s) ≥ level.

With side 1, the condition is Σ_i exp(t_i − level) ≥ 1. Within a box, each exponential lies below its chord, so

    Σ_i chord_i(t_i) ≥ 1

is a cut. The box is split in two at s, where the new chords are exact. Above `level` a chord is no longer over its
exponential, but there it is at least 1 and no chord is negative, so the cut still holds.

The caller has already moved `level` by the model's rounding. That of the cuts is left to `SHORTFALL`.
"""

import heapq
from collections.abc import Callable, Iterator
from itertools import count
from typing import NamedTuple

import numpy as np

from riskcheck.search.linear.branching import Found

# A sure flip aims this much higher.
CURVE_SHORTFALL = 1e-6  # how far short of the curve an edit may fall, in log-odds

# For strength and speed only.
MOST_SOLVES = 100
PRECISION = 1e-5  # a search ends once its bound is within this share of its best edit
TANGENT_EVERY = 3  # splits, a tangent looks for a better edit, which lowers the ceiling of every later solve


class Cuts(NamedTuple):
    """The conditions `mix @ terms >= least`. Where the curve is `logsumexp`, they confine the terms to a box."""

    mix: np.ndarray
    least: np.ndarray
    low: np.ndarray
    high: np.ndarray


Solve = Callable[[np.ndarray, np.ndarray, float], tuple[Found, np.ndarray]]  # under cuts and a ceiling; and its terms


class Hint(NamedTuple):
    """From the search for a slightly lower level."""

    scores: np.ndarray  # its answer's terms
    cost: float  # that answer's, which this search need not beat


def solve_curved(solve: Solve, terms: int, side: float, level: float, hint: Hint | None = None) -> Found:
    """One row's cheapest edit with `side * logsumexp(side * terms) >= level`, and a bound on it.

    The cuts of the open nodes always cover every such edit, so the least node gives the bound.
    """
    queue: list[tuple[float, int, Cuts, Found, np.ndarray]] = []
    solves = count()
    work = 0.0
    best: Found | None = None
    ceiling = np.inf
    # Whatever lies beyond a tangent of `logsumexp` lies beyond the curve; not so for its mirror image.
    if hint and side > 0:
        best, _ = solve(*_tangent(hint.scores, side, level), ceiling)
        if (ceiling := best.costs[0]) * (1 - PRECISION) <= hint.cost:
            return best._replace(bounds=np.zeros(1))
    fresh = [Cuts(np.empty((0, terms)), np.empty(0), np.full(terms, -np.inf), np.full(terms, level))]
    for turn in count():
        for cuts in fresh:
            found, scores = solve(cuts.mix, cuts.least, ceiling)
            work += found.work[0]
            heapq.heappush(queue, (found.bounds[0], next(solves), cuts, found, scores))
        bound, solved, cuts, found, scores = heapq.heappop(queue)
        if np.isinf(found.costs[0]) or bound >= ceiling * (1 - PRECISION):
            break
        if side * np.logaddexp.reduce(side * scores) >= level - CURVE_SHORTFALL:
            best = found if found.costs[0] < ceiling else best
            break
        mix, least = _tangent(scores, side, level)
        is_last = len(queue) + solved >= MOST_SOLVES
        if side > 0 and (is_last or turn % TANGENT_EVERY == 0):
            beyond, _ = solve(mix, least, ceiling)
            best, ceiling = (beyond, beyond.costs[0]) if beyond.costs[0] < ceiling else (best, ceiling)
        if is_last:
            break
        if side > 0:
            fresh = list(_halves(cuts, scores, level))
        else:
            fresh = [cuts._replace(mix=np.vstack([cuts.mix, mix]), least=np.append(cuts.least, least))]
    best = best or found._replace(costs=np.array([np.inf]))
    return best._replace(bounds=np.minimum(bound, best.costs), work=np.array([work]))


def _tangent(scores: np.ndarray, side: float, level: float) -> tuple[np.ndarray, np.ndarray]:
    height = side * np.logaddexp.reduce(side * scores)
    shares = np.exp(side * (scores - height))
    return shares[None], np.array([level - height + shares @ scores])


def _halves(cuts: Cuts, scores: np.ndarray, level: float) -> Iterator[Cuts]:
    """Splits the box at the term whose exponential its chord overstates most."""
    slopes, heights = _chords(cuts.low, cuts.high, level)
    term = np.arange(len(scores)) == np.argmax(heights + slopes * scores - np.exp(scores - level))
    for low, high in ((np.where(term, scores, cuts.low), cuts.high), (cuts.low, np.where(term, scores, cuts.high))):
        slopes, heights = _chords(low, high, level)
        # A term at `level` meets the curve by itself, so a box that reaches it has no lid.
        mix = np.vstack([slopes, np.eye(len(low)), -np.eye(len(low))])
        least = np.concatenate([[1 - heights.sum()], low, np.where(high < level, -high, -np.inf)])
        yield Cuts(mix[least > -np.inf], least[least > -np.inf], low, high)


def _chords(low: np.ndarray, high: np.ndarray, level: float) -> tuple[np.ndarray, np.ndarray]:
    """Lines above `exp(term - level)` between the ends of each term."""
    top = np.exp(high - level)
    slopes = (top - np.exp(low - level)) / np.maximum(high - low, 1e-300)
    return slopes, top - slopes * high
