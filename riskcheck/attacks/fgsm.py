"""The fast gradient sign method (Goodfellow, Shlens and Szegedy, 2015): one step, the same for every feature."""

from typing import Annotated

import numpy as np
from pydantic import Field

from riskcheck.attacks.relaxation import ContinuousRelaxation, over_relaxation
from riskcheck.plugins import Range
from riskcheck.problem import Problem, Proposal


def fgsm(
    problem: Problem, *, step: Annotated[float, Field(gt=0, le=1000), Range(0.002, 1, log=True)] = 0.1
) -> Proposal:
    """Moves each feature by `step` times its scale, whatever the suite's norm. The judge finds which rows flip."""

    def attack(relaxation: ContinuousRelaxation) -> np.ndarray:
        _, gradient = relaxation.slope(np.zeros(relaxation.rows.shape))
        nudge = 1e-6 * relaxation.spacings  # so that half a grid step always rounds to a move
        offsets = (step + nudge) * np.sign(gradient)
        if problem.space.limits_fields:
            offsets *= relaxation.most_useful(offsets, gradient)
        return relaxation.legal(offsets)

    return over_relaxation(problem, attack, weighted=False)
