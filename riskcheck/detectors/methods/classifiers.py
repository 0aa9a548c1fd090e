"""Ordinary classifiers, trained to tell edits from legitimate rows."""

from typing import Annotated

import numpy as np

from riskcheck.detectors.examples import Examples
from riskcheck.detectors.scorers import Boosted, Forest, Kernel, Linear, Neighbours, Vote
from riskcheck.plugins import Range


def decision_tree(
    examples: Examples,
    leaves: Annotated[int, Range(2, 64, log=True)] = 16,
    leaf_rows: Annotated[int, Range(1, 50, log=True)] = 5,
) -> Vote:
    """One decision tree, trained to tell edits from real rows.

    Each leaf is a rule, weighted by its smoothed log-odds.
    """
    from sklearn.tree import DecisionTreeClassifier

    rows, labels, weights = examples.labelled(10_000)
    model = DecisionTreeClassifier(max_leaf_nodes=leaves, min_samples_leaf=leaf_rows, random_state=examples.seed)
    tree = model.fit(rows, labels, weights).tree_
    lows = np.full((tree.node_count, rows.shape[1]), -np.inf)
    highs = -lows
    for node in np.flatnonzero(tree.children_left >= 0):  # a parent comes before its children
        below, above = children = [tree.children_left[node], tree.children_right[node]]
        lows[children], highs[children] = lows[node], highs[node]
        highs[below, tree.feature[node]] = lows[above, tree.feature[node]] = tree.threshold[node]
    leaf = tree.children_left < 0
    mass = tree.value[leaf, 0] * tree.weighted_n_node_samples[leaf, None] + 1
    log_odds = np.log(mass[:, 1] / mass[:, 0])
    return Vote(lows[leaf], highs[leaf], log_odds > 0, "{}", log_odds)


def random_forest(
    examples: Examples,
    leaf_rows: Annotated[int, Range(1, 20, log=True)] = 2,
    column_share: Annotated[float, Range(0.1, 0.6)] = 0.3,
) -> Forest:
    """A random forest, trained to tell edits from real rows."""
    from sklearn.ensemble import RandomForestClassifier

    rows, labels, _ = examples.labelled(10_000)
    model = RandomForestClassifier(
        60,
        min_samples_leaf=leaf_rows,
        max_features=max(round(column_share * min(rows.shape[1], 50)), 1),
        max_samples=min(len(rows), 4_000),
        class_weight="balanced",
        random_state=examples.seed,
    )
    trees = [each.tree_ for each in model.fit(rows, labels).estimators_]
    return Forest.of(trees, [tree.value[:, 0, 1] for tree in trees])


def gradient_boosting(
    examples: Examples,
    depth: Annotated[int, Range(2, 8)] = 5,
    learning_rate: Annotated[float, Range(0.03, 0.4, log=True)] = 0.1,
    leaf_weight: Annotated[float, Range(0.05, 10, log=True)] = 1.0,
) -> Boosted:
    """Boosted trees, trained to tell edits from real rows."""
    import xgboost

    rows, labels, weights = examples.labelled(20_000)
    settings = {
        "objective": "binary:logistic",
        "max_depth": depth,
        "eta": learning_rate,
        "min_child_weight": leaf_weight,
        "subsample": 0.8,
        "colsample_bynode": 0.7,
        "seed": examples.seed,
        "nthread": 1,
    }
    booster = xgboost.train(settings, xgboost.DMatrix(rows, labels, weight=weights, nthread=1), 150)
    return Boosted(np.frombuffer(booster.save_raw("ubj"), np.uint8))


def knn(examples: Examples, neighbours: Annotated[int, Range(1, 50, log=True)] = 5) -> Neighbours:
    """Flags a row that is nearer to known edits than to real rows."""
    return Neighbours(*examples.both(2_000), neighbours)


def logistic_regression(examples: Examples, cost: Annotated[float, Range(0.001, 100, log=True)] = 1.0) -> Linear:
    """A logistic regression, trained to tell edits from real rows."""
    from sklearn.linear_model import LogisticRegression

    model = LogisticRegression(C=cost, max_iter=1000).fit(*examples.labelled(20_000))
    return Linear(model.coef_[0])


def svm(
    examples: Examples,
    cost: Annotated[float, Range(0.1, 100, log=True)] = 1.0,
    width: Annotated[float, Range(0.1, 2, log=True)] = 0.7,
) -> Kernel:
    """A support vector machine, trained to tell edits from real rows.

    `width` is the kernel's σ over the root of the number of columns.
    """
    from sklearn.svm import SVC

    rows, labels, weights = examples.labelled(1_500)
    sigma = width * rows.shape[1] ** 0.5
    model = SVC(C=cost, gamma=0.5 / sigma**2).fit(rows, labels, weights)
    return Kernel(model.support_vectors_, model.dual_coef_[0], sigma)
