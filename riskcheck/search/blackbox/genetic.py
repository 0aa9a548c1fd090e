"""The genetic search, which needs only labels: it evolves a varied population of flips, and restarts when it stalls."""

import numpy as np

from riskcheck.search.blackbox.moves import Moves, breadth
from riskcheck.search.blackbox.offspring import CHILDREN, offspring
from riskcheck.search.blackbox.oracle import Oracle, Work
from riskcheck.search.blackbox.starts import Starts

POPULATION = 32
FEW_MEMBERS = 8  # a smaller population spends every other generation looking for more flips
PROGRESS = 0.01  # the share by which costs must fall to count as progress
PATIENCE_WITHIN_BUDGET = 10  # generations without progress before a row within the budget is left alone
PATIENCE = 20  # and before the population of any other row is given up
PATIENCE_IF_TRAPPED = 4  # or this few, if it rests on one change that alone exceeds the budget
DOMINANT_SHARE = 0.6  # a change with this share of a flip's squared sizes carries it
CAP_SHARE = 0.8  # later populations may use this share of such a change, or all of the budget
NICHE = 0.5  # flips nearer to one another than this share of their size are of one kind
CROWDING = 0.05  # the handicap of a flip for each cheaper one of its kind


def genetic_search(oracle: Oracle, moves: Moves, starts: Starts, work: Work, chosen: np.ndarray) -> None:
    """Searches the `chosen` rows."""
    count = len(oracle.best.rows)
    budget = oracle.problem.max_cost
    slowness = breadth(moves.space) ** 0.5  # with many features, each generation gains less
    # Each row's members stay in order of cost. A vacant place costs inf.
    members = np.repeat(oracle.best.rows[:, None], POPULATION, axis=1)
    costs = np.full((count, POPULATION), np.inf)
    costs[:, 0] = oracle.best.costs
    mark = np.full(count, np.inf)
    stalled = np.zeros(count)
    finished = np.zeros(count, bool)
    caps = np.full(moves.old.shape, np.inf)  # the largest change that each feature may have
    for turn, rows in enumerate(oracle.rounds(work, finished, chosen)):
        own = moves[rows]
        children = np.empty((len(rows), CHILDREN, members.shape[-1]))
        if (few := np.isinf(costs[rows, FEW_MEMBERS * (turn % 2)])).any():
            # Under caps the flips lie farther out, so the search widens until it meets some.
            capped = np.isfinite(caps[rows[few]]).any(axis=(1, 2))
            around = oracle.best.costs[rows[few]] * (1 + capped * (1 + stalled[rows[few]]))
            children[few] = starts.explore(rows[few], own[few], CHILDREN, around)
        if len(populous := rows[~few]):
            children[~few] = offspring(oracle, own[~few], members[populous], costs[populous])
        if np.isfinite(caps[rows]).any():
            children = own.space.derive(own.old, np.where(own.sizes(children) > caps[rows], own.old, children))
        children = own.repair(children)
        members[rows], costs[rows] = _survivors(oracle, rows, own, members[rows], costs[rows], children)

        level = costs[rows, 0] + np.minimum(costs[rows, FEW_MEMBERS], 2 * costs[rows, 0])
        improved = level < mark[rows] * (1 - PROGRESS / slowness)
        mark[rows] = np.where(improved, level, mark[rows])
        stalled[rows] = np.where(improved, 0, stalled[rows] + 1 / slowness)
        finished[:] = stalled >= PATIENCE_WITHIN_BUDGET

        # One large change that flips alone would draw every new population, and hide flips made of many small ones.
        sizes = moves.sizes(members[:, :1])
        dominant = (sizes > budget) & (sizes**2 > DOMINANT_SHARE * (sizes**2).sum(axis=-1, keepdims=True))
        trapped = dominant.any(axis=(1, 2)) & ~oracle.within_budget
        spent = stalled >= np.where(trapped, PATIENCE_IF_TRAPPED, PATIENCE)
        caps[spent] = np.where(dominant, np.maximum(CAP_SHARE * sizes, budget), caps)[spent]
        caps[spent & np.isinf(costs[:, 0])] = np.inf  # nothing flips under them
        members[spent] = moves.old[spent]
        costs[spent] = np.inf
        mark[spent] = np.inf
        stalled[spent] = 0


def _survivors(
    oracle: Oracle, rows: np.ndarray, moves: Moves, members: np.ndarray, costs: np.ndarray, children: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The next members and their costs: cheap flips, but not too many of one kind."""
    pool = np.concatenate([members, children], axis=1)
    own = moves.costs(children)
    every = np.arange(len(rows))[:, None]
    asked = moves.edited(children).any(axis=-1) & (own < costs[:, -1:]) & ~moves.repeats(pool)[:, POPULATION:]
    costs = np.concatenate([costs, np.where(oracle.ask(rows, children, asked) > 0, own, np.inf)], axis=1)
    cheapest = costs.argsort(axis=1, kind="stable")[:, : 2 * POPULATION]
    pool = pool[every, cheapest]
    costs = costs[every, cheapest]

    shifts = np.copysign(moves.sizes(pool), 0.5 - (pool < moves.old), dtype="float32")
    squares = np.einsum("...i,...i", shifts, shifts)
    near = squares[:, :, None] * (1 - NICHE**2) + squares[:, None] < 2 * shifts @ shifts.swapaxes(1, 2)
    crowd = (near & np.tri(2 * POPULATION, k=-1, dtype=bool)).sum(axis=-1)
    kept = np.sort((costs * (1 + CROWDING * crowd)).argsort(axis=1, kind="stable")[:, :POPULATION])
    return np.where(np.isfinite(costs[every, kept, None]), pool[every, kept], moves.old), costs[every, kept]
