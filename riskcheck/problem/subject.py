"""A model under audit, and all that was read with it."""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import pandas as pd

from riskcheck.data.tables import Table
from riskcheck.models import Goal, Victim
from riskcheck.models.score_goals import BandGoal, GainGoal
from riskcheck.problem.problem import Problem
from riskcheck.space import Feature, Space
from riskcheck.space.selection import sample_by_class
from riskcheck.suite import ModelSpec, Suite
from riskcheck.suite.scores import DIRECTIONS, gains_at


@dataclass(frozen=True)
class Subject:
    """A model under audit, with its predictions on the audit table."""

    suite: Suite
    victim: Victim
    goal: np.ndarray | None  # bool (classes, classes): those that a row of each class wants; None for `any`
    eligible: np.ndarray  # the audit rows that `data.where` admits
    scores: np.ndarray
    predicted: np.ndarray
    workers: int
    spec: ModelSpec

    @cached_property
    def problem(self) -> Problem:
        """The audit rows to attack."""
        return self.pose(self.victim.audit, self.predicted, self.eligible, self.suite.data.max_rows, self.scores)

    @property
    def wants(self) -> np.ndarray:
        """The `goal`, with `any` written out."""
        return ~np.eye(len(self.victim.classes), dtype=bool) if self.goal is None else self.goal

    @property
    def attackable(self) -> np.ndarray:
        """The audit rows that the attacked ones are, or were sampled from."""
        return self.eligible & self.wants[self.predicted].any(axis=1)

    @cached_property
    def weights(self) -> np.ndarray:
        """How many attackable rows each attacked one stands for."""
        return self.sampling_factors[self.problem.positions]

    @cached_property
    def sampling_factors(self) -> np.ndarray:
        """How many rows each audit row stands for if it is drawn: with `goal: any`, the classes are sampled evenly."""
        strata = self.predicted * (self.goal is None)
        count = partial(np.bincount, minlength=strata.max() + 1)
        return (count(strata[self.attackable]) / np.maximum(count(strata[self.problem.positions]), 1))[strata]

    def pose(
        self, rows: np.ndarray, predicted: np.ndarray, eligible: np.ndarray, most: int, scores: np.ndarray | None = None
    ) -> Problem:
        """The suite's threat against a sample of the `eligible` rows that do not have the goal's class yet."""
        threat = self.suite.threat
        strata = predicted if self.goal is None else np.zeros_like(predicted)
        chosen = sample_by_class(eligible & self.wants[predicted].any(axis=1), strata, most, self.suite.seed)
        return Problem(
            self.victim,
            self.victim.space,
            rows[chosen],
            chosen,
            self._goal_of(rows[chosen], predicted[chosen], None if scores is None else scores[chosen]),
            threat.budget,
            threat.effort,
            self.suite.seed,
            self.workers,
        )

    def _goal_of(self, rows: np.ndarray, predicted: np.ndarray, scores: np.ndarray | None) -> Goal:
        threat = self.suite.threat
        wanted = self.wants[predicted]
        if not (bands := self.victim.bands):
            return Goal(self.victim.decision, wanted)
        if not threat.gain:
            return BandGoal(bands, wanted)
        own = bands.score(self.victim.scores(rows) if scores is None else scores)
        return GainGoal(bands, wanted, DIRECTIONS[threat.goal], own, gains_at(threat.gain, np.abs(own)))


@dataclass(frozen=True)
class Setup:
    suite: Suite
    reference: Table
    audit: Table
    space: Space
    candidate: Subject
    baseline: Subject | None

    @cached_property
    def groups(self) -> np.ndarray | None:
        """A number for each audit row's `data.group`. A row without one is a group of its own."""
        if not self.suite.data.group:
            return None
        codes = pd.factorize(self.audit.frame[self.suite.data.group])[0]
        return pd.factorize(np.where(codes < 0, len(codes) + np.arange(len(codes)), codes))[0]

    @property
    def unordered_levels(self) -> list[Feature]:
        """The features whose levels a model gets by index, in an order that nobody stated."""
        models = [subject.victim.model for subject in (self.candidate, self.baseline) if subject]
        numbered = {name for model in models for name in model.numbered(self.space)}
        return [feature for feature in self.space.features if feature.name in numbered and not feature.has_known_order]
