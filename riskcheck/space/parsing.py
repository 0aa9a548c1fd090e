"""Reading a rule or a formula: a small subset of Python, parsed and never run."""

import ast
import re
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from riskcheck.errors import suggestion
from riskcheck.names import UNKNOWN, position, positions
from riskcheck.space.expressions import Column, Constant, Expression, Node, Operation

MOST_CHARACTERS = 10_000
MOST_DEPTH = 200

_ARITHMETIC = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.Pow: "**"}

_STRING_OR_QUOTED_NAME = re.compile(r"""("(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')|`([^`]+)`""")


class ExpressionError(ValueError):
    """The text is not an expression over the names at hand."""


@dataclass(frozen=True)
class Variable:
    """What a name stands for: a column of the encoded rows and, if it holds levels, what they are."""

    index: int
    levels: tuple[Any, ...] = ()
    ordered: bool = False


def names_in(text: str) -> list[str]:
    """The names that an expression reads."""
    tree = _syntax(text)
    called = {node.func for node in ast.walk(tree) if isinstance(node, ast.Call)}
    return list(dict.fromkeys(n.id for n in ast.walk(tree) if isinstance(n, ast.Name) and n not in called))


def parse(text: str, scope: Mapping[str, Variable], *, condition: bool = False) -> Expression:
    """With `condition`, the expression must be true or false, not an amount."""
    root = _Translator(scope).number(_syntax(text), 0)
    if condition and isinstance(root, Operation) and root.name not in ("<", "<=", "==", "and", "or", "not"):
        raise ExpressionError(f"expected a condition such as `a <= b`; `{text}` is an amount")
    return Expression(text, root)


def _syntax(text: str) -> ast.expr:
    if len(text) > MOST_CHARACTERS:
        raise ExpressionError(f"an expression may hold at most {MOST_CHARACTERS:,} characters")
    quoted: dict[str, str] = {}

    def stand_in(match: re.Match[str]) -> str:
        if match[1]:
            return match[1]
        quoted[name := f"_quoted_{len(quoted)}_"] = match[2]
        return f" {name} "

    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(_STRING_OR_QUOTED_NAME.sub(stand_in, text).replace("\n", " ").strip(), mode="eval").body
    except (SyntaxError, ValueError) as error:
        raise ExpressionError(
            f"cannot read `{text}`: {getattr(error, 'msg', error)}. Compare with `==`, quote category names, "
            "and put backticks around a column name that has spaces or dots."
        ) from None
    except (RecursionError, MemoryError):
        raise ExpressionError(f"an expression may be nested at most {MOST_DEPTH} deep") from None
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


@dataclass(frozen=True)
class _Translator:
    scope: Mapping[str, Variable]

    def number(self, node: ast.expr, depth: int) -> Node:
        if depth > MOST_DEPTH:
            raise ExpressionError(f"an expression may be nested at most {MOST_DEPTH} deep")
        depth += 1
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
            case ast.Attribute():
                raise ExpressionError("put backticks around a column name that has dots")
            case ast.Constant(value=str(word)):
                raise ExpressionError(f"the word {word!r} can only be compared with a category or an ordinal")
        raise ExpressionError(
            "expected only + - * / **, comparisons, `in`, `and`, `or`, `not`, min(a, b), max(a, b), abs(a) and log(a); "
            f"found {type(getattr(node, 'op', node)).__name__} at character {node.col_offset + 1}"
        )

    def _variable(self, name: str) -> Variable:
        if name not in self.scope:
            raise ExpressionError(f"unknown name `{name}`. {suggestion(name, self.scope)}")
        return self.scope[name]

    def _amount(self, name: str) -> Node:
        variable = self._variable(name)
        if any(isinstance(level, str) for level in variable.levels):
            raise ExpressionError(f"`{name}` holds words: compare it with a quoted level, or use `in`")
        return Column(variable.index, tuple(map(float, variable.levels)) or None)

    def _worded(self, node: ast.expr) -> Variable | None:
        variable = self._variable(node.id) if isinstance(node, ast.Name) else None
        return variable if variable and any(isinstance(level, str) for level in variable.levels) else None

    def _compare(self, left: ast.expr, op: ast.cmpop, right: ast.expr, depth: int) -> Node:
        if isinstance(op, ast.NotEq | ast.NotIn):
            affirmed = ast.Eq() if isinstance(op, ast.NotEq) else ast.In()
            return Operation("not", (self._compare(left, affirmed, right, depth),))
        if isinstance(op, ast.In):
            if not isinstance(right, ast.List | ast.Tuple | ast.Set) or not right.elts:
                raise ExpressionError("expected a list after `in`, as in `term in [36, 60]`")
            if len(right.elts) > 1 and any(isinstance(inner, ast.Compare) for inner in ast.walk(left)):
                raise ExpressionError("expected a name or an amount before `in`, not a comparison")
            return _combine("or", [self._compare(left, ast.Eq(), item, depth) for item in right.elts])
        if isinstance(op, ast.Is | ast.IsNot):
            raise ExpressionError("compare with `==` or `!=`, not `is`")
        if worded := self._worded(left) or self._worded(right):
            if not isinstance(op, ast.Eq) and not worded.ordered:
                raise ExpressionError("a category has no order: use `==` or `in`, or make it an ordinal")
            a, b = self._rank(left, worded), self._rank(right, worded)
        else:
            a, b = self.number(left, depth), self.number(right, depth)
        name = "==" if isinstance(op, ast.Eq) else "<" if isinstance(op, ast.Lt | ast.Gt) else "<="
        return Operation(name, (b, a) if isinstance(op, ast.Gt | ast.GtE) else (a, b))

    def _rank(self, node: ast.expr, among: Variable) -> Node:
        """A level, or another feature's levels, as positions among this feature's."""
        if other := self._worded(node):
            return Column(other.index, tuple(positions(list(other.levels), among.levels).tolist()))
        if not isinstance(node, ast.Constant) or node.value is None:
            raise ExpressionError("a feature that holds words can only be compared with a quoted level, or another")
        if (rank := position(node.value, among.levels)) == UNKNOWN:
            raise ExpressionError(f"unknown level {node.value!r}. {suggestion(node.value, among.levels)}")
        return Constant(float(rank))
