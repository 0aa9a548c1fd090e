"""Last touches to the best flips."""

import numpy as np

from riskcheck.search.blackbox.moves import Moves
from riskcheck.search.blackbox.oracle import Oracle

PASSES = 3
STAGES = 8  # a pass takes back this many different shares of the needless changes
CLEARANCE = 1e-5  # a label has no margin, so the edit is made this much larger instead


def prune(oracle: Oracle, moves: Moves) -> None:
    """Takes back the changes that a flip does not need, which a random search leaves in many features."""
    problem = oracle.problem
    rows = np.flatnonzero(np.isfinite(oracle.best.costs))
    for _ in range(PASSES):
        sizes = moves[rows].sizes(oracle.best.rows[rows, None])[:, 0]
        best = oracle.best.rows.copy()
        whose, features = np.nonzero(problem.space.edited(problem.rows[rows], best[rows]))
        needless = np.zeros(sizes.shape, bool)
        owners = rows[whose]
        needless[whose, features] = oracle.ask_changes(owners, best, features, problem.rows[owners, features]) > 0
        several = needless.sum(axis=1) > 1
        rows = rows[several]
        sizes = sizes[several]
        needless = needless[several]
        if not len(rows):
            return
        # Changes that are needless one by one may not be so together. The smallest are likeliest to be.
        ranks = np.where(needless, sizes, np.inf).argsort(axis=1, kind="stable").argsort(axis=1)
        counts = np.ceil(needless.sum(axis=1, keepdims=True) * np.linspace(1, 0, STAGES, endpoint=False))
        own = moves[rows]
        edits = problem.space.derive(own.old, np.where(ranks[:, None] < counts[..., None], own.old, best[rows, None]))
        oracle.ask(rows, edits, ~own.repeats(edits))


def cleared(oracle: Oracle, moves: Moves) -> np.ndarray:
    """The best flips, moved off the very boundary, where rounding in another batch size could undo them.

    A row that nothing else flips within the budget keeps a frail flip, since the model's own decision counts.
    """
    problem = oracle.problem
    best = oracle.best.rows.copy()
    larger = moves.snap(moves.scaled(best[:, None], np.array(1 + CLEARANCE)))[:, 0]
    costs = problem.space.perceptibility(problem.rows, larger)
    harmless = (costs <= problem.max_cost) == oracle.within_budget
    moved = problem.space.edited(best, larger).any(axis=1)
    if len(rows := np.flatnonzero(moved & harmless & problem.space.obeys(problem.rows, larger))):
        rows = rows[oracle.lead(larger[rows], rows) > 0]
        best[rows] = larger[rows]
    only_frail = ~oracle.within_budget & np.isfinite(problem.costs(oracle.frail))
    return np.where(only_frail[:, None], oracle.frail, best)
