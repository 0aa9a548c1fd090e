"""Legal flips made from answers that break a constraint. A good incumbent, found early, keeps the boxes small."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from riskcheck.search.constrained.nodes import Nodes
from riskcheck.search.constrained.oracle import Oracle
from riskcheck.search.constrained.projection import likely_edits
from riskcheck.search.constrained.splitting import Cells
from riskcheck.space.constraints import repair
from riskcheck.space.constraints.boxes import Boxes
from riskcheck.space.domain import Domain

MOST_EXTRAPOLATION = 0.2  # as a share of the edit


def aim(oracle: Oracle, nodes: Nodes, answers: np.ndarray, cells: Sequence[Cells]) -> None:
    """Completes the cheapest edits that keep an answer's cells: all of them, the derived ones, or the others."""
    space = oracle.space
    choices = [np.True_, space.is_derived | space.is_category, ~space.is_derived][: 3 if space.formulas else 2]
    edits = likely_edits(space, Boxes.join(*(_in_cells(space, nodes.boxes, answers, cells, kept) for kept in choices)))
    which = np.tile(np.arange(len(nodes)), len(choices))
    keys = np.column_stack([nodes.owners[which], np.where(np.isnan(edits), np.inf, edits)])
    _, distinct = np.unique(keys, axis=0, return_index=True)
    complete(oracle, nodes[which[distinct]], edits[distinct])


def _in_cells(space: Domain, boxes: Boxes, answers: np.ndarray, cells: Sequence[Cells], kept: Any) -> Boxes:
    """The part of each box in which the trees cannot tell the `kept` features from its answer's."""
    low, high = np.stack([own.around(values) for own, values in zip(cells, answers.T, strict=True)], axis=2)
    narrowed = boxes.copy()
    np.maximum(narrowed.low, low, out=narrowed.low, where=kept)
    np.minimum(narrowed.high, high, out=narrowed.high, where=kept)
    narrowed.blank[:] = False
    narrowed.pin(gaps := np.isnan(answers), answers[gaps])
    with np.errstate(over="ignore"):
        narrowed.keep_to_grids(space)
    return narrowed


def complete(oracle: Oracle, nodes: Nodes, edits: np.ndarray) -> None:
    """Fixes the tied features at these values, where they are legal, and leaves the flip to the others."""
    space = oracle.space
    old = nodes.boxes.old
    hopeful = space.obeys(old, edits) & (space.cost(old, edits) < oracle.ceilings[nodes.owners])
    if hopeful.any():
        points = Nodes(nodes.boxes[hopeful], nodes.owners[hopeful], np.zeros(hopeful.sum()))
        points.boxes.pin(slice(None), edits[hopeful])
        oracle.offer(points.owners, oracle.solve(points).rows)


def extrapolate(oracle: Oracle, nodes: Nodes, answers: np.ndarray) -> None:
    """Goes a little further than each answer, which often makes up for what the relaxation let it off."""
    space = oracle.problem.space
    old = oracle.problem.rows[nodes.owners]
    with np.errstate(divide="ignore", invalid="ignore"):
        suboptimality = oracle.best.costs[nodes.owners] / nodes.bounds - 1
    extra = np.fmin(suboptimality * np.where(nodes.ranks(), 0.03, 0.3), MOST_EXTRAPOLATION)
    moves = np.where(space.is_category, 0, np.nan_to_num(answers - old))
    edits = space.snap(old, answers + extra[:, None] * moves)
    if (wrong := ~space.obeys(old, edits)).any():
        edits[wrong] = repair.by_propagation(space, old[wrong], edits[wrong])
    oracle.offer(nodes.owners, edits)
