"""DeepFool (Moosavi-Dezfooli, Fawzi and Frossard, 2016): step to the linearised boundary until it is crossed."""

from typing import Annotated

import numpy as np
from pydantic import Field

from riskcheck.attacks.landing import land
from riskcheck.attacks.norms import TINY, steepest, steepness
from riskcheck.attacks.problem import Problem, Proposal
from riskcheck.attacks.terrain import Terrain, over_terrain


def deepfool(
    problem: Problem,
    *,
    overshoot: Annotated[float, Field(ge=0, le=10)] = 0.02,
    steps: Annotated[int, Field(ge=1, le=100_000)] = 50,
) -> Proposal:
    """The baseline: it ignores importance, and has nothing to tune."""

    def walk(terrain: Terrain) -> np.ndarray:
        return cross(terrain, overshoot, steps)[0]

    return over_terrain(problem, lambda terrain: land(terrain, walk), weighted=False)


def cross(terrain: Terrain, overshoot: float, steps: int, clearance: float = 0.0) -> tuple[np.ndarray, np.ndarray]:
    """Offsets just past the boundary, and the last gradient followed on the way there."""
    norm, offsets = terrain.problem.space.norm, terrain.start
    gradients, active, part = np.zeros_like(offsets), np.arange(len(terrain)), terrain
    for _ in terrain.paces(steps):
        here = offsets[active]
        lead, gradient = part.slope(here)
        gradient = part.unblocked(here, gradient)
        if not (going := (lead <= clearance) & gradient.any(axis=1)).any():
            break
        part, active, gradient = part[going], active[going], gradient[going]
        distance = (1 + overshoot) * (clearance - lead[going] + 1e-4) / (steepness(gradient, norm) + TINY)
        offsets[active] = part.clip(here[going] + distance[:, None] * steepest(gradient, norm))
        gradients[active] = gradient
    return offsets, gradients
