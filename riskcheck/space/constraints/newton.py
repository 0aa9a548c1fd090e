"""Repairing many edits at once by Newton steps on their broken constraints. It is a heuristic: no proof rests on it.

Each plane that an edit is on the wrong side of asks its features to make up the room that it lacks. The one that need
move least goes first, as far as its limit, and then the next. A move may break another constraint, which the next pass
mends in turn. The work follows the entries of the broken planes.
"""

import numpy as np

from riskcheck.space.constraints.expressions import TOLERANCE
from riskcheck.space.constraints.tangents import Planes, Tangents
from riskcheck.space.feature import Feature

MOST_PASSES = 8
BLUR = 1.5  # the spread of the logarithm by which a random repair misjudges distances
RELUCTANCE = 1e4  # how much longer a move seems if it undoes an earlier one, or uses up a field
HELD = 2  # beside the ways 1 and -1 in which a feature was last moved


def by_newton(
    tangents: Tangents,
    old: np.ndarray,
    edits: np.ndarray,
    random: np.random.Generator | None = None,
    held: np.ndarray | None = None,
) -> np.ndarray:
    """Snapped `edits`, most of them legal. The `held` features stay as they are. With `random`, the choices vary."""
    space = tangents.space
    shape = edits.shape
    if not len(tangents.constraints):
        return edits
    pending = np.flatnonzero((broken := space.broken(old, edits)).any(axis=-1))
    broken = broken.reshape(-1, broken.shape[-1])[pending]
    place = np.unravel_index(pending, shape[:-1] or 1)
    old = np.atleast_2d(np.broadcast_to(old, shape))[place]
    result = edits.reshape(-1, shape[-1]).copy()
    edits = result[pending]
    ways = np.zeros(edits.shape, np.int8) if held is None else HELD * held[place].astype(np.int8)
    for _ in range(MOST_PASSES):
        if not len(pending):
            break
        planes = tangents.at(edits, blur=_blur(random, (len(tangents.constraints), 1)))
        rows, features, values = _moves(tangents, planes, broken, old, edits, ways, random)
        # Where several planes ask for one feature, the largest move comes last and stays.
        order = np.argsort(np.abs(shifts := values - edits[rows, features]))
        edits[rows[order], features[order]] = values[order]
        ways[rows[order], features[order]] = np.sign(shifts[order])
        result[pending] = edits = space.derive(old, edits)
        broken = space.broken(old, edits)
        going = broken.any(axis=1) & (np.bincount(rows, minlength=len(edits)) > 0)
        pending, old, edits, ways, broken = pending[going], old[going], edits[going], ways[going], broken[going]
    return result.reshape(shape)


def _blur(random: np.random.Generator | None, shape: tuple[int, ...]) -> np.ndarray | float:
    return np.exp(BLUR * random.standard_normal(shape)) if random else 1.0


@np.errstate(all="ignore")
def _moves(
    tangents: Tangents,
    planes: Planes,
    broken: np.ndarray,
    old: np.ndarray,
    edits: np.ndarray,
    ways: np.ndarray,
    random: np.random.Generator | None,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The rows, the features and their new values."""
    space = tangents.space
    wrong = ~(np.where(tangents.equations[:, None], -np.abs(planes.rooms), planes.rooms) > -TOLERANCE / 2)
    numbers, rows = np.nonzero(wrong & planes.followed & broken.T[tangents.constraints])

    # From here on there is one item for each entry of each such plane and row, which `pairs` numbers.
    entries, pairs = tangents.entries.of_each(numbers)
    numbers, rows, features = numbers[pairs], rows[pairs], tangents.entries.features[entries]
    own, here, last_way = old[rows, features], edits[rows, features], ways[rows, features]
    exact = tangents.equations[numbers]
    alone = -planes.rooms[numbers, rows] / planes.slopes[entries, rows]  # the move that would do it all
    low, high = space.blocks.of(features).apply(Feature.limits, own)
    ends = np.where(alone > 0, np.fmax(high, own), np.fmin(low, own))
    shares = np.minimum((ends - here) / alone, 1)
    spacings = space.spacings[features]
    usable = (shares > 0) & ~(exact & (np.abs(alone) < 0.51 * spacings))
    distances = np.maximum(np.abs(alone), spacings) * space.cost.units[features] * _blur(random, alone.shape)
    distances *= RELUCTANCE ** (1 * (last_way * alone < 0) + (space.limits_fields & (here == own)))
    # A change that no slope can mend is taken back, if nothing else will do.
    distances = np.where(usable, distances, np.inf)
    shares = np.where(usable, shares, 1)

    order = np.flatnonzero((usable | (here != own)) & (last_way != HELD))
    order = order[np.lexsort((distances[order], pairs[order]))]
    before = np.cumsum(shares[order]) - shares[order]
    left = 1 - (before - before[np.searchsorted(pairs[order], pairs[order])])
    chosen = order[left > 1e-6]
    rows, features, own, here, ends, usable = (each[chosen] for each in (rows, features, own, here, ends, usable))
    shifts = alone[chosen] * np.minimum(left[left > 1e-6], shares[chosen])

    blocks = space.blocks.of(features)
    short = here + shifts * (1 - 1e-12)  # so that a whole number of steps is not rounded up to one more
    beyond = np.where(shifts > 0, blocks.apply(Feature.at_least, short), blocks.apply(Feature.at_most, short))
    wanted = np.where(exact[chosen] | (spacings[chosen] == 0), here + shifts, beyond)
    wanted = np.where(shifts > 0, np.minimum(wanted, ends), np.maximum(wanted, ends))
    values = np.where(usable, blocks.apply(Feature.snap, own, wanted), own)
    moved = values != here
    return rows[moved], features[moved], values[moved]
