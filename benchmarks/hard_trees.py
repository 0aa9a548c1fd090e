"""The tree search on inputs that are hard for it, beside an ordinary boosted model.

    python -m benchmarks.hard_trees [SUITE] [--data FOLDER] [--rows N]

SUITE is the ordinary audit; the default is 300 boosted trees of depth 6 on the credit table.
FOLDER holds `default_credit_card.csv.gz` (Yeh and Lien, UCI) and `url_phishing.csv.gz` (Hannousse and Yahiouche);
without it, tables with as many columns are made up. Each budget is set so that about a third of the rows flip.
Peak memory is that of the whole process so far, training included.
"""

import argparse
import resource
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestClassifier
from threadpoolctl import threadpool_limits
from xgboost import XGBClassifier

from riskcheck.attacks.minimal import minimal
from riskcheck.problem import Problem
from riskcheck.problem.judge import judge
from riskcheck.runner.inputs import prepare


def table(folder: Path | None, name: str, rows: int, features: int) -> pd.DataFrame:
    """A public table, with its last column as a `label` of 0 and 1; or else a made-up one of this size."""
    if folder is None:
        values, labels = make_classification(rows, features, n_informative=features // 2, flip_y=0.1, random_state=0)
        return pd.DataFrame(values.round(2)).add_prefix("x").assign(label=labels)
    frame = pd.read_csv(folder / f"{name}.csv.gz").drop(columns="ID", errors="ignore")
    return frame.iloc[:, :-1].assign(label=pd.factorize(frame.iloc[:, -1], sort=True)[0])


def categories(rows: int = 20_000, features: int = 20) -> pd.DataFrame:
    """Categories of 3 to 60 levels that each matter a little, alone and in pairs."""
    random = np.random.default_rng(0)
    sizes = np.geomspace(3, 60, features).astype(int)
    codes = random.integers(sizes, size=(rows, features))
    odds = sum(random.normal(0, 0.5, size)[codes[:, j]] for j, size in enumerate(sizes))
    odds += sum(random.normal(0, 0.4, sizes[j : j + 2])[codes[:, j], codes[:, j + 1]] for j in range(features - 1))
    frame = pd.DataFrame({f"c{j}": pd.Categorical([f"v{code}" for code in codes[:, j]]) for j in range(features)})
    return frame.assign(label=(odds + random.logistic(size=rows) > 0).astype(int))


def pose(model: XGBClassifier | RandomForestClassifier, frame: pd.DataFrame, rows: int, far: bool = False) -> Problem:
    """Fits the model, and attacks rows held out from it: the first of class 1, or if `far` the surest."""
    reference = frame.sample(frac=0.8, random_state=0)
    audit = frame.drop(reference.index).sample(frac=1, random_state=0)
    model.fit(reference.drop(columns="label"), reference["label"])
    scores = model.predict_proba(audit.drop(columns="label"))[:, 1]
    chosen = np.argsort(-scores) if far else np.flatnonzero(scores > 0.5)
    threat = {"goal": 0, "budget": 0.01}
    suite = {"name": "hard", "model": {}, "data": {"label": "label"}, "threat": threat, "gates": ["flip_rate <= 0.1"]}
    return prepare(suite, model=model, audit=audit.iloc[chosen[:rows]], reference=reference).candidate.problem


def boosted(trees: int, depth: int) -> XGBClassifier:
    return XGBClassifier(n_estimators=trees, max_depth=depth, learning_rate=0.05, enable_categorical=True, n_jobs=1)


def inputs(folder: Path | None, rows: int) -> Iterator[tuple[str, Problem]]:
    credit, urls = table(folder, "default_credit_card", 30_000, 23), table(folder, "url_phishing", 6_000, 87)
    yield "1,000 trees of depth 8, credit", pose(boosted(1000, 8), credit, rows)
    yield "1,000 trees of depth 8, URLs", pose(boosted(1000, 8), urls, rows)
    yield "far rows, 20 free categories", pose(boosted(300, 6), categories(), rows, far=True)
    yield "500-tree forest of full depth, URLs", pose(RandomForestClassifier(500, random_state=0), urls, rows)


def ordinary(suite: Path | None, folder: Path | None, rows: int) -> Problem:
    if suite:
        return prepare(suite).candidate.problem
    return replace(pose(boosted(300, 6), table(folder, "default_credit_card", 30_000, 23), rows), budget=0.002)


def timed(problem: Problem) -> tuple[np.ndarray, np.ndarray, float]:
    """Each row's confirmed perceptibility and lower bound, and the CPU milliseconds a row, start-up aside."""
    minimal(problem[:1])
    start = time.process_time()
    proposal = minimal(problem)
    spent = 1000 * (time.process_time() - start) / len(problem)
    return judge(problem, proposal.rows).perceptibility, proposal.lower_bounds, spent


def flipping_a_third(problem: Problem) -> Problem:
    """With a budget just above the cost at which a third of the rows flip."""
    found, _, _ = timed(replace(problem, effort=0.5))
    return replace(problem, budget=float(np.quantile(found, 1 / 3, method="lower")) * 1.001)


def measure(problem: Problem) -> dict[str, float]:
    found, bounds, spent = timed(problem)
    return {
        "ms a row": spent,
        "budget": problem.budget,
        "flipped": np.mean(found <= problem.budget),
        "decided": np.mean((found <= problem.budget) | (bounds > problem.budget)),
        "edit": np.mean(found < np.inf),
        "bound": np.mean(bounds > 0),
        "proved": np.mean(bounds >= found * (1 - 1e-9)),
        "median bound/edit": np.median(bounds[found < np.inf] / found[found < np.inf]),
        "peak MB": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024,
    }


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("suite", nargs="?", type=Path)
    parser.add_argument("--data", type=Path, metavar="FOLDER")
    parser.add_argument("--rows", type=int, default=64)
    options = parser.parse_args(argv)
    with threadpool_limits(1):
        results = {"ordinary": measure(ordinary(options.suite, options.data, options.rows))}
        for name, problem in inputs(options.data, options.rows):
            results[name] = measure(flipping_a_third(problem))
    figures = pd.DataFrame(results).T
    figures.insert(1, "x ordinary", figures["ms a row"] / figures["ms a row"].iloc[0])
    print(figures.to_string(float_format="{:.3g}".format))


if __name__ == "__main__":
    main()
