"""Constraints of one shape that share no feature, joined so that interval arithmetic treats them in one go."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from riskcheck.space.constraints.expressions import Column, Constant, Expression, Node, Operation


class Family(NamedTuple):
    """With several members, each column and constant of the expression is an array, which gives results a new axis."""

    expression: Expression
    numbers: Any  # of the constraints
    inputs: Any  # of each


def families(constraints: Sequence[Expression]) -> list[Family]:
    """Constraints that share a feature keep their order, so taking the families in turn is like taking each in turn."""
    turns: dict[int, int] = defaultdict(int)  # the next in which each feature is free
    members = defaultdict(list)
    for number, constraint in enumerate(constraints):
        turn = max((turns[index] for index in constraint.inputs), default=0)
        turns |= dict.fromkeys(constraint.inputs, turn + 1)
        members[turn, len(constraint.inputs), _shape(constraint.root, number)].append(number)
    return [_family(constraints, members[key]) for key in sorted(members, key=lambda key: key[0])]


def _shape(node: Node, number: int) -> Hashable:
    if isinstance(node, Operation):
        return node.name, *(_shape(operand, number) for operand in node.operands)
    # A table is like no other.
    return number if isinstance(node, Column) and node.table is not None else isinstance(node, Column)


def _family(constraints: Sequence[Expression], numbers: list[int]) -> Family:
    members = [constraints[number] for number in numbers]
    if len(members) == 1:
        return Family(members[0], numbers[0], members[0].inputs)
    joined = Expression("", _joined([member.root for member in members]))
    return Family(joined, numbers, np.array([member.inputs for member in members], np.intp))


def _joined(nodes: Sequence[Any]) -> Node:
    if isinstance(nodes[0], Operation):
        return Operation(nodes[0].name, tuple(map(_joined, zip(*(node.operands for node in nodes), strict=True))))
    numbers: Any = np.array([node.index if isinstance(node, Column) else node.value for node in nodes])
    return Column(numbers) if isinstance(nodes[0], Column) else Constant(numbers)
