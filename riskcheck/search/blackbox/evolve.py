"""The search on labels: breed cheaper flips from a varied population of flips, and start afresh when it stalls."""

import numpy as np

from riskcheck.search.blackbox.ledger import Ledger
from riskcheck.search.blackbox.mending import mend
from riskcheck.search.blackbox.moves import Moves
from riskcheck.search.blackbox.starts import Starts

SIZE = 32
BROOD = 96
SHOTS = 12  # of them random
FEW = 8  # a smaller population spends every other generation looking for more flips
PROGRESS = 0.01
SETTLED = 10  # generations without progress before a row within the budget is left alone
PATIENCE = 20  # and before the population of any other row is given up
NICHE = 0.5  # flips nearer to one another than this share of their size are of one kind
CROWDING = 0.05  # the handicap of a flip for each cheaper one of its kind


def evolve(ledger: Ledger, moves: Moves, starts: Starts, queries: int, rounds: int) -> None:
    count = len(ledger.best)
    # Each row's members stay in order of cost. A vacant place costs inf.
    members, costs = np.repeat(ledger.best[:, None], SIZE, axis=1), np.full((count, SIZE), np.inf)
    costs[:, 0] = ledger.costs
    mark, stalled, settled = np.full(count, np.inf), np.zeros(count, int), np.zeros(count, bool)
    for turn, rows in enumerate(ledger.rounds(queries, rounds, settled)):
        own, children = moves[rows], np.empty((len(rows), BROOD, members.shape[-1]))
        if (few := np.isinf(costs[rows, FEW * (turn % 2)])).any():
            children[few] = starts.explore(rows[few], own[few], BROOD, ledger.costs[rows[few]])
        if len(bred := rows[~few]):
            children[~few] = _breed(own[~few], members[bred], costs[bred], ledger.problem.budget)
        children = mend(own.space, own.old, children, own.random)
        members[rows], costs[rows] = _survivors(ledger, rows, own, members[rows], costs[rows], children)

        level = costs[rows, 0] + np.minimum(costs[rows, FEW], 2 * costs[rows, 0])
        improved = level < mark[rows] * (1 - PROGRESS)
        mark[rows], stalled[rows] = np.where(improved, level, mark[rows]), np.where(improved, 0, stalled[rows] + 1)
        settled[:] = stalled >= SETTLED
        spent = stalled >= PATIENCE
        costs[spent], mark[spent], stalled[spent] = np.inf, np.inf, 0


def _breed(moves: Moves, members: np.ndarray, costs: np.ndarray, budget: float) -> np.ndarray:
    """Children that cost no more than their first parent."""
    random, (count, _, width) = moves.random, members.shape
    every, alive = np.arange(count)[:, None], np.isfinite(costs)

    def chance(features: int = 1) -> np.ndarray:
        return random.random((count, BROOD, features), "float32")

    first, second = random.integers(alive.sum(axis=1, keepdims=True), size=(2, count, BROOD))
    cost, normal = costs[every, first, None], random.standard_normal((count, BROOD, width), "float32")
    one_feature = 1 / np.maximum((moves.least <= cost).sum(axis=-1, keepdims=True), 1)

    # Trees and rules reward crossing two flips, trimming a change or two, and trying new ones.
    children = np.where(chance(width) < 0.5 * (chance() < 0.5), members[every, second], members[every, first])
    jitter = np.exp(0.5 * (chance() < 0.3) * chance() ** 2 * normal)
    trim = np.maximum(1 - (1.4 * chance(width)) ** 2, 0)
    children = moves.scaled(children, np.where(chance(width) < 1.5 * one_feature, trim, jitter))
    children = np.where(chance(width) < 1.5 * one_feature, moves.fresh(cost * chance(width) ** 2, cost), children)

    # Smooth models reward the population's mean, where the members' errors cancel.
    shifts = np.nan_to_num(members - moves.old) * alive[..., None]
    mean = moves.old + shifts.sum(axis=1, keepdims=True) / alive.sum(axis=1)[:, None, None]
    spread = chance() * cost * one_feature ** (1 / moves.space.norm) / moves.weights
    central = chance() < 0.25
    children = moves.snap(np.where(central & ~moves.jumps(children), mean + spread * normal, children))

    target = np.minimum(cost * (1 - 0.3 * chance() ** 3), np.where(chance() < 0.1, budget, np.inf))
    resized = central | (moves.costs(children)[..., None] > cost) | (chance() < 0.2)
    # Shots in the dark find cheaper flips that are nothing like the known ones.
    target[:, :SHOTS] = costs[:, :1, None] * (1 - 0.6 * chance()[:, :SHOTS] ** 2)
    children[:, :SHOTS], resized[:, :SHOTS] = moves.directions(target[:, :SHOTS], 1.0), True
    return np.where(resized, moves.fit(children, target), children)


def _survivors(
    ledger: Ledger, rows: np.ndarray, moves: Moves, members: np.ndarray, costs: np.ndarray, children: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The next members and their costs: cheap flips, but not too many of one kind."""
    pool = np.concatenate([members, children], axis=1)
    sizes = moves.sizes(pool)
    own = moves.total(sizes[:, SIZE:])
    asked = (own > 0) & (own < costs[:, -1:]) & ~moves.repeats(pool)[:, SIZE:]
    costs = np.concatenate([costs, np.where(ledger.ask(rows, children, asked) > 0, own, np.inf)], axis=1)

    shifts = np.where(pool < moves.old, -sizes, sizes).astype("float32")
    squares = (shifts**2).sum(axis=-1)
    near = squares[:, :, None] * (1 - NICHE**2) + squares[:, None] < 2 * shifts @ shifts.swapaxes(1, 2)
    crowd = (near & (costs[:, None] < costs[:, :, None])).sum(axis=-1)
    every = np.arange(len(rows))[:, None]
    kept = (costs * (1 + CROWDING * crowd)).argsort(axis=1, kind="stable")[:, :SIZE]
    kept = kept[every, costs[every, kept].argsort(axis=1, kind="stable")]
    return np.where(np.isfinite(costs[every, kept, None]), pool[every, kept], moves.old), costs[every, kept]
