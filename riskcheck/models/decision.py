"""From scores to a class, and how near a row is to another."""

from dataclasses import dataclass
from math import log
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Decision:
    """The likeliest class or, with a `cut`, class `cut_class` exactly when its probability is above it."""

    cut_class: int | None = None
    cut: float = 0.5
    inclusive: bool = False  # a probability on the cut counts as above it
    estimated: bool = False  # from the model's own labels, which still decide

    @property
    def cuts(self) -> np.ndarray:
        return np.array([self.cut])

    def predict(self, scores: np.ndarray) -> np.ndarray:
        if self.cut_class is None:
            return scores.argmax(axis=-1)
        own = scores[..., self.cut_class]
        others = np.where(np.arange(scores.shape[-1]) == self.cut_class, -np.inf, scores).argmax(axis=-1)
        return np.where(own >= self.cut if self.inclusive else own > self.cut, self.cut_class, others)

    def adjust(self, logits: Any, xp: Any = np) -> Any:
        """Logits whose largest is the predicted class. `xp` is numpy or torch."""
        if self.cut_class is None:
            return logits
        device = {} if xp is np else {"device": logits.device}  # NumPy 1 knows no devices
        is_cut = xp.arange(logits.shape[-1], **device) == self.cut_class
        crowding = 0.0  # by how much the other classes together outweigh the likeliest of them
        if logits.shape[-1] > 2:
            others = xp.where(is_cut, -xp.inf, logits)
            crowding = xp.log(xp.exp(others - xp.amax(others, axis=-1, keepdims=True)).sum(axis=-1, keepdims=True))
        return xp.where(is_cut, logits - crowding - log(self.cut / (1 - self.cut)), logits)

    def lead(self, logits: Any, wanted: Any, xp: Any = np) -> Any:
        """By how much the best of the `wanted` classes beats the rest, in log-odds: positive for a flip."""
        adjusted = self.adjust(logits, xp)
        return top(xp.where(wanted, adjusted, -xp.inf), xp) - top(xp.where(wanted, -xp.inf, adjusted), xp)


def top(values: Any, xp: Any) -> Any:
    """The largest along the last axis. A reduction over two values is ten times slower than comparing them."""
    return xp.maximum(values[..., 0], values[..., 1]) if values.shape[-1] == 2 else xp.amax(values, axis=-1)


def as_logits(scores: np.ndarray) -> np.ndarray:
    """A lone score stands as a network gives it: beside a zero."""
    if scores.shape[-1] == 1:
        return np.concatenate([np.zeros_like(scores), scores], axis=-1)
    return np.log(np.maximum(scores, 1e-300))
