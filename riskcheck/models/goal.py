"""What the attacker wants. Searches know it only through the three questions that a `Goal` answers.

How near is an edit? `lead` tells. Has it arrived? `is_met_by` tells. What does that ask of the sums of trees or of a
linear model? `conditions` tells.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from riskcheck.models.conditions import Conditions, ways_to_flip
from riskcheck.models.decision import Decision
from riskcheck.models.structure import Link


@dataclass(frozen=True)
class Goal:
    """For each row, the classes that count as a flip. The goal of a single row applies to any number of edits."""

    decision: Decision
    wanted: np.ndarray  # bool (rows, classes)

    differs_by_row: ClassVar[bool] = False  # hardly any two rows share one

    def __getitem__(self, which: Any) -> "Goal":
        return replace(self, wanted=self.wanted[which])

    def __add__(self, other: "Goal") -> "Goal":
        return replace(self, wanted=np.concatenate([self.wanted, other.wanted]))

    def lead(self, logits: Any, xp: Any = np) -> Any:
        """By how much each row is past the decision boundary, in log-odds. `xp` is numpy or torch."""
        return self.decision.lead(logits, xp.asarray(self.wanted), xp)

    def is_met_by(self, predicted: np.ndarray, scores: np.ndarray) -> np.ndarray:
        return self.wanted[np.arange(len(self.wanted)), predicted]

    def conditions(self, link: Link, margin: float = 0.0) -> list[Conditions]:
        """The ways for the first row to flip."""
        return ways_to_flip(link, self.decision, self.wanted[0], margin)

    @property
    def cuts(self) -> np.ndarray:
        """The cut-offs that a flip may have to pass."""
        return self.decision.cuts

    @property
    def key(self) -> bytes:
        """The same for equal goals of one model."""
        return self._traits.tobytes()

    def distinct(self) -> Iterator[tuple[np.ndarray, "Goal"]]:
        """The indices of the rows that share a goal, with that goal as a single row."""
        traits = self._traits
        pending = np.ones(len(traits), bool)
        while pending.any():
            first = pending.argmax()
            sharing = (traits == traits[first]).all(axis=1)
            yield np.flatnonzero(sharing), self[[first]]
            pending &= ~sharing

    @property
    def classes(self) -> np.ndarray:
        """Those that some row wants."""
        return np.flatnonzero(self.wanted.any(axis=0))

    @property
    def choices(self) -> int:
        """The most classes that one row wants."""
        return int(self.wanted.sum(axis=1).max(initial=0))

    def admits(self, predicted: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """(rows, len(predicted)): whether each of these answers would meet each row's goal."""
        return self.wanted[:, predicted]

    def ranked(self, preferences: np.ndarray) -> np.ndarray:
        """Each row's classes, with the wanted ones first and the most preferred of those foremost."""
        return np.argsort(np.where(self.wanted, -preferences, np.inf), axis=1, kind="stable")

    def toward(self, classes: np.ndarray) -> "Goal":
        """The goal of reaching one class for each row."""
        return replace(self, wanted=np.arange(self.wanted.shape[1]) == classes[:, None])

    @property
    def _traits(self) -> np.ndarray:
        """All that tells one row's goal from another's."""
        return self.wanted
