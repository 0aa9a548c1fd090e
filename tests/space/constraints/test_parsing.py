"""The expression language: what it means, what it refuses, and that it never runs anything."""

import copy
import math
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from riskcheck.errors import InputError
from riskcheck.runner.inputs import prepare
from riskcheck.space.constraints.intervals import Interval, enclose
from riskcheck.space.constraints.parsing import MOST_DEPTH, ExpressionError, Variable, names_in, parse
from riskcheck.space.constraints.propagation import propagate
from tests.fixtures.estimators import linear

pytestmark = pytest.mark.quick

SCOPE = {
    "a": Variable(0),
    "b": Variable(1),
    "net.pay #2": Variable(1),
    "_0": Variable(0),
    "purpose": Variable(2, ("car", "a `b` #1", "house")),
    "grade": Variable(3, ("low", "mid", "high"), ordered=True),
    "size": Variable(2, ("small", "mid", "large"), ordered=True),
    "term": Variable(3, (60, 36, 12)),
    "opened": Variable(3, tuple(pd.date_range("2020-01-01", periods=3))),
}
ROWS = np.array([[1, 2, 0, 2], [3, 3, 1, 1], [4, 0.5, 2, 0]], float)


@pytest.mark.parametrize(
    "text",
    ["a + b * 2 - 1", "-a ** 2 / +b", "a ** -b", "2 ** a ** 2", "a - b - 1", "min(a, b, 2.5)", "max(a, b)",
     "abs(b - a)", "log(a)", "a < b", "a <= b", "a > b", "a >= b", "a == b", "a != b", "1 < a <= b",
     "a in [1, 4]", "a not in (b, 1)", "not a < b and b > 1 or a == 4", "(a > 2) + (b > 1)"],
)  # fmt: skip
def test_an_expression_means_what_it_does_in_python(text):
    expected = [eval(text, {"a": a, "b": b, "log": math.log}) for a, b in ROWS[:, :2].tolist()]
    assert parse(text, SCOPE).evaluate(ROWS) == pytest.approx(np.array(expected, float))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("purpose == 'car'", [1, 0, 0]),
        ('"a `b` #1" != purpose', [1, 0, 1]),
        ("purpose not in ['car', 'house']", [0, 1, 0]),
        ("grade >= 'mid'", [1, 1, 0]),
        ("grade == size", [0, 1, 0]),
        ("term < 40", [1, 1, 0]),
        ("opened == '2020-01-02 00:00:00'", [0, 1, 0]),
        ("`net.pay #2` > _0", [1, 0, 0]),
        ("a > 1\r\n  and b > 1", [0, 1, 0]),
        ("a * 0.1 + 0.2 == 0.3", [1, 0, 0]),
    ],
)
def test_levels_quoted_names_and_tolerance(text, expected):
    assert parse(text, SCOPE, condition=True).holds(ROWS).tolist() == list(map(bool, expected))


def nested(template, times):
    text = "a"
    for _ in range(times):
        text = template.format(text)
    return text


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("purpos == 'car'", "Did you mean `purpose`"),
        ("purpose == 'hose'", "Did you mean `house`"),
        ("purpose < 'car'", "no order"),
        ("purpose + 1 > 2", "holds words"),
        ("grade < size", "same levels"),
        ("a == 'car'", "levels are words"),
        ("a = b", "Compare with `==`"),
        ("net.pay > 1", "backticks"),
        ("a > 1  # and why\n and b > 1", "comment"),
        ("a + b", "is an amount"),
        ("1 < 2", "is a constant"),
        ("a is None", "not `is`"),
        ("a in b", "expected a list"),
        ("(a > 1) & (b > 1)", "BitAnd"),
        ("sqrt(a) > 1", "`sqrt`"),
        ("min(a) > 1", "min\\(a, b\\)"),
        ("a < 1e999", "below 1e300"),
        ("", "cannot read"),
        ("a > 1\0", "cannot read"),
        pytest.param("a + " * 300_000 + "a > 1", "characters", id="long"),
        pytest.param("a+" * 4000 + "a > 1", "nested", id="sum"),
        pytest.param("-" * 9000 + "a > 1", "nested", id="signs"),
        pytest.param(nested("({})", 500) + " > 1", "nested", id="brackets"),
        pytest.param(nested("b != ({})", 90), "nested", id="negations"),
        pytest.param(nested("b < ({}) < b", 60), "operands", id="chains"),
        pytest.param(nested("({}) in [0, 1]", 60), "operands", id="memberships"),
        pytest.param(f"min({'a,' * 2000}) in [{'1,' * 2000}]", "operands", id="wide"),
    ],
)
def test_a_bad_expression_is_refused_with_the_reason(text, message):
    with pytest.raises(ExpressionError, match=message):
        parse(text, SCOPE, condition=True)


