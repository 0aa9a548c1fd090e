"""Detectors that need no edits to learn from."""

import numpy as np

from riskcheck.detectors.examples import Examples
from riskcheck.detectors.scorers import Forest, Region


def range_check(examples: Examples) -> Region:
    """Flags a row with any value outside the range seen in real rows. It is the baseline to beat."""
    rows = examples.legitimate
    return Region(rows.min(axis=0, keepdims=True), rows.max(axis=0, keepdims=True), np.array([False]), "{}")


def isolation_forest(examples: Examples) -> Forest:
    """Flags a row that random cuts isolate unusually soon (Liu, Ting and Zhou, 2008)."""
    from sklearn.ensemble import IsolationForest

    model = IsolationForest(random_state=examples.seed).fit(examples.legitimate)
    trees = [each.tree_ for each in model.estimators_]
    return Forest.of(trees, [1 - tree.compute_node_depths() - _cuts_left(tree.n_node_samples) for tree in trees])


def _cuts_left(rows: np.ndarray) -> np.ndarray:
    """The mean number of further cuts that would isolate one of this many rows."""
    others = np.maximum(rows - 1, 1)
    return np.where(rows <= 2, rows - 1, 2 * (np.log(others) + np.euler_gamma - others / rows))
