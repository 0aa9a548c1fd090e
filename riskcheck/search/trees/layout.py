"""The flat arrays that the compiled search works on.

A *test* is a distinct split. An *option* is a cell of one feature that a row can legally move to, at a *price*, as in
`search/compiled.py`. A *box* is a set of options for each feature, with the trees cut down to what those can
reach. The search keeps a stack of boxes, whose contents are stacked in the other arrays; box 0 is the whole model.
A box's *cheapest point* takes each feature's cheapest option. A test's *near* side is the one that this point takes,
and the other is its *far* side. The *room* is what a point may cost beyond the cheapest one and stay below the limit.
A field is *untouched* while its cheapest option is its own value. The *spare* fields are how many more may be changed.

In `links`, a node is three entries: its test, then its left and right child. A negative child is `~leaf`.
"""

from typing import Any, NamedTuple

import numpy as np

from riskcheck.models.structure import Ensemble
from riskcheck.search.compiled import inlined, kernel, merged

GAP = 2**30  # the cell of a missing value, which sorts last

# For memory only: a search that runs out of it stops, and proves nothing more.
MOST_DEPTH = 4096
_SPARE = 2**19  # entries in each stack, beyond eight times the whole model


def record(**fields: str) -> np.dtype:
    return np.dtype(list(fields.items()), align=True)


# The indices that are used most are unsigned, so that numba need not check whether they count from the end.
TEST = record(
    extra="f8",  # what it costs to take the far side from the box's cheapest point; inf if nothing does
    credit="f8",  # what the bound allows for doing so
    gain="f8",  # what its rise surely gains by doing so
    chance="f8",  # how often the bound has lately done so
    stake="f8",  # how much the bound allows on its two sides together
    feature="i4",
    near="i4",  # the side that the cheapest point takes: 0 is left
    cut="i4",
    subset="i4",
    split="i4",  # the first option that is not below `cut`
    gap_side="i1",
    seen="i1",  # in the box's trees
    ordered="i1",  # it is a cut, and the gap is not among its feature's options
    untouched="i1",  # its feature is, so the far side uses up a spare field
)
OPTION = record(
    price="f8",
    gain="f8",  # what the bound allows for it
    value="f8",  # this, `bin` and `side` are for the search of tables alone; see `pairs`
    cell="i4",
    bin="u2",
    side="i1",
    dropped="?",
)
# A feature that is still open in a box, with its runs of options and tests.
CHOICE = record(
    value="f8",  # of the option that the bound `picked`
    feature="i4",
    options="u4",
    options_end="u4",
    tests="u4",
    tests_end="u4",
    cheapest="u4",
    picked="u4",
    affordable="u4",  # its pick when the picks last fitted the room
    flat="?",  # every option but the cheapest has the same price, as in a category
    counts="?",  # toward `max_fields`, as all but derived features do
    untouched="?",  # and it counts
)
BOX = record(
    settled="f8",  # the price of the features that are no longer open
    price="f8",  # of the cheapest point
    multiplier="f8",  # λ of its last picks; see `knapsack`
    field_multiplier="f8",  # and μ
    settled_spare="i4",  # fields, after the features that are no longer open
    spare="i4",  # and after the cheapest point
    choices="i4",
    choices_end="i4",
    trees="i4",
    trees_end="i4",
    links_end="i4",
    options_end="i4",
    tests_end="i4",
    rises="i4",
    rises_end="i4",
    feature="i4",  # to branch on; -1 keeps the box whole
    test="i4",  # that parts the two sides; or -1, and then `cell` is the left side
    cell="i4",
    side="i4",  # the side under way
    untried="i4",  # sides
)
# A way through one tree: it leaves its parent at `test` and then follows the cheapest point down to `leaf`.
ROUTE = record(
    price="f8",
    features="u8",  # a hashed set of those that it moves
    fields="i4",  # it changes at least this many untouched ones
    node="i4",
    slot="u4",  # where in `links` its pruned copy hangs
    parent="i4",
    test="u4",
    leaf="u4",
    twig="u4",  # the branch that ends in that leaf
)
# One side of a split that is left in a box. Route n starts with branch 2n, and its parent goes on by branch 2n + 1.
BRANCH = record(level="f8", capacity="f8", above="i4")  # see `credits`; `above` is the branch that leads to it
LEAF = record(gain="f8", twig="u4")
RISE = record(value="f8", test="u4", column="u4")  # what one sum gains where a test goes right; see `rises`
SPAN = record(start="i4", end="i4")
# Where the local search stands in one feature.
STANCE = record(
    gain="f8",
    start="i4",  # a cell; -1 for the cheapest
    choice="i4",
    at="i4",
    proposed="i4",
    front="i4",
    front_end="i4",
    rests="i4",
    surveyed="i4",
)
# The search for one row, in prices.
TASK = record(
    floor="f8",  # proved: no flip is cheaper
    best="f8",  # the cheapest sure flip; at first, the ceiling
    unsettled="f8",  # the cheapest doubtful point that there was no room to keep
    budget="f8",
    limit="f8",  # the next to try
    stride="f8",  # the logarithm of the factor between limits
    nearness="f8",  # the share of the deficit that the bound allowed the whole of the last limit
    last_work="f8",  # for the last limit
    next_work="f8",  # foreseen for the next
    power="f8",  # a price is a cost to this power
    max_fields="i8",
    work="i8",
    work_to_budget="i8",
    additive="?",  # prices add up; under L∞ the largest counts
    budget_only="?",
)


