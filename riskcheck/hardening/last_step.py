"""The estimator at the end of a model: what it is given, how it is described, and how its sums become scores."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.sparse import csr_array, issparse, vstack

from riskcheck.hardening.probes import BENT, STRAIGHT, Probes, probe
from riskcheck.models import Victim
from riskcheck.models.estimator import Estimator
from riskcheck.models.links import logistic
from riskcheck.models.preprocessing.terms import Linear
from riskcheck.models.preprocessing.trees import Trees
from riskcheck.models.readers import targets
from riskcheck.models.readers.catboost import CatBoost
from riskcheck.models.structure import Link
from riskcheck.space.feature import changed

ROWS_A_PART = 4096


class LastStep:
    def __init__(self, victim: Victim, model: Estimator) -> None:
        """`model` is the victim's, or one that differs from it only in its values."""
        self.victim = victim
        self.model = model
        self.reader = model.reader
        self.known = np.concatenate([victim.reference, victim.audit])
        self.extremes = np.array([np.fmin.reduce(self.known), np.fmax.reduce(self.known)])
        if isinstance(self.reader, CatBoost) and self.reader.categorical:
            self.reader = self.reader.behind(model.fed(victim.space, self.known))

    def describe(self) -> Trees | Linear:
        described = self.reader.describe()
        given = self.model.last_input(self.known[:1], self.victim.space)
        if isinstance(described, Trees) and described.sparse_blanks and issparse(given):
            return described.blank_at_zero()
        return described

    def link(self, own: Link) -> Link:
        """The estimator's `own` link, with the threshold, calibration or transformed target around it."""
        if (cut := self.model.raw_cut) is not None:
            own = replace(own, probabilities=lambda sums: logistic(sums - cut))
        parts = self.model.parts
        return targets.undone(parts.calibrated(own, self.reader.dtype), parts.targets, self.reader.dtype)

    def columns(self, rows: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(self.reader.columns(self.model.last_input(rows, self.victim.space)), float)

    def in_parts(self, rows: np.ndarray, reduce: Callable[[np.ndarray], Any]) -> list[Any]:
        """`reduce` of the rows' columns, which may be too many to hold at once."""
        return [reduce(self.columns(rows[start : start + ROWS_A_PART])) for start in range(0, len(rows), ROWS_A_PART)]

    def probes(self, rows: np.ndarray, budget: float, derived: bool) -> Probes:
        is_bent = self.model.parts.steps or self.reader.categorical or getattr(self.reader, "formula", None)
        return probe(self.victim.space, rows, budget, self.extremes, BENT if is_bent else STRAIGHT, derived)

    def changes(self, probes: Probes, own: np.ndarray) -> csr_array:
        """For each probe, the new value of each column that differs from its row's `own`. Zeros are stored too."""
        parts = [csr_array((0, own.shape[1]))]
        for owners, edits in probes.edits():
            columns = self.columns(edits)
            differs = changed(own[owners], columns)
            starts = np.append(0, np.cumsum(differs.sum(axis=1)))
            parts.append(csr_array((columns[differs], np.nonzero(differs)[1], starts), differs.shape))
        return vstack(parts, format="csr")
