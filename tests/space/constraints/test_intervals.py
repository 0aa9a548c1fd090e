"""Interval arithmetic never loses a point: random expressions on values chosen to be awkward."""

import itertools

import numpy as np
import pytest

from riskcheck.space import Feature, Space
from riskcheck.space.constraints.boxes import Boxes
from riskcheck.space.constraints.expressions import Expression
from riskcheck.space.constraints.families import Family
from riskcheck.space.constraints.intervals import Interval, enclose
from riskcheck.space.constraints.linearising import enclosing_planes
from riskcheck.space.constraints.parsing import Variable, parse
from riskcheck.space.constraints.propagation import propagate
from tests.fixtures.expressions import AWKWARD, random_node, with_swaps

pytestmark = pytest.mark.quick


def random_case(seed):
    """An expression, boxes, and a point in each: an end or a value between them."""
    random = np.random.default_rng(seed)
    values = np.where(
        random.random((3, 300, 3)) < 0.7, random.choice(AWKWARD, (3, 300, 3)), random.normal(size=(3, 300, 3))
    )
    low, points, high = np.sort(values, axis=0)
    low, high = (np.where(random.random(end.shape) < 0.3, points, end) for end in (low, high))
    return random, Expression("", random_node(random, random.integers(1, 5))), low, points, high


def test_an_enclosure_holds_every_value():
    for seed in range(800):
        _, expression, low, points, high = random_case(seed)
        values, found = expression.evaluate(points), enclose(expression, low, high)
        held = np.where(np.isfinite(values), (found.low <= values) & (values <= found.high), found.wild)
        assert held.all(), (seed, expression.root, points[~held][0], low[~held][0], high[~held][0])


def test_narrowing_keeps_every_point_with_a_wanted_value():
    for seed in range(800):
        random, expression, low, points, high = random_case(seed)
        values = expression.evaluate(points)
        below, above = random.choice([0, 0, 0.5, 10], (2, len(values)))
        wanted = Interval(values - below, values + above, ~np.isfinite(values))
        before = low.copy(), high.copy()
        propagate(expression, enclose(expression, low, high), wanted, low, high)
        kept = ((low <= points) & (points <= high)).all(axis=1)
        assert kept.all(), (seed, expression.root, points[~kept][0], *(end[~kept][0] for end in before))


@pytest.mark.parametrize(
    ("text", "a", "b"),
    [
        ("a + b == 17", (7, 10), (7, 10)),
        ("a / b >= 4", (4, 10), (1, 2.5)),
        ("a % 4 == 3 and 2 <= b % 6 <= 3", (3, 7), (2, 9)),
        ("a * b <= 3", (1, 3), (1, 3)),
        ("a ** -2 >= 0.25", (1, 2), (1, 10)),
        ("log(a) >= 1 and abs(b - 12) <= 3", (np.e, 10), (9, 10)),
        ("min(a, b) >= 3 and max(a, 20 + b) <= 24", (3, 10), (3, 4)),
        ("not (a < 6 or b > 2)", (6, 10), (1, 2)),
        ("a > 20 or b <= 5", (1, 10), (1, 5)),
    ],
)
def test_narrowing_is_tight_where_each_name_appears_once(text, a, b):
    rule = parse(text, {"a": Variable(0), "b": Variable(1)})
    low, high = np.full((1, 2), 1.0), np.full((1, 2), 10.0)
    propagate(rule, enclose(rule, low, high), Interval(1.0, 1.0), low, high)
    assert np.column_stack([low[0], high[0]]) == pytest.approx(np.array([a, b]))


def random_space(random, swaps):
    """Three small features, one derived from them and one from that, with two constraints."""
    small = np.array([0, 1, -1, 2, 3, 0.5])
    plain = [
        Feature(
            name,
            "integer",
            -2,
            3,
            1,
            scale=4,
            optional=random.random() < 0.3,
            change=random.choice(["any", "any", "increase", "never"]),
        )
        for name in "ab"
    ]
    plain.append(Feature("c", "category", 0, 2, 1, levels=(0, 1, 2), importance=0.5))
    roots = {n: random_node(random, 2, small, n) for n in (3, 4)}
    derived = [
        Feature(
            f"d{n}",
            "derived",
            step=random.choice([0, 0.5]),
            importance=0,
            formula=Expression("", with_swaps(random, root, small) if swaps else root),
        )
        for n, root in roots.items()
    ]
    rules = tuple(Expression("", random_node(random, 3, small, 5)) for _ in range(2))
    return Space((*plain, *derived), rules, random.choice([1, 2, np.inf]))


