"""CatBoost's trees as ordinary ones, in which each split reads one column.

A split on a combination becomes a subtree. A test that the way from the root has settled is left out, and so is one
whose two sides are the same. All trees are walked at once, and each distinct question is answered only once.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from riskcheck.models.base import Opaque
from riskcheck.models.preprocessing.trees import CODES, last_float32_at_most
from riskcheck.models.readers.catboost.splits import EVERY_CELL, Splits, Test

MOST_NODES = 2_000_000
LEVELS_A_NODE = 16  # a test on a category lists levels, and this many take the memory of one node
LEAF, GO_LEFT, GO_RIGHT = -1, -2, -3  # in the place of a question's number


class Forest(NamedTuple):
    """Each tree's nodes follow one another, a level at a time."""

    sizes: np.ndarray
    question: np.ndarray  # of each node: the number of a split in CatBoost's own trees, and of a test in the expanded
    leaves: np.ndarray  # (leaves, sums)

    @property
    def roots(self) -> np.ndarray:
        return np.cumsum(self.sizes) - self.sizes

    @property
    def left(self) -> np.ndarray:
        """Counted from the root, the children of a tree's fork k are its nodes 2k + 1 and 2k + 2."""
        is_fork = self.question != LEAF
        before = np.cumsum(is_fork) - is_fork
        return np.where(is_fork, 2 * (before - np.repeat(before[self.roots], self.sizes)) + 1, -1)


def expanded(export: dict[str, Any], splits: Splits, sums: int) -> dict[str, Any]:
    """The arrays of `Trees` that describe the nodes."""
    trees = [_symmetric(tree, sums) for tree in export.get("oblivious_trees") or ()]
    trees += map(_nested, export.get("trees") or ())
    questions, leaves = zip(*trees, strict=True)
    own = Forest(np.array(list(map(len, questions))), np.concatenate(questions), np.concatenate(leaves))
    walk = _Walk(splits)
    forest = _merged(own, list(walk.rounds(own)))
    return _described(forest, list(walk.tests), splits)


def _symmetric(tree: dict[str, Any], sums: int) -> tuple[np.ndarray, np.ndarray]:
    """The answer to a tree's nth split is bit n of the leaf's number."""
    asked = [level["split_index"] for level in tree["splits"] or ()]
    leaves = np.array(tree["leaf_values"], float).reshape(*[2] * len(asked), sums).T.reshape(sums, -1).T
    return np.array([*asked, LEAF]).repeat(1 << np.arange(len(asked) + 1)), leaves


def _nested(root: dict[str, Any]) -> tuple[np.ndarray, np.ndarray]:
    nodes = [root]
    for node in nodes:  # which grows, a level at a time
        if "value" not in node:
            nodes += node["left"], node["right"]
    leaves = np.array([node["value"] for node in nodes if "value" in node], float)
    questions = [LEAF if "value" in node else node["split"]["split_index"] for node in nodes]
    return np.array(questions), leaves.reshape(len(leaves), -1)


class _Round(NamedTuple):
    """One step of each way down the trees. The ways that go on are the next round's, in order: two after a test."""

    node: np.ndarray  # of CatBoost's own trees
    step: np.ndarray  # a test's number, LEAF, GO_LEFT or GO_RIGHT

    @property
    def ways_on(self) -> np.ndarray:
        return 1 + (self.step >= 0) - (self.step == LEAF)


class _Walk:
    def __init__(self, splits: Splits) -> None:
        self.splits = splits
        self.tests: dict[Test, int] = {}
        self.sets = [EVERY_CELL]  # of cells
        self.numbers = {EVERY_CELL: 0}  # of those sets

    def rounds(self, own: Forest) -> Iterator[_Round]:
        trees = np.repeat(np.arange(len(own.sizes)), own.sizes)
        lefts = own.left + own.roots[trees]
        slots = self._slots(own, trees)
        node = own.roots
        reach = np.zeros((len(node), slots.max() + 1), np.int32)  # the set of cells that lead here, in each slot
        size = 0
        while len(node):
            forks = np.flatnonzero(own.question[node] != LEAF)
            questions = np.column_stack([own.question[node[forks]], reach[forks[:, None], slots[node[forks]]]])
            kinds, firsts = _numbered(questions)
            answers = np.zeros((len(node), 5), int)
            answers[:, 0] = LEAF
            distinct = [self._answer(*question) for question in questions[firsts].tolist()]
            answers[forks] = np.array(distinct, int).reshape(-1, 5)[kinds]
            step, cost, axis, *halves = answers.T
            if (size := size + cost.sum()) > MOST_NODES:
                remedy = "a lower `max_ctr_complexity` or `depth` makes them smaller"
                raise Opaque(f"with one column to a split, its trees take more than {MOST_NODES:,} nodes ({remedy})")
            yield (taken := _Round(node, step))
            ways = taken.ways_on
            tested = np.flatnonzero(step >= 0)
            first = (np.cumsum(ways) - ways)[tested]
            slot = slots[node[tested], axis[tested]]
            reach = reach.repeat(ways, axis=0)
            reach[first, slot], reach[first + 1, slot] = (half[tested] for half in halves)
            node = np.where(step >= 0, node, lefts[node] + (step == GO_RIGHT)).repeat(ways)

    def _slots(self, own: Forest, trees: np.ndarray) -> np.ndarray:
        """For each node and each axis of its split, the place of that column among those that the tree reads."""
        read = [split.columns for split in self.splits.all] or [[0]]
        width = max(map(len, read))
        padded = np.array([(each * width)[:width] for each in read])
        columns = pd.factorize(padded.ravel())[0].reshape(padded.shape)[np.maximum(own.question, 0)]
        used = np.zeros((len(own.sizes), columns.max() + 1), bool)
        used[trees[:, None], columns] = True
        return used.cumsum(axis=1, dtype=np.int32)[trees[:, None], columns] - 1

    def _answer(self, index: int, *sets: int) -> tuple[int, ...]:
        """The step at a split and, for a test, its size in nodes, its axis, and the sets of cells on its two sides."""
        split = self.splits.all[index]
        reach = tuple([self.sets[each] for each in sets[: len(split.axes)]])
        if not isinstance(test := split.step(reach), Test):
            return GO_RIGHT if test else GO_LEFT, 0, 0, 0, 0
        cost = 2 + len(self.splits.hashes.get(test.column, ())) // LEVELS_A_NODE
        axis = split.columns.index(test.column)
        halves = self._number(reach[axis] & test.left), self._number(reach[axis] & ~test.left)
        return self.tests.setdefault(test, len(self.tests)), cost, axis, *halves

    def _number(self, cells: int) -> int:
        if cells not in self.numbers:
            self.numbers[cells] = len(self.sets)
            self.sets.append(cells)
        return self.numbers[cells]


