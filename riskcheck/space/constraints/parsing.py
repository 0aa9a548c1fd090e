"""Reading a constraint or a formula: a small subset of Python, parsed and never run."""

import ast
import re
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from functools import reduce
from itertools import pairwise
from numbers import Real
from typing import Any

import numpy as np

from riskcheck.data.labels import UNKNOWN, position, positions
from riskcheck.errors import InputError
from riskcheck.space.constraints.expressions import COMPARISONS, Column, Constant, Expression, Node, Operation
from riskcheck.space.dates import Calendar
from riskcheck.text import suggestion

MOST_CHARACTERS = 1_000_000
MOST_DEPTH = 100
MOST_OPERANDS = 10_000  # beyond one for each character, with chains and `in` written out, which repeats their operands
SHORT_SUM = 8  # terms

_FUNCTIONS = "min(a, b), max(a, b), abs(a) or log(a)"
_ARITHMETIC = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.Mod: "%", ast.Pow: "**"}

_STRING_OR_QUOTED_NAME_OR_HASH = re.compile(r"""("(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')|`([^`]+)`|#""")
_BARE_DATE = re.compile(r"""(?<![\w"'`])\d{4}-\d\d?-\d\d?\b""")  # Python would subtract its parts
_TOO_DEEP = f"an expression may be nested at most {MOST_DEPTH} deep; put brackets around every 2,000 terms of a sum"


class ExpressionError(InputError):
    """The text is not an expression over the names at hand."""


@dataclass(frozen=True)
class Variable:
    """What a name stands for: a column of the encoded rows and, if it holds levels, what they are."""

    index: int
    levels: tuple[Any, ...] = ()
    ordered: bool = False
    calendar: Calendar | None = None  # if it holds dates

    @property
    def worded(self) -> bool:
        return not all(isinstance(level, Real | np.bool_) for level in self.levels)


def names_in(text: str) -> list[str]:
    """The names that an expression reads."""
    tree = _syntax(text)
    called = {node.func for node in ast.walk(tree) if isinstance(node, ast.Call)}
    return list(dict.fromkeys(n.id for n in ast.walk(tree) if isinstance(n, ast.Name) and n not in called))


def parse(text: str, scope: Mapping[str, Variable], *, condition: bool = False) -> Expression:
    """With `condition`, the expression must be true or false, not an amount."""
    if any(scope[name].calendar for name in names_in(text) if name in scope) and _BARE_DATE.search(text):
        raise ExpressionError('put quotes around a date, as in `opened >= "2024-01-31"`')
    root = _Translator(scope, -len(text)).number(_syntax(text), 0)
    if _height(root) > MOST_DEPTH:
        raise ExpressionError(_TOO_DEEP)
    if condition and isinstance(root, Operation) and root.name not in (*COMPARISONS, "and", "or", "not"):
        raise ExpressionError(f"expected a condition such as `a <= b`; `{text}` is an amount")
    if not (expression := Expression(text, root)).inputs:
        raise ExpressionError(f"expected an expression that reads a column; `{text}` is a constant")
    return expression


def _height(root: Node) -> int:
    height = 0
    layer = [root]
    while layer := [operand for node in layer if isinstance(node, Operation) for operand in node.operands]:
        height += 1
    return height


def _syntax(text: str) -> ast.expr:
    if len(text) > MOST_CHARACTERS:
        raise ExpressionError(f"an expression may hold at most {MOST_CHARACTERS:,} characters")
    quoted: dict[str, str] = {}
    prefix = "_" + max(re.findall("_+", text), key=len, default="")  # no name in the text starts this way

    def stand_in(match: re.Match[str]) -> str:
        if match[0] == "#":  # Python would drop the rest of the constraint as a comment
            raise ExpressionError("an expression cannot hold a comment; put backticks around a column name with `#`")
        if match[1]:
            return match[1]
        quoted[name := f"{prefix}{len(quoted)}"] = match[2]
        return f" {name} "

    plain = re.sub(r"[\r\n]", " ", _STRING_OR_QUOTED_NAME_OR_HASH.sub(stand_in, text)).strip()
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(plain, mode="eval").body
    except (SyntaxError, ValueError) as error:
        raise ExpressionError(
            f"cannot read `{text}`: {getattr(error, 'msg', error)}. Compare with `==`, quote category names, "
            "and put backticks around a column name that has spaces or dots or is a Python keyword."
        ) from None
    except (RecursionError, MemoryError):
        raise ExpressionError(_TOO_DEEP) from None
    for node in ast.walk(tree):
        if isinstance(node, ast.Name):
            node.id = quoted.get(node.id, node.id)
    return tree


