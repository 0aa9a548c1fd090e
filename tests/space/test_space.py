import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from riskcheck import InputError
from riskcheck.space import Feature
from riskcheck.space.importance import FLOOR
from tests.fixtures.audits import problem_for

pytestmark = pytest.mark.quick


def space_of(table, reference=None, **keys):
    return problem_for(lambda rows: np.full(len(rows), 0.25), pd.DataFrame(table), reference, **keys).space


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (np.arange(101), {"kind": "integer", "step": 1, "low": 0, "high": 100, "scale": 98, "values": ()}),
        (np.arange(101) / 100, {"kind": "number", "step": 0.01}),
        (np.float32(np.arange(101) / 10), {"kind": "number", "step": 0.1}),
        (np.arange(101) / 7, {"kind": "number", "step": 0}),
        ([36, 60, 36], {"values": (36, 60)}),
        ([0] * 998 + [1] * 2, {"scale": 1, "values": (0, 1)}),
        ([0] * 998 + [40] * 2, {"scale": 40}),
        ([7, 7], {"scale": 1}),
        (["b", None, "a"], {"kind": "category", "levels": ("a", "b")}),
    ],
)
def test_defaults(values, expected):
    (feature,) = space_of({"x": values}).features
    assert {key: getattr(feature, key) for key in expected} == expected


def test_bounds_span_both_tables_and_the_scale_is_the_references():
    (feature,) = space_of({"x": [-50, 500]}, pd.DataFrame({"x": np.arange(101)})).features
    assert (feature.low, feature.high, feature.scale) == (-50, 500, 98)


def test_pearson_importance_matches_the_definitions():
    random = np.random.default_rng(0)
    table = pd.DataFrame({"a": random.normal(size=500), "c": random.choice(list("xyz"), 500), "flat": 1})
    table["y"] = 1 * (table.a + (table.c == "x") + random.normal(size=500) > 0)
    ratio = np.sqrt(table.groupby("c").y.transform("mean").var() / table.y.var())
    strengths = np.array([abs(table.a.corr(table.y)), ratio])
    found = space_of(table, importance="pearson", data={"label": "y"}).cost.jumps
    assert found == pytest.approx([*strengths / np.linalg.norm(strengths), FLOOR])


@pytest.mark.parametrize(("norm", "expected"), [(1, 1.7), (2, np.sqrt(0.36 + 0.25 + 0.16 + 0.04)), ("inf", 0.6)])
def test_perceptibility(norm, expected):
    features = {
        "n": {"scale": 10, "importance": 2},
        "o": {"type": "ordinal", "levels": ["l", "m", "h"]},
        "c": {"importance": 0.4},
        "g": {"optional": True, "importance": 0.2},
    }
    space = space_of({"n": [1, 4], "o": ["l", "m"], "c": ["a", "b"], "g": [1, 2]}, features=features, norm=norm)
    assert space.perceptibility(np.array([1, 0, 0, 1.0]), np.array([4, 1, 1, np.nan])) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("keys", "old", "legal", "illegal"),
    [
        ({"step": 100}, 250, [250, 200, 1000], [251, 1100, np.nan, np.inf]),
        ({"step": 0.1, "max_change": 0.3, "relative": True}, 1.0, [0.7, 1.3], [0.6, 1.4, 1.05]),
        ({"step": 1, "change": "increase"}, 5, [5, 6], [4]),
        ({"step": 1, "change": "never", "optional": True}, 5, [5], [6, np.nan]),
        ({"step": 1}, 2000, [2000, 1000], [1500]),
        ({"step": 1}, np.nan, [np.nan], [1]),
        ({"step": 1, "optional": True}, np.nan, [np.nan, 1], [0.5]),
        ({"values": (36.0, 60.0)}, 36, [60], [48]),
    ],
)
def test_legal_values(keys, old, legal, illegal):
    allowed = Feature("x", "number", 0, 1000, **keys).allows(np.array(float(old)), np.array([*legal, *illegal], float))
    assert allowed.tolist() == [True] * len(legal) + [False] * len(illegal)


@given(
    step=st.sampled_from([0.1, 0.25, 1, 3]),
    change=st.sampled_from(["any", "increase", "decrease", "never"]),
    max_change=st.sampled_from([np.inf, 0.5, 4]),
    old=st.floats(-12, 12),
    wanted=st.floats(-20, 20),
)
def test_snap_gives_the_nearest_legal_value(step, change, max_change, old, wanted):
    feature, old = Feature("x", "number", -10, 10, step, change=change, max_change=max_change), np.array(old)
    values = np.append(feature.grid(1000), old)
    snapped = feature.snap(old, np.array(wanted))
    assert feature.allows(old, snapped)
    assert abs(snapped - wanted) == pytest.approx(np.abs(values[feature.allows(old, values)] - wanted).min())


def test_decoding_restores_the_table():
    table = pd.DataFrame(
        {"i": [1, 2], "f": [0.5, np.nan], "b": [True, False], "w": ["a", None], "h_a": [1, 0], "h_b": [0, 1]}
    )
    space = space_of(table, features={"h": {"one_hot": ["h_a", "h_b"]}})
    pd.testing.assert_frame_equal(space.decode(space.encode(table)), table)


@pytest.mark.parametrize(
    ("features", "message"),
    [
        ({"regoin": {}}, "matches no column. Did you mean `region`"),
        ({"region": {"levels": ["EU"]}}, "column `region`, row 1: unknown category `US`"),
        ({"region": {"change": "increase"}}, "a category cannot increase"),
        ({"region": {"type": "number"}}, "expected a finite number, found `EU`"),
        ({"n": {"type": "integer", "step": 0.5}}, "must be whole"),
        ({"n": {"type": "category", "min": 0}}, "`min` does not apply"),
    ],
)
def test_features_that_do_not_fit_the_table(features, message):
    with pytest.raises(InputError, match=message):
        space_of({"region": ["EU", "US"], "n": [1, 2]}, features=features)