def _numbered(table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A number for each row, the same for equal rows, and one row that has each number."""
    numbers = np.zeros(len(table), int)
    for column in table.T:
        codes, distinct = pd.factorize(column)
        numbers = pd.factorize(numbers * len(distinct) + codes)[0]
    rows = np.zeros(numbers.max(initial=-1) + 1, int)
    rows[numbers] = np.arange(len(table))
    return numbers, rows


def _merged(own: Forest, rounds: list[_Round]) -> Forest:
    """From the leaves up, equal subtrees get one number, so that a test with that on both sides can be left out."""
    numbers, distinct = _numbered(own.leaves)
    at_leaves = np.zeros(len(own.question), int)
    at_leaves[own.question == LEAF] = numbers
    forks: dict[tuple[int, int, int], int] = {}  # by their test and their two subtrees
    below = np.empty(0, int)
    for taken in reversed(rounds):
        ways = taken.ways_on
        ends = np.cumsum(ways)
        left, right = (np.append(below, 0)[at] for at in (ends - ways, ends - 1))
        below = np.where(ways > 0, left, at_leaves[taken.node])
        kept = np.flatnonzero((ways == 2) & (left != right))
        keys = zip(taken.step[kept].tolist(), left[kept].tolist(), right[kept].tolist(), strict=True)
        below[kept] = [forks.setdefault(key, len(distinct) + len(forks)) for key in keys]
    subtrees = np.vstack([np.full((len(distinct), 3), LEAF), np.array(list(forks), int).reshape(-1, 3)])
    sizes, nodes = _laid_out(below, subtrees[:, 1:])
    return Forest(sizes, subtrees[nodes, 0], own.leaves[distinct[nodes[nodes < len(distinct)]]])


def _laid_out(roots: np.ndarray, children: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each tree's size, and the subtree at each of its nodes, a level at a time."""
    levels = []
    nodes, trees = roots, np.arange(len(roots))
    while len(nodes):
        levels.append((nodes, trees))
        forks = children[nodes, 0] != LEAF
        nodes, trees = children[nodes[forks]].ravel(), trees[forks].repeat(2)
    nodes, trees = np.hstack(levels)
    return np.bincount(trees), nodes[np.argsort(trees, kind="stable")]


def _described(forest: Forest, tests: list[Test], splits: Splits) -> dict[str, np.ndarray]:
    left = forest.left
    column = np.array([*(test.column for test in tests), 0])[forest.question]  # the last entry is a leaf's
    borders = np.array([*(_border(test, splits) for test in tests), 0.0])
    values = np.zeros((len(left), forest.leaves.shape[1]))
    values[left < 0] = forest.leaves
    codes = [_codes(test, splits) for test in tests]
    counts = np.array([*map(len, codes), 0])[forest.question]
    named = np.flatnonzero(counts)
    listed = np.concatenate([np.empty(0, int), *(codes[test] for test in forest.question[named].tolist())])
    return {
        "sizes": forest.sizes,
        "column": column,
        "left": left,
        "right": np.where(left < 0, -1, left + 1),
        "threshold": last_float32_at_most(borders)[forest.question],
        "missing_left": ~np.isin(column, splits.gaps_right),
        "values": values,
        "listed": named.repeat(counts[named]) * CODES + listed,
    }


def _border(test: Test, splits: Splits) -> float:
    """A number goes right if, as a float32, it is above this. A category has none."""
    return splits.borders[test.column][test.left.bit_length() - 1] if test.column in splits.borders else np.nan


def _codes(test: Test, splits: Splits) -> np.ndarray:
    """The levels that go left. A number has none."""
    return np.array([code for code in range(len(splits.hashes.get(test.column, ()))) if test.left >> code & 1], int)
