"""Samples read as changes: which fields, from what to what."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from riskcheck.results.figures import amount


def changed_fields(samples: pd.DataFrame, originals: pd.DataFrame, features: Mapping[str, Any]) -> pd.DataFrame:
    """A line for each field in which a sample differs from its original. `features` are the resolved suite's."""
    before = originals.set_index("_row").loc[samples["_row"]]
    found: list[pd.DataFrame] = []
    for (name, old), (_, new) in zip(
        _fields(before, features), _fields(samples[before.columns], features), strict=True
    ):
        where = np.flatnonzero(old != new)
        if len(where) or not found:  # in a wide table most fields never change
            found.append(
                pd.DataFrame({"field": name, "old": _kept(old[where]), "new": _kept(new[where])}).set_axis(where)
            )
    lines = pd.concat(found).sort_index(kind="stable")
    keys = samples[["_row", "_attack"]].iloc[lines.index].set_axis(["row", "attack"], axis=1)
    keys = keys.astype({"attack": str})  # pandas 2 reads text from a file as another type than it wrote
    return pd.concat([keys.reset_index(drop=True), lines.reset_index(drop=True)], axis=1)


def described(edits: pd.DataFrame, features: Mapping[str, Any]) -> list[str]:
    """Each line of `changed_fields`, as in "credit_amount 3,913 → 3,904"."""
    return [f"{field} {move}" for field, move in zip(edits["field"], moves(edits, features), strict=True)]


def moves(edits: pd.DataFrame, features: Mapping[str, Any]) -> list[str]:
    coded = {name for name, spec in features.items() if spec.get("type") == "category"}
    return [" → ".join(told_apart(line.old, line.new, line.field in coded)) for line in edits.itertuples()]


def told_apart(old: Any, new: Any, coded: bool = False) -> tuple[str, str]:
    """Two values in words, with all their digits if fewer would hide the change."""
    shown = _shown(old, coded), _shown(new, coded)
    return (str(old), str(new)) if shown[0] == shown[1] else shown


def _fields(frame: pd.DataFrame, features: Mapping[str, Any]) -> Iterator[tuple[str, np.ndarray]]:
    """Each field's plain values, with None for a gap. The dummies of a `one_hot` group are one field."""
    columns = set(frame)
    groups = {name: spec for name, spec in features.items() if columns.issuperset(spec.get("one_hot") or [None])}
    dummies = {column for spec in groups.values() for column in spec["one_hot"]}
    for name in frame.columns.difference(list(dummies), sort=False):
        yield name, _plain(frame[name])
    for name, spec in groups.items():
        flags = frame[spec["one_hot"]].to_numpy(float, na_value=np.nan)
        levels = np.array(spec["levels"], object)
        first = len(levels) - flags.shape[1]  # 1 if the first level has no column
        codes = (flags == 1) @ np.arange(first, len(levels))
        yield name, _plain(pd.Series(levels[codes], dtype=object).mask(np.isnan(flags).all(axis=1)))


def _plain(column: pd.Series) -> np.ndarray:
    if column.dtype == np.float32:  # by its own shortest digits, or 0.1 would read as 0.10000000149
        column = column.astype(str).astype(float)
    return column.astype(object).where(column.notna(), None).to_numpy()


def _kept(values: np.ndarray) -> pd.Series:
    """Fields differ in type, so pandas must not infer one."""
    return pd.Series(values, dtype=object)


def _shown(value: Any, coded: bool) -> str:
    """A category's number, such as a postcode, is `coded` and has no thousands."""
    if value is None:
        return "(blank)"
    if isinstance(value, bool) or not isinstance(value, int | float):
        return str(value).removesuffix(" 00:00:00")
    return str(value).removesuffix(".0") if coded else amount(value)
