"""Features that differ only in their numbers, handled as one to save a NumPy call for each."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np

from riskcheck.space.feature import Feature

_NUMBERS = ("low", "high", "scale", "max_change")


class Blocks:
    def __init__(self, features: Sequence[Feature]) -> None:
        alike = defaultdict(list)
        for index, feature in enumerate(features):
            alike[feature.likeness].append(index)
        self.blocks = []
        for columns in alike.values():
            numbers: dict[str, Any] = {key: np.array([getattr(features[j], key) for j in columns]) for key in _NUMBERS}
            self.blocks.append((np.array(columns), replace(features[columns[0]], **numbers)))
        self.order = np.argsort(np.concatenate(list(alike.values())))

    def of(self, features: np.ndarray) -> "Blocks":
        """The same for a list of the features, in which each may come any number of times."""
        ranks = self.order[features]
        starts = np.cumsum([0, *(len(columns) for columns, _ in self.blocks)])
        numbers = np.searchsorted(starts, ranks, side="right") - 1
        part = copy(self)
        part.blocks = []
        for number in np.flatnonzero(np.bincount(numbers)) if len(features) else [0]:
            columns = np.flatnonzero(numbers == number)
            block = self.blocks[number][1]
            within = ranks[columns] - starts[number]
            part.blocks.append((columns, replace(block, **{key: getattr(block, key)[within] for key in _NUMBERS})))
        part.order = np.empty_like(features)
        part.order[np.concatenate([columns for columns, _ in part.blocks])] = np.arange(len(features))
        return part

    def apply(self, method: Callable[..., Any], *rows: np.ndarray) -> np.ndarray:
        """A method of `Feature`, on every feature of the rows."""
        if len(self.blocks) == 1:
            return np.ascontiguousarray(method(self.blocks[0][1], *rows))
        parts = [method(block, *(each.take(columns, axis=-1) for each in rows)) for columns, block in self.blocks]
        return np.concatenate(parts, axis=-1).take(self.order, axis=-1)
