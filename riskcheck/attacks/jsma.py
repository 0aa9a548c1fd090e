"""The Jacobian saliency map attack (Papernot et al., 2016): nudge the two most telling features until the row flips."""

from typing import Annotated

import numpy as np
from pydantic import Field

from riskcheck.attacks.relaxation import ContinuousRelaxation
from riskcheck.attacks.rounding import optimise_and_round
from riskcheck.plugins import Range
from riskcheck.problem import Problem, Proposal


def jsma(
    problem: Problem,
    *,
    step: Annotated[float, Field(gt=0, le=1000), Range(0.005, 0.5, log=True)] = 0.1,
    share: Annotated[float, Field(gt=0, le=1)] = 1.0,
    steps: Annotated[int, Field(ge=1, le=1_000_000)] = 200,
) -> Proposal:
    """Each nudge is `step` times the feature's scale, up or down. At most `share` of the features change."""
    most = min(max(int(share * problem.space.changeable.sum() + 1e-9), 1), problem.space.max_fields)

    def optimise(relaxation: ContinuousRelaxation) -> np.ndarray:
        spacings = relaxation.spacings
        strides = np.where(spacings, np.maximum(np.rint(step / np.where(spacings, spacings, 1)), 1) * spacings, step)
        offsets = relaxation.start
        active = np.arange(len(relaxation))
        for _ in relaxation.iterations(steps):
            here = offsets[active]
            each = np.arange(len(active))
            lead, gradient = relaxation.slope(here)
            # A feature never turns back, or it could swing between two values for ever.
            saliency = np.abs(relaxation.unblocked(here, gradient)) * (gradient * here >= 0) * (lead <= 0)[:, None]
            for _ in range(2):
                saliency *= (here != 0) | (np.count_nonzero(here, axis=1) < most)[:, None]
                chosen = each, saliency.argmax(axis=1)
                here[chosen] += strides[active, chosen[1]] * np.sign(gradient[chosen]) * (saliency[chosen] > 0)
                saliency[chosen] = 0
            here = relaxation.clip(here)
            if not (going := (here != offsets[active]).any(axis=1)).any():
                break
            offsets[active] = here
            relaxation = relaxation[np.flatnonzero(going)]
            active = active[going]
        return offsets

    return optimise_and_round(problem, optimise, weighted=False)
