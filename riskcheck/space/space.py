"""A domain, with the way from any wished-for row to a legal one."""

from functools import cached_property

import numpy as np

from riskcheck.space.constraints import repair
from riskcheck.space.constraints.newton import by_newton
from riskcheck.space.constraints.tangents import Tangents
from riskcheck.space.domain import Domain

FEW_TIED = 32  # propagation fixes the features of a group one at a time, so it is slow on more than these


class Space(Domain):
    @cached_property
    def tangents(self) -> Tangents:
        return Tangents(self)

    def project(self, old: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        """A legal row near `wanted`: snapped, with its constraints mended, and then drawn back as far as it must be.

        Of too many changes it keeps the largest moves.
        """
        new = self.snap(old, wanted)
        if self.limits_fields:
            new = self.trimmed(old, new, self.cost.moves(old, new))
        if not (self.constraints or self.formulas):
            return new
        old = np.broadcast_to(old, new.shape)
        if (wrong := self.broken(old, new).any(axis=-1)).any():
            new[wrong] = self._mended(old[wrong], new[wrong])
            if self.limits_fields:  # mending takes fields of its own
                new = self.trimmed(old, new, np.where(self.constrained, np.inf, self.cost.moves(old, new)))
        return repair.by_retreat(self, old, new)

    def _mended(self, old: np.ndarray, edits: np.ndarray) -> np.ndarray:
        mended = by_newton(self.tangents, old, edits)
        equations = self._equations_of_few
        if equations.any() and (wrong := self.broken(old, mended) @ equations).any():
            mended[wrong] = repair.by_propagation(self, old[wrong], edits[wrong])
        return mended

    @cached_property
    def _equations_of_few(self) -> np.ndarray:
        few = np.bincount(self.groups, self.changeable).max() <= FEW_TIED
        return np.array([few and constraint.has_equation for constraint in self.constraints], bool)