def _combine(name: str, operands: list[Node]) -> Node:
    """A balanced tree, so that a long list of operands stays shallow."""
    if len(operands) == 1:
        return operands[0]
    middle = len(operands) // 2
    return Operation(name, (_combine(name, operands[:middle]), _combine(name, operands[middle:])))


def _terms(node: ast.expr) -> list[tuple[str, ast.expr]]:
    """Those of a sum, each with its sign. Python nests them one inside the other."""
    terms = []
    while isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add | ast.Sub):
        terms.append((_ARITHMETIC[type(node.op)], node.right))
        node = node.left
    return [("+", node), *reversed(terms)]


def _sum(terms: list[tuple[str, Node]]) -> Node:
    """A short one rounds as it is written, from left to right. A long one is balanced."""
    if len(terms) <= SHORT_SUM:
        return reduce(lambda total, term: Operation(term[0], (total, term[1])), terms[1:], terms[0][1])
    added, taken = ([term for sign, term in terms if sign == wanted] for wanted in "+-")
    return Operation("-", (_combine("+", added), _combine("+", taken))) if taken else _combine("+", added)


@dataclass
class _Translator:
    scope: Mapping[str, Variable]
    operands: int

    def number(self, node: ast.expr, depth: int) -> Node:
        if depth > MOST_DEPTH:
            raise ExpressionError(_TOO_DEEP)
        self.operands += 1
        depth += 1
        if self.operands > MOST_OPERANDS:
            raise ExpressionError(
                f"an expression may gain at most {MOST_OPERANDS:,} operands when its chains and `in` are written out"
            )
        match node:
            case ast.Constant(value=int() | float() as value) if abs(value) < 1e300:
                return Constant(float(value))
            case ast.Name(id=name):
                return self._amount(name)
            case ast.UnaryOp(op=ast.USub(), operand=operand):
                return Operation("-", (Constant(0.0), self.number(operand, depth)))
            case ast.UnaryOp(op=ast.UAdd(), operand=operand):
                return self.number(operand, depth)
            case ast.UnaryOp(op=ast.Not(), operand=operand):
                return Operation("not", (self.number(operand, depth),))
            case ast.BinOp(op=ast.Add() | ast.Sub()):
                return _sum([(sign, self.number(term, depth)) for sign, term in _terms(node)])
            case ast.BinOp(left=left, op=op, right=right) if type(op) in _ARITHMETIC:
                return Operation(_ARITHMETIC[type(op)], (self.number(left, depth), self.number(right, depth)))
            case ast.BoolOp(op=op, values=values):
                return _combine(type(op).__name__.lower(), [self.number(value, depth) for value in values])
            case ast.Compare(left=left, ops=ops, comparators=rest):
                links = zip(pairwise([left, *rest]), ops, strict=True)
                return _combine("and", [self._compare(a, op, b, depth) for (a, b), op in links])
            case ast.Call(func=ast.Name(id="abs" | "log" as name), args=[argument], keywords=[]):
                return Operation(name, (self.number(argument, depth),))
            case ast.Call(func=ast.Name(id="min" | "max" as name), args=[_, _, *_] as arguments, keywords=[]):
                return _combine(name, [self.number(argument, depth) for argument in arguments])
            case ast.Constant(value=int() | float()):
                raise ExpressionError("expected numbers below 1e300")
            case ast.Call(func=ast.Name(id=name)):
                raise ExpressionError(f"expected {_FUNCTIONS}; found another call of `{name}`")
            case ast.Attribute():
                raise ExpressionError("put backticks around a column name that has dots")
            case ast.Constant(value=str(word)):
                raise ExpressionError(f"the word {word!r} can only be compared with a feature whose levels are words")
        raise ExpressionError(
            f"expected only + - * / % **, comparisons, `in`, `and`, `or`, `not`, {_FUNCTIONS}; "
            f"found Python's {type(getattr(node, 'op', node)).__name__}"
        )

    def _variable(self, name: str) -> Variable:
        if name not in self.scope:
            raise ExpressionError(f"unknown name `{name}`. {suggestion(name, self.scope)}")
        return self.scope[name]

    def _amount(self, name: str) -> Node:
        variable = self._variable(name)
        if variable.worded:
            raise ExpressionError(f"`{name}` holds words: compare it with a quoted level, or use `in`")
        return Column(variable.index, tuple(map(float, variable.levels)) or None)

    def _worded(self, node: ast.expr) -> Variable | None:
        variable = self._variable(node.id) if isinstance(node, ast.Name) else None
        return variable if variable and variable.worded else None

    def _compare(self, left: ast.expr, op: ast.cmpop, right: ast.expr, depth: int) -> Node:
        if isinstance(op, ast.NotEq | ast.NotIn):
            affirmed = ast.Eq() if isinstance(op, ast.NotEq) else ast.In()
            return Operation("not", (self._compare(left, affirmed, right, depth),))
        if isinstance(op, ast.In):
            if not isinstance(right, ast.List | ast.Tuple | ast.Set) or not right.elts:
                raise ExpressionError("expected a list after `in`, as in `term in [36, 60]`")
            return _combine("or", [self._compare(left, ast.Eq(), item, depth) for item in right.elts])
        if isinstance(op, ast.Is | ast.IsNot):
            raise ExpressionError("compare with `==` or `!=`, not `is`")
        if worded := self._worded(left) or self._worded(right):
            if not isinstance(op, ast.Eq) and not worded.ordered:
                raise ExpressionError("a category has no order: use `==` or `in`, or make it an ordinal")
            a = self._rank(left, worded)
            b = self._rank(right, worded)
            if not isinstance(op, ast.Eq) and isinstance(b, Column) and UNKNOWN in (b.table or ()):
                raise ExpressionError("two ordinals can be put in order only if they have the same levels")
        else:
            a = self._side(left, right, depth)
            b = self._side(right, left, depth)
        name = "==" if isinstance(op, ast.Eq) else "<" if isinstance(op, ast.Lt | ast.Gt) else "<="
        return Operation(name, (b, a) if isinstance(op, ast.Gt | ast.GtE) else (a, b))

    def _side(self, node: ast.expr, other: ast.expr, depth: int) -> Node:
        """One side of a comparison. Quoted text is a date if the `other` side reads dates."""
        if not (isinstance(node, ast.Constant) and isinstance(node.value, str)):
            return self.number(node, depth)
        read = (self.scope.get(each.id) for each in ast.walk(other) if isinstance(each, ast.Name))
        if not (calendar := next((each.calendar for each in read if each and each.calendar), None)):
            return self.number(node, depth)
        try:
            return Constant(calendar.day(node.value))
        except ValueError:
            raise ExpressionError(f'expected a date such as "2024-01-31"; found {node.value!r}') from None

    def _rank(self, node: ast.expr, among: Variable) -> Node:
        """A level, or another feature's levels, as positions among this feature's."""
        if other := self._worded(node):
            return Column(other.index, tuple(positions(list(other.levels), among.levels).tolist()))
        if not isinstance(node, ast.Constant) or node.value is None:
            raise ExpressionError("a feature that holds words can only be compared with a quoted level, or another")
        if (rank := position(node.value, among.levels)) == UNKNOWN:
            raise ExpressionError(f"unknown level {node.value!r}. {suggestion(node.value, among.levels)}")
        return Constant(float(rank))
