"""Narrowing the limits of units, and folding away the ReLUs that then keep their sign."""

import numpy as np

from riskcheck.search.compiled import entry_point, kernel
from riskcheck.search.networks.verify.dual import maximise
from riskcheck.search.networks.verify.support import Threat
from riskcheck.search.networks.verify.units import ENFORCED, HIGH, LAST, LAYER, LOW, NOISE, OFFSET, SPREAD


@kernel
def work_of(count: int, width: int, targets: int, iterations: int) -> float:
    """Of `maximise`, in multiplications or their like."""
    return 30_000 + (iterations - 0.5) * (targets + 8) * (count * (count + 2 * width + 60) + 150 * width)


@entry_point
def tighten(
    matrix: np.ndarray,
    units: np.ndarray,
    tables: np.ndarray,
    moves: np.ndarray,
    threat: Threat,
    which: np.ndarray,
    through: int,
    iterations: int,
) -> float:
    """Narrows the limits of some units in place, a layer at a time, to −max(−y) ≤ y ≤ max(y). Returns the work done.

    `which` must ascend. Each bound draws on the earlier layers, and on the first `through` units.

    Once the conditions of a flip are among those, the limits hold only for edits that flip. That is enough, since no
    others need to be ruled out. INVPROP (Kotha et al., 2023, arXiv:2302.01404) likewise tightens a network's inner
    limits by a constraint on its output.
    """
    work = 0.0
    done = 0
    while done < len(which):
        layer = units[which[done], LAYER]
        start = which[done]
        while start and units[start - 1, LAYER] == layer:
            start -= 1
        size = 1
        while done + size < len(which) and units[which[done + size], LAYER] == layer:
            size += 1
        targets = np.empty(2 * size, np.int64)
        signs = np.empty(2 * size)
        for t in range(2 * size):
            targets[t] = which[done + t % size]
            signs[t] = 1.0 if t < size else -1.0
        count = max(start, through)
        passes = iterations if count else 1
        bounds = maximise(matrix, units, tables, moves, threat, targets, signs, count, passes, np.bool_(False))[0]
        work += work_of(count, len(moves), 2 * size, passes)
        for t in range(size):
            i = targets[t]
            units[i, HIGH] = min(units[i, HIGH], bounds[t])
            units[i, LOW] = max(units[i, LOW], -bounds[size + t])
            units[i, SPREAD] = max((units[i, HIGH] - units[i, LOW]) / 2, 0.5 * units[i, SPREAD] + 1e-100)
            if units[i, LOW] > units[i, HIGH]:  # there is no such edit
                return work
        done += size
    return work


@entry_point
def fold(matrix: np.ndarray, units: np.ndarray, width: int) -> tuple[np.ndarray, np.ndarray]:
    """The same, without the ReLUs that keep their sign, unless their limits are enforced.

    An inactive unit gives 0. An active one has relu(y) = y, so a unit that reads it with the weight u gains u × its
    row, u × its offset and |u| × its noise. To drop its limits only adds points. The last are written out first, so
    that u is the sum over all paths, in which the noise can cancel.
    """
    stays = [u[LAST] > 0 or u[ENFORCED] > 0 or u[LOW] < 0 < u[HIGH] for u in units]
    kept = [i for i in range(len(units)) if stays[i]]
    smaller = np.empty((len(kept), width + len(kept)))
    left = np.empty((len(kept), units.shape[1]))
    row = np.empty(matrix.shape[1])
    for k, i in enumerate(kept):
        for j in range(len(row)):
            row[j] = matrix[i, j]
        for j in range(units.shape[1]):
            left[k, j] = units[i, j]
        for other in range(i - 1, -1, -1):
            use = row[width + other]
            if use and not stays[other] and units[other, HIGH] > 0:
                for j in range(width + other):
                    row[j] += use * matrix[other, j]
                left[k, OFFSET] += use * units[other, OFFSET]
                left[k, NOISE] += abs(use) * units[other, NOISE]
        for j in range(smaller.shape[1]):
            smaller[k, j] = row[j if j < width else width + kept[j - width]]
    return smaller, left
