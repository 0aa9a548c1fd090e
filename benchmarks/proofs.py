"""How many rows of a network `minimal` decides, and how near its bounds come to its edits.

Without a folder, it trains networks on a made-up churn table in which each charge is a near copy of some minutes, and
audits them under each way of stating a threat. With one, it runs the suites in each of its subfolders. A subfolder
holds `models.py`, with a function for each network, and any of:

- `instances.csv` (property, model, answer): `propertyN.yaml` on each model, beside the answer `holds` or `violated`;
- `suite.yaml` and `known.csv` (row, model): that suite on each model;
- `local.yaml`: that suite beside 20 ms a row of random sampling, and `local-known.csv` (row, sampling) if there is one.
"""

import argparse
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy.linalg  # noqa: F401 - the bounds use its BLAS, whose threads can be limited only once it is loaded
import torch
from threadpoolctl import threadpool_limits

from riskcheck.attacks.minimal import minimal
from riskcheck.problem import Problem
from riskcheck.problem.judge import judge
from riskcheck.runner.inputs import prepare

SAMPLING_SECONDS = 0.02
CHURN_NETWORKS = {
    "ReLU, 64 × 64": ((64, 64), torch.nn.ReLU),
    "ReLU, 128 × 64 × 32": ((128, 64, 32), torch.nn.ReLU),
    "ReLU, 3 × 100": ((100, 100, 100), torch.nn.ReLU),
    "tanh, 64 × 64": ((64, 64), torch.nn.Tanh),
    "GELU, 64 × 64": ((64, 64), torch.nn.GELU),
    "layer norm and ReLU, 32 × 32": ((32, 32), lambda: torch.nn.Sequential(torch.nn.LayerNorm(32), torch.nn.ReLU())),
}

Line = dict[str, Any]


def solved(problem: Problem) -> pd.DataFrame:
    start = time.process_time()
    proposal = minimal(problem)
    milliseconds = 1000 * (time.process_time() - start) / len(problem)
    edits = judge(problem, proposal.rows).perceptibility
    bounds = 0.0 if proposal.lower_bounds is None else proposal.lower_bounds
    rows = pd.DataFrame({"edit": edits, "bound": bounds, "ms": milliseconds})
    return rows.assign(flipped=edits <= problem.max_cost, safe=rows["bound"] > problem.max_cost)


def summary(name: str, rows: pd.DataFrame, **more: Any) -> Line:
    flippable = rows[np.isfinite(rows["edit"]) & (rows["edit"] > 0)]
    counts = {"rows": len(rows), "flipped": rows["flipped"].sum(), "safe": rows["safe"].sum()}
    shares = {
        "decided": (rows["flipped"] | rows["safe"]).mean(),
        "median bound / edit": (flippable["bound"] / flippable["edit"]).median(),
    }
    return {"input": name, **counts, **shares, "ms a row": rows["ms"].mean(), **more}


def posed(suite: Path, model: str | None, effort: float) -> Problem:
    uri = model and f"python:{suite.with_name('models.py')}:{model}"
    return replace(prepare(suite, model=uri).candidate.problem, effort=effort, workers=1)


def instances(folder: Path, effort: float) -> Iterator[Line]:
    listed = pd.read_csv(folder / "instances.csv")
    found = []
    for number, model in zip(listed["property"], listed["model"], strict=True):
        found.append(solved(posed(folder / f"property{number}.yaml", model, effort)))
    rows = pd.concat(found, ignore_index=True)
    violated = listed["answer"] == "violated"
    missed = (violated & ~rows["flipped"]).sum()
    wrong = (violated & rows["safe"] | ~violated & rows["flipped"]).sum()
    undecided = " ".join((listed["property"].astype(str) + ":" + listed["model"])[~rows["flipped"] & ~rows["safe"]])
    yield summary(f"{folder.name}, properties", rows, notes=f"{missed} violations missed, {wrong} wrong; {undecided}")


def beside_sampling(folder: Path, effort: float, most: int) -> Iterator[Line]:
    problem = posed(folder / "local.yaml", None, effort)[:most]
    rows = solved(problem)
    peer = np.array([sampled(problem[[index]]) for index in range(len(problem))])
    if (file := folder / "local-known.csv").is_file():
        peer = np.fmin(peer, pd.read_csv(file, index_col="row")["sampling"].reindex(problem.positions).to_numpy())
    ratios = rows["edit"] / peer
    notes = f"sampling wins by over 1% on {(ratios > 1.01).sum()}, and loses on {(ratios < 0.99).sum()}"
    yield summary(f"{folder.name}, local", rows, notes=f"{notes}; {(rows['bound'] > peer).sum()} bounds contradicted")


def sampled(problem: Problem) -> float:
    """The least flip of one row among uniform draws from a box, which shrinks to the best so far."""
    space, row, random = problem.space, problem.rows[0], problem.random()
    low, high = space.limits(row)
    best = np.inf
    start = time.process_time()
    while time.process_time() - start < SAMPLING_SECONDS:
        reach = space.cost.reach(row, best)
        edits = space.snap(row, random.uniform(np.fmax(low, row - reach), np.fmin(high, row + reach), (1000, len(row))))
        flips = edits[problem.victim.flips(edits, problem.goal[np.zeros(len(edits), int)])]
        best = space.cost(row, flips).min(initial=best)
    return best


