"""A domain, with the way from any wished-for row to a legal one."""

import numpy as np

from riskcheck.space.constraints import repair
from riskcheck.space.domain import Domain


class Space(Domain):
    def project(self, old: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        """A legal row near `wanted`: snapped, with its equations balanced, and then drawn back as far as it must be.

        Of too many changes it keeps the largest moves.
        """
        new = self.snap(old, wanted)
        if self.limits_fields:
            new = self.trimmed(old, new, self.cost.moves(old, new))
        if not (self.constraints or self.formulas):
            return new
        old = np.broadcast_to(old, new.shape)
        equations = [constraint.has_equation for constraint in self.constraints]
        if any(equations) and (wrong := self.broken(old, new) @ equations).any():
            new[wrong] = repair.by_propagation(self, old[wrong], new[wrong])
            if self.limits_fields:  # balancing takes fields of its own
                new = self.trimmed(old, new, np.where(self.constrained, np.inf, self.cost.moves(old, new)))
        return repair.by_retreat(self, old, new)
