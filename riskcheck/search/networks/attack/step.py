"""One step of the descent: shrink an edit, while keeping it inside a box and some half-spaces.

In weighted coordinates, where an edit's cost is its norm, the step from the edit e solves

    minimise    ‖z − e‖² / 2 + pull × penalty(z)
    subject to  low ≤ z ≤ high,    slack_k + normal_k @ (z − e) ≥ 0 for each half-space k.

The half-spaces are the linearised decision boundary and the linearised constraints; an equation is met exactly. The
penalty is ‖z‖ in the norms 1 and ∞. In the norm 2 it is Σ |z_j| max(|z_j|, step_j) / 2: half the square, but with a
kink at 0 that keeps a coarse feature from moving by a fraction of its least step.

It is solved in the dual. Given a multiplier μ_k for each half-space, the best z is the penalty's proximal map at
e + Σ μ_k normal_k. Coordinate ascent sets one μ_k at a time to the least value at which its half-space holds. That is
a search for a root, since normal_k @ z never falls as μ_k grows, and it touches only the features that the normal has.
No proof rests on this step, so it may be inexact.
"""

from typing import NamedTuple

import numpy as np

from riskcheck.search.compiled import dot, entry_point, inlined, kernel

MOST_TURNS = 10  # between the boundary and the rules
MOST_SWEEPS = 3  # over the rules, in one turn
GROWTH = 10.0  # of the stride in one turn
STALLED = 1e3  # a stride this long shows that the boundary gains nothing
MOST_TRIALS = 60  # in the search for one multiplier
NEAR_ENOUGH = 1e-3  # the share of a step's length by which it may miss a constraint


class Rules(NamedTuple):
    """The constraints' half-spaces, which read the same features for every edit."""

    starts: np.ndarray  # of each one's entries, and then their end
    features: np.ndarray  # of each entry
    equations: np.ndarray
    normals: np.ndarray  # (edits, entries)
    slacks: np.ndarray  # (edits, half-spaces), like the next; inf for one that plays no part
    multipliers: np.ndarray  # a first guess, which is replaced


class _State(NamedTuple):
    """One edit's, for each feature."""

    shifted: np.ndarray  # e + Σ μ_k normal_k
    capped: np.ndarray  # the size of that if it sticks out above the cap of the norm ∞, and else 0
    z: np.ndarray
    low: np.ndarray
    high: np.ndarray
    steps: np.ndarray
    scratch: np.ndarray  # room for a `_Line`


class _Line(NamedTuple):
    """The movable features of one half-space, side by side."""

    start: np.ndarray  # e + Σ μ_k normal_k, without its own term
    normal: np.ndarray
    low: np.ndarray
    high: np.ndarray
    steps: np.ndarray
    z: np.ndarray


class _Penalty(NamedTuple):
    norm: float
    pull: float
    # In the norm ∞, the moves outside the half-space that stick out above the cap: their total size, and their number.
    total: float
    many: float


