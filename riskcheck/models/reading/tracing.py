"""Following raw columns by name through a fitted transformer, to learn what it reads and what it encodes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from riskcheck.models.libraries.head import Head, qualified
from riskcheck.models.reading.steps import BRANCHING, ENCODERS, branches, in_order, is_identity
from riskcheck.models.signature import choose_inputs


def trace(
    preprocess: Any, stated: list[str] | None, columns: list[str], signed: list[str] | None
) -> tuple[list[str], list[str | None], dict[str, list[Any]]]:
    """The transformer's inputs, then what `traced` finds. `signed` are the names in the model's signature."""
    first = Head(in_order(preprocess)[0])
    own = needed = first.names(columns)
    if own is not None and qualified(first.estimator) == "sklearn.ColumnTransformer":
        # It may have been fitted beside a label or an id that it drops.
        read = {name for _, names in branches(first.estimator) for name in np.atleast_1d(names).tolist()}
        needed = [name for name in own if name in read or name in (stated or columns)]
    inputs = choose_inputs(needed or signed, first.width, stated, columns)
    return inputs, *traced(preprocess, own or inputs)


def traced(preprocess: Any, raw: Sequence[str | None]) -> tuple[list[str | None], dict[str, list[Any]]]:
    """The raw column behind each output, or None if it was changed; and the levels of those that are encoded."""
    levels: dict[str, list[Any]] = {}
    raw, fillers = list(raw), []
    for step in in_order(preprocess):
        if qualified(step) in BRANCHING:
            parts = [traced(branch, _picked(step, raw, columns)) for branch, columns in branches(step)]
            levels |= {name: own for _, found in parts for name, own in found.items()}
            raw = _gathered(step, [outputs for outputs, _ in parts])
        elif qualified(step) in ENCODERS:
            found = {name: own.tolist() for name, own in zip(raw, step.categories_, strict=False) if name}
            levels |= {name: [x for x in own if not pd.isna(x) and x not in fillers] for name, own in found.items()}
            raw = []
        elif qualified(step) == "sklearn.SimpleImputer" and not pd.isna(step.statistics_).any():
            fillers += [step.statistics_[0]] * (step.strategy == "constant")
        elif not is_identity(step):
            raw = []
    return raw, levels


def _gathered(step: Any, outputs: list[list[str | None]]) -> list[str | None]:
    widths = [
        part.stop - part.start for part in getattr(step, "output_indices_", {}).values() if part.stop > part.start
    ]
    return [name for own, width in zip(outputs, widths, strict=False) for name in [*own, *[None] * width][:width]]


def _picked(step: Any, raw: list[str | None], columns: Any) -> list[str | None]:
    if columns is None:
        return raw
    names = list(getattr(step, "feature_names_in_", ()))
    behind = dict(zip(names or range(len(raw)), raw, strict=False))
    return [behind.get(column) for column in (columns if isinstance(columns, list) else [columns])]