def published(folder: Path, effort: float, most: int, models: Sequence[str]) -> Iterator[Line]:
    if (folder / "instances.csv").is_file() and not models:
        yield from instances(folder, effort)
    if (folder / "local.yaml").is_file() and not models:
        yield from beside_sampling(folder, effort, most)
    if (folder / "known.csv").is_file():
        for model in pd.read_csv(folder / "known.csv")["model"].unique():
            if model in (models or [model]):
                yield summary(f"{folder.name}, {model}", solved(posed(folder / "suite.yaml", model, effort)[:most]))


def churn_table(rows: int) -> pd.DataFrame:
    random = np.random.default_rng(0)
    table = pd.DataFrame({"tenure": random.normal(100, 40, rows).clip(1).round()})
    table["abroad"] = 1 * (random.random(rows) < 0.1)
    table["messages"] = (random.random(rows) < 0.28) * random.normal(29, 7, rows).clip(0).round()
    table["complaints"] = random.poisson(1.5, rows)
    for name, mean, rate in (("day", 180, 0.17), ("evening", 200, 0.085), ("night", 200, 0.045), ("foreign", 10, 0.27)):
        table[f"{name}_minutes"] = random.normal(mean, 0.27 * mean, rows).clip(0).round(1)
        table[f"{name}_charge"] = (rate * table[f"{name}_minutes"]).round(2)
        if name != "foreign":
            table[f"{name}_calls"] = random.normal(100, 20, rows).round()
    bill = table["day_charge"] + table["evening_charge"] + table["night_charge"]
    reasons = (bill > 71) & (table["messages"] == 0) | (table["complaints"] > 3) & (bill < 56)
    reasons |= (table["abroad"] == 1) & (table["foreign_minutes"] > 11.5)
    return table.assign(churn=1 * (random.random(rows) < 0.03 + 0.85 * reasons))


def trained(table: pd.DataFrame, hidden: Sequence[int], activation: Any) -> torch.nn.Module:
    torch.manual_seed(0)
    inputs = torch.tensor(table.drop(columns="churn").to_numpy("float32"))
    labels = torch.tensor(table["churn"].to_numpy())
    sizes = pairwise([inputs.shape[1], *hidden])
    layers = [part for size in sizes for part in (torch.nn.Linear(*size), activation())]
    scaler = torch.nn.BatchNorm1d(inputs.shape[1], momentum=None, affine=False)
    network = torch.nn.Sequential(scaler, *layers, torch.nn.Linear(hidden[-1], 2))
    optimiser = torch.optim.Adam(network.parameters(), 2e-3)
    for batch in torch.randint(len(inputs), (900, 128)):
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy(network(inputs[batch]), labels[batch]).backward()
        optimiser.step()
    return network.eval()


def threats(table: pd.DataFrame) -> dict[str, dict[str, Any]]:
    """The keys of a suite for each. Importances are the default, from correlations with the label."""
    spreads = table.drop(columns="churn").std()
    tolerances = {name: {"tolerance": float(spread / 4)} for name, spread in spreads.items()}
    costs = {name: {"cost": {"fixed": 10, "per_unit": float(20 / spread)}} for name, spread in spreads.items()}
    return {
        "importances": {"threat": {}},
        "tolerances": {"features": tolerances, "threat": {"budget": 2}},
        "tolerances, 3 fields": {"features": tolerances, "threat": {"budget": 4, "max_fields": 3}},
        "fixed and unit costs": {"features": costs, "threat": {"budget": 55}},
    }


def churn(effort: float, most: int, models: Sequence[str]) -> Iterator[Line]:
    table = churn_table(3700 + most)
    reference, audit = table[:3700], table[3700:]
    for index, (name, shape) in enumerate(CHURN_NETWORKS.items()):
        if name not in (models or [name]):
            continue
        network = trained(reference, *shape)
        for form, keys in list(threats(reference).items())[: 1 if index else None]:
            suite = {"name": "churn", "data": {"label": "churn"}, "gates": ["flip_rate <= 0.1"]} | keys
            suite["threat"] = {"goal": "any", "budget": 1, "effort": effort} | keys["threat"]
            problem = replace(
                prepare(suite, model=network, audit=audit, reference=reference).candidate.problem, workers=1
            )
            if not keys["threat"]:  # a budget that flips a third of the rows
                edits = problem.costs(minimal(replace(problem, proofs=False)).rows)
                problem = replace(problem, budget=float(np.quantile(edits, 1 / 3)))
            yield summary(f"churn, {name}, {form}", solved(problem))


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", nargs="?", type=Path, help="a folder of such subfolders, or one of them")
    parser.add_argument("--rows", type=int, default=100, help="the most rows of each suite")
    parser.add_argument("--effort", type=float, default=1)
    parser.add_argument("--models", nargs="*", default=[], help="only these")
    options = parser.parse_args(argv)
    settings = options.effort, options.rows, options.models
    torch.set_num_threads(1)
    with threadpool_limits(1):
        next(churn(0.1, 4, list(CHURN_NETWORKS)[:1]))  # compiles
        folders = sorted(file.parent for file in options.folder.rglob("models.py")) if options.folder else []
        lines = (line for each in folders for line in published(each.resolve(), *settings))
        for line in lines if options.folder else churn(*settings):
            print(
                "; ".join(f"{key}: {round(v, 2) if isinstance(v, float) else v}" for key, v in line.items()), flush=True
            )


if __name__ == "__main__":
    main()