@entry_point
def proximal_steps(
    edits: np.ndarray,
    lows: np.ndarray,
    highs: np.ndarray,
    steps: np.ndarray,
    normals: np.ndarray,
    slacks: np.ndarray,
    rules: Rules,
    rate: float,
    norm: float,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The solution z for each edit, the boundary's slack at it, and the most by which it misses a rule.

    `normals` and `slacks` are the boundary's. The pull is scaled so that, in any norm, `rate` says how strongly an
    edit shrinks in relation to its own size.
    """
    count, width = edits.shape
    results = np.zeros_like(edits)
    slacks_left = np.empty(count)
    misses = np.zeros(count)
    shifted, capped, needs = np.empty(width), np.empty(width), np.empty(len(rules.equations))
    scratch = np.empty((6, width))
    every = np.arange(width)
    for i in range(count):
        edit = edits[i]
        state = _State(shifted, capped, results[i], lows[i], highs[i], steps, scratch)
        size = 0.0  # in the dual norm
        for j in range(width):
            shifted[j] = edit[j]
            if state.low[j] < state.high[j]:
                size = max(size, abs(edit[j])) if norm == 1 else size + abs(edit[j])
        for k in range(len(needs)):
            features, normal = _entries(rules, i, k)
            needs[k] = _height(features, normal, edit) - rules.slacks[i, k]
            rules.multipliers[i, k] *= np.isfinite(needs[k])
            for at in range(len(features)):
                shifted[features[at]] += rules.multipliers[i, k] * normal[at]
        needed = dot(normals[i], edit) - slacks[i]
        penalty = _Penalty(norm, rate if norm == 2 else 3 * rate * size, 0.0, 0.0)
        _solve(edit, every, normals[i], needed, rules, i, needs, penalty, state)
        slacks_left[i] = dot(normals[i], state.z) - needed
        for k in range(len(needs)):
            misses[i] = max(misses[i], _miss(rules, i, k, needs[k], rules.equations[k], state.z))
    return results, slacks_left, misses


@kernel
def _solve(
    edit: np.ndarray,
    every: np.ndarray,
    normal: np.ndarray,
    needed: float,
    rules: Rules,
    i: int,
    needs: np.ndarray,
    penalty: _Penalty,
    state: _State,
) -> None:
    """Alternates between the boundary and the rules.

    Where a rule nearly faces the boundary, each would undo the other's move and gain little. So the boundary's
    multiplier takes strides of several moves, by the secant through its slacks after the rules have answered.
    """

    def boundary(multiplier: float, imposed: float) -> tuple[float, _Penalty]:
        state.capped[:] = 0.0
        return _ascend(every, normal, needed, False, multiplier, imposed, penalty, state)

    multiplier, others = boundary(0.0, np.nan)
    earlier = earlier_slack = first_slack = np.nan
    stride = 1.0
    for turn in range(MOST_TURNS):
        near_enough = 1e-15
        for j in range(len(edit)):
            near_enough = max(near_enough, NEAR_ENOUGH * abs(state.z[j] - edit[j]))
        moved = _sweep(rules, i, needs, near_enough, others, state)
        if not moved and stride == 1:
            return
        slack = dot(normal, state.z) - needed
        first_slack = slack if turn == 0 else first_slack
        if turn == MOST_TURNS - 1 and stride >= STALLED and slack < 0.05 * first_slack < 0:
            return  # the rules keep the boundary out of reach
        plain, others = boundary(multiplier, np.nan)
        move = plain - multiplier
        if turn == MOST_TURNS - 1 or abs(slack) <= 1e-3 * abs(first_slack) or move * slack >= 0:
            if not moved or turn == MOST_TURNS - 1:
                return
            stride = 1.0
        elif turn:
            rise = (slack - earlier_slack) / (multiplier - earlier)
            stride = max(min(-slack / rise / move if rise > 0 else np.inf, GROWTH * stride), 1.0)
        earlier, earlier_slack, multiplier = multiplier, slack, plain
        if stride > 1:
            multiplier, others = boundary(plain, max(earlier + stride * move, 0.0))


@kernel
def _sweep(rules: Rules, i: int, needs: np.ndarray, near_enough: float, penalty: _Penalty, state: _State) -> bool:
    """Brings the rules' multipliers up to date. Says whether any had to move."""
    multipliers = rules.multipliers[i]
    for sweep in range(MOST_SWEEPS):
        moved = False
        for k in range(len(needs)):
            before = multipliers[k]
            if _miss(rules, i, k, needs[k], rules.equations[k] or before != 0, state.z) > near_enough:
                features, normal = _entries(rules, i, k)
                equation = rules.equations[k]
                multipliers[k], penalty = _ascend(features, normal, needs[k], equation, before, np.nan, penalty, state)
                moved |= abs(multipliers[k] - before) > near_enough
        if not moved:
            return sweep > 0
    return True


@inlined
def _entries(rules: Rules, i: int, k: int) -> tuple[np.ndarray, np.ndarray]:
    start, end = rules.starts[k], rules.starts[k + 1]
    return rules.features[start:end], rules.normals[i, start:end]


@kernel
def _miss(rules: Rules, i: int, k: int, needed: float, tight: bool, z: np.ndarray) -> float:
    """How far z is outside a rule or, if that must be `tight`, off its plane."""
    if needed == -np.inf:
        return 0.0
    features, normal = _entries(rules, i, k)
    slack = _height(features, normal, z) - needed
    return abs(slack) if tight else -slack


@kernel
def _height(features: np.ndarray, normal: np.ndarray, point: np.ndarray) -> float:
    total = 0.0
    for at in range(len(features)):
        total += normal[at] * point[features[at]]
    return total


@kernel
def _ascend(
    features: np.ndarray,
    normal: np.ndarray,
    needed: float,
    equation: bool,
    multiplier: float,
    imposed: float,
    penalty: _Penalty,
    state: _State,
) -> tuple[float, _Penalty]:
    """Sets one half-space's multiplier anew, or to the `imposed` one if that is a number, and updates the `state`."""
    shifted, capped, z, low, high, steps, scratch = state
    norm, pull, total, many = penalty
    size = 0
    for at in range(len(features)):
        j = features[at]
        if low[j] < high[j]:
            scratch[0, size] = shifted[j] - multiplier * normal[at]
            scratch[1, size] = normal[at]
            scratch[2, size] = low[j]
            scratch[3, size] = high[j]
            scratch[4, size] = steps[j]
            total -= capped[j]
            many -= capped[j] > 0
            size += 1
    line = _Line(
        scratch[0, :size], scratch[1, :size], scratch[2, :size], scratch[3, :size], scratch[4, :size], scratch[5, :size]
    )
    others = _Penalty(norm, pull, total, many)
    if np.isnan(imposed):
        multiplier = _multiplier(line, needed, equation, multiplier, others)
    else:
        _height_at(line, multiplier := imposed, others)
    size = 0
    for at in range(len(features)):
        j = features[at]
        if low[j] < high[j]:
            shifted[j] = line.start[size] + multiplier * normal[at]
            z[j] = line.z[size]
            sticks_out = norm > 2 and abs(z[j]) < abs(shifted[j]) and low[j] < z[j] < high[j]
            capped[j] = abs(shifted[j]) * sticks_out
            total += capped[j]
            many += sticks_out
            size += 1
    return multiplier, _Penalty(norm, pull, total, many)


@kernel
def _multiplier(line: _Line, needed: float, equation: bool, guess: float, penalty: _Penalty) -> float:
    """The least μ for which the proximal map at `start + μ × normal`, left in z, has `normal @ z >= needed`.

    For an equation μ may be negative.
    """
    _, normal, low, high, _, z = line
    norm, pull = penalty.norm, penalty.pull

    lowest = _height_at(line, 0.0, penalty)
    sign = -1.0 if equation and lowest > needed else 1.0
    lowest *= sign
    needed *= sign
    shortfall = needed - lowest
    highest = squared_length = 0.0
    for j in range(len(z)):
        normal[j] *= sign
        highest += normal[j] * (high[j] if normal[j] > 0 else low[j])
        squared_length += normal[j] ** 2
    if not (shortfall > 0 and squared_length > 0):
        return 0.0
    tolerance = 1e-7 * shortfall
    if highest < needed:  # out of reach: go nearly as far as the box allows
        shortfall = 0.95 * (shortfall + highest - needed)
        needed = shortfall + lowest

    # The root lies between `below`, which leaves the `shortfall`, and `above`.
    below = 0.0
    above = np.inf
    multiplier = sign * guess if sign * guess > 0 else shortfall / squared_length * (1 + pull if norm == 2 else 1)
    for trial in range(1, MOST_TRIALS + 1):
        excess = _height_at(line, multiplier, penalty) - needed
        if abs(excess) <= tolerance or trial == MOST_TRIALS:
            break
        if excess > 0:  # interpolate, but bisect every third time, so that the bracket surely shrinks
            above = multiplier
            multiplier = (
                below + (above - below) * shortfall / (shortfall + excess) if trial % 3 else (below + above) / 2
            )
        else:  # extrapolate, unless that leaves the bracket
            secant = (multiplier - below) * -excess / max(shortfall + excess, 1e-300)
            below = multiplier
            shortfall = -excess
            inside = below + secant < above or above == np.inf
            multiplier = below + min(secant, 4 * below) if inside else (below + above) / 2
    return sign * multiplier


@kernel
def _height_at(line: _Line, multiplier: float, penalty: _Penalty) -> float:
    start, normal, low, high, steps, z = line
    for j in range(len(z)):
        z[j] = start[j] + multiplier * normal[j]
    _proximal_map(z, low, high, steps, penalty)
    return dot(normal, z)


@kernel
def _proximal_map(z: np.ndarray, low: np.ndarray, high: np.ndarray, steps: np.ndarray, penalty: _Penalty) -> None:
    """Replaces z by the point of the box that minimises half its squared distance from z, plus pull × penalty."""
    norm, pull = penalty.norm, penalty.pull
    cap = _cap(z, low, high, penalty) if norm > 2 else np.inf
    for j in range(len(z)):
        size = abs(z[j])
        if norm == 2:  # the penalty is linear up to one step and quadratic beyond, with a kink between
            linear = size - pull * steps[j] / 2
            quadratic = size / (1 + pull)
            size = min(linear, max(quadratic, steps[j]))
        elif norm == 1:
            size -= pull
        else:
            size = min(size, cap)
        z[j] = min(max(np.copysign(max(size, 0.0), z[j]), low[j]), high[j])


@kernel
def _cap(z: np.ndarray, low: np.ndarray, high: np.ndarray, penalty: _Penalty) -> float:
    """The level at which the parts of the moves that stick out above it add up to the pull.

    A move whose limit is below the level does not count. The level rises from 0, and moves drop out as it passes them.
    Each rise stops at the next limit, so where limits are many it also leaps, to a level that it first checks.
    """
    cap = 0.0
    too_high = np.inf
    for turn in range(len(z) + 1):
        level, nearest_limit = _level(z, low, high, penalty, cap)
        if level <= cap:
            break
        cap = min(level, nearest_limit)
        if turn and level > cap:
            leap = (cap + min(level, too_high)) / 2
            if _level(z, low, high, penalty, leap)[0] > leap:
                cap = leap
            else:
                too_high = leap
    return cap


@kernel
def _level(z: np.ndarray, low: np.ndarray, high: np.ndarray, penalty: _Penalty, cap: float) -> tuple[float, float]:
    """The level if no move above `cap` dropped out, and the least limit at which one would."""
    total = penalty.total
    count = penalty.many
    nearest_limit = np.inf
    for j in range(len(z)):
        limit = high[j] if z[j] > 0 else -low[j]
        above = min(abs(z[j]), limit) > cap
        total += abs(z[j]) * above
        count += above
        nearest_limit = min(nearest_limit, limit if above else np.inf)
    return (total - penalty.pull) / count if count else cap, nearest_limit
