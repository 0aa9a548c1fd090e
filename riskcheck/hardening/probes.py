"""Edits of one field at a time, out to the edge of the budget. They show how far an attacker can move a score."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from riskcheck.space import Space
from riskcheck.space.constraints.boxes import Boxes
from riskcheck.space.feature import changed

MOST_LEVELS = 16  # of a category, tried for each row
CELLS_A_PART = 4_000_000
STRAIGHT = (1.0,)  # shares of the way to the edge: enough where no preprocessing can bend a field
BENT = (1.0, 0.6, 0.3)


@dataclass(frozen=True)
class Probes:
    """Probe i gives `values[i]` to field `fields[i]` of row `owners[i]`. They are sorted by row, then by field."""

    space: Space
    rows: np.ndarray
    owners: np.ndarray
    fields: np.ndarray
    values: np.ndarray

    def __len__(self) -> int:
        return len(self.owners)

    def edits(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The owners and the edited rows, a part at a time."""
        size = max(CELLS_A_PART // self.rows.shape[1], 1)
        for start in range(0, len(self), size):
            owners, fields, values = (each[start : start + size] for each in (self.owners, self.fields, self.values))
            old = self.rows[owners]
            new = old.copy()
            new[np.arange(len(new)), fields] = values
            derived = self.space.derive(old, new)
            new = np.where(self.space.is_derived[fields, None], new, derived)
            yield owners, np.where(np.isinf(new), old, new)


def probe(
    space: Space, rows: np.ndarray, budget: float, known: np.ndarray, shares: tuple[float, ...], derived: bool = False
) -> Probes:
    """With `derived`, those features also move by themselves, over all that their inputs together can make of them.

    An unbounded field stays within the `known` rows' values.
    """
    boxes = Boxes.whole(space, rows).contracted(space, np.full(len(rows), budget))
    least = np.fmin(np.fmin.reduce(known), rows)
    most = np.fmax(np.fmax.reduce(known), rows)
    span = most - least
    found = [(np.empty(0, int), np.empty(0, int), np.empty(0))]
    for index in np.flatnonzero(space.changeable | (space.is_derived & derived)).tolist():
        old = rows[:, index]
        low = np.fmax(boxes.low[:, index], least[:, index] - span[:, index])
        high = np.fmin(boxes.high[:, index], most[:, index] + span[:, index])
        options = [np.where(low <= high, each, old) for each in _values(space, index, old, low, high, shares)]
        if space.may_blank[index]:
            options.append(np.where(boxes.blank[:, index], np.nan, old))
        values = np.sort(np.column_stack(options), axis=1)
        kept = changed(old[:, None], values)
        kept[:, 1:] &= changed(values[:, :-1], values[:, 1:])
        if space.is_category[index]:
            kept &= np.column_stack([_affordable(space, rows, index, each, budget) for each in values.T])
        owners = np.nonzero(kept)[0]
        found.append((owners, np.full(len(owners), index), values[kept]))
    owners, fields, values = map(np.concatenate, zip(*found, strict=True))
    order = np.argsort(owners, kind="stable")
    return Probes(space, rows, owners[order], fields[order], values[order])


def _values(
    space: Space, index: int, old: np.ndarray, low: np.ndarray, high: np.ndarray, shares: tuple[float, ...]
) -> list[np.ndarray]:
    feature = space.features[index]
    if space.is_category[index]:
        count = len(feature.levels)
        first = np.random.default_rng(index).integers(count, size=len(old))
        levels = [(first + step) % count for step in range(min(count, MOST_LEVELS))]
        return [np.where((low <= level) & (level <= high), level, old) for level in levels]
    start = np.where(np.isnan(old), low / 2 + high / 2, old)
    wanted = [start + share * (end - start) for end in (low, high) for share in shares]
    return wanted if feature.formula else [feature.snap(old, each) for each in wanted]


def _affordable(space: Space, rows: np.ndarray, index: int, values: np.ndarray, budget: float) -> np.ndarray:
    """The levels of a category may differ in cost, and some may be closed."""
    new = rows.copy()
    new[:, index] = values
    return (space.cost(rows, new) <= budget) & space.features[index].allows(rows[:, index], values)
