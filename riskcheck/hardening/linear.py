"""A linear model or a scorecard as values that can be refitted. No weight changes its sign."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy.sparse import csr_array, issparse, vstack

from riskcheck.hardening.adjustable import Adjustable, Batch, Swing, Unhardenable
from riskcheck.hardening.last_step import LastStep
from riskcheck.hardening.scorecards import Scorecard, scorecard_in
from riskcheck.hardening.smooth import Combiner
from riskcheck.models.objects import qualified
from riskcheck.models.preprocessing.terms import Linear
from riskcheck.models.readers.scorecard import Points
from riskcheck.models.readers.wrappers import Parts

STRIDE = 0.02  # of the sums' standard deviation
SAMPLE_ROWS = 20_000


class Weights(Adjustable):
    """The values are the weights, and then the sums of an average row."""

    def __init__(self, step: LastStep, linear: Linear) -> None:
        self.step = step
        self.width = len(linear.bias)
        self.link = step.link(linear.link(self.width, 0.0))
        card = scorecard_in(step.model.native) or scorecard_in(step.reader.estimator)
        self.card = card and Scorecard(card)
        self.what = f"{linear.weights.size:,} weights"
        columns = self._columns(step.known[:: max(len(step.known) // SAMPLE_ROWS, 1)])
        self.means = np.ravel(columns.mean(axis=0))
        spreads = np.sqrt(np.maximum(np.ravel(columns.power(2).mean(axis=0)) - self.means**2, 0))
        varies = spreads > 1e-6 * np.abs(self.means)
        self.constants = np.flatnonzero(~varies & (self.means != 0))
        self.start = np.vstack([linear.weights, linear.bias + self.means @ linear.weights]).ravel()
        stride = STRIDE * (columns @ linear.weights).std(axis=0).mean()
        self.strides = np.repeat(np.append(varies * stride / np.where(varies, spreads, 1), stride), self.width)
        self.signs = np.append(np.sign(linear.weights), np.zeros(self.width))
        self.strides[: linear.weights.size][linear.weights.ravel() == 0] = 0  # what was left out stays out

    def sums(self, rows: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
        return partial(self._sums, self._columns(rows))

    def batch(self, rows: np.ndarray, budget: float) -> Batch:
        columns = self.step.columns(rows)
        probes = self.step.probes(rows, budget, derived=False)
        moves = self.step.changes(probes, columns)
        moves.data -= columns[np.repeat(probes.owners, np.diff(moves.indptr)), moves.indices]
        sparse = csr_array(columns)
        work = self.width * (2 * sparse.nnz + 2 * moves.nnz + 200 * len(probes))
        return Batch(partial(self._swing, sparse, moves, Combiner(probes)), work)

    def shifted(self, values: np.ndarray, shift: np.ndarray) -> np.ndarray:
        return np.append(values[: -self.width], values[-self.width :] + shift)

    def confined(self, values: np.ndarray) -> np.ndarray:
        return np.where(values * self.signs < 0, 0.0, values)

    def write(self, values: np.ndarray, thing: Any) -> None:
        weights, bias = self._apart(values.copy())
        last = Parts.of(thing, None).last
        if qualified(last).startswith("statsmodels."):
            if not len(self.constants):
                raise Unhardenable("it has no constant term, which is needed to keep the share of rows that it refuses")
            weights[self.constants[0]] += bias / self.means[self.constants[0]]
            getattr(last, "_results", last).params = weights[:, 0]
            return
        if self.card:
            if isinstance(self.step.reader, Points):
                weights[:, 0], bias[0] = self.card.as_weights(weights[:, 0], bias[0])
            self.card.write(scorecard_in(thing), weights[:, 0], bias[0])
        coefficients = weights.T.reshape(last.coef_.shape).astype(last.coef_.dtype, order="C")
        last.coef_ = type(last.coef_)(coefficients) if issparse(last.coef_) else coefficients
        last.intercept_ = bias.astype(coefficients.dtype) if np.ndim(last.intercept_) or self.width > 1 else bias[0]

    def _columns(self, rows: np.ndarray) -> csr_array:
        return csr_array(vstack(self.step.in_parts(rows, csr_array)))

    def _apart(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        matrix = values.reshape(-1, self.width)
        return matrix[:-1], matrix[-1] - self.means @ matrix[:-1]

    def _sums(self, columns: csr_array, values: np.ndarray) -> np.ndarray:
        weights, bias = self._apart(values)
        return columns @ weights + bias

    def _swing(self, columns: csr_array, moves: csr_array, combine: Combiner, values: np.ndarray) -> Swing:
        rises, falls, backward = combine(moves @ self._apart(values)[0])

        def gradient(by_sums: np.ndarray, by_rises: np.ndarray, by_falls: np.ndarray) -> np.ndarray:
            by_bias = by_sums.sum(axis=0)
            by_weights = columns.T @ by_sums - np.outer(self.means, by_bias) + moves.T @ backward(by_rises, by_falls)
            return np.append(by_weights, by_bias)

        return Swing(self._sums(columns, values), rises, falls, gradient)
