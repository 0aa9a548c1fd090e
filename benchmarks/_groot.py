"""Trains GROOT forests for `benchmarks.hardening`. It runs in GROOT's own environment, which has no riskcheck."""

import json
import sys
from pathlib import Path

import numpy as np
from groot.model import GrootRandomForestClassifier


def nodes_of(root):
    """Each node as [left, right, column, threshold, the second class's share]."""
    order = [root]
    nodes = []
    for node in order:
        if node.is_leaf():
            nodes.append([-1, -1, -2, -2.0, float(node.value[1] / sum(node.value))])
        else:
            nodes.append([len(order), len(order) + 1, int(node.feature), float(node.threshold), 0.5])
            order += node.left_child, node.right_child
    return nodes


folder = Path(sys.argv[1])
given = np.load(folder / "given.npz")
forests = [
    GrootRandomForestClassifier(
        n_estimators=50, max_depth=10, min_samples_leaf=20, attack_model=reach.tolist(), random_state=0
    ).fit(given["rows"], given["labels"])
    for reach in given["reaches"]
]
trees = [[nodes_of(tree.root_) for tree in forest.estimators_] for forest in forests]
(folder / "forests.json").write_text(json.dumps(trees))