@pytest.mark.parametrize("swaps", [False, True])
def test_a_contracted_box_and_its_planes_keep_every_legal_edit_below_the_ceiling(swaps):
    checked = 0
    for seed in range(150):
        random = np.random.default_rng(seed)
        space = random_space(random, swaps)
        old = np.array(
            [*random.choice([-3, 0, 1, 1.5, 2, np.nan], 2), random.integers(3), *random.choice([0, 1, 0.3, np.nan], 2)]
        )
        options = [np.unique([own, np.nan, *f.grid(10)]) for f, own in zip(space.features[:3], old, strict=False)]
        edits = space.derive(old, np.array([[*plain, 0, 0] for plain in itertools.product(*options)]))
        edits = np.repeat(edits[space.legal(old, edits)], 4, axis=0)
        boxes = Boxes.whole(space, np.tile(old, (len(edits), 1)))
        np.fmax(boxes.low, edits - random.choice([0, 1, np.inf], edits.shape), out=boxes.low)
        np.fmin(boxes.high, edits + random.choice([0, 1, np.inf], edits.shape), out=boxes.high)
        boxes.blank[~np.isnan(edits) & (random.random(edits.shape) < 0.6)] = False
        ceilings = space.perceptibility(old, edits) + random.choice([1e-9, 0.2, np.inf], len(edits))
        boxes = boxes.contracted(space, ceilings)
        kept = np.where(np.isnan(edits), boxes.blank, (boxes.low <= edits) & (edits <= boxes.high)).all(axis=1)
        assert kept.all(), (seed, space, old, edits[~kept][0])
        if len(edits):
            slopes, least = enclosing_planes(space, boxes)
            reached = np.einsum("bcf,bf->bc", slopes, np.nan_to_num(edits) - np.nan_to_num(old))
            assert (reached >= least - 1e-10).all(), (seed, space, old)
        checked += len(edits)
    assert checked > 5000


def test_the_planes_of_a_formula_hold_on_continuous_boxes():
    useful = 0
    for seed in range(300):
        random = np.random.default_rng(seed)
        root = random_node(random, 3, small := np.array([2, -1, 0.5, 3]))
        formula = Expression("", with_swaps(random, root, small) if seed % 2 else root)
        plain = (Feature(name, "number", -20, 20) for name in "abc")
        space = Space((*plain, Feature("d", "derived", importance=0, formula=formula)))
        old = np.tile([21.0, 21, 21, 0], (100, 1))
        edits = space.derive(old, random.normal(1, 2, old.shape))
        boxes = Boxes.whole(space, old)
        widths = random.random((2, *old.shape)) * random.choice([0, 1e-6, 0.01, 1], (2, *old.shape))
        boxes.low[:], boxes.high[:], boxes.blank[:] = edits - widths[0], edits + widths[1], False
        defined = np.isfinite(edits[:, 3]) & bool(formula.inputs)
        slopes, least = enclosing_planes(space, boxes[defined])
        margins = np.einsum("bcf,bf->bc", slopes, (edits - old)[defined]) - least
        assert (margins >= -1e-10).all(), (seed, formula.root)
        useful += (margins < 1e-3).sum()
    assert useful > 5000


@pytest.mark.parametrize("steps", [(1, 1, 1), (0, 0, 0), (0.01, 100, 0.01)])
def test_projecting_meets_an_equality_and_keeps_most_of_the_move(steps):
    features = tuple(
        Feature(name, "number", 0, 10_000, step, scale=1000) for name, step in zip("abt", steps, strict=True)
    )
    space = Space(features, (parse("a + b == t", {name: Variable(i) for i, name in enumerate("abt")}),))
    old = np.tile([1000.0, 2000, 3000], (200, 1))
    wanted = old + np.random.default_rng(0).normal(0, 150, old.shape)
    edits = space.project(old, wanted)
    assert space.legal(old, edits).all()
    assert np.sort(np.abs(edits - wanted))[:, :2].max() <= max(*steps, 1e-3)


def test_a_family_of_constraints_narrows_as_its_members_do_in_turn():
    random = np.random.default_rng(0)
    scope = {f"x{index}": Variable(index) for index in range(30)}
    shapes = ["x{} <= x{} + {}", "x{} == 0 or x{} <= {} * 9", "x{} * x{} >= {}"]
    rules = [random.choice(shapes).format(*random.choice(30, 2, replace=False), random.integers(9)) for _ in range(60)]
    features = tuple(Feature(name, "integer", 0, 100, 1, scale=100) for name in scope)
    joined, apart = (Space(features, tuple(parse(rule, scope) for rule in rules)) for _ in range(2))
    vars(apart)["families"] = [Family(each, number, each.inputs) for number, each in enumerate(apart.constraints)]
    assert len(joined.families) < 40
    old = random.integers(0, 30, (50, 30)).astype(float)
    boxes = [Boxes.whole(space, old).contracted(space, np.full(50, 0.2)) for space in (joined, apart)]
    np.testing.assert_equal(*map(vars, boxes))
