"""From what a function or a network returns to a probability for each class."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import pandas as pd

from riskcheck.data.labels import folded, positions, spelling
from riskcheck.errors import AuditError, InputError
from riskcheck.models.links import both_classes, logistic
from riskcheck.text import listed

Output = Literal["logits", "probabilities", "labels"]
ROUNDING = 1e-3  # of probabilities that were rounded, or computed at low precision
TELLING_ROWS = 32  # fewer logits may well have one sign


def infer_output(returned: Any, classes: Sequence[Any] | None = None) -> Output:
    """Ask once and keep the answer: a small batch of logits can look like probabilities."""
    values = _table(returned)
    if values.dtype.kind != "f" and values.shape[1] == 1:
        return "labels"
    if values.shape[1] == 1 and classes and ((found := positions(values[:, 0], classes)) >= 0).all():
        # The 0 and 1 of two classes read the same as probabilities, which they may yet turn out to be.
        return "probabilities" if len(classes) == 2 and (found == values[:, 0]).all() else "labels"
    return "probabilities" if _are_probabilities(values.astype(float)) else "logits"


def require_like_logits(returned: Any, cut_off: bool) -> None:
    """Points, percentages or a sigmoid for each class, if taken for logits, would put the boundary out of reach."""
    values = _table(returned).astype(float)
    matters = cut_off or values.shape[1] == 1  # the largest of several scores wins on any scale
    if matters and len(values) >= TELLING_ROWS and values.min() >= 0 and np.ptp(values) > 0:
        found = f"its scores run from {values.min():.4g} to {values.max():.4g}, unlike probabilities or most logits"
        remedy = "Return probabilities, or state its `output`; for points or a price, state `bands` or `threat.gain`"
        raise InputError(f"cannot tell what the model returns: {found}. {remedy}")


def as_scores(returned: Any, output: str, classes: Sequence[Any] | None = None) -> np.ndarray:
    """One column is the second class's score. `classes` are needed for labels other than 0 and 1."""
    values = _table(returned)
    if output == "labels":
        return np.eye(len(classes or (0, 1)))[label_indices(values, classes or (0, 1))]
    values = values.astype(float)
    if output == "score":
        return values
    if output == "logits":
        with np.errstate(invalid="ignore"):
            return logistic(np.clip(values, -1e300, 1e300))
    if not _are_probabilities(values):
        found = f"found values from {np.nanmin(values):.4g} to {np.nanmax(values):.4g}"
        raise AuditError(f"expected probabilities that add up to 1; {found}. If they are logits, set `output: logits`")
    return (both_classes(values) if values.shape[1] == 1 else values).clip(0, None)


def label_indices(labels: Any, classes: Sequence[Any]) -> np.ndarray:
    """A number that names no class is a position among them, as long as they all have words for names."""
    if (values := _table(labels)).shape[1] != 1:
        raise AuditError(f"expected one label for each row; the model gave shape {values.shape}")
    found = positions(values[:, 0], classes)
    if values.dtype.kind in "biuf" and all(spelling(name) == folded(str(name)) for name in classes):
        found = np.where(found >= 0, found, positions(values[:, 0], range(len(classes))))
    if not (found >= 0).all():
        stranger = values[np.argmin(found >= 0), 0]
        advice = "`classes` lists the labels that the model gives"
        raise AuditError(f"expected a label among {listed(classes)}; the model gave `{stranger}`. {advice}")
    return found.astype(int)


def _table(returned: Any) -> np.ndarray:
    if hasattr(returned, "detach"):  # a torch tensor
        returned = returned.detach().cpu()
    values = np.asarray(returned)
    if values.ndim not in (1, 2):
        remedy = "If it has several outputs, audit a function that returns one of them"
        raise AuditError(f"expected a label or scores for each row; the model gave shape {values.shape}. {remedy}")
    values = values[:, None] if values.ndim == 1 else values
    return pd.DataFrame(values).infer_objects().to_numpy() if values.dtype == object else values


def _are_probabilities(values: np.ndarray) -> bool:
    """NaN passes, to be reported as what it is."""
    outside = (values < -ROUNDING) | (values > 1 + ROUNDING)
    unbalanced = values.shape[1] > 1 and (np.abs(values.sum(axis=1) - 1) > ROUNDING * values.shape[1]).any()
    return not (outside.any() or unbalanced)
