"""Which fields an edit uses, where there is a limit on them or each has a fixed cost. No descent can tell that.

A counted feature is *closed* while it is pinned to the row's own value. It is *used* if it is open or changed.
"""

from dataclasses import replace

import numpy as np

from riskcheck.search.networks.attack.descent import Candidates, PartialRelaxation
from riskcheck.space.domain import greatest

OPENINGS = 8  # tried for one candidate in one turn, besides those that constraints read
BLUR = 0.5  # of the logarithm of each feature's gain, so that restarts choose differently
TEAMWORK = 0.3  # the share of candidates that also value a field for those that constraints tie it to


def used(candidates: Candidates) -> np.ndarray:
    return ~candidates.pinned | candidates.problem.space.edited(candidates.old, candidates.points)


def with_chosen_fields(
    relaxation: PartialRelaxation, candidates: Candidates, radii: np.ndarray, random: np.random.Generator
) -> Candidates:
    """The candidates with only those counted features open that promise most within their `radii`."""
    space = relaxation.space
    old = candidates.old
    fixed = space.cost.fixed
    sliding = relaxation.counted & ~np.isnan(old) & ~np.isnan(candidates.points)
    jumped = space.edited(old, candidates.points) & ~sliding
    slots = np.minimum(space.max_fields - jumped.sum(axis=1, keepdims=True), sliding.sum(axis=1, keepdims=True))
    # Each candidate expects to divide its radius among some number of fields: few more often than many.
    sharers = np.floor((np.maximum(slots, 1) + 1) ** random.random(slots.shape))
    shares = radii[:, None] / sharers ** (1 / space.norm)
    gains = _gains(relaxation, candidates, np.maximum(shares - fixed, 0.01 * shares))
    if space.constraints:
        gains = np.where(random.random(slots.shape) < TEAMWORK, _with_companions(gains, space.groups), gains)
    gains = np.where(sliding, gains * np.exp(BLUR * random.standard_normal(old.shape)), -np.inf)
    charged = fixed > 0
    gains[charged & ~greatest(np.where(charged, gains, -np.inf), sharers)] = -np.inf
    closed = sliding & ~(greatest(gains, slots) & (gains >= 0))
    return _closed(relaxation, replace(candidates, pinned=candidates.pinned & ~sliding), closed)


def with_one_closed(relaxation: PartialRelaxation, candidates: Candidates) -> Candidates:
    """Each candidate without each of its fields in turn."""
    parents, features = np.nonzero(used(candidates) & (relaxation.counted | candidates.pinned))
    return _closed(relaxation, candidates[parents], features[:, None] == np.arange(candidates.points.shape[1]))


def with_one_opened(relaxation: PartialRelaxation, candidates: Candidates, ceilings: np.ndarray) -> Candidates:
    """Each candidate that has room for another field, with each of the likeliest in turn."""
    space = relaxation.space
    candidates = candidates[used(candidates).sum(axis=1) < space.max_fields]
    owners = candidates.owners
    closed = ~used(candidates) & (relaxation.low < relaxation.high)[owners]
    gains = np.where(closed, _gains(relaxation, candidates, ceilings[owners, None]), -np.inf)
    parents, features = np.nonzero(closed & (greatest(gains, OPENINGS) | space.constrained))
    children = candidates[parents]
    children.pinned[np.arange(len(parents)), features] = False
    return children


def _gains(relaxation: PartialRelaxation, candidates: Candidates, sizes: np.ndarray) -> np.ndarray:
    """What each feature would add to the lead by a move of at most that size, were the network linear."""
    owners = candidates.owners
    slopes = relaxation.gradients.slope(candidates.points, candidates.goal)[1] / relaxation.units[owners]
    room = np.where(slopes > 0, relaxation.high[owners], -relaxation.low[owners])
    return np.abs(slopes) * np.minimum(room, sizes)


def _with_companions(gains: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """A field that gains nothing may still be needed, so that another in its group can move."""
    best = np.zeros((groups.max() + 1, len(gains)))
    np.fmax.at(best, groups, gains.T)
    return np.maximum(gains, 0.8 * best[groups].T)


def _closed(relaxation: PartialRelaxation, candidates: Candidates, which: np.ndarray) -> Candidates:
    old = candidates.old
    points = relaxation.derived(old, np.where(which, old, candidates.points))
    return replace(candidates, points=points, pinned=candidates.pinned | which)
