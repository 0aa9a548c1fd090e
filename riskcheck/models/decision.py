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
        is_cut = xp.arange(logits.shape[-1], device=logits.device) == self.cut_class
        others = xp.where(is_cut, -xp.inf, logits)
        top = xp.amax(others, axis=-1, keepdims=True)
        crowding = xp.log(xp.exp(others - top).sum(axis=-1, keepdims=True))
        return xp.where(is_cut, logits - crowding - log(self.cut / (1 - self.cut)), logits)

    def lead(self, logits: Any, wanted: Any, xp: Any = np) -> Any:
        """By how much the best of the `wanted` classes beats the rest, in log-odds: positive for a flip."""
        adjusted = self.adjust(logits, xp)
        best_wanted = xp.amax(xp.where(wanted, adjusted, -xp.inf), axis=-1)
        return best_wanted - xp.amax(xp.where(wanted, -xp.inf, adjusted), axis=-1)


def as_logits(scores: np.ndarray) -> np.ndarray:
    return np.log(np.maximum(scores, 1e-300))
