"""The search on labels: breed cheaper flips from a population of flips, and start afresh when it stops improving."""

import numpy as np

from riskcheck.search.blackbox.ledger import Ledger
from riskcheck.search.blackbox.mending import mend
from riskcheck.search.blackbox.moves import Moves
from riskcheck.search.blackbox.starts import Starts

SIZE = 32
BROOD = 96
PATIENCE = 6  # generations without progress before a population is given up
PROGRESS = 0.01
ENOUGH = 1  # a row within the budget is left alone after this many populations
CROSS=0.5; JIT=0.5; PJ=0.3; DROP=0.3; MS=1.5; MF=1.5; EPW=2; CUT=0.3; BUD=0.1; FIT=0.2; MEAN=0.25; SIG=1.0; HOPE=3


def evolve(ledger: Ledger, moves: Moves, starts: Starts, queries: int, rounds: int) -> None:
    count = len(ledger.best)
    members, costs = np.repeat(ledger.best[:, None], SIZE, axis=1), np.full((count, SIZE), np.inf)
    costs[:, 0] = ledger.costs
    mark, stalled, given_up = np.full(count, np.inf), np.zeros(count, int), np.zeros(count, int)
    settled = np.zeros(count, bool)
    for rows in ledger.rounds(queries, rounds, settled):
        own, few = moves[rows], np.isinf(costs[rows, SIZE // 4]) & (stalled[rows] % 2 == 0) | np.isinf(costs[rows, 0])
        children = np.empty((len(rows), BROOD, members.shape[-1]))
        if few.any():
            children[few] = explore(ledger, own[few], starts, rows[few], BROOD)
        if len(bred := rows[~few]):
            children[~few] = _breed(own[~few], members[bred], costs[bred], ledger.problem.budget)
        children = mend(own.space, own.old, children, own.random)
        sizes = own.costs(children)
        pool = np.concatenate([members[rows], children], axis=1)
        useful = (sizes > 0) & (sizes < costs[rows, -1:]) & ~_repeats(own, pool)[:, SIZE:]
        sizes = np.where(ledger.ask(rows, children, useful) > 0, sizes, np.inf)
        sizes = np.concatenate([costs[rows], sizes], axis=1)
        fittest = sizes.argsort(axis=1, kind="stable")[:, :SIZE]
        costs[rows] = np.take_along_axis(sizes, fittest, axis=1)
        members[rows] = np.where(np.isfinite(costs[rows, :, None]), np.take_along_axis(pool, fittest[..., None], axis=1), own.old)

        level = costs[rows, 0] + np.where(np.isfinite(costs[rows, SIZE // 4]), costs[rows, SIZE // 4], 2 * costs[rows, 0])
        improved = level < mark[rows] * (1 - PROGRESS)
        mark[rows] = np.where(improved, level, mark[rows])
        stalled[rows] = np.where(improved, 0, stalled[rows] + 1)
        spent = stalled >= PATIENCE
        members[spent] = moves.old[spent]
        costs[spent], mark[spent], stalled[spent] = np.inf, np.inf, 0
        given_up += spent
        settled[:] = given_up >= ENOUGH


def explore(ledger: Ledger, moves: Moves, starts: Starts, rows: np.ndarray, count: int) -> np.ndarray:
    """Fresh edits: a third of the budget's size, and the rest from below the best flip to well beyond it."""
    random, budget, best = moves.random, ledger.problem.budget, ledger.costs[rows, None]
    low = np.minimum(best / 2, budget)
    high = np.where(np.isfinite(best), HOPE * best, 3 * moves.farthest[:, None])
    radius = low * (high / low) ** random.random((len(rows), count))
    radius = np.where((random.random(radius.shape) < 1 / 3) & (best > budget), budget, radius)
    return starts.draw(rows, moves, radius[..., None])


def _breed(moves: Moves, members: np.ndarray, costs: np.ndarray, budget: float) -> np.ndarray:
    random, (count, _, width) = moves.random, members.shape
    every, alive = np.arange(count)[:, None], np.isfinite(costs)

    def u(size: int = 1) -> np.ndarray:
        return random.random((count, BROOD, size))

    first, second = (random.random((2, count, BROOD)) * alive.sum(axis=1, keepdims=True)).astype(int)
    own = costs[every, first, None]
    children = np.where(u(width) < 0.5 * (u() < CROSS), members[every, second], members[every, first])
    movable = moves.least <= own
    rate = 1 / np.maximum(movable.sum(axis=-1, keepdims=True), 1)
    normal = random.standard_normal(children.shape)
    children = moves.scaled(children, np.where(u() < PJ, np.exp(JIT * u() ** 2 * normal), 1))
    shrink = np.where(u(width) < DROP, 0, 1 - u(width) ** 2)
    children = moves.scaled(children, np.where(u(width) < rate * MS, shrink, 1))
    children = np.where(u(width) < rate * MF, moves.fresh(own * u(width) ** EPW, own), children)

    shifts = np.nan_to_num(members - moves.old) * alive[..., None]
    centre = moves.old + shifts.sum(axis=1, keepdims=True) / alive.sum(axis=1)[:, None, None]
    around = centre + normal * SIG * u() * own * rate ** (1 / moves.space.norm) / moves.weights
    central = u() < MEAN
    children = moves.snap(np.where(central & ~moves.jumps(children), around, children))

    target = own * (1 - CUT * u() ** 3)
    target = np.where(u() < BUD, np.minimum(target, budget), target)
    resized = central | (moves.costs(children)[..., None] > costs[:, -1:, None]) | (u() < FIT)
    return np.where(resized, moves.fit(children, target), children)


def _repeats(moves: Moves, edits: np.ndarray) -> np.ndarray:
    """Where an edit has come before in its row."""
    costs = (np.nan_to_num(edits, nan=np.pi) * (moves.weights * moves.random.random(edits.shape[-1]))).sum(axis=-1)
    order = costs.argsort(axis=1, kind="stable")
    ranked, repeats = np.take_along_axis(costs, order, axis=1), np.zeros(costs.shape, bool)
    np.put_along_axis(repeats, order[:, 1:], ranked[:, 1:] == ranked[:, :-1], axis=1)
    return repeats
