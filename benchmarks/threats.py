"""The exact tree search under each way to state a threat, beside the paper's form at a similar flip rate.

    python -m benchmarks.threats [--data FOLDER] [--rows N]

FOLDER holds the public tables that `hard_trees` names; without it, tables with as many columns are made up.
Every feature may change. Each budget is set so that about a third of the rows flip, and times are CPU time.
"""

import argparse
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from benchmarks.hard_trees import boosted, categories, flipping_a_third, measure, table
from riskcheck.runner.inputs import prepare

Entry = Callable[[pd.Series, np.random.Generator], dict[str, Any]]


def by_amount(column: pd.Series, random: np.random.Generator) -> dict[str, Any]:
    return {"tolerance": float(column.std() * random.uniform(0.5, 2))}


def by_percentage(column: pd.Series, random: np.random.Generator) -> dict[str, Any]:
    return {"tolerance": f"{random.integers(5, 20)}%"}


def by_cost(column: pd.Series, random: np.random.Generator) -> dict[str, Any]:
    if column.dtype == "category":
        return {"cost": {"to": {level: float(random.uniform(5, 100)) for level in column.cat.categories}}}
    return {"cost": {"fixed": float(random.uniform(1, 10)), "per_unit": float(random.uniform(50, 200) / column.std())}}


def by_flat_cost(column: pd.Series, random: np.random.Generator) -> dict[str, Any]:
    return {"cost": int(random.integers(10, 100))}


FORMS: dict[str, tuple[Entry | None, int | None]] = {
    "importances": (None, None),
    "importances, 2 fields": (None, 2),
    "tolerances": (by_amount, None),
    "tolerances, 2 fields": (by_amount, 2),
    "percentages": (by_percentage, None),
    "percentages, 4 fields": (by_percentage, 4),
    "costs": (by_cost, None),
    "costs, 3 fields": (by_cost, 3),
    "flat costs": (by_flat_cost, None),
}


def compare(frame: pd.DataFrame, rows: int) -> pd.DataFrame:
    reference = frame.sample(frac=0.8, random_state=0)
    inputs = reference.drop(columns="label")
    inputs = inputs.loc[:, inputs.nunique() > 1]
    model = boosted(300, 6).fit(inputs, reference["label"])
    results = {}
    for name, (entry, max_fields) in FORMS.items():
        if entry in (by_amount, by_percentage) and (inputs.dtypes == "category").any():
            continue  # a category has no distances
        random = np.random.default_rng(0)
        suite = {
            "name": "threats",
            "data": {"label": "label", "max_rows": rows},
            "features": {column: entry(inputs[column], random) for column in inputs} if entry else {},
            "threat": {"goal": 0, "budget": 1, "max_fields": max_fields},
            "gates": ["flip_rate <= 0.1"],
        }
        problem = prepare(suite, model=model, audit=frame.drop(reference.index), reference=reference).candidate.problem
        results[name] = measure(flipping_a_third(problem))
    figures = pd.DataFrame(results).T[["ms a row", "budget", "flipped", "decided", "proved"]]
    figures.insert(1, "x importances", figures["ms a row"] / figures["ms a row"].iloc[0])
    return figures


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", type=Path, metavar="FOLDER")
    parser.add_argument("--rows", type=int, default=256)
    options = parser.parse_args(argv)
    tables = {
        "credit": table(options.data, "default_credit_card", 30_000, 23),
        "URLs": table(options.data, "url_phishing", 6_000, 87),
        "20 categories": categories(),
    }
    with threadpool_limits(1):
        for name, frame in tables.items():
            print(name, compare(frame, options.rows).to_string(float_format="{:.3g}".format), sep="\n", flush=True)


if __name__ == "__main__":
    main()
