"""How closely an expert looks at each field, estimated from its tie to the label."""

from collections.abc import Sequence

import numpy as np

from riskcheck.space.feature import Feature

FLOOR = 0.01  # no field is free to change


def pearson_importance(
    features: Sequence[Feature], rows: np.ndarray, labels: np.ndarray, main: list[bool]
) -> np.ndarray:
    """`labels` holds class indices, and -1 for a gap. The `main` features are scaled to unit length."""
    strengths = np.zeros(len(features))
    for index, feature in enumerate(features):
        known = ~np.isnan(rows[:, index]) & (labels >= 0)
        values = rows[known, index]
        classes = labels[known]
        if feature.kind == "category":
            strengths[index] = _correlation_ratio(
                values.astype(int), [1.0 * (classes == c) for c in np.unique(classes)]
            )
        elif feature.kind != "derived":
            strengths[index] = _correlation_ratio(classes, [values])
    return _scaled(strengths, main)


def amount_importance(
    features: Sequence[Feature], rows: np.ndarray, amounts: np.ndarray, main: list[bool]
) -> np.ndarray:
    """The same for a label that is an amount, with NaN for a gap."""
    strengths = np.zeros(len(features))
    for index, feature in enumerate(features):
        known = ~np.isnan(rows[:, index]) & np.isfinite(amounts)
        values = rows[known, index]
        if feature.kind == "category":
            strengths[index] = _correlation_ratio(values.astype(int), [amounts[known]])
        elif feature.kind != "derived" and known.any() and np.ptp(values) and np.ptp(amounts[known]):
            strengths[index] = abs(np.corrcoef(values, amounts[known])[0, 1])
    return _scaled(strengths, main)


def _scaled(strengths: np.ndarray, main: list[bool]) -> np.ndarray:
    return np.maximum(strengths / (np.linalg.norm(strengths[main]) or 1), FLOOR)


def _correlation_ratio(groups: np.ndarray, variables: list[np.ndarray]) -> float:
    """The root of the share of variance that lies between groups. With two groups, the absolute correlation."""
    between = total = 0.0
    for values in variables:
        if len(values) and np.ptp(values):
            centred = values - values.mean()
            between += (np.bincount(groups, centred) ** 2 / np.maximum(np.bincount(groups), 1)).sum()
            total += (centred**2).sum()
    return float(np.sqrt(between / total)) if total else 0.0
