"""The usual ways from a model's sums to its probabilities, or to its score."""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np

from riskcheck.models.structure import Link


def both_classes(second: np.ndarray) -> np.ndarray:
    """Probabilities of two classes, from the second's."""
    return np.concatenate([1 - second, second], axis=-1)


def logistic(sums: np.ndarray, slope: float = 1.0) -> np.ndarray:
    """Probabilities from the second class's log-odds, or from one logit for each class."""
    logits = slope * (np.concatenate([np.zeros_like(sums), sums], axis=-1) if sums.shape[-1] == 1 else sums)
    return shares(np.exp(logits - _over_classes(np.maximum, logits)))


def each_alone(sums: np.ndarray, slope: float = 1.0) -> np.ndarray:
    """Each class's probability against the rest."""
    return logistic(sums[..., None], slope)[..., 1]


def shares(amounts: np.ndarray) -> np.ndarray:
    return amounts / _over_classes(np.add, amounts)


def _over_classes(combine: np.ufunc, values: np.ndarray) -> np.ndarray:
    """A class at a time, since NumPy is slow to reduce a short last axis."""
    return reduce(combine, np.moveaxis(values, -1, 0))[..., None]


def score_link(sums: int, error: float, curve: Callable[[np.ndarray], np.ndarray] = np.positive) -> Link:
    """A regressor's: its score is a monotone `curve` of its one sum."""
    return Link("score", curve, error)


def logistic_link(sums: int, error: float, slope: float = 1.0, single: bool = False) -> Link:
    """`single`: the library may work in float32. A probability then rounds once a sum, and a few times more."""
    kind: Any = "monotone" if sums == 1 else "softmax" if slope == 1 else "ranks"
    return Link(kind, partial(logistic, slope=slope), error, blur=single * (sums + 4) * 2.0**-24)
