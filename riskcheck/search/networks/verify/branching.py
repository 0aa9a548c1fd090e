"""The proof that no edit near a row flips it: branch and bound on the units and the moves.

A flip meets one of the goal's `Conditions`: weights @ logits − needed ≥ 0, in every line. Each line becomes one more
unit of the relaxation, whose noise is that of the logits. A node is refuted if it is empty, or if the upper bound on
one of these units, or on a mixture of them, is below 0. Otherwise it is tightened, or split in two.

Why it is sound. The two halves of a split hold every legal edit of their parent, so if every leaf is refuted, there is
no flip. If the work runs out, or nothing is left to split, no proof is claimed.

Bunel et al., "Branch and Bound for Piecewise Linear Neural Network Verification" (2020), describe this family of
methods.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from riskcheck.models.conditions import Conditions
from riskcheck.models.networks.layers import Layer, run_layers
from riskcheck.search.networks.verify.climbing import climb
from riskcheck.search.networks.verify.dual import MIXTURE
from riskcheck.search.networks.verify.neighbourhood import Neighbourhood
from riskcheck.search.networks.verify.relaxation import ConvexRelaxation, Meter
from riskcheck.search.networks.verify.splitting import blame, keep_to_steps, split_move, split_unit
from riskcheck.search.networks.verify.units import ENFORCED, HIGH, LOW, NOISE, SPREAD
from riskcheck.search.networks.verify.unrolling import Empty, Unbounded, Values, relax

# These affect only the time that a proof takes.
BOUNDING_ITERATIONS = 15
TIGHTENING_ITERATIONS = 10
ITERATIONS_AFTER_A_MOVE = 4  # a split of a move narrows every unit, so all are tightened, but briefly
MOST_TIGHTENED = 64  # units at a time, before a split of one
WORTH_TIGHTENING = 0.7  # if tightening shrank the bound to this share of itself, it is repeated in place of a split
NOISY = 0.15  # where rounding is this share of a bound, it is worked out afresh from the node's narrower limits
SPLITS_BETWEEN_UNROLLINGS = 5
BLURRED = 0.3  # a proof is lost once splits could take off less than this share of what rounding adds to a bound
POINTS_A_CHECK = 16
HOPELESS = 30  # a proof is given up once, at its pace so far, it would need this many times its allowance


def obstacle(
    layers: Sequence[Layer],
    near: Neighbourhood,
    ways: Sequence[Conditions],
    flips: Callable[[np.ndarray], bool],
    meter: Meter,
) -> np.ndarray | None:
    """None if it is proved that no edit meets any of the `ways`; else the moves seen that came nearest to one.

    `flips` says whether some moves stand for a real flip, which ends the attempt.
    """
    searches = [_Refutation(layers, near, way, flips, meter) for way in ways if not (way.needed == np.inf).any()]
    if not all(len(search.needed) for search in searches):
        return np.zeros(len(near.moves))
    try:
        hidden, logits = relax(layers, near, 1, meter)
        searches = [search for search in searches if search.bound(search.root(hidden, logits))]
        if searches and not meter.spent:
            hidden, logits = relax(layers, near, TIGHTENING_ITERATIONS, meter, hidden)
        return next((search.nearest for search in searches if not search.refutes(search.root(hidden, logits))), None)
    except (Empty, Unbounded):  # the row itself is an edit, so the whole cannot really be empty
        return np.zeros(len(near.moves))


@dataclass(frozen=True)
class _Bound:
    value: float
    coefficients: np.ndarray  # of the moves, and then of the units
    moves: np.ndarray  # that come nearest to it


@dataclass(frozen=True)
class _Node:
    relaxation: ConvexRelaxation
    depth: int = 0
    unrolled_at: int = -2  # the depth at which its noise was worked out
    earlier_bound: float = np.inf  # before it was last tightened


class _Refutation:
    """Of one way to flip."""

    def __init__(
        self,
        layers: Sequence[Layer],
        near: Neighbourhood,
        way: Conditions,
        flips: Callable[[np.ndarray], bool],
        meter: Meter,
    ) -> None:
        self.layers = layers
        self.near = near
        self.flips = flips
        self.meter = meter
        finite = np.isfinite(way.needed)  # to leave a condition out only adds points
        self.weights = way.weights[finite]
        self.needed = way.needed[finite]
        self.unchecked: list[np.ndarray] = []  # the best moves of recent nodes
        self.nearest = np.zeros(len(near.moves))
        self.nearest_lead = -np.inf

    def root(self, hidden: ConvexRelaxation, logits: Values) -> ConvexRelaxation:
        forms = self.weights @ logits.form
        forms[:, 0] -= self.needed
        errors = np.abs(self.weights @ logits.noise).sum(axis=1) + np.abs(self.weights) @ logits.rounding
        root = hidden.extended(forms, errors).copy()
        root.units[len(hidden.units) :, [LOW, SPREAD]] = 0, 1
        return root

    def refutes(self, root: ConvexRelaxation) -> bool:
        """Whether the conditions cannot all hold anywhere in it."""
        meter = self.meter
        allowance = meter.left
        refuted = 0.0  # as a share of the whole, were each split even
        pending = [_Node(root)]
        while pending:
            node = pending.pop()
            if not (bound := self.bound(node.relaxation)):
                refuted += 2.0**-node.depth
                continue
            used = 1 - meter.left / allowance if allowance > 0 else 1
            going = not meter.spent and (used < 0.2 or used < HOPELESS * refuted)
            successors = self._successors(node, bound) if going else None
            if successors is None:
                self._saw_a_flip()
                return False
            if len(self.unchecked) >= POINTS_A_CHECK and self._saw_a_flip():
                return False
            refuted += 2.0**-node.depth - sum(2.0**-each.depth for each in successors)
            pending += successors
        return True

    def bound(self, node: ConvexRelaxation) -> _Bound | None:
        """None if the node is refuted. Else it is also narrowed, in place, to what the conditions leave of it."""
        if node.empty:
            return None
        units = node.units
        width = len(node.moves)
        last = np.arange(len(units) - len(self.needed), len(units))
        units[last, ENFORCED] = 0  # the mixture does that better
        targets = np.append(last, MIXTURE) if len(last) > 1 else last
        bounds, constants, coefficients, points = node.maximise(targets, BOUNDING_ITERATIONS, self.meter)
        if (bounds < 0).any():
            return None
        reaches = np.minimum(np.abs(points), node.moves[:, HIGH] - node.moves[:, LOW])
        units[last, SPREAD] = np.abs(coefficients[:, :width] * reaches).sum(axis=1)[: len(last)] + 1e-100
        units[last, ENFORCED] = 1
        _clip(node.moves, constants, coefficients[:, :width])
        keep_to_steps(node.moves)
        self.unchecked.append(points[-1])
        hardest = bounds.argmin()
        return None if node.empty else _Bound(bounds[hardest], coefficients[hardest], points[hardest])

    def _successors(self, node: _Node, bound: _Bound) -> list[_Node] | None:
        """Nodes that hold all its flips between them; None if there is nothing left to try."""
        part = node.relaxation
        width = len(part.moves)
        noise = np.abs(bound.coefficients[width:]) @ part.units[:, NOISE] + part.units[-1, NOISE]
        if noise > NOISY * bound.value and node.depth >= node.unrolled_at + SPLITS_BETWEEN_UNROLLINGS:
            with suppress(Empty):
                afresh = self.root(*relax(self.layers, self.near, 1, self.meter, part))
                return [replace(node, relaxation=afresh, unrolled_at=node.depth)]
            return []

        scores = blame(part, bound.coefficients, bound.moves, self.meter)
        best = int(scores.argmax())
        if not scores[best] > 0:
            return None
        swing = np.abs(bound.coefficients[:width]) @ (part.moves[:, HIGH] - part.moves[:, LOW]) + scores.sum()
        if node.depth == node.unrolled_at and swing < BLURRED * noise:
            self._saw_a_flip()
            self.unchecked += list(climb(self._leads, self.near, self.nearest))
            return None
        loose = part.loose
        if best < width:
            halves = [half for half in split_move(part, best, bound.moves[best]) if not half.empty]
            for half in halves:
                half.tighten(loose, 0, ITERATIONS_AFTER_A_MOVE, self.meter)
            return [_Node(half.folded(), node.depth + 1, node.unrolled_at, 0.7 * bound.value) for half in halves]
        if bound.value < WORTH_TIGHTENING * node.earlier_bound:
            worst = loose[np.argsort(-scores[width + loose], kind="stable")[:MOST_TIGHTENED]]
            part.tighten(np.sort(worst), len(part.units), TIGHTENING_ITERATIONS, self.meter)
            return [replace(node, relaxation=part.folded(), earlier_bound=bound.value)]
        return [_Node(half, node.depth + 1, node.unrolled_at) for half in split_unit(part, best - width)]

    def _leads(self, moves: np.ndarray) -> np.ndarray:
        logits = run_layers(self.layers, self.near.columns + moves @ self.near.directions.T)
        return np.asarray((logits @ self.weights.T - self.needed).min(axis=1))

    def _saw_a_flip(self) -> bool:
        """Runs the unchecked moves through the network, and keeps those that come nearest to a flip."""
        seen = np.array(self.unchecked)
        self.unchecked.clear()
        leads = self._leads(seen)
        if not leads.max() > self.nearest_lead:
            return False
        self.nearest, self.nearest_lead = seen[leads.argmax()], leads.max()
        return bool(self.nearest_lead > 0) and self.flips(self.nearest)


def _clip(moves: np.ndarray, constants: np.ndarray, c: np.ndarray) -> None:
    """Narrows the moves. A flip has constant + c @ z ≥ 0 in each line, so no term can fall further below its greatest
    value than the whole can.
    """
    low, high = moves[:, LOW], moves[:, HIGH]
    greatest = np.maximum(c * low, c * high)
    slacks = constants + greatest.sum(axis=1) + 1e-12 * np.abs(greatest).sum(axis=1)
    with np.errstate(all="ignore"):
        limits = (greatest - slacks[:, None]) / c
    moves[:, LOW] = np.fmax(low, np.fmax.reduce(np.where(c > 0, limits, np.nan)))
    moves[:, HIGH] = np.fmin(high, np.fmin.reduce(np.where(c < 0, limits, np.nan)))
