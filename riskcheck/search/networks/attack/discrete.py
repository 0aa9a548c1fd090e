"""The discrete choices around a relaxed edit: which way to round, and which single move to try next."""

from dataclasses import replace

import numpy as np

from riskcheck.problem.incumbent import firsts
from riskcheck.search.networks.attack.descent import Candidates, PartialRelaxation
from riskcheck.search.networks.attack.fields import used
from riskcheck.space import Feature

FINE_STEP = 0.004  # a step smaller than this share of the whole edit can simply be rounded
FEW_VALUES = 12  # a coarse feature with no more than this tries each, and any other its next step
SPREAD_VALUES = 6
MOST_TIED = 8  # fine features under constraints that are rounded one by one
MOST_FEATURES = 1000  # tried in one turn
MOST_LEVELS = 64  # tried for one feature in one turn
CELLS_A_ROW = 20_000  # in the neighbours that a row tries in one turn


def branches(relaxation: PartialRelaxation, candidates: Candidates, hurry: bool) -> tuple[Candidates, Candidates]:
    """The candidates whose coarse features all hold legal values, and two children for each of the rest.

    The children pin the coarsest such feature below and above. With `hurry`, half the others are rounded too.
    """
    points = candidates.points
    below, above = _around(relaxation, candidates, points, points)
    with np.errstate(invalid="ignore"):
        widths = (above - below) * relaxation.units[candidates.owners]
        between = np.minimum(points - below, above - points) > 1e-6 * (above - below)
        # A step that costs nothing is still coarse if it is a fair part of the feature's scale.
        free_but_wide = relaxation.space.cost.flat & (above - below > FINE_STEP * relaxation.space.scales)
    undecided = between & ~candidates.pinned & np.isfinite(widths)
    # Rounding may break a constraint however fine it is. Where that could happen in many places, a repair must do.
    tied = undecided & relaxation.space.constrained
    tied &= tied.sum(axis=1, keepdims=True) <= MOST_TIED
    coarse = undecided & ((widths > FINE_STEP * candidates.costs[:, None]) | free_but_wide) | tied
    split = coarse.any(axis=1)
    chosen = np.arange(widths.shape[1]) == np.where(coarse, widths, -1).argmax(axis=1, keepdims=True)
    rounded = coarse & (coarse.cumsum(axis=1) % 2 == 0) & hurry
    points = np.where(rounded, np.where(points - below < above - points, below, above), points)
    pinned = candidates.pinned | chosen | rounded
    down, up = (
        replace(candidates, points=np.where(chosen, side, points), pinned=pinned)[split] for side in (below, above)
    )
    return candidates[~split], down + up


def neighbours(
    relaxation: PartialRelaxation, candidates: Candidates, ceilings: np.ndarray, random: np.random.Generator
) -> Candidates:
    """Each candidate with one feature pinned to another value, where the pinned ones cost less than the ceiling."""
    space = relaxation.space
    old = candidates.old
    ceiling = ceilings[candidates.owners]
    nudge = 1e-3 * relaxation.steps
    steps = relaxation.steps * relaxation.units[candidates.owners]
    in_use = used(candidates)
    may_add = in_use.sum(axis=1) < space.max_fields
    edited = space.edited(old, candidates.points) & candidates.pinned
    below, above = _around(relaxation, candidates, candidates.points - nudge, candidates.points + nudge)
    spent = space.cost.sizes(old, candidates.points) * candidates.pinned
    # What the other pinned features cost, as a power that adds up. In the maximum norm they take no room.
    power = min(space.norm, 2)
    others = ((spent**power).sum(axis=1, keepdims=True) - spent**power) * (space.norm <= 2)
    found = []
    for j in _worth_trying(relaxation, candidates, edited, random):
        feature = space.features[j]
        # Each option is a value for every candidate, or inf where it does not apply.
        options = [np.full(len(candidates), value) for value in _jumps(feature, relaxation.ordered[j], random)]
        if relaxation.ordered[j]:  # a number jumps only to or from a gap
            options = [np.where(np.isnan(old[:, j]) | np.isnan(option), option, np.inf) for option in options]
            coarse = (steps[:, j] > FINE_STEP * ceiling) | (np.isinf(ceiling) | space.cost.flat[j]) & (steps[:, j] > 0)
            coarse &= in_use[:, j] | ~relaxation.counted[j]  # a closed feature is opened instead
            few = feature.grid(FEW_VALUES) if coarse.any() else None
            options += [
                np.where(coarse, value, np.inf) for value in ((below[:, j], above[:, j]) if few is None else few)
            ]
        if space.cost.flat[j]:  # a descent swings from end to end, past any hill between
            options += list(feature.snap(old[:, j], _spread(relaxation, j, random)[:, None]))
        values = np.column_stack([*options, np.where(edited[:, j], old[:, j], np.inf)])
        values[~(in_use[:, j] | may_add)] = np.inf
        own = old[:, [j]]
        here = candidates.points[:, [j]]
        with np.errstate(invalid="ignore"):
            costs = others[:, [j]] + space.cost.sizes_of(j, own, values) ** power
            same = (values == here) | (np.isnan(values) & np.isnan(here))
            parents, which = np.nonzero(feature.allows(own, values) & ~same & (costs < ceiling[:, None] ** power))
        found.append(np.column_stack([parents, np.full(len(parents), j), values[parents, which]]))
    moves = np.concatenate([np.empty((0, 3)), *found])
    moves = _likeliest(relaxation, candidates, moves, random)
    children = candidates[moves[:, 0].astype(int)]
    cells = (np.arange(len(moves)), moves[:, 1].astype(int))
    children.points[cells] = moves[:, 2]
    children.pinned[cells] = True
    return children