class Workspace(NamedTuple):
    """One thread's memory. Pages that the search never reaches are never touched."""

    values: np.ndarray  # (leaves, sums)
    spans: np.ndarray  # (leaves,): the run of sums that each one's tree adds to; with several classes, often one
    tree_spans: np.ndarray  # (trees,): the same, for the trees of box 0
    read: np.ndarray  # (sums,): 1 for each that the way in hand reads, else 0
    members: np.ndarray
    links: np.ndarray
    tests: np.ndarray
    live: np.ndarray  # each box's tests: by feature, cuts ascending, then subsets
    rises: np.ndarray  # each box's
    slots: np.ndarray  # (tests, sums): where in `rises` each was last put
    options: np.ndarray  # each box's options: by feature, cells ascending
    choices: np.ndarray
    boxes: np.ndarray
    routes: np.ndarray
    starts: np.ndarray  # each tree's first route
    weighty: np.ndarray  # the trees that bear on the condition in hand, and then -1
    branches: np.ndarray
    leaves: np.ndarray  # of each tree's routes, best first
    folded: np.ndarray  # (boxes, sums): the base, and what the trees that were folded away add to every point
    point: np.ndarray  # the cells of the point in hand
    sums: np.ndarray  # at that point
    scores: np.ndarray  # one for each condition
    ranges: np.ndarray  # (boxes, 2, sums): the least and greatest score of each member of a blend, in any flip
    slopes: np.ndarray  # the weights of the linear condition that follows from those
    tally: np.ndarray  # one for each cell
    stances: np.ndarray
    changes: np.ndarray  # (options, sums): what each option does to the sums by itself, as differences
    front: np.ndarray  # the options that the local search considers
    task: np.ndarray  # the one in hand


@inlined
def open_choices(work: Workspace, depth: int) -> np.ndarray:
    box = work.boxes[depth]
    return work.choices[box.choices : box.choices_end]


@kernel
def turn_to_next_side(boxes: np.ndarray, depth: int) -> int:
    """Backs up to the deepest box with an untried side, and puts that under way. Returns its depth; -1 if none has."""
    for above in range(depth, -1, -1):
        box = boxes[above]
        if box.untried:
            box.untried -= 1
            box.side = 1 - box.side
            return above
    return -1


@merged
def is_full(work: Workspace, depth: int) -> bool:
    """Whether one more box, with its options and choices, might not fit. None is larger than box 0."""
    box = work.boxes[depth]
    whole = work.boxes[0]
    return (
        depth + 1 >= len(work.boxes)
        or box.options_end + whole.options_end >= len(work.options)
        or box.choices_end + whole.choices_end >= len(work.choices)
    )


@inlined
def bears_on(span: Any, weights: np.ndarray) -> bool:
    found = False
    for column in range(span.start, span.end):
        found |= weights[column] != 0
    return found


