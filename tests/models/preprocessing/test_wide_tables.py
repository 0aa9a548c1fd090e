"""In a wide table, the source of each column is found in few probes."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from riskcheck.models import Opaque
from riskcheck.models.preprocessing.column_map import ColumnMap
from riskcheck.space import Feature, Space

WIDTH = 1000
SPACE = Space(tuple(Feature(f"x{index}", "number", 0, 9) for index in range(WIDTH)))
KNOWN = np.random.default_rng(0).integers(10, size=(3, WIDTH)).astype(float)


def test_each_column_is_traced_to_its_feature():
    order = np.random.default_rng(1).integers(WIDTH, size=1500)
    asked = []

    def feed(rows):
        asked.append(len(rows))
        return np.column_stack([2 * rows[:, order] + 1, np.ones(len(rows))])

    assert ColumnMap.of(feed, SPACE, KNOWN).sources.tolist() == [*order, -1]
    assert sum(asked) < 100


@pytest.mark.parametrize("mix", [lambda x: x[:, 4] - x[:, 700], lambda x: x[:, 4] + x[:, 5] - x[:, 6]])
def test_a_column_that_mixes_features_is_refused(mix):
    with pytest.raises(Opaque, match="mixes"):
        ColumnMap.of(lambda rows: np.column_stack([rows, mix(rows)]), SPACE, KNOWN).sources  # noqa: B018


def test_a_wide_table_is_decoded_as_its_columns_are():
    space = Space(
        (Feature("word", "category", levels=("a", "b")), *(replace(f, dtype=np.dtype(int)) for f in SPACE.features))
    )
    rows = np.column_stack([[0, 1, 0], KNOWN])
    rows[1, 5], rows[2, 9] = np.nan, 0.5
    apart = [Space((feature,)).decode(rows[:, [index]]) for index, feature in enumerate(space.features)]
    pd.testing.assert_frame_equal(space.decode(rows), pd.concat(apart, axis=1))