def _worth_trying(
    relaxation: PartialRelaxation, candidates: Candidates, edited: np.ndarray, random: np.random.Generator
) -> list[int]:
    """The changeable features. Of very many: some with steep gradients, and some with choices to make or to undo."""
    space = relaxation.space
    features = np.flatnonzero(space.changeable)
    if len(features) > MOST_FEATURES:
        slopes = relaxation.gradients.slope(candidates.points, candidates.goal)[1] / relaxation.units[candidates.owners]
        steepest = features[np.argsort(-np.abs(slopes).max(axis=0)[features])]
        discrete = np.flatnonzero(space.changeable & (~relaxation.ordered | space.may_blank | edited.any(axis=0)))
        features = np.union1d(steepest[: MOST_FEATURES // 2], random.permutation(discrete)[: MOST_FEATURES // 2])
    return list(features.tolist())


def _likeliest(
    relaxation: PartialRelaxation, candidates: Candidates, moves: np.ndarray, random: np.random.Generator
) -> np.ndarray:
    """As many of the `moves` as a row may try. The gradient ranks those that take an ordered feature further."""
    parents, features = moves[:, :2].T.astype(int)
    owners = candidates.owners[parents]
    most = max(CELLS_A_ROW // candidates.points.shape[1], 64)
    if np.bincount(owners, minlength=1).max() <= most:
        return moves
    own = candidates.problem.rows[owners, features]
    here = candidates.points[parents, features]
    gains = relaxation.gradients.slope(candidates.points, candidates.goal)[1][parents, features] * (moves[:, 2] - here)
    power = min(relaxation.space.norm, 2)
    added = (np.abs(moves[:, 2] - own) ** power - np.abs(here - own) ** power) * relaxation.units[
        owners, features
    ] ** power
    further = relaxation.ordered[features] & (added > 0)
    merits = np.where(further, gains / np.where(further, added, 1), random.random(len(moves)))
    kept = [np.flatnonzero(kind)[firsts(owners[kind], -merits[kind], most // 2)] for kind in (further, ~further)]
    return moves[np.concatenate(kept)]


def _jumps(feature: Feature, ordered: bool, random: np.random.Generator) -> np.ndarray:
    """The values that no descent leads to: levels, a gap, and ways to fill one in."""
    if not ordered:
        values = random.permutation(np.array(feature.values or range(len(feature.levels)), float))[:MOST_LEVELS]
    elif not feature.optional:
        return np.empty(0)
    elif (grid := feature.grid(MOST_LEVELS)) is not None:
        values = grid
    else:
        values = np.linspace(feature.low, feature.high, 17)
        values = np.append(feature.at_least(values[:-1]), feature.at_most(values[-1:]))
    return np.append(values, np.nan) if feature.optional else values


def _spread(relaxation: PartialRelaxation, index: int, random: np.random.Generator) -> np.ndarray:
    """Values across a feature's range, and those of some real rows."""
    feature = relaxation.space.features[index]
    real = random.choice(relaxation.problem.victim.reference[:, index], SPREAD_VALUES)
    even = feature.low + (feature.high - feature.low) * (np.arange(SPREAD_VALUES) + random.random()) / SPREAD_VALUES
    return np.concatenate([real[~np.isnan(real)], even, [feature.low, feature.high]])


def _around(
    relaxation: PartialRelaxation, candidates: Candidates, under: np.ndarray, over: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each ordered feature's greatest legal value up to `under`, and its least from `over` on; else infinite."""
    old = candidates.old
    least = relaxation.least[candidates.owners]
    most = relaxation.most[candidates.owners]
    stepped = relaxation.ordered & (relaxation.steps > 0)
    below = np.where(stepped, relaxation.space.blocks.apply(Feature.at_most, under), under)
    above = np.where(stepped, relaxation.space.blocks.apply(Feature.at_least, over), over)
    below, above = np.minimum(below, most), np.maximum(above, least)
    below = np.maximum(np.where(below >= least, below, -np.inf), np.where(old <= under, old, -np.inf))
    above = np.minimum(np.where(above <= most, above, np.inf), np.where(old >= over, old, np.inf))
    return below, above
