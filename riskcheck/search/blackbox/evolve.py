"""The search on labels: breed cheaper flips from a population of flips."""

import numpy as np

from riskcheck.search.blackbox.climb import P
from riskcheck.search.blackbox.ledger import Ledger
from riskcheck.search.blackbox.moves import Moves

SIZE = P.get("size", 32)
BROOD = P.get("brood", 96)


def evolve(ledger: Ledger, moves: Moves, edits: np.ndarray, leads: np.ndarray, share: float) -> None:
    random = moves.random
    count, _, width = edits.shape
    every = np.arange(count)[:, None]
    flips, costs = _fittest(edits, np.where(leads > 0, moves.total(moves.sizes(edits)), np.inf))
    for _ in range(2 * ledger.allowance // BROOD + 1):
        if not (active := ledger.open(share)).any():
            break
        known = np.isfinite(costs).sum(axis=1, keepdims=True)

        def parents():
            return (random.random((count, BROOD)) * known).astype(int)

        def u(*shape):
            return random.random((count, BROOD, *shape))

        first = parents()
        own = np.minimum(costs[every, first], moves.farthest[:, None])[..., None]
        children = np.where(u(width) < 0.5 * (u(1) < P.get("cross", 0.5)), flips[every, parents()], flips[every, first])
        movable = moves.least <= own
        rate = np.where(known[..., None] > 0, 1 / np.maximum(movable.sum(axis=-1, keepdims=True), 1), u(1))
        jitter = np.exp(P.get("jit", 0.5) * u(1) ** 2 * random.standard_normal(children.shape))
        children = moves.scaled(children, np.where(u(1) < P.get("pj", 0.3), jitter, 1))
        shrink = np.where(u(width) < P.get("drop", 0.3), 0, 1 - u(width) ** 2)
        children = moves.scaled(children, np.where(u(width) < rate * P.get("ms", 1.5), shrink, 1))
        children = np.where(
            u(width) < rate * P.get("mf", 1.5), moves.fresh(own * u(width) ** P.get("epw", 2), own), children
        )
        children = moves.snap(children)
        size = moves.total(moves.sizes(children))[..., None]
        target = own * (1 - P.get("cut", 0.3) * u(1) ** 3)
        target = np.where((u(1) < P.get("bud", 0.1)) & (target > ledger.problem.budget), ledger.problem.budget, target)
        worst = np.minimum(costs[:, -1], moves.farthest)[:, None, None]
        children = np.where((size > worst) | (u(1) < P.get("fit", 0.2)), moves.fit(children, target), children)
        size = moves.total(moves.sizes(children))
        new = (size[:, :, None] != costs[:, None]).all(axis=-1) & (size > 0) & (size < costs[:, -1:])
        leads = ledger.ask(children, active[:, None] & new)
        flips, costs = _fittest(
            np.concatenate([flips, children], axis=1),
            np.concatenate([costs, np.where(leads > 0, size, np.inf)], axis=1),
        )


def _fittest(edits: np.ndarray, costs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    order = costs.argsort(axis=1, kind="stable")[:, :SIZE]
    return np.take_along_axis(edits, order[..., None], axis=1), np.take_along_axis(costs, order, axis=1)
