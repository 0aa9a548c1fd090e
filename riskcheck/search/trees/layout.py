"""The flat arrays that the compiled search works on.

A *test* is a distinct split. An *option* is a cell of one feature that a row can legally move to, at a *price*: its
weighted move, squared under L2. A *box* is a set of options for each feature, with the trees cut down to what those can
reach. The search keeps a stack of boxes, whose contents are stacked in the other arrays; box 0 is the whole model.

In `links`, a node is three entries: its test, then its left and right child. A negative child is `~leaf`.
"""

from typing import NamedTuple

import numpy as np

from riskcheck.models.structure import Ensemble

GAP = 2**30  # the cell of a missing value, which sorts last
MOST_DEPTH = 4096
MOST_DOUBTS = 32


def record(**fields: str) -> np.dtype:
    return np.dtype(list(fields.items()), align=True)


TEST = record(
    extra="f8",  # what it costs to take the other side from the box's cheapest point; inf if nothing does
    credit="f8",  # the most that doing so can gain
    weight="f8",  # how much hangs on it
    feature="i4",
    near="i4",  # the side that the cheapest point takes: 0 is left
    cut="i4",
    subset="i4",
    gap_side="i4",
    split="i4",  # the first option that is not below `cut`
    ray="i4",  # tests on one ray have nested far sides; -1 if it is on none
    reach="i4",  # how far along its ray it lies
    seen="i4",
)
OPTION = record(price="f8", gain="f8", cell="i4", dropped="i4")
# A feature that is still open in a box, with its options and tests.
CHOICE = record(
    value="f8",
    feature="i4",
    options="i4",
    options_end="i4",
    tests="i4",
    tests_end="i4",
    cheapest="i4",
    picked="i4",
    rests="i4",
)
BOX = record(
    settled="f8",  # the price of the features that are no longer open
    price="f8",  # of the cheapest point
    choices="i4",
    choices_end="i4",
    trees="i4",
    trees_end="i4",
    links_end="i4",
    options_end="i4",
    tests_end="i4",
    test="i4",  # the test to branch on
    side="i4",  # the side to try next
    untried="i4",
)
# A way through one tree: it leaves its parent at `test` and then follows the cheapest point down to `leaf`.
ROUTE = record(
    price="f8",
    cap="f8",  # the value that the credits along it add up to
    features="u8",  # a hashed set of those that it moves
    node="i4",
    slot="i4",  # where in `links` its pruned copy hangs
    parent="i4",
    test="i4",
    dearest="i4",
    leaf="i4",
    exact="i4",  # a point takes it exactly when it is beyond `test` and not beyond `outer`
    outer="i4",
)
STATE = record(
    best="f8",  # the price of the cheapest sure flip
    content="f8",  # a flip at this price ends the search
    budget="f8",
    unsettled="f8",  # the least price of a doubtful point that there was no room to keep
    work="i8",
    work_to_budget="i8",
    doubts="i8",
    routes="i8",
    nodes="i8",
    additive="?",  # prices add up; under L∞ the largest counts
)


class Workspace(NamedTuple):
    """One thread's memory. Pages that the search never reaches are never touched."""

    values: np.ndarray  # (leaves, sums)
    members: np.ndarray
    links: np.ndarray
    tests: np.ndarray
    live: np.ndarray  # each box's tests: by feature, cuts ascending, then subsets
    options: np.ndarray  # each box's options: by feature, cells ascending
    choices: np.ndarray
    boxes: np.ndarray
    routes: np.ndarray
    folded: np.ndarray  # (boxes, sums): the base and the trees that have one leaf left
    sums: np.ndarray  # at the cheapest point
    scores: np.ndarray  # one for each condition
    changes: np.ndarray  # (options, sums): what each option does to the sums by itself
    point: np.ndarray  # the cheapest point's cells
    state: np.ndarray
    knobs: np.ndarray


class Layout:
    """An ensemble, laid out as box 0."""

    def __init__(self, ensemble: Ensemble) -> None:
        inner, leaves = np.flatnonzero(ensemble.feature >= 0), np.flatnonzero(ensemble.feature < 0)
        self.tests, test_of_node = _distinct_tests(ensemble, inner)
        address = np.empty(len(ensemble.feature), np.int32)
        address[inner] = len(ensemble.roots) + 3 * np.arange(len(inner))
        address[leaves] = ~np.arange(len(leaves))
        nodes = np.column_stack([test_of_node, address[ensemble.left[inner]], address[ensemble.right[inner]]])
        self.links = np.concatenate([address[ensemble.roots], nodes.ravel()])
        self.values, self.base = np.ascontiguousarray(ensemble.values[leaves], float), ensemble.base
        self.ensemble = ensemble

    def workspace(self) -> Workspace:
        features, trees = len(self.ensemble.edges), len(self.ensemble.roots)
        cells = sum(len(edges) + 2 for edges in self.ensemble.edges)
        sums = self.values.shape[1]

        def stack(size: int, dtype: np.dtype | str) -> np.ndarray:
            return np.zeros(8 * size + 2**21, dtype)

        work = Workspace(
            values=self.values,
            members=np.array(self.ensemble.members, bool),
            links=stack(2 * len(self.links), "i4"),
            tests=self.tests.copy(),
            live=stack(len(self.tests), "i4"),
            options=stack(cells, OPTION),
            choices=np.zeros(features * min(MOST_DEPTH, 2**21 // features + 8), CHOICE),
            boxes=np.zeros(MOST_DEPTH, BOX),
            routes=np.zeros(len(self.values) + 1, ROUTE),
            folded=np.zeros((MOST_DEPTH, sums)),
            sums=np.zeros(sums),
            scores=np.zeros(2 * sums + 1),
            changes=np.zeros((cells + 1, sums)),
            point=np.zeros(features, "i4"),
            state=np.zeros(1, STATE),
            knobs=KNOBS,
        )
        work.links[: len(self.links)] = self.links
        work.live[: len(self.tests)] = np.arange(len(self.tests))
        work.folded[0] = self.base
        starts = np.searchsorted(self.tests["feature"], np.arange(features + 1))
        whole = work.choices[:features]
        whole["feature"], whole["tests"], whole["tests_end"] = np.arange(features), starts[:-1], starts[1:]
        ends = {"choices": features, "trees": trees, "links": len(self.links), "options": cells, "tests": starts[-1]}
        for name, end in ends.items():
            work.boxes[f"{name}_end"][0] = end
        return work


KNOBS = np.zeros(32)


def _distinct_tests(ensemble: Ensemble, inner: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    feature, subset = ensemble.feature[inner].astype(np.int64), ensemble.subset[inner].astype(np.int64)
    first_alike: dict[bytes, int] = {}
    for node in np.flatnonzero(subset >= 0):
        members = ensemble.members[subset[node] :][: len(ensemble.edges[feature[node]]) + 1]
        subset[node] = first_alike.setdefault(members.tobytes(), subset[node])
    cut, gap_side = np.where(subset < 0, ensemble.cut[inner], 0), ~ensemble.missing_left[inner]
    order = feature << 34 | np.where(subset < 0, cut, subset + 2**32) << 1 | gap_side
    _, first, test_of_node = np.unique(order, return_index=True, return_inverse=True)
    tests = np.zeros(len(first), TEST)
    for name, column in {"feature": feature, "cut": cut, "subset": subset, "gap_side": gap_side}.items():
        tests[name] = column[first]
    return tests, test_of_node.astype(np.int32)
