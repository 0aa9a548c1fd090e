"""A ReLU network near one row, where most units keep their sign and fold away, and the proof that it cannot flip."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from riskcheck.models.networks.layers import Layer
from riskcheck.search.conditions import Conditions
from riskcheck.search.networks.kernels.dual import (
    COSTLY,
    GRAIN,
    GROUP,
    HELD,
    HIGH,
    LOW,
    NOISE,
    OFFSET,
    SPREAD,
    maximise,
)
from riskcheck.search.networks.neighbourhood import Neighbourhood

SWEEP_STEPS = 10
FINAL_STEPS = 25
MOST_TIGHTENED = 64  # units in one sweep
PROGRESS = 0.7  # a sweep that shrinks the bound to this share of itself is repeated, in place of a split
CALL = 400_000  # the work of any call, however small
HUGE = 1e30


@dataclass
class Meter:
    """Work left, in multiplications or their like."""

    left: float


@dataclass(frozen=True)
class Relaxation:
    """The units that may change sign, in layers, then the conditions of a flip as units that must not be negative."""

    matrix: np.ndarray  # (units, moves + units)
    units: np.ndarray  # laid out as `dual` says, like `moves`
    layers: np.ndarray  # of each unit
    moves: np.ndarray
    radius: float
    norm: float

    @property
    def unstable(self) -> np.ndarray:
        return (self.units[:, LOW] < 0) & (self.units[:, HIGH] > 0)

    @property
    def empty(self) -> bool:
        least = np.maximum(np.maximum(self.moves[:, LOW], -self.moves[:, HIGH]), 0) * self.moves[:, COSTLY]
        dear = least.any() and np.linalg.norm(least, self.norm) > self.radius
        return bool(dear or (self.units[:, LOW] > self.units[:, HIGH]).any())

    def maximise(self, targets: np.ndarray, signs: np.ndarray, steps: int, meter: Meter) -> tuple[np.ndarray, ...]:
        count, width = len(self.units), len(self.moves)
        meter.left -= CALL + (steps - 0.5) * (len(targets) + 8) * (count * (count + 2 * width + 60) + 150 * width)
        starts = np.concatenate([[0], np.flatnonzero(self.layers[1:] != self.layers[:-1]) + 1, [count]])
        return maximise(self.matrix, self.units, starts, self.moves, self.radius, self.norm, targets, signs, steps)

    def tighten(self, which: np.ndarray, steps: int, meter: Meter) -> None:
        """Narrows the limits of some units, in place, to the values that they can take in a flip."""
        size, units = len(which), self.units
        bounds = self.maximise(np.concatenate([which, which]), np.repeat([1.0, -1.0], size), steps, meter)[0]
        units[which, HIGH] = high = np.fmin(units[which, HIGH], bounds[:size])
        units[which, LOW] = low = np.fmax(units[which, LOW], -bounds[size:])
        units[which, SPREAD] = np.maximum((high - low) / 2, 0.5 * units[which, SPREAD] + 1e-100)

    def extended(self, rows: np.ndarray, offsets: np.ndarray, noise: np.ndarray) -> "Relaxation":
        """With one more layer, of which nothing is known yet."""
        count, size = len(self.units), len(rows)
        matrix = np.zeros((count + size, self.matrix.shape[1] + size))
        matrix[:count, : self.matrix.shape[1]], matrix[count:, : rows.shape[1]] = self.matrix, rows
        units = np.zeros((size, self.units.shape[1]))
        units[:, OFFSET], units[:, NOISE], units[:, LOW], units[:, HIGH] = offsets, noise, -HUGE, HUGE
        layers = np.concatenate([self.layers, np.full(size, self.layers.max(initial=0) + 1)])
        return replace(self, matrix=matrix, units=np.concatenate([self.units, units]), layers=layers)

    def keeping(self, kept: np.ndarray) -> "Relaxation":
        columns = np.concatenate([np.ones(len(self.moves), bool), kept])
        matrix = np.ascontiguousarray(self.matrix[kept][:, columns])
        return replace(self, matrix=matrix, units=self.units[kept], layers=self.layers[kept])

    def folded(self) -> "Relaxation":
        """Without the units whose sign is now known, unless they are held to it."""
        kept = self.unstable | (self.units[:, HELD] > 0)
        if kept.all():
            return self
        matrix, units = self.matrix.copy(), self.units.copy()
        active = np.flatnonzero(~kept & (units[:, HIGH] > 0))
        for layer in np.unique(self.layers[active]):
            own = active[self.layers[active] == layer]
            uses = matrix[:, len(self.moves) + own]
            matrix += uses @ matrix[own]
            units[:, OFFSET] += uses @ units[own, OFFSET]
            units[:, NOISE] += np.abs(uses) @ units[own, NOISE]
        return replace(self, matrix=matrix, units=units).keeping(kept)


def cannot_flip(layers: Sequence[Layer], near: Neighbourhood, ways: Sequence[Conditions], meter: Meter) -> bool:
    """Whether it was proved, with the work allowed, that no edit in the neighbourhood meets any of the `ways`."""
    hidden, logits, noises, own_noise = _relax(layers, near, meter)
    if not all(np.isfinite(part).all() for part in (hidden.matrix, hidden.units, logits, noises, own_noise)):
        return False
    for way in ways:
        weights, needed = way.weights[np.isfinite(way.needed)], way.needed[np.isfinite(way.needed)]
        rows, noise = weights @ logits, np.abs(weights @ noises).sum(axis=1) + np.abs(weights) @ own_noise
        whole = hidden.extended(rows[:, 1:], rows[:, 0] - needed, noise)
        whole.units[-len(rows) :, LOW], whole.units[-len(rows) :, SPREAD] = 0, 1
        if not _refute(whole, len(rows), meter):
            return False
    return True


def _relax(
    layers: Sequence[Layer], near: Neighbourhood, meter: Meter
) -> tuple[Relaxation, np.ndarray, np.ndarray, np.ndarray]:
    """The hidden units; the logits in terms of 1, the moves and those units; and the logits' rounding errors.

    A folded unit's rounding error is carried along as a term of its own, so that its effects can cancel.
    """
    width = len(near.moves)
    relaxation = Relaxation(
        np.empty((0, width)), np.empty((0, 6)), np.empty(0, int), near.moves, near.radius, near.norm
    )
    reach = np.abs(near.directions) @ np.abs(near.moves[:, [LOW, HIGH]]).max(axis=1)
    forms = [np.ones((1, 1)), np.column_stack([near.columns, near.directions])]
    noises = [np.zeros((1, 0)), np.diag(near.noise)]
    sizes = [np.ones(1), np.abs(near.columns) + reach + near.noise]
    for layer in layers:
        count = len(relaxation.units)
        form, noise = np.zeros((len(layer), 1 + width + count)), np.zeros((len(layer), noises[-1].shape[1]))
        for stage, weights in layer.weights.items():
            form[:, : forms[stage].shape[1]] += weights @ forms[stage]
            noise[:, : noises[stage].shape[1]] += weights @ noises[stage]
            meter.left -= CALL + weights.size * (forms[stage].shape[1] + noises[stage].shape[1])
        own = np.sum([errors @ sizes[stage] for stage, errors in layer.errors.items()], axis=0) + 1e-30
        if layer is layers[-1] and len(forms) > len(layers):
            break
        relaxation = relaxation.extended(form[:, 1:], form[:, 0], np.abs(noise).sum(axis=1) + own)
        relaxation.tighten(count + np.arange(len(layer)), 1, meter)
        low, high = relaxation.units[count:, LOW], relaxation.units[count:, HIGH]
        unstable, active, unit = relaxation.unstable[count:], low >= 0, np.eye(len(layer))
        relaxation = relaxation.keeping(np.concatenate([np.ones(count, bool), unstable]))
        forms.append(np.hstack([form * active[:, None], unit[:, unstable]]))
        noises.append(np.hstack([noise * active[:, None], unit[:, active] * own[active]]))
        sizes.append(np.maximum(high, 0))
    return relaxation, form, noise, own


def _refute(whole: Relaxation, conditions: int, meter: Meter) -> bool:
    """Branch and bound. Before each split, the units are bounded afresh on the assumption that the edit flips."""
    pending, width = [(whole, np.inf)], len(whole.moves)
    while pending:
        node, before = pending.pop()
        if node.empty:
            continue
        last = np.arange(len(node.units) - conditions, len(node.units))
        bounds, slopes, state = node.maximise(last, np.ones(conditions), FINAL_STEPS, meter)
        if (bounds < 0).any():
            continue
        if meter.left <= 0:
            return False
        node.units[last, SPREAD] = np.abs(slopes[:width] * state[:width]).sum(axis=0) + 1e-100
        node.units[last, HELD] = 1
        nearest = bounds.argmin()
        low, high, slope = node.units[:, LOW], node.units[:, HIGH], slopes[width:, nearest]
        lifts = np.where(node.unstable, -low * high / np.maximum(high - low, 1e-300), 0)
        gains = lifts * np.maximum(slope, -0.1 * slope)
        if bounds[nearest] < PROGRESS * before and lifts.any():
            worst = np.argsort(-(lifts * np.abs(slope)), kind="stable")[: min(MOST_TIGHTENED, np.count_nonzero(lifts))]
            node.tighten(worst, SWEEP_STEPS, meter)
            pending.append((node if node.empty else node.folded(), bounds[nearest]))
        elif children := _split(node, gains, slopes[:width, nearest], state[:width, nearest]):
            pending += [(child, np.inf) for child in children]
        else:
            return False
    return True


def _split(node: Relaxation, gains: np.ndarray, slopes: np.ndarray, edit: np.ndarray) -> list[Relaxation]:
    """Two halves, divided at the unit or the move whose relaxation gives away most; none if nothing is relaxed."""
    grains, groups = node.moves[:, GRAIN], node.moves[:, GROUP].astype(int)
    ticks = np.divide(edit, grains, out=np.zeros(len(edit)), where=grains > 0)
    crowding = np.where(groups >= 0, np.bincount(groups + 1, ticks)[groups + 1] - ticks, 0)  # other levels, also taken
    fraction = np.maximum(np.abs(ticks - np.rint(ticks)), np.minimum(ticks, crowding))
    savings = (
        np.abs(slopes) * grains * fraction * (fraction > 1e-3) * (node.moves[:, HIGH] - node.moves[:, LOW] > grains / 2)
    )
    if max(gains.max(), savings.max()) <= 0:
        return []
    below, above = (replace(node, units=node.units.copy(), moves=node.moves.copy()) for _ in range(2))
    if gains.max() >= savings.max():
        unit = gains.argmax()
        below.units[unit, [HIGH, HELD]] = above.units[unit, [LOW, HELD]] = 0, 1
        return [below, above]
    move = savings.argmax()
    tick = 0 if groups[move] >= 0 else np.floor(ticks[move])
    if groups[move] >= 0:
        above.moves[(groups == groups[move]) & (np.arange(len(groups)) != move), HIGH] = 0
    below.moves[move, HIGH], above.moves[move, LOW] = (tick + 1e-6) * grains[move], (tick + 1 - 1e-6) * grains[move]
    return [child for child in (below, above) if (child.moves[:, LOW] <= child.moves[:, HIGH]).all()]
