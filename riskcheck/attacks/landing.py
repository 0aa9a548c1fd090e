"""From a walk on the smooth terrain to legal edits that flip the real model.

Where no flip is found, the result is the row itself.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from riskcheck.attacks.norms import length
from riskcheck.attacks.problem import Problem
from riskcheck.attacks.terrain import Terrain
from riskcheck.space.space import changed

MOST_AIMS = 3
COARSE = 0.05  # a grid step, or a loss to rounding, that is this share of the whole edit
LONGER = np.array([1.002, 1.02, 1.1, 1.3, 1.7, 2.5, 4, 8, 16, 64])
SHORTER = np.geomspace(1 / 256, 1, 25)
CAUTIONS = (0, 1, 4)  # how far past a surrogate's boundary to walk, in log-odds, while the real model holds out

Walk = Callable[[Terrain], np.ndarray]


def land(terrain: Terrain, walk: Walk, clearance: float = 0.0) -> np.ndarray:
    """The shortest legal flip that `walk` leads to, with a lead of at least `clearance`."""
    rows = best = terrain.problem.rows
    for aimed in _aims(terrain):
        ground, flips = aimed if aimed.native else _calibrated(aimed), rows.copy()
        for caution in (0,) if ground.native else CAUTIONS:
            if len(pending := np.flatnonzero(~changed(rows, flips).any(axis=1))):
                flips[pending] = _on_grid(replace(ground, bias=ground.bias - caution)[pending], walk, clearance)
        best = _shorter(terrain, best, flips)
    return best


def _aims(terrain: Terrain) -> Iterator[Terrain]:
    """The terrain toward each of the likeliest wanted classes, since the likeliest need not be the nearest."""
    problem = terrain.problem
    if (count := problem.wanted.sum(axis=1).max()) == 1:
        yield terrain
        return
    ranked = np.argsort(np.where(problem.wanted, -problem.victim.scores(problem.rows), np.inf), axis=1, kind="stable")
    for aimed in ranked.T[: min(count, MOST_AIMS)]:
        yield terrain.toward(np.arange(ranked.shape[1]) == aimed[:, None])


def _calibrated(terrain: Terrain) -> Terrain:
    """Shifts a surrogate to agree with the model at each row. It might else take the row for flipped already."""
    victim = terrain.problem.victim
    own, _ = terrain.slope(terrain.start)
    real = victim.lead(victim.scores(terrain.problem.rows), terrain.aim)
    graded = real > -10  # a bare label or a unanimous vote says nothing of distance
    return replace(terrain, bias=terrain.bias + np.minimum(np.where(graded, real, own), -0.05) - own)


def _on_grid(terrain: Terrain, walk: Walk, clearance: float) -> np.ndarray:
    """Where rounding spoils a walk, the coarse features are held where they fell and the fine ones walk again."""
    space, offsets = terrain.problem.space, walk(terrain)
    best = _along(terrain, offsets, clearance)
    if not (space.constraints or terrain.ticks.any()):
        return best
    rounded, landed = terrain.offsets(terrain.legal(offsets)), terrain.offsets(best)
    share = COARSE * length(offsets, space.norm)[:, None]
    spoilt = np.abs(rounded - offsets) > share
    held = spoilt | (terrain.ticks > share)
    again = spoilt.any(axis=1) & (~held & (terrain.low < terrain.high)).any(axis=1)
    if not again.any():
        return best
    # Stretching may have carried a coarse feature to another value than plain rounding did. Try both.
    first, second = np.flatnonzero(again), np.flatnonzero(again & (held & (landed != rounded)).any(axis=1))
    which, anchors = np.concatenate([first, second]), np.concatenate([rounded[first], landed[second]])
    part, held = terrain[which], held[which]
    part = replace(part, low=np.where(held, anchors, part.low), high=np.where(held, anchors, part.high))
    for chosen, rows in zip((first, second), np.split(_along(part, walk(part), clearance), [len(first)]), strict=True):
        best[chosen] = _shorter(terrain[chosen], best[chosen], rows)
    return best


def _along(terrain: Terrain, offsets: np.ndarray, clearance: float) -> np.ndarray:
    """The first legal flip on the line through each edit, in at most four batches of queries.

    An edit is stretched if rounding or the real model undid it, and drawn in if it was found on a surrogate.
    """
    rows = terrain.problem.rows.copy()
    fails_at, flips_at = np.full(len(rows), 1.0 if terrain.native else 0.0), np.full(len(rows), np.inf)

    def scan(chosen: np.ndarray, stretches: np.ndarray) -> None:
        if not len(which := np.flatnonzero(chosen & offsets.any(axis=1))):
            return
        part, each = terrain[which], np.arange(len(which))
        stretches = np.broadcast_to(stretches, (len(stretches), len(terrain)))[:, which]
        edits = part.legal(stretches[..., None] * offsets[which])
        flips = _confirmed(part.problem, edits, clearance)
        first, found = flips.argmax(axis=0), flips.any(axis=0)
        rows[which[found]], flips_at[which[found]] = edits[first, each][found], stretches[first, each][found]
        fails_at[which] = np.where(flips[0], fails_at[which], stretches[first - 1, each])

    scan(np.isinf(flips_at), np.ones((1, 1)) if terrain.native else SHORTER[:, None])
    scan(np.isinf(flips_at), LONGER[:, None])
    for _ in range(2):
        gaps = np.where(np.isinf(flips_at), 0, flips_at - fails_at)
        scan(gaps > 0.005 * fails_at, fails_at + gaps * np.arange(1, 8)[:, None] / 8)
    return rows


def _confirmed(problem: Problem, edits: np.ndarray, clearance: float) -> np.ndarray:
    """Whether the real model flips, for edits of shape (alternatives, rows, features)."""
    victim, rows = problem.victim, edits.reshape(-1, edits.shape[-1])
    wanted, scores = np.tile(problem.wanted, (len(edits), 1)), victim.scores(rows)
    flips = victim.flips(rows, wanted, scores)
    if clearance:
        flips &= victim.lead(scores, wanted) >= clearance
    return flips.reshape(edits.shape[:-1])


def _shorter(terrain: Terrain, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    if not changed(terrain.problem.rows, first).any():
        return second
    old, new = (length(terrain.offsets(rows), terrain.problem.space.norm) for rows in (first, second))
    return np.where(((old == 0) | ((new > 0) & (new < old)))[:, None], second, first)
