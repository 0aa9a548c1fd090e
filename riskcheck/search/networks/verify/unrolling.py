"""From a network's layers to its relaxation on a neighbourhood.

Near one row most ReLUs keep their sign. Such a *stable* unit is either 0 or linear, so it is folded into the units that
read it, and only the others remain to be relaxed. Layer by layer, the values that the network computes are written as

    form @ (1, moves, the activations of the units that remain) + noise @ e,    for some e with every |e_k| ≤ 1.

Each e_k stands for the rounding of one input column or one folded unit. It keeps its sign on the way through the later
layers, so that its effects can cancel, and a unit's error is at most Σ_k |noise_k| plus its own rounding.
`Layer.errors` bounds the latter in terms of the size of what the layer reads, and the limits bound that size.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from riskcheck.models.networks.activations import PRODUCT, RELU, Activation, square
from riskcheck.models.networks.layers import Layer
from riskcheck.search.networks.verify.ellipsoid import enclose
from riskcheck.search.networks.verify.neighbourhood import Neighbourhood
from riskcheck.search.networks.verify.relaxation import KNOWN, NO_LIMIT, WORK_OF_A_CALL, ConvexRelaxation, Meter
from riskcheck.search.networks.verify.units import COLUMNS, ENFORCED, FIRST, HIGH, LAST, LOW, SERIAL

# The proof needs these.
UNDERFLOW = 1e-30  # covers results too small for float32, whose error is not relative to their size
LARGEST_VALUE = 1e25  # the bounds on rounding assume that nothing overflows


class Unbounded(Exception):
    """Some value may be too large for a proof."""


class Empty(Exception):
    """No edit is within the limits that were given."""


@dataclass(frozen=True)
class Values:
    form: np.ndarray
    noise: np.ndarray
    rounding: np.ndarray  # of each value alone, beside `noise`

    def __getitem__(self, which: np.ndarray) -> "Values":
        return Values(self.form[which], self.noise[which], self.rounding[which])

    @property
    def errors(self) -> np.ndarray:
        return np.asarray(np.abs(self.noise).sum(axis=1) + self.rounding)


def relax(
    layers: Sequence[Layer], near: Neighbourhood, iterations: int, meter: Meter, within: ConvexRelaxation | None = None
) -> tuple[ConvexRelaxation, Values]:
    """The hidden units that remain, and the logits. The limits of an earlier relaxation hold `within` its part."""
    unrolled = _Unrolled(layers, near, iterations, meter, within)
    for layer in layers[:-1]:
        unrolled.add(layer)
    return unrolled.hidden, unrolled.values(layers[-1])


class _Unrolled:
    def __init__(
        self,
        layers: Sequence[Layer],
        near: Neighbourhood,
        iterations: int,
        meter: Meter,
        within: ConvexRelaxation | None,
    ) -> None:
        self.iterations = iterations
        self.meter = meter
        self.serial = 0
        used = dict.fromkeys(square() if layer.activation == PRODUCT else layer.activation for layer in layers)
        ends = np.cumsum([len(activation.table) for activation in used])
        self.lines = {each: (end - len(each.table), end) for each, end in zip(used, ends, strict=True)}
        self.lines[RELU] = 0, 0
        tables = np.vstack([activation.table for activation in used])
        moves = (within or near).moves.copy()
        known = within.recorded() if within else np.tile([-NO_LIMIT, NO_LIMIT, 0], (sum(map(len, layers)), 1))
        units = np.empty((0, COLUMNS))
        self.hidden = ConvexRelaxation(np.empty((0, len(moves))), units, tables, moves, near.threat, known)
        # Each of these has an entry for every stage: the number 1, the input, and then each layer's output.
        self.forms = [np.ones((1, 1)), np.column_stack([near.columns, near.directions])]
        self.noises = [np.zeros((1, 0)), np.diag(near.noise)]
        largest_changes = np.abs(near.directions) @ np.abs(moves[:, [LOW, HIGH]]).max(axis=1)
        self.sizes = [np.ones(1), np.abs(near.columns) + largest_changes + near.noise]

    def values(self, layer: Layer) -> Values:
        form = np.zeros((len(layer), 1 + self.hidden.matrix.shape[1]))
        noise = np.zeros((len(layer), self.noises[-1].shape[1]))
        for stage, weights in layer.weights.items():
            terms = self.forms[stage].shape[1]
            sources = self.noises[stage].shape[1]
            form[:, :terms] += weights @ self.forms[stage]
            noise[:, :sources] += weights @ self.noises[stage]
            self.meter.left -= 3 * WORK_OF_A_CALL + weights.size * (terms + sources)
        rounding = np.sum([errors @ self.sizes[stage] for stage, errors in layer.errors.items()], axis=0) + UNDERFLOW
        if not all((np.abs(part) < LARGEST_VALUE).all() for part in (form, noise, 1e7 * rounding)):
            raise Unbounded
        return Values(form, noise, rounding)

    def add(self, layer: Layer) -> None:
        values = self.values(layer)
        count = len(self.hidden.units)
        serials = self.serial + np.arange(len(layer))
        self.serial += len(layer)
        self.hidden = self.hidden.extended(values.form, values.errors)
        units = self.hidden.units[count:]
        units[:, SERIAL] = serials
        units[:, KNOWN] = self.hidden.known[serials]
        units[:, [FIRST, LAST]] = self.lines.get(layer.activation, (0, 0))
        self._bound(count, every_unit=layer.activation != RELU)
        if layer.activation == RELU:
            self._rectified(values, count)
        elif layer.activation == PRODUCT:
            self._multiplied(values, count)
        else:
            self._smoothed(values, count, layer.activation)

    def _bound(self, count: int, every_unit: bool) -> None:
        """Finds limits for the units after the first `count`: in one pass, and then in more where that matters."""
        units = self.hidden.units[count:]
        self.hidden.tighten(count + np.arange(len(units)), 0, 1, self.meter)
        if self.iterations > 1 and count and (units[:, LOW] <= units[:, HIGH]).all():
            loose = every_unit | (units[:, LOW] < 0) & (units[:, HIGH] > 0)
            self.hidden.tighten(count + np.flatnonzero(loose), 0, self.iterations, self.meter)
        if (units[:, LOW] > units[:, HIGH]).any():
            raise Empty
        if not (np.abs(units[:, [LOW, HIGH]]) < LARGEST_VALUE).all():
            raise Unbounded

    def _rectified(self, values: Values, count: int) -> None:
        """An active unit passes its form on, an inactive one is 0, and any other becomes a new term."""
        hidden = self.hidden
        units = hidden.units[count:]
        if self.iterations > 1 and not count:
            enclose(hidden.matrix, units, hidden.moves, hidden.threat)
            self.meter.left -= 20 * WORK_OF_A_CALL + 30 * len(units) ** 2 * len(hidden.moves)
        kept = (units[:, LOW] < 0) & (units[:, HIGH] > 0) | (units[:, ENFORCED] > 0)
        active = ~kept & (units[:, LOW] >= 0)
        identity = np.eye(len(units))
        self.forms.append(np.hstack([values.form * active[:, None], identity[:, kept]]))
        self.noises.append(np.hstack([values.noise * active[:, None], identity[:, active] * values.rounding[active]]))
        self.sizes.append(np.maximum(units[:, HIGH], 0))
        self.hidden = hidden.keeping(np.append(np.ones(count, bool), kept))

    def _smoothed(self, values: Values, count: int, activation: Activation) -> None:
        units = self.hidden.units[count:]
        self.forms.append(np.hstack([np.zeros_like(values.form), np.eye(len(units))]))
        self.noises.append(np.zeros_like(values.noise))
        self.sizes.append(activation.largest(units[:, LOW], units[:, HIGH]))

    def _multiplied(self, values: Values, count: int) -> None:
        """Write each factor as its centre plus its radius times a number in [−1, 1]: a = a₀ + r p, b = b₀ + s q. Then

            a b = b₀ a + a₀ b − a₀ b₀ + r s ((p + q)² − (p − q)²) / 4,

        and the two squares are smooth units between −2 and 2.
        """
        low, high = self.hidden.units[count:, [LOW, HIGH]].T
        self.hidden = self.hidden.keeping(np.arange(len(self.hidden.units)) < count)
        centres = (low + high) / 2
        radii = (high - low) / 2 + 1e-9 * np.abs(centres) + UNDERFLOW
        noise = np.hstack([values.noise, np.diag(values.rounding)])
        centred = values.form.copy()
        centred[:, 0] -= centres
        (p, q), (p_noise, q_noise) = (np.split(part / radii[:, None], 2) for part in (centred, noise))
        errors = np.abs(np.vstack([p_noise + q_noise, p_noise - q_noise])).sum(axis=1)
        self.hidden = self.hidden.extended(np.vstack([p + q, p - q]), errors)
        self.hidden.units[count:, [LOW, HIGH, FIRST, LAST]] = -2, 2, *self.lines[square()]
        self._bound(count, every_unit=True)

        (a0, b0), (r, s) = np.split(centres[:, None], 2), np.split(radii[:, None], 2)
        linear = b0 * r * p + a0 * s * q
        linear[:, :1] += a0 * b0
        squares = np.diag((r * s / 4)[:, 0])
        self.forms.append(np.hstack([linear, squares, -squares]))
        self.noises.append(b0 * r * p_noise + a0 * s * q_noise)
        self.sizes.append(((np.abs(a0) + r) * (np.abs(b0) + s))[:, 0])
