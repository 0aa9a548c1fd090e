"""The exact tree search on scores, bands and gains, beside a plain two-class audit at a similar flip rate.

    python -m benchmarks.scores [--data FOLDER] [--rows N]

FOLDER holds the public tables that `hard_trees` names; without it, tables with as many columns are made up.
Every model has 300 trees. The regressors predict the label, or the table's first amount from its other columns.
Every feature may change. Each budget is set so that about a third of the rows flip, and times are CPU time.
"""

import argparse
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
from sklearn.ensemble import IsolationForest
from threadpoolctl import threadpool_limits
from xgboost import XGBRegressor

from benchmarks.hard_trees import boosted, flipping_a_third, measure, table
from riskcheck.runner.inputs import prepare

PLAIN = "two classes"
BANDS = ["approve", "top 30%", "refer", "top 12%", "decline"]


def regressor(objective: str) -> XGBRegressor:
    return XGBRegressor(n_estimators=300, max_depth=6, learning_rate=0.05, objective=objective, n_jobs=1)


def forms(reference: pd.DataFrame) -> Iterator[tuple[str, Any, dict[str, Any], dict[str, Any]]]:
    """Each form's name, its model, and its keys under `model` and under `threat`."""
    inputs = reference.drop(columns="label")
    classifier = boosted(300, 6).fit(inputs, reference["label"])
    yield PLAIN, classifier, {}, {"goal": 0}
    yield "top 5% of a probability", classifier, {"threshold": {1: "top 5%"}}, {"goal": 0}
    yield "bands of a probability, lower", classifier, {"score": 1, "bands": BANDS}, {"goal": "lower"}
    yield "a probability, 20% lower", classifier, {"score": 1}, {"goal": "lower", "gain": "20%"}
    points = regressor("reg:squarederror").fit(inputs, 500 + 200 * reference["label"])
    yield "bands of points, lower", points, {"bands": BANDS}, {"goal": "lower"}
    yield "bands of points, the middle one", points, {"bands": BANDS}, {"goal": "refer"}
    yield "bands of points, a list", points, {"bands": BANDS}, {"goal": ["approve", "refer"]}
    yield "bands of points, any other", points, {"bands": BANDS}, {"goal": "any"}
    yield "points, 20 higher", points, {}, {"goal": "higher", "gain": 20}
    price = regressor("reg:gamma").fit(inputs.iloc[:, 1:], 1 + inputs.iloc[:, 0].abs())
    yield "a gamma price, 5% lower", price, {}, {"goal": "lower", "gain": "5%"}
    forest = IsolationForest(n_estimators=300, max_samples=64, random_state=0).fit(inputs)  # so its depth is 6
    yield "isolation forest, top 5%", forest, {"bands": ["pass", "top 5%", "review"]}, {"goal": "pass"}


def compare(frame: pd.DataFrame, rows: int) -> pd.DataFrame:
    reference = frame.sample(frac=0.8, random_state=0)
    reference = reference.loc[:, reference.nunique() > 1]
    audit = frame.drop(reference.index)
    results = {}
    for name, model, spec, threat in forms(reference):
        suite = {
            "name": "scores",
            "model": spec,
            "data": {"label": "label", "max_rows": rows},
            "threat": threat | {"budget": 0.01},
            "gates": ["flip_rate <= 0.1"],
        }
        problem = prepare(suite, model=model, audit=audit, reference=reference).candidate.problem
        results[name] = measure(flipping_a_third(problem))
    figures = pd.DataFrame(results).T[["ms a row", "flipped", "decided", "proved"]]
    figures.insert(1, "x plain", figures["ms a row"] / figures.loc[PLAIN, "ms a row"])
    return figures


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", type=Path, metavar="FOLDER")
    parser.add_argument("--rows", type=int, default=384)
    options = parser.parse_args(argv)
    with threadpool_limits(1):
        for name, size in (("default_credit_card", (30_000, 23)), ("url_phishing", (6_000, 87))):
            figures = compare(table(options.data, name, *size), options.rows)
            print(f"\n{name}\n{figures.to_string(float_format='{:.3g}'.format)}", flush=True)


if __name__ == "__main__":
    main()
