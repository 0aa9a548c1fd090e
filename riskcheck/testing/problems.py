"""Small problems, and their answers by brute force."""

from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from riskcheck.problem import Problem
from riskcheck.runner.inputs import prepare

MOST_VALUES = 1000  # of one feature, for brute force


def pose(model: Any, table: pd.DataFrame, features: dict[str, Any], max_fields: int | None = None) -> Problem:
    """Asks for any other class for each row of the table. `features` is that section of a suite."""
    suite = {
        "name": "contract",
        "features": features,
        "threat": {"goal": "any", "budget": 0.5, "max_fields": max_fields},
        "gates": ["flip_rate <= 0.1"],
    }
    if not any({"tolerance", "cost"} & set(entry) for entry in features.values()):
        suite["importance"] = "uniform"
    return prepare(suite, model=model, audit=table, reference=table).candidate.problem


def brute_force(problem: Problem) -> np.ndarray:
    """Each row's least perceptible flip, from the model's own decision on every legal edit; inf where there is none."""
    space = problem.space
    least = []
    for index, row in enumerate(problem.rows):
        options = [
            np.append(feature.grid(MOST_VALUES), [own, np.nan]) if feature.changeable else [own]  # type: ignore[arg-type]
            for feature, own in zip(space.features, row, strict=True)
        ]
        edits = space.derive(row, np.array(list(product(*options))))
        edits = edits[space.legal(row, edits)]
        flips = edits[problem.victim.grants(edits, problem.goal[[index]], problem.victim.scores(edits))]
        least.append(space.perceptibility(row, flips).min(initial=np.inf))
    return np.array(least)
