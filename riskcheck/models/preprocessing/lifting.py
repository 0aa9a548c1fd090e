"""Reading a model with the help of hidden features: formulas that combine columns, and each row's constants."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy.sparse import issparse

from riskcheck.models.preprocessing.column_map import ColumnMap, Feed
from riskcheck.models.preprocessing.constants import Constants, set_apart
from riskcheck.models.preprocessing.pieces import spans
from riskcheck.models.preprocessing.steps import passed, transform
from riskcheck.models.structure import Additive, Ensemble

MOST_PROBED_LEVELS = 1000  # of a locked feature; with more, its columns are taken as constants


class Lifter:
    """Does the two halves of a reading, `passed` and `restated`, and keeps the hidden features that they add.

    The members of a blend are read in turn, each over the hidden features of those before.
    """

    _real: Feed

    def __init__(self) -> None:
        self.maps: list[ColumnMap] = []  # of each member
        self.constants: dict[int, Constants] = {}  # by the first feature that they give

    def passed(self, preprocess: Any, column_map: ColumnMap) -> ColumnMap:
        features = column_map.space.features
        raw = partial(_without_hidden, column_map.feed, len(features))
        self._real = lambda rows: transform(preprocess, raw(rows))
        many = [j for j, each in enumerate(features) if len(each.levels) > MOST_PROBED_LEVELS and not each.changeable]
        if self.maps:
            space, known = self.maps[-1].space, self.maps[-1].known
            hidden = slice(len(features), None)
            column_map = column_map.extended(space.features[hidden], known, spans(space, known)[hidden])
        return passed(preprocess, replace(column_map, feed=raw, may_hide=True).holding(many))

    def restated(self, described: Any, fed: ColumnMap, floats: Callable[[Any], np.ndarray]) -> Ensemble | Additive:
        """`floats` is the reader's `columns`."""
        if fed.held:
            numbers = fed.through(partial(_floats_unless_sparse, floats, fed.feed))
            real = partial(_floats_unless_sparse, floats, self._real)
            described, column_map, constants = set_apart(described, numbers, real)
            if len(column_map.pieces) > len(fed.pieces):
                self.constants[len(fed.pieces)] = constants
        else:
            column_map = fed.through(lambda rows: floats(fed.feed(rows)))
        self.maps.append(column_map)
        return described.restated(column_map)


def _without_hidden(feed: Feed, width: int, rows: np.ndarray) -> Any:
    return feed(rows[:, :width])


def _floats_unless_sparse(floats: Callable[[Any], np.ndarray], feed: Feed, rows: np.ndarray) -> Any:
    columns = feed(rows)
    return columns if issparse(columns) else floats(columns)
