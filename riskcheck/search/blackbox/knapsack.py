"""Which option to take for each feature, if their gains add up: a multiple-choice knapsack.

It is solved roughly, by Lagrangian relaxation: given a multiplier on load, each feature takes the option with the
greatest gain − multiplier · load. A bisection finds the least multiplier whose choices fit.

Under a limit on the fields that change, only those that gain most by changing do.
"""

from typing import NamedTuple

import numpy as np

from riskcheck.space.domain import greatest

HOPELESS = -1e6  # the gain of an option that is taken only if no other fits


class Fields(NamedTuple):
    changes: np.ndarray  # which options change their feature
    most: float


def pack(gains: np.ndarray, loads: np.ndarray, fields: Fields | None) -> tuple[np.ndarray, np.ndarray]:
    """The options that gain about the most for a total load of 1, and the multiplier that selects them.

    Both tables end in the axes (features, options). An option that may not be taken gains -inf.
    """
    top = np.abs(np.where(gains > HOPELESS, gains, 0)).max(axis=(-2, -1), keepdims=True)
    multiplier = (top + 1e-20) * 1e4
    for step in 8 / 2 ** np.arange(9, dtype=gains.dtype):
        lower = multiplier * np.exp(-step)
        fits = _at(loads, _best(gains - lower * loads, fields)).sum(axis=-2, keepdims=True) <= 1
        multiplier = np.where(fits, lower, multiplier)
    return _best(gains - multiplier * loads, fields), multiplier


def top_up(gains: np.ndarray, loads: np.ndarray, picks: np.ndarray, fields: Fields | None) -> np.ndarray:
    """`picks` with the one change that gains most and leaves the total load within 1."""
    added = loads - _at(loads, picks)
    fits = _at(loads, picks).sum(axis=-2, keepdims=True) + added <= 1
    if fields:
        used = _at(fields.changes, picks)
        fits &= used.sum(axis=-2, keepdims=True) - used + fields.changes <= fields.most
    extra = np.where(fits, gains - np.maximum(_at(gains, picks), HOPELESS) - 1e-9 * added, -np.inf)
    feature, option = np.divmod(extra.reshape(*picks.shape[:-1], -1).argmax(axis=-1), gains.shape[-1])
    changed = (np.arange(picks.shape[-1]) == feature[..., None]) & fits.any(axis=(-2, -1))[..., None]
    return np.where(changed, option[..., None], picks)


def _best(values: np.ndarray, fields: Fields | None) -> np.ndarray:
    picks = values.argmax(axis=-1)
    if not fields:
        return picks
    stays = np.where(fields.changes, -np.inf, values).argmax(axis=-1)
    return np.where(greatest((_at(values, picks) - _at(values, stays))[..., 0], fields.most), picks, stays)


def _at(table: np.ndarray, picks: np.ndarray) -> np.ndarray:
    return np.take_along_axis(table, picks[..., None], axis=-1)
