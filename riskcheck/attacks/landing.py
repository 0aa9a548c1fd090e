"""From a walk on the smooth terrain to legal edits that flip the real model."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from riskcheck.attacks.norms import length
from riskcheck.attacks.problem import Problem, Proposal
from riskcheck.attacks.terrain import Terrain
from riskcheck.models import Opaque

ROWS_A_BATCH = 1024
MOST_AIMS = 3
STRETCHES = np.array([1.002, 1.02, 1.1, 1.3, 1.7, 2.5, 4, 8, 16, 64])
COARSE = 0.05  # a grid step, or a loss to rounding, that is this share of the whole edit

Walk = Callable[[Terrain], np.ndarray]


def over_terrain(problem: Problem, attack: Callable[[Terrain], np.ndarray], *, weighted: bool) -> Proposal:
    """Runs an attack that returns encoded rows, in batches, on the model's gradients or else a surrogate's."""
    from riskcheck.models.surrogate import differentiable

    network = differentiable(problem.victim)

    def batch(part: Problem) -> Proposal:
        return Proposal(attack(Terrain.of(part, network, weighted)))

    return problem.map(batch, ROWS_A_BATCH)


def land(terrain: Terrain, walk: Walk, clearance: float = 0.0) -> np.ndarray:
    """The shortest legal flip that `walk` leads to, with a lead of at least `clearance`; else the row itself."""
    best, costs = terrain.problem.rows.copy(), np.full(len(terrain), np.inf)

    def attempt(which: np.ndarray, ground: Terrain) -> tuple[np.ndarray, np.ndarray]:
        offsets = walk(ground)
        rows, found = _along(ground, offsets, clearance)
        cost = np.where(found, length(ground.offsets(rows), ground.problem.space.norm), np.inf)
        better = cost < costs[which]
        best[which[better]], costs[which[better]] = rows[better], cost[better]
        return offsets, rows

    everyone, space = np.arange(len(terrain)), terrain.problem.space
    for ground in _aims(terrain):
        offsets, rows = attempt(everyone, ground)
        if space.constraints or not all(f.continuous for f in space.features if f.changeable):
            # Rounding spoils an optimum. Hold the coarse features where they fell, and walk the fine ones again.
            rounded = ground.offsets(space.project(ground.problem.rows, ground.point(offsets)))
            landed = ground.offsets(rows)
            share = COARSE * length(offsets, space.norm)[:, None]
            spoilt = np.abs(rounded - offsets) > share
            held = spoilt | (ground.ticks > share)
            again = spoilt.any(axis=1) & ~(held | (ground.low == ground.high)).all(axis=1)
            for anchor, wanted in ((rounded, again), (landed, again & (held & (landed != rounded)).any(axis=1))):
                if wanted.any():
                    low, high = np.where(held, anchor, ground.low), np.where(held, anchor, ground.high)
                    attempt(everyone[wanted], replace(ground, low=low, high=high)[wanted])
    return best


def _aims(terrain: Terrain) -> Iterator[Terrain]:
    """The terrain toward each of the likeliest wanted classes, since the likeliest need not be the nearest."""
    problem = terrain.problem
    if (count := problem.wanted.sum(axis=1).min()) == 1:
        yield terrain
        return
    ranked = np.argsort(np.where(problem.wanted, -problem.victim.scores(problem.rows), np.inf), axis=1, kind="stable")
    for aimed in ranked.T[: min(count, MOST_AIMS)]:
        yield terrain.toward(np.arange(ranked.shape[1]) == aimed[:, None])


def _along(terrain: Terrain, offsets: np.ndarray, clearance: float) -> tuple[np.ndarray, np.ndarray]:
    """The first legal flip on the line through each edit, in at most four batches of queries, and where there is one.

    An edit is stretched if rounding or the real model undid it, and drawn in if it was found on a surrogate.
    """
    space = terrain.problem.space
    rows, flips_at = terrain.problem.rows.copy(), np.full(len(terrain), np.inf)
    fails_at = np.full(len(terrain), 1.0 if _is_native(terrain) else 0.0)

    def scan(chosen: np.ndarray, stretches: np.ndarray) -> None:
        if not len(which := np.flatnonzero(chosen)):
            return
        part, each = terrain[which], np.arange(len(which))
        stretches = np.broadcast_to(stretches, (len(stretches), len(terrain)))[:, which]
        edits = space.project(part.problem.rows, part.point(part.clip(stretches[..., None] * offsets[which])))
        flips = confirmed(part.problem, edits, clearance)
        first, found = flips.argmax(axis=0), flips.any(axis=0)
        rows[which[found]], flips_at[which[found]] = edits[first, each][found], stretches[first, each][found]
        fails_at[which] = np.where(found & (first == 0), fails_at[which], stretches[first - 1, each])

    moved = offsets.any(axis=1)
    scan(moved, np.ones((1, 1)))
    scan(moved & np.isinf(flips_at), STRETCHES[:, None])
    for _ in range(2):
        gaps = np.where(np.isinf(flips_at), 0, flips_at - fails_at)
        scan(gaps > 0.005, fails_at + gaps * np.arange(1, 8)[:, None] / 8)
    return rows, np.isfinite(flips_at)


def confirmed(problem: Problem, edits: np.ndarray, clearance: float = 0.0) -> np.ndarray:
    """Whether the real model flips on each edit. Any axes before the rows' hold alternatives."""
    victim, rows = problem.victim, edits.reshape(-1, edits.shape[-1])
    wanted = np.tile(problem.wanted, (len(rows) // len(problem), 1))
    scores = victim.scores(rows)
    flips = victim.flips(rows, wanted, scores)
    if clearance:
        flips &= victim.lead(scores, wanted) >= clearance
    return flips.reshape(edits.shape[:-1])


def _is_native(terrain: Terrain) -> bool:
    try:
        return terrain.network is terrain.problem.victim.network()
    except Opaque:
        return False