class Layout:
    """An ensemble, laid out as box 0."""

    def __init__(self, ensemble: Ensemble) -> None:
        inner = np.flatnonzero(ensemble.feature >= 0)
        leaves = np.flatnonzero(ensemble.feature < 0)
        self.tests, test_of_node = _distinct_tests(ensemble, inner)
        address = np.empty(len(ensemble.feature), np.int32)
        address[inner] = len(ensemble.roots) + 3 * np.arange(len(inner))
        address[leaves] = ~np.arange(len(leaves))
        nodes = np.column_stack([test_of_node, address[ensemble.left[inner]], address[ensemble.right[inner]]])
        self.links = np.concatenate([address[ensemble.roots], nodes.ravel()])
        self.ensemble = ensemble
        self.values = np.ascontiguousarray(ensemble.values[leaves], float)
        self.tree_spans, self.tree_of_node = _spans(ensemble)
        self.spans = self.tree_spans[self.tree_of_node[leaves]]

    def workspace(self) -> Workspace:
        features = len(self.ensemble.edges)
        sums = self.values.shape[1]
        cells = sum(len(edges) + 2 for edges in self.ensemble.edges)
        most_rises = min(len(self.tests) * sums, int((self.spans["end"] - self.spans["start"]).sum()))

        def stack(size: int, dtype: np.dtype | str) -> np.ndarray:
            return np.zeros(8 * size + _SPARE, dtype)

        work = Workspace(
            values=self.values,
            spans=self.spans,
            tree_spans=self.tree_spans,
            read=np.ones(sums),
            members=np.array(self.ensemble.members, bool),
            links=stack(4 * len(self.links) + _SPARE, "i4"),
            tests=self.tests.copy(),
            live=stack(4 * len(self.tests), "u4"),
            rises=stack(4 * most_rises, RISE),
            slots=np.zeros((len(self.tests), sums), "i4"),
            options=stack(cells, OPTION),
            choices=stack(features, CHOICE),
            boxes=np.zeros(MOST_DEPTH, BOX),
            routes=np.zeros(len(self.values) + 1, ROUTE),
            starts=np.zeros(len(self.ensemble.roots) + 1, "i4"),
            weighty=np.zeros(len(self.ensemble.roots) + 1, "i4"),
            branches=np.zeros(2 * len(self.values), BRANCH),
            leaves=np.zeros(len(self.values), LEAF),
            folded=np.zeros((MOST_DEPTH, sums)),
            point=np.zeros(features, "i4"),
            sums=np.zeros(sums),
            scores=np.zeros(2 * sums),
            ranges=np.zeros((MOST_DEPTH, 2, sums)),
            slopes=np.zeros(sums),
            tally=np.zeros(cells),
            stances=np.zeros(features, STANCE),
            changes=np.zeros((cells + 1, sums)),
            front=np.zeros(cells, "i4"),
            task=np.zeros(1, TASK),
        )
        work.links[: len(self.links)] = self.links
        work.folded[0] = self.ensemble.base
        work.ranges[0] = [[-np.inf], [np.inf]]
        work.live[: len(self.tests)] = np.arange(len(self.tests))
        starts = np.searchsorted(self.tests["feature"], np.arange(features + 1))
        choices = work.choices[:features]
        box = work.boxes[0]
        choices["feature"] = np.arange(features)
        choices["tests"] = starts[:-1]
        choices["tests_end"] = starts[1:]
        box["choices_end"] = features
        box["options_end"] = cells
        box["tests_end"] = len(self.tests)
        box["trees_end"] = len(self.ensemble.roots)
        box["links_end"] = len(self.links)
        box["rises"] = box["rises_end"] = most_rises  # it has none, but no box is larger than box 0
        box["feature"] = -1
        return work


def _spans(ensemble: Ensemble) -> tuple[np.ndarray, np.ndarray]:
    """Each tree's span, and each node's tree."""
    tree_of_node = np.zeros(len(ensemble.feature), np.int64)
    adds = np.zeros((len(ensemble.roots), len(ensemble.base)), bool)
    nodes, trees = ensemble.roots, np.arange(len(ensemble.roots))
    while len(nodes):
        tree_of_node[nodes] = trees
        inner = ensemble.feature[nodes] >= 0
        which, sums = np.nonzero(ensemble.values[nodes[~inner]])
        adds[trees[~inner][which], sums] = True
        nodes, trees = np.append(ensemble.left[nodes[inner]], ensemble.right[nodes[inner]]), np.tile(trees[inner], 2)
    spans = np.zeros(len(adds), SPAN)
    spans["start"] = adds.argmax(axis=1)
    spans["end"] = adds.shape[1] - adds[:, ::-1].argmax(axis=1)
    return spans, tree_of_node


def _distinct_tests(ensemble: Ensemble, inner: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    feature = ensemble.feature[inner].astype(np.int64)
    subset = ensemble.subset[inner].astype(np.int64)
    first_alike: dict[bytes, int] = {}
    for node in np.flatnonzero(subset >= 0):
        members = ensemble.members[subset[node] :][: len(ensemble.edges[feature[node]]) + 1]
        subset[node] = first_alike.setdefault(members.tobytes(), subset[node])
    cut = np.where(subset < 0, ensemble.cut[inner], 0)
    gap_side = ~ensemble.missing_left[inner]
    order = feature << 34 | np.where(subset < 0, cut, subset + 2**32) << 1 | gap_side
    _, first, test_of_node = np.unique(order, return_index=True, return_inverse=True)
    tests = np.zeros(len(first), TEST)
    for name, column in {"feature": feature, "cut": cut, "subset": subset, "gap_side": gap_side}.items():
        tests[name] = column[first]
    return tests, test_of_node.astype(np.int32)
