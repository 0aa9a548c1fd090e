"""New edits from a population of flips. Members are in order of cost, and a vacant place costs inf."""

from functools import partial

import numpy as np

from riskcheck.search.blackbox.moves import Moves
from riskcheck.search.blackbox.oracle import Oracle

# children of each kind
CROSSED = 68
AVERAGED = 16
SHOTS = 12
CHILDREN = CROSSED + AVERAGED + SHOTS
REDRAWS = 28  # of the crossed, where some features can move any distance
NEW_VALUES = 17  # new values of each feature; so few are used that each may serve several children
LENDERS = 4


def offspring(oracle: Oracle, moves: Moves, members: np.ndarray, costs: np.ndarray) -> np.ndarray:
    """Snapped children that cost no more than their first parent."""
    every = np.arange(len(members))[:, None]
    alive = np.isfinite(costs).sum(axis=1, keepdims=True)
    # Cheap members are parents more often.
    first, second = (moves.random.random((2, len(members), CHILDREN)) ** 1.3 * alive).astype(int)
    cost = costs[every, first, None]
    cheapest = costs[:, :1, None]
    one_feature = 1 / np.maximum((moves.least <= cheapest).sum(axis=-1, keepdims=True), 1)

    new_values = _borrowed(oracle, moves, cost[:, :NEW_VALUES])
    crossed = _crossed(
        moves, members[every, first[:, :CROSSED]], members[every, second[:, :CROSSED]], new_values, one_feature
    )
    spread = _chance(moves, AVERAGED) * cheapest * one_feature ** (1 / moves.space.norm) / moves.units
    averaged = _averaged(moves, members, alive[..., None], members[every, first[:, CROSSED:-SHOTS]], spread, cheapest)

    aims_at_budget = np.where(_chance(moves, CHILDREN) < 0.1, oracle.problem.budget, np.inf)
    target = np.minimum(cost * (1 - 0.3 * _chance(moves, CHILDREN) ** 3), aims_at_budget)
    # Shots in the dark find cheaper flips that are nothing like the known ones.
    target[:, -SHOTS:] = cheapest * 0.1 ** (_chance(moves, SHOTS) ** 2)
    redraws = REDRAWS if moves.cost.flat.any() else 0
    if redraws:  # a better free value shows only in that the other changes can then be much smaller
        crossed[:, :redraws] = moves.redrawn(members[every, first[:, :redraws]], oracle.best.rows, cost[:, :redraws])
        target[:, :redraws] = cheapest * (1 - _chance(moves, redraws) ** 2)
    children = moves.snap(np.concatenate([crossed, averaged, moves.directions(target[:, -SHOTS:], 1.0)], axis=1))
    children = moves.trim(children)
    sizes = moves.sizes(children)
    resized = (moves.cost.total(sizes)[..., None] > cost) | (_chance(moves, CHILDREN) < (0.7 if moves.sparse else 0.2))
    resized[:, :redraws] = resized[:, CROSSED:] = True
    return np.where(resized, moves.resize(children, sizes, target), children)


def _averaged(
    moves: Moves, members: np.ndarray, alive: np.ndarray, parents: np.ndarray, spread: np.ndarray, radius: np.ndarray
) -> np.ndarray:
    """Smooth models reward the population's mean, where the members' errors cancel."""
    inherited = moves.jumps(parents) | moves.flat(radius)
    if moves.sparse:  # a child keeps to its parent's fields
        alive = np.maximum(moves.edited(members).sum(axis=1, keepdims=True), 1)
        inherited |= ~moves.edited(parents)
    mean = moves.old + np.nan_to_num(members - moves.old).sum(axis=1, keepdims=True) / alive
    return np.where(inherited, parents, mean + spread * moves.random.standard_normal(spread.shape[1:]))


def _crossed(
    moves: Moves, first: np.ndarray, second: np.ndarray, new_values: np.ndarray, one_feature: np.ndarray
) -> np.ndarray:
    """Trees and decision rules reward crossing two flips, trimming or dropping changes, and trying new ones."""
    _, count, width = first.shape
    chance = partial(_chance, moves, count)
    children = np.where(chance(width) < 0.5 * (chance() < 0.8), second, first)
    jitter = np.exp(0.5 * (chance() < 0.3) * chance() ** 2 * moves.random.standard_normal((count, width)))
    dropped = chance(width) < (chance() < 0.15) * width ** -chance() / 2
    if moves.cost.lumpy.any():  # going further may cost next to nothing, and lets the other changes shrink
        jitter = jitter / np.where(moves.cost.lumpy & (chance(width) < 0.1), chance(width) + 0.01, 1)
    trim = np.maximum(1 - (1.4 * chance(width)) ** 2, 0)
    children = moves.scaled(children, np.where(chance(width) < one_feature, trim, jitter * ~dropped))
    return np.where(chance(width) < one_feature, new_values[:, np.arange(count) % NEW_VALUES], children)


def _borrowed(oracle: Oracle, moves: Moves, radius: np.ndarray) -> np.ndarray:
    """New values within `radius`: where possible those of other rows' flips, which end just past the model's cuts."""
    shape = radius.shape[1], moves.old.shape[-1]
    values = moves.fresh(radius * _chance(moves, *shape) ** (0.5 if moves.sparse else 2), radius)
    shifts = oracle.best.rows - oracle.problem.rows
    large = moves.cost.sizes(oracle.problem.rows, oracle.best.rows) > 0.05 * oracle.best.costs[:, None]
    ways = np.sign(shifts) * large
    for lenders in moves.random.integers(len(shifts), size=(LENDERS, *shape)):
        lent = np.take_along_axis(oracle.best.rows, lenders, axis=0)
        way = np.take_along_axis(ways, lenders, axis=0)
        along = (lent - moves.old) * way
        values = np.where((along > 0) & (along * moves.rates < 0.7 * (radius - moves.fixed)), lent, values)
    return values


def _chance(moves: Moves, children: int, features: int = 1) -> np.ndarray:
    return moves.random.random((children, features))  # the same for all rows, which saves most of the drawing
