"""How the exact tree search grows with the number of classes, on made-up rows.

    python -m benchmarks.classes [--rows N]

The model is XGBoost with 60 rounds of depth 5, so its trees grow in number with the classes. Times are CPU time.
"""

import argparse
from collections.abc import Sequence

import pandas as pd
from sklearn.datasets import make_classification
from threadpoolctl import threadpool_limits
from xgboost import XGBClassifier

from benchmarks.hard_trees import measure
from riskcheck.problem import Problem
from riskcheck.runner.inputs import prepare

CLASSES = (3, 10, 30)


def problems(classes: int, rows: int) -> dict[str, Problem]:
    """For any other class, and for one class."""
    values, labels = make_classification(
        6000, 20, n_informative=12, n_classes=classes, n_clusters_per_class=1, random_state=0
    )
    frame = pd.DataFrame(values.round(2)).add_prefix("x")
    model = XGBClassifier(n_estimators=60, max_depth=5, n_jobs=1).fit(frame[:5000], labels[:5000])
    found = {}
    for goal in ("any", 0):
        suite = {
            "name": "classes",
            "data": {"max_rows": rows},
            "importance": "uniform",
            "threat": {"goal": goal, "budget": 0.05},
            "gates": ["flip_rate <= 0.1"],
        }
        found[f"goal {goal}"] = prepare(
            suite, model=model, audit=frame[5000:], reference=frame[:5000]
        ).candidate.problem
    return found


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rows", type=int, default=120)
    rows = parser.parse_args(argv).rows
    with threadpool_limits(1):
        results = {(goal, count): measure(each) for count in CLASSES for goal, each in problems(count, rows).items()}
    figures = pd.DataFrame(results).T.sort_index()[["ms a row", "flipped", "decided", "proved"]]
    figures.insert(1, "x 3 classes", figures["ms a row"] / figures["ms a row"].groupby(level=0).transform("first"))
    print(figures.to_string(float_format="{:.3g}".format))


if __name__ == "__main__":
    main()
