"""Bisection from a cut on a column back to the raw value at which a feature crosses it."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from riskcheck.models.base import Opaque
from riskcheck.models.preprocessing.pieces import Strand

# For speed only.
VALUES_A_PROBE = 1024  # of one feature: a pipeline takes hardly longer for these than for one


@dataclass
class Crossings:
    """Brackets, in raw values, around each point where one of a feature's columns passes a cut."""

    column: np.ndarray  # among the feature's own
    cut: np.ndarray
    rising: np.ndarray
    low: np.ndarray
    high: np.ndarray
    guess: np.ndarray  # where a straight line would cross

    @staticmethod
    def of(strand: Strand, cuts: Mapping[int, np.ndarray]) -> "Crossings":
        found = [np.empty((6, 0))]
        for piece, own in zip(*np.nonzero(strand.varies), strict=True):
            if len(all_cuts := cuts.get(strand.columns[own], ())):
                first = float(strand.at_lows[piece, own])
                last = float(strand.at_highs[piece, own])
                if np.isnan([first, last]).any():
                    raise Opaque("its preprocessing turns some legal values into gaps")
                low, high = strand.pieces.lows[piece], strand.pieces.highs[piece]
                passed = np.asarray(all_cuts)[(all_cuts >= np.fmin(first, last)) & (all_cuts < np.fmax(first, last))]
                with np.errstate(all="ignore"):
                    guess = low + (passed - first) / (last - first) * (high - low)
                found.append(np.stack(np.broadcast_arrays(own, passed, last > first, low, high, guess)))
        column, cut, rising, lows, highs, guesses = np.concatenate(found, axis=1)
        return Crossings(column.astype(int), cut, rising.astype(bool), lows, highs, guesses)

    @property
    def open(self) -> np.ndarray:
        return np.nextafter(self.low, np.inf) < self.high

    def ask(self, attempt: int) -> np.ndarray:
        """As many ascending values for each open bracket. The first settle a column that is untouched or scaled."""
        low, high = self.low[self.open, None], self.high[self.open, None]
        if not attempt:
            slack = 1e-13 * np.abs(self.guess)
            hints = np.column_stack([self.cut, np.nextafter(self.cut, np.inf), self.guess - slack, self.guess + slack])
            return np.sort(np.fmin(np.fmax(hints[self.open], low), high)).ravel()
        values = _halfway(low, high)
        while 2 * values.size < VALUES_A_PROBE:
            ends = np.hstack([low, values, high])
            values = np.sort(np.hstack([values, _halfway(ends[:, :-1], ends[:, 1:])]))
        return values.ravel()

    def narrow(self, asked: np.ndarray, table: np.ndarray) -> None:
        which = np.flatnonzero(self.open)
        asked = asked.reshape(len(which), -1)
        columns = table[np.arange(asked.size).reshape(asked.shape), self.column[which, None]]
        before = (columns <= self.cut[which, None]) == self.rising[which, None]
        passed = np.logical_and.accumulate(before, axis=1).sum(axis=1)
        ends = np.column_stack([self.low[which], asked, self.high[which]])
        self.low[which], self.high[which] = (ends[np.arange(len(which)), at] for at in (passed, passed + 1))


def _halfway(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """Halfway by the count of floats between them, so that 64 steps close any bracket."""
    first, last = (np.abs(end).view(np.int64) * np.where(end < 0, -1, 1) for end in (low, high))
    middle = (first >> 1) + (last >> 1) + (first & last & 1)
    return np.copysign(np.abs(middle).view(np.float64), middle)
