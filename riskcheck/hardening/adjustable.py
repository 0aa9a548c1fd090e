"""A model as the refit sees it: sums that follow from some values, and bounds on how far an edit can move them."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from riskcheck.models.structure import Link


class Unhardenable(Exception):
    """The message tells the user why."""


@dataclass(frozen=True)
class Swing:
    """Each array is (rows, sums). `gradient` takes a loss's slopes in the three, and gives its slopes in the values."""

    sums: np.ndarray
    rises: np.ndarray  # by how much an edit within the budget can raise each sum
    falls: np.ndarray
    gradient: Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Batch:
    swing: Callable[[np.ndarray], Swing]  # of its rows, given the values
    work: float  # of one call and its gradient, in multiplications; it sets how many rows a batch may hold


class Adjustable(ABC):
    what: str  # in words, as in "4,800 leaves"
    start: np.ndarray  # the original's values
    strides: np.ndarray  # a large step for each
    link: Link  # from the sums to the scores
    width: int  # the number of sums
    trial_rows = 1500  # attacked in each trial
    trial_effort = 1.0  # at most

    @abstractmethod
    def sums(self, rows: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
        """From the values to the sums of these rows."""

    @abstractmethod
    def batch(self, rows: np.ndarray, budget: float) -> Batch: ...

    @abstractmethod
    def shifted(self, values: np.ndarray, shift: np.ndarray) -> np.ndarray:
        """Values that add `shift` to the sums of every row, as nearly as the model allows."""

    def own_gradient(self, values: np.ndarray) -> np.ndarray | float:
        """Of any penalty that this kind of model adds to the loss."""
        return 0.0

    def confined(self, values: np.ndarray) -> np.ndarray:
        """Nearby values that the model may hold, and that keep the original's monotone directions."""
        return values

    @abstractmethod
    def write(self, values: np.ndarray, thing: Any) -> None:
        """Puts the values into a copy of the user's object."""
