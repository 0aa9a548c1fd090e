"""The goals that concern one number a row: to reach a band, or to move the score by some amount."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy import inf

from riskcheck.models.bands import FINEST_UNIT, Bands
from riskcheck.models.conditions import Conditions
from riskcheck.models.goal import Goal
from riskcheck.models.score_conditions import ways_into
from riskcheck.models.structure import Link

FORGIVEN = 1e-9  # the share of a gain that rounding may take: in floats, 0.3 is less than 0.1 + 0.2


@dataclass(frozen=True)
class BandGoal(Goal):
    decision: Bands

    def conditions(self, link: Link, margin: float = 0.0) -> list[Conditions]:
        """Wanted bands that touch are one range."""
        turns = np.flatnonzero(np.diff(self.wanted[0], prepend=False, append=False))
        ends = np.concatenate([[-inf], self.decision.cuts, [inf]])[turns]
        return ways_into(link, self.decision, list(zip(ends[::2], ends[1::2], strict=True)), margin)

    def onward(self, own: np.ndarray, step: int) -> "BandGoal":
        """The nearest wanted band above each row's `own` and all beyond it; or below, with a `step` of -1."""
        ahead = self.wanted & (step * (np.arange(self.wanted.shape[1]) - own[:, None]) > 0)
        return replace(self, wanted=np.logical_or.accumulate(ahead[:, ::step], axis=1)[:, ::step].copy())


@dataclass(frozen=True)
class GainGoal(Goal):
    """There is one band, which is `wanted`. A gain of 0 stands for any move at all."""

    decision: Bands
    sign: int  # 1 for a higher score, -1 for a lower one
    own: np.ndarray  # each row's score
    gains: np.ndarray

    differs_by_row = True

    def __getitem__(self, which: Any) -> "GainGoal":
        return replace(self, wanted=self.wanted[which], own=self.own[which], gains=self.gains[which])

    def __add__(self, other: Goal) -> "GainGoal":
        joined: Any = {
            name: np.concatenate([vars(self)[name], vars(other)[name]]) for name in ("wanted", "own", "gains")
        }
        return replace(self, **joined)

    @property
    def cuts(self) -> np.ndarray:
        """For each row, the nearest score that is a flip."""
        nearest = self.sign * self.own + self.gains * (1 - FORGIVEN)
        return self.sign * np.maximum(nearest, np.nextafter(self.sign * self.own, inf))

    def lead(self, logits: Any, xp: Any = np) -> Any:
        marks = self.decision.place(self.own + self.sign * self.gains)
        return (self.decision.place_of_logits(logits, xp) - xp.asarray(marks)) * xp.asarray(self.sign / self._units)

    def is_met_by(self, predicted: np.ndarray, scores: np.ndarray) -> np.ndarray:
        return self.sign * self.decision.score(scores) >= self.sign * self.cuts

    def admits(self, predicted: np.ndarray, scores: np.ndarray) -> np.ndarray:
        return self.is_met_by(predicted, scores[:, None]).T

    def conditions(self, link: Link, margin: float = 0.0) -> list[Conditions]:
        cut = self.cuts[0]
        scores = (cut, inf) if self.sign > 0 else (-inf, np.nextafter(cut, inf))
        return ways_into(link, self.decision, [scores], margin * self._units[0])

    def toward(self, classes: np.ndarray) -> "GainGoal":
        return self

    @property
    def _traits(self) -> np.ndarray:
        return np.column_stack([self.own, self.gains, np.full(len(self.own), self.sign)])

    @property
    def _units(self) -> np.ndarray:
        """A lead is counted in each row's own gain, so that a small price is searched as finely as a large one."""
        if self.decision.cut_class is not None:
            return np.ones(len(self.own))
        unit = self.decision.unit
        return np.maximum(self.gains, FINEST_UNIT * np.maximum(np.abs(self.own), unit)) / unit
