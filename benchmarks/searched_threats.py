"""The share of the flips within the budget that the inexact searches find, under each way to state a threat.

    python -m benchmarks.searched_threats [--data FOLDER] [--rows N] [--models trees network]

Boosted trees are hidden behind a function, and held to the exact search. A ReLU network is held to the best of
longer searches, with and without its gradients. FOLDER holds default_credit_card.csv.gz and
lending_club_2007_2011.csv.gz; without it, a table is made up. Every feature may change, except that
tolerances lock the categories, which have no distances.
Each budget is set so that it covers half of the flips that cost anything.

"Allowed for" counts the rows that a searched pass treats as flipped. It should not be below the true number.
"""

import argparse
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from threadpoolctl import threadpool_limits

from benchmarks.blackbox import hidden
from benchmarks.hard_trees import boosted, table
from benchmarks.threats import FORMS, Entry, by_cost, by_percentage
from riskcheck.attacks.minimal import minimal
from riskcheck.problem import Problem, Proposal
from riskcheck.problem.judge import judge
from riskcheck.runner.inputs import prepare
from riskcheck.search.blackbox import search_blackbox

LOAN_WORDS = ["emp_length", "home_ownership", "verification_status", "purpose"]
LOAN_NUMBERS = ["loan_amnt", "term", "int_rate", "installment", "annual_inc", "dti", "inq_last_6mths", "open_acc"]
LOAN_NUMBERS += ["delinq_2yrs", "pub_rec", "revol_bal", "revol_util", "total_acc"]
FREE = ("BILL_AMT3", "PAY_AMT5", "revol_bal", "verification_status", "x1", "x2")


def some_free(entry: Entry, free: dict[str, Any]) -> Entry:
    return lambda column, random: free if column.name in FREE else entry(column, random)


ALL_FORMS = FORMS | {
    "percentages, two `any`, 3 fields": (some_free(by_percentage, {"tolerance": "any"}), 3),
    "costs, two free": (some_free(by_cost, {"cost": 0}), None),
}


def loans(folder: Path) -> pd.DataFrame:
    frame = pd.read_csv(folder / "lending_club_2007_2011.csv.gz").dropna(subset=LOAN_WORDS + LOAN_NUMBERS)
    label = (frame["loan_status"] == "Charged Off").astype(int)
    return frame[LOAN_NUMBERS].join(frame[LOAN_WORDS].astype("category")).assign(label=label)


def trees(inputs: pd.DataFrame, labels: pd.Series) -> Any:
    return boosted(300, 6).fit(inputs, labels)


def network(inputs: pd.DataFrame, labels: pd.Series) -> Any:
    words = OneHotEncoder(sparse_output=False), make_column_selector(dtype_include="category")
    steps = make_column_transformer(words, remainder=StandardScaler())
    values, targets = torch.tensor(steps.fit_transform(inputs), dtype=torch.float32), torch.tensor(labels.to_numpy())
    torch.manual_seed(0)
    layers = [torch.nn.Linear(*sizes) for sizes in ((values.shape[1], 64), (64, 64), (64, 2))]
    module = torch.nn.Sequential(layers[0], torch.nn.ReLU(), layers[1], torch.nn.ReLU(), layers[2])
    optimiser = torch.optim.Adam(module.parameters(), 3e-3)
    for batch in torch.randint(len(values), (1500, 256)):
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy(module(values[batch]), targets[batch]).backward()
        optimiser.step()
    return make_pipeline(steps, module.eval())


def problems(frame: pd.DataFrame, fit: Callable[..., Any], rows: int) -> Iterator[tuple[str, Problem]]:
    reference = frame.sample(frac=0.8, random_state=0)
    inputs = reference.drop(columns="label")
    model = fit(inputs, reference["label"])
    for name, (entry, max_fields) in ALL_FORMS.items():
        random = np.random.default_rng(0)
        features = {column: {"change": "never"} for column in inputs} if entry else {}
        for column in features:
            if "cost" in name or column not in LOAN_WORDS or (column in FREE and "any" in name):
                features[column] = entry(inputs[column], random)
        suite = {
            "name": "threats",
            "model": {"threshold": {1: 0.25}},
            "data": {"label": "label", "max_rows": rows},
            "features": features,
            "threat": {"goal": 0, "budget": 1, "max_fields": max_fields},
            "gates": ["flip_rate <= 0.1"],
        }
        yield (
            name,
            prepare(suite, model=model, audit=frame.drop(reference.index), reference=reference).candidate.problem,
        )


def least_known(problem: Problem, exact: bool) -> np.ndarray:
    if exact:
        return judge(problem, minimal(problem).rows).perceptibility
    longer = replace(problem, effort=2, seed=1, proofs=False)
    return np.minimum(*(judge(problem, search(longer).rows).perceptibility for search in (minimal, search_blackbox)))


def figures(problem: Problem, least: np.ndarray) -> dict[str, Any]:
    start = time.process_time()
    proposal: Proposal = minimal(problem)
    spent = time.process_time() - start
    costs = judge(problem, proposal.rows).perceptibility
    least = np.minimum(least, costs)
    found = costs <= problem.max_cost
    allowed = (costs <= problem.max_cost * proposal.suboptimality) | problem.unconverged(proposal, costs)
    return {
        "true": np.sum(least <= problem.max_cost),
        "found": found.sum(),
        "allowed for": allowed.sum(),
        "missed unawares": np.sum((least <= problem.max_cost) & ~allowed),
        "free": np.sum(least == 0),
        "median ratio": (pd.Series(costs) / least)[least > 0].median(),
        "ms a row": 1000 * spent / len(problem),
    }


def compare(problem: Problem, least: np.ndarray, exact: bool) -> dict[str, dict[str, Any]]:
    priced = least[np.isfinite(least) & (least > 0)]
    budget = np.quantile(priced, 0.5, method="lower") if len(priced) else 1
    problem = replace(problem, budget=1.001 * float(budget))
    if not exact:
        return {"gradients": figures(replace(problem, proofs=False), least)}
    boxes = {"scores": "probabilities", "labels": "labels"}
    return {name: figures(hidden(problem, problem.victim.scores, output), least) for name, output in boxes.items()}


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", type=Path, metavar="FOLDER")
    parser.add_argument("--rows", type=int, default=64)
    parser.add_argument("--models", nargs="+", choices=["trees", "network"], default=["trees", "network"])
    options = parser.parse_args(argv)
    tables = {"credit" if options.data else "made up": table(options.data, "default_credit_card", 30_000, 23)}
    tables |= {"loans": loans(options.data)} if options.data else {}
    torch.set_num_threads(1)
    with threadpool_limits(1):
        for kind in options.models:
            exact = kind == "trees"
            for name, frame in tables.items():
                lines = {
                    (search, form): line
                    for form, problem in problems(frame, trees if exact else network, options.rows)
                    for search, line in compare(problem, least_known(problem, exact), exact).items()
                }
                found = pd.DataFrame(lines).T.sort_index(level=0, sort_remaining=False)
                print(f"{kind}, {name}", found.to_string(float_format="{:.3g}".format), sep="\n", flush=True)


if __name__ == "__main__":
    main()
