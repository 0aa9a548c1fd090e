import numpy as np
import pandas as pd
import pytest

from tests.fixtures.audits import audited
from tests.fixtures.incomes import UNIT, incomes, stump


def parts(column, samples=True):
    """Only the last fifth of the rows can flip."""
    table = pd.DataFrame({"income": np.where(np.arange(1500) < 1200, 10, 49), "size": column})
    gates = [{"check": "flip_rate <= 0.5", "by": "size"}]
    result = audited(stump(), table, incomes(), gates=gates, features={"income": UNIT}, tracking={"samples": samples})
    return {part.name: (part.rows, part.verdict) for part in result.gates[0].parts}


def test_many_numbers_are_put_in_quantile_bins_in_their_order():
    assert list(parts(np.arange(1, 1501)).items()) == [
        ("size up to 300", (300, "pass")),
        ("size over 300, up to 600", (300, "pass")),
        ("size over 600, up to 900", (300, "pass")),
        ("size over 900, up to 1,200", (300, "pass")),
        ("size over 1,200", (300, "fail")),
    ]


@pytest.mark.parametrize(
    ("column", "rows"),
    [
        (np.maximum(np.arange(1500) - 1249, 0), {"size up to 0": 1250, "size over 0": 250}),
        (np.minimum(np.arange(1500), 250), {"size up to 249": 250, "size over 249": 1250}),
    ],
)
def test_equal_values_share_a_bin(column, rows):
    assert {name: count for name, (count, _) in parts(column).items()} == rows


def test_blanks_dates_and_withheld_edges():
    assert parts(np.where(np.arange(1500) < 1200, np.arange(1500), np.nan))["size = (blank)"] == (300, "fail")
    assert parts(pd.date_range("2020-01-01", periods=1500))["size over 2023-04-14"] == (300, "fail")
    assert list(parts(np.arange(1500), samples=False)) == [f"size bin {number} of 5" for number in range(1, 6)]


def test_an_edge_has_no_more_digits_than_it_needs():
    assert next(iter(parts(np.arange(1500) * np.pi))) == "size up to 940"


def test_bins_that_differ_only_in_late_digits_are_each_judged():
    found = parts(1.7e12 + np.arange(1500) / 20)
    assert [rows for rows, _ in found.values()] == [300] * 5


def test_a_few_numbers_stay_segments_of_their_own():
    assert list(parts(np.arange(1500) // 150)) == [f"size = {number}" for number in range(10)]
