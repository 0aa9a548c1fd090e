"""Each of CatBoost's splits as a table of answers, over the cells of the columns that it reads.

A number's cells lie between its borders, and a category's cells are its levels. A set of cells is an integer with a
bit for each.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from math import prod
from typing import Any, NamedTuple

import numpy as np

from riskcheck.models.base import Opaque
from riskcheck.models.readers.catboost.counters import combined_hash, counter_values, looked_up

MOST_COMBINATIONS = 1_000_000  # of levels, in one counter
EVERY_CELL = -1


class Axis(NamedTuple):
    column: int
    parts: tuple[int, ...]  # the column's cells, divided into sets


class Test(NamedTuple):
    column: int
    left: int  # the set of cells that go left


@dataclass(eq=False)
class Split:
    axes: list[Axis]
    right: np.ndarray  # for each choice of one part on every axis, whether it goes right
    _steps: dict[tuple[int, ...], Test | bool] = field(default_factory=dict)

    @cached_property
    def columns(self) -> list[int]:
        return [axis.column for axis in self.axes]

    def step(self, reach: tuple[int, ...]) -> Test | bool:
        """Whether the rows within each axis's `reach` go right or, if they differ, a test that helps to tell."""
        if reach not in self._steps:
            self._steps[reach] = self._step(reach)
        return self._steps[reach]

    def _step(self, reach: tuple[int, ...]) -> Test | bool:
        kept = [
            [index for index, part in enumerate(axis.parts) if part & cells]
            for axis, cells in zip(self.axes, reach, strict=True)
        ]
        right = self.right[np.ix_(*kept)]
        if right.all() or not right.any():
            return bool(right.any())
        # Halving the axis that has the fewest ways to answer keeps the subtree small.
        groups = [_alike(right, place) for place in range(right.ndim)]
        place = min((len(own), place) for place, own in enumerate(groups) if len(own) > 1)[1]
        half = groups[place][: len(groups[place]) // 2]
        axis = self.axes[place]
        return Test(axis.column, sum(axis.parts[kept[place][index]] for group in half for index in group))


class Border(Split):
    """A split on a number. Most are, and they need no table."""

    def step(self, reach: tuple[int, ...]) -> Test | bool:
        column, (below, above) = self.axes[0]
        return Test(column, below) if reach[0] & below and reach[0] & above else not reach[0] & below


def _alike(right: np.ndarray, axis: int) -> list[list[int]]:
    """The places along an axis, grouped by their answers. The first place is in the first group."""
    groups: dict[bytes, list[int]] = {}
    for index, answers in enumerate(right.swapaxes(0, axis)):
        groups.setdefault(answers.tobytes(), []).append(index)
    return list(groups.values())


class Splits:
    """A model's splits, by the `split_index` that its trees give."""

    def __init__(self, export: dict[str, Any], levels: Mapping[int, list[str]]) -> None:
        features = export["features_info"]
        self.tables = export.get("ctr_data", {})
        self.numbers = {each["feature_index"]: each for each in features.get("float_features", ())}
        self.categories = {each["feature_index"]: each for each in features.get("categorical_features", ())}
        self.borders = {
            each["flat_feature_index"]: np.array(each["borders"] or (), np.float32) for each in self.numbers.values()
        }
        self.gaps_right = [
            each["flat_feature_index"]
            for each in self.numbers.values()
            if each["has_nans"] and each["nan_value_treatment"] == "AsTrue"
        ]
        self.hashes = _hashes(features.get("cat_features_hash") or (), levels)
        # CatBoost numbers the splits on numbers first, then the one-hot ones, then those on counters.
        self.all = [
            *(self._above(index, border) for index, each in self.numbers.items() for border in each["borders"] or ()),
            *(
                self._equal(index, value)
                for index, each in self.categories.items()
                for value in each.get("values") or ()
            ),
            *(split for counter in features.get("ctrs", ()) for split in self._counted(counter)),
        ]

    def _above(self, index: int, border: float) -> Split:
        column = self.numbers[index]["flat_feature_index"]
        borders = self.borders[column]
        below = 2 ** (borders.tolist().index(np.float32(border).item()) + 1) - 1
        return Border([Axis(column, (below, ~below))], np.array([False, True]))

    def _equal(self, index: int, value: int) -> Split:
        axis = self._levels(index)
        return Split([axis], self.hashes[axis.column] == np.int64(value).astype(np.int32))

    def _levels(self, index: int) -> Axis:
        column = self.categories[index]["flat_feature_index"]
        return Axis(column, tuple(1 << code for code in range(len(self.hashes[column]))))

    def _counted(self, counter: dict[str, Any]) -> list[Split]:
        """The splits on one counter, whose combination may hold levels, splits on numbers and one-hot splits."""
        elements = [self._element(element) for element in counter["elements"]]
        axes = list(dict.fromkeys(axis for axis, _ in elements))
        shape = [len(axis.parts) for axis in axes]
        if prod(shape) > MOST_COMBINATIONS:
            many = f"{prod(shape):,} combinations of levels, and at most {MOST_COMBINATIONS:,} are read"
            raise Opaque(f"one of its counters has {many} (`max_ctr_complexity=1` combines none)")
        places = dict(zip(axes, np.indices(shape, sparse=True), strict=True))
        keys = combined_hash([values[places[axis]] for axis, values in elements])
        table = self.tables[counter["identifier"]]
        values = counter_values(counter, table, looked_up(table, keys))
        return [Split(axes, values > np.float32(border)) for border in counter["borders"]]

    def _element(self, element: dict[str, Any]) -> tuple[Axis, np.ndarray]:
        """Its axis, and what each part of that adds to the combination's hash."""
        match element["combination_element"]:
            case "cat_feature_value":
                axis = self._levels(element["cat_feature_index"])
                return axis, self.hashes[axis.column]
            case "float_feature":
                split = self._above(element["float_feature_index"], element["border"])
            case "cat_feature_exact_value":
                split = self._equal(element["cat_feature_index"], element["value"])
            case other:
                raise Opaque(f"CatBoost's combinations with `{other}` are not read")
        return split.axes[0], split.right


def _hashes(listed: Sequence[dict[str, Any]], levels: Mapping[int, list[str]]) -> dict[int, np.ndarray]:
    """Each column's levels as CatBoost hashes them: 32 bits, which it takes as signed."""
    by_text = {each["value"]: each["hash"] for each in listed}
    if lost := [text for own in levels.values() for text in own if text not in by_text]:
        raise Opaque(f"CatBoost does not tell its hash of the level `{lost[0]}`")
    return {column: np.array([by_text[text] for text in own]).astype(np.int32) for column, own in levels.items()}
