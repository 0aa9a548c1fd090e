"""A network on part of a neighbourhood, in the form that `dual` bounds.

The claim. Every edit in that part that flips has moves z and unit values y, as the network really computes them, that
satisfy all the equations and limits stated in `dual`. Whatever changes a relaxation says why it keeps that true.
"""

from dataclasses import dataclass, replace

import numpy as np

from riskcheck.search.networks.verify.dual import MIXTURE, maximise
from riskcheck.search.networks.verify.support import COSTLY, COUNTED, FIXED, MADE, Threat
from riskcheck.search.networks.verify.tightening import fold, tighten, work_of
from riskcheck.search.networks.verify.units import COLUMNS, ENFORCED, HIGH, LAST, LAYER, LOW, NOISE, OFFSET, SERIAL

# The proof needs this: it stands for infinity, which would turn 0 × limit into NaN.
NO_LIMIT = 1e30

# This only shares out the time.
WORK_OF_A_CALL = 400_000

KNOWN = [LOW, HIGH, ENFORCED]


@dataclass
class Meter:
    """Work left, in multiplications or their like. Unlike a clock, it gives the same bounds on every machine."""

    left: float
    stop: np.ndarray  # `Problem.stop`

    @property
    def spent(self) -> bool:
        return self.left <= 0 or bool(self.stop[0])


@dataclass(frozen=True)
class ConvexRelaxation:
    """The units that are not linear, in layers, then the conditions of a flip as units that must not be negative."""

    matrix: np.ndarray  # (units, moves + units)
    units: np.ndarray  # laid out as `units` says
    tables: np.ndarray  # of the smooth activations
    moves: np.ndarray  # laid out as `support` says
    threat: Threat
    known: np.ndarray  # for each SERIAL, the KNOWN columns as they were when last recorded

    @property
    def loose(self) -> np.ndarray:
        """The units whose lines lie apart."""
        return np.flatnonzero((self.units[:, LAST] > 0) | (self.units[:, LOW] < 0) & (self.units[:, HIGH] > 0))

    @property
    def empty(self) -> bool:
        """Whether some limits have crossed, or even the moves that must be made are more than the threat allows."""
        moves = self.moves
        if (self.units[:, LOW] > self.units[:, HIGH]).any() or (moves[:, LOW] > moves[:, HIGH]).any():
            return True
        radius, norm, max_fields = self.threat
        least = np.maximum(np.maximum(moves[:, LOW], -moves[:, HIGH]), 0)
        made = least + moves[:, MADE] > 0
        sizes = moves[:, FIXED] * made + moves[:, COSTLY] * least
        return bool(np.linalg.norm(sizes, norm) > radius or made @ moves[:, COUNTED] > max_fields)

    def copy(self) -> "ConvexRelaxation":
        """One whose limits can be changed."""
        return ConvexRelaxation(self.matrix, self.units.copy(), self.tables, self.moves.copy(), self.threat, self.known)

    def maximise(self, targets: np.ndarray, iterations: int, meter: Meter) -> tuple[np.ndarray, ...]:
        """`dual.maximise`, charged to the meter."""
        count = len(self.units)
        meter.left -= WORK_OF_A_CALL + work_of.py_func(count, len(self.moves), len(targets), iterations)
        signs = 1.0 * (targets != MIXTURE)
        return maximise(
            self.matrix, self.units, self.tables, self.moves, self.threat, targets, signs, count, iterations, True
        )

    def tighten(self, which: np.ndarray, through: int, iterations: int, meter: Meter) -> None:
        """`tightening.tighten`, charged to the meter."""
        work = tighten(self.matrix, self.units, self.tables, self.moves, self.threat, which, through, iterations)
        meter.left -= WORK_OF_A_CALL + work

    def extended(self, forms: np.ndarray, noise: np.ndarray) -> "ConvexRelaxation":
        """With one more layer, of ReLUs that have no limits yet. Their `forms` multiply (1, moves, units)."""
        count, width = self.matrix.shape
        size = len(forms)
        matrix = np.zeros((count + size, width + size))
        matrix[:count, :width] = self.matrix
        matrix[count:, : forms.shape[1] - 1] = forms[:, 1:]
        units = np.zeros((size, COLUMNS))
        units[:, OFFSET] = forms[:, 0]
        units[:, NOISE] = noise
        units[:, [LOW, HIGH, LAYER, SERIAL]] = -NO_LIMIT, NO_LIMIT, self.units[:, LAYER].max(initial=0) + 1, -1
        return replace(self, matrix=matrix, units=np.vstack([self.units, units]))

    def recorded(self) -> np.ndarray:
        """`known`, brought up to date. Its last line takes the units that have no serial, and is never read."""
        known = self.known.copy()
        known[self.units[:, SERIAL].astype(int)] = self.units[:, KNOWN]
        return known

    def keeping(self, kept: np.ndarray) -> "ConvexRelaxation":
        """Without some units that no other reads."""
        columns = np.append(np.ones(len(self.moves), bool), kept)
        matrix = np.ascontiguousarray(self.matrix[kept][:, columns])
        return replace(self, matrix=matrix, units=self.units[kept], known=self.recorded())

    def folded(self) -> "ConvexRelaxation":
        if (self.units[:, LOW] > self.units[:, HIGH]).any():  # it must stay empty
            return self
        matrix, units = fold(self.matrix, self.units, len(self.moves))
        return ConvexRelaxation(matrix, units, self.tables, self.moves, self.threat, self.recorded())
