"""Functions whose least perceptible flips are known."""

import numpy as np
import pandas as pd
from scipy.special import expit

from tests.support import problem_for

DUAL = {1: np.inf, 2: 2, "inf": 1}


def as_function(logit, labels=False):
    def function(frame):
        values = np.asarray(logit(frame), float)
        return (values > 0).astype(int) if labels else expit(values)

    return function


def box(logit, table, labels=False, reference=None, **keys):
    spec = {"output": "labels" if labels else "probabilities", "classes": [0, 1], **keys.pop("spec", {})}
    return problem_for(as_function(logit, labels), table, reference, spec, **keys)


def linear(width=6, rows=8, norm=2, labels=False, wrap=lambda logits: logits, **keys):
    """A problem on a linear function of unbounded numbers, and each row's distance from its boundary."""
    random = np.random.default_rng(width)
    table = pd.DataFrame(random.normal(size=(300, width))).add_prefix("x")
    weights, importances = random.normal(size=width), random.uniform(0.5, 2, width)
    audit = table[table.to_numpy() @ weights < -0.1][:rows]
    free = {"type": "number", "min": -99, "max": 99, "step": 0, "scale": 1}
    features = {name: free | {"importance": float(value)} for name, value in zip(table, importances, strict=True)}
    problem = box(lambda x: wrap(x.to_numpy() @ weights), audit, labels, table, features=features, norm=norm, **keys)
    return problem, -(audit.to_numpy() @ weights) / np.linalg.norm(weights / importances, DUAL[norm])


def loans(rows=200):
    random = np.random.default_rng(1)
    table = pd.DataFrame(
        {
            "late": random.integers(0, 5, rows),
            "paid": random.integers(4, 10, rows),
            "income": np.where(random.random(rows) < 0.2, np.nan, random.integers(2, 12, rows) / 2),
            "savings": random.choice(["none", "low", "high"], rows),
            "purpose": random.choice(["car", "house", "other"], rows),
            "age": random.integers(20, 70, rows),
        }
    )
    return table.assign(share=(table.late / table.paid).round(2))


LOAN_FEATURES = {
    "late": {"type": "integer", "max": 9, "importance": 0.7},
    "paid": {"type": "integer", "min": 1, "max_change": "50%"},
    "income": {"type": "number", "step": 0.5, "change": "increase", "optional": True, "importance": 0.4},
    "savings": {"type": "ordinal", "levels": ["none", "low", "high"]},
    "purpose": {"type": "category", "importance": 0.3},
    "age": {"change": "never"},
    "share": {"derived": "late / paid", "step": 0.01},
}


def loan_logit(x):
    """Steps, an interaction and a reward for a gap."""
    house = (x.purpose == "house").to_numpy(bool)
    steps = (x.income.fillna(0) > 4) + 1.2 * x.income.isna() + 0.8 * (x.savings == "high").to_numpy(bool)
    return steps + house * (x.paid - 6) / 3 - 2 * x.share + np.sin(x.late) / 2 + x.age / 100 - 1.93