def test_the_deepest_expression_allowed_can_be_searched_and_sent_to_a_worker():
    rule = parse("a+" * (MOST_DEPTH - 1) + "a <= 250", SCOPE)
    rule = copy.deepcopy(pickle.loads(pickle.dumps(rule)))
    low, high = ROWS.copy(), ROWS + 1
    propagate(rule, enclose(rule, low, high), Interval(1.0, 1.0), low, high)
    assert rule.holds(ROWS).tolist() == (low <= high).all(axis=1).tolist() == [True, False, False]


@pytest.mark.parametrize(
    "text",
    ["open('made', 'w') == a", "__import__('os').mkdir('made') == a", "(lambda: open('made', 'w'))() == a",
     "[open('made', 'w') for x in [1]] == a", "f\"{open('made', 'w')}\" == purpose", "a in [open('made', 'w')]",
     "(b := open('made', 'w')) == a", "abs(a, key=open('made', 'w')) > 0", "a > 1; open('made', 'w')"],
)  # fmt: skip
def test_nothing_is_ever_run(text):
    with pytest.raises(ExpressionError):
        parse(text, SCOPE)
    assert not Path("made").exists()


def test_random_text_is_parsed_or_refused():
    atoms = [
        *SCOPE,
        "`net.pay #2`",
        "'car'",
        "'mid'",
        "0",
        "2.5",
        "True",
        "None",
        "1j",
        "b'x'",
        "...",
        "é",
        "`",
        "'",
        "\\",
    ]
    forms = [
        "{} + {}",
        "{} ** {}",
        "{} / {}",
        "-{}",
        "not {}",
        "{} < {}",
        "{} == {}",
        "{} <= {} != {}",
        "{} or {}",
        "({})",
    ]
    forms += [
        "{} in [{}, {}]",
        "min({}, {})",
        "log({})",
        "{}({})",
        "{}[{}]",
        "{}.{}",
        "{} {}",
        "*{}",
        "{} if {} else {}",
    ]
    random, parsed = np.random.default_rng(0), 0

    def text(depth):
        if depth == 0 or random.random() < 0.3:
            return atoms[random.integers(2 if random.random() < 0.6 else len(atoms))]
        return forms[random.integers(len(forms))].format(*(text(depth - 1) for _ in range(3)))

    for _ in range(3000):
        try:
            expression = parse(source := text(3), SCOPE)
        except ExpressionError:
            continue
        assert expression.evaluate(ROWS).shape == (3,)
        assert expression.inputs == sorted({SCOPE[name].index for name in names_in(source)})
        parsed += 1
    assert parsed > 500


@pytest.mark.parametrize(
    ("lines", "line", "message"),
    [
        ("constraints:\n  - a <= b\n  - a <= totl", 7, "unknown name `totl`. Did you mean `total`"),
        ("constraints:\n  - a <= b\n  - a <=", 7, "cannot read"),
        ("features:\n  a: {change: never}\n  total: {derived: a + c}", 7, "unknown name `c`"),
        ("features:\n  b: {change: any}\n  a: {derived: a + 1}", 7, "a → a"),
        ("features:\n  total: {derived: a + b}\n  a: {derived: total - b}", "[67]", "derived from itself"),
        ("features:\n  a: {change: any}\n  x_*: {change: never}", 7, "matches no column"),
        ("data:\n  where: totl > 1", 6, "`totl`"),
    ],
)
def test_a_mistake_in_a_suite_is_reported_at_its_line(lines, line, message):
    table = pd.DataFrame({"a": range(20), "b": range(20, 40), "total": range(20, 60, 2)})
    head = "name: rules\nimportance: uniform\nthreat: {goal: 1, budget: 0.1}\ngates: [flip_rate <= 0.1]\n"
    Path("suite.yaml").write_text(head + lines)
    with pytest.raises(InputError, match=f"suite.yaml\\D+{line}\\b.*{message}"):
        prepare("suite.yaml", model=linear(table, [1, 0, 0], -15), audit=table, reference=table)


def test_a_long_flat_sum_and_a_remainder():
    signs = np.random.default_rng(0).choice([1, -1], 2000)
    text = "0" + "".join(f" {'+' if sign > 0 else '-'} x{index}" for index, sign in enumerate(signs))
    scope = {f"x{index}": Variable(index) for index in range(len(signs))}
    rows = np.random.default_rng(1).integers(100, size=(5, len(signs)))
    assert (parse(f"({text}) % 7", scope).evaluate(rows) == rows @ signs % 7).all()
