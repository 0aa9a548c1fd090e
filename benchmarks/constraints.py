"""Many constraints and many features: the suites of some folders, or made-up tables of growing width.

python -m benchmarks.constraints [FOLDER ...] [--rows 100] [--black-box]
python -m benchmarks.constraints --widths 2400 24222 [--models network trees linear]

A folder holds `suite*.yaml`. If it also holds `known.csv`, with MOEVA's perceptibility for each `row` in the column
`moeva`, the edits are held to those.
"""

import argparse
import resource
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
import xgboost
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits

from riskcheck.attacks.minimal import minimal
from riskcheck.problem import Problem
from riskcheck.problem.judge import judge
from riskcheck.runner.inputs import prepare
from riskcheck.search.blackbox import search_blackbox

YARDSTICK = 900_000  # rows that the network scores in half the time that MOEVA takes for one
WIDE_ROWS = 2


def timed(work: Callable[..., Any], *arguments: Any, **keys: Any) -> tuple[Any, float]:
    start = time.process_time()
    return work(*arguments, **keys), time.process_time() - start


@torch.no_grad()
def yardstick(problem: Problem) -> float:
    """Seconds for the user's own module to score that many rows, in batches of 1,000."""
    network = problem.victim.network()
    batch = network.inputs(torch.tensor(problem.rows[np.arange(1000) % len(problem)]))
    return timed(lambda: [network.core(batch) for _ in range(YARDSTICK // len(batch))])[1]


def on_suite(path: Path, rows: int, black_box: bool) -> None:
    problem = prepare(path).candidate.problem[:rows]
    search = search_blackbox if black_box else minimal
    if not black_box:
        search(problem[:1])  # compiles, and reads the model
    proposal, seconds = timed(search, problem)
    found = judge(problem, proposal.rows).perceptibility
    space = problem.space
    print(f"{path}: {len(space.features)} features, {len(space.constraints)} constraints, {len(problem)} rows")
    print(f"  {seconds / len(problem):.2f} s a row; scoring {YARDSTICK:,} rows takes {yardstick(problem):.2f} s")
    flipped = pd.Series(found, problem.positions)[found <= problem.budget]
    print(f"  flipped {len(flipped)}, by row: {flipped.round(3).to_dict()}")
    if proposal.lower_bounds is not None:
        print(f"  proved safe {(proposal.lower_bounds > problem.budget).sum()}")
    if (known := path.with_name("known.csv")).exists() and (peer := pd.read_csv(known))["row"].is_unique:
        theirs = peer.set_index("row")["moeva"].reindex(problem.positions).to_numpy()
        ratios = found[np.isfinite(theirs)] / theirs[np.isfinite(theirs)]
        print(f"  MOEVA flipped {len(ratios)}; ours over theirs: {ratios.round(2).tolist()}")


def wide_model(kind: str, table: pd.DataFrame, labels: np.ndarray) -> Any:
    if kind == "trees":
        return xgboost.XGBClassifier(n_estimators=20, max_depth=3, n_jobs=1).fit(table, labels)
    if kind == "linear":
        return LogisticRegression().fit(table.to_numpy(), labels)
    torch.manual_seed(0)
    network = torch.nn.Sequential(torch.nn.Linear(table.shape[1], 32), torch.nn.ReLU(), torch.nn.Linear(32, 1))
    network[0].weight.data /= 20
    network[2].bias.data -= network(torch.tensor(table.to_numpy(np.float32))).detach().median()
    return network.eval()


def on_width(width: int, kinds: Sequence[str]) -> None:
    """Sparse counts that may only rise, with a bounded sum of 150 of them, and one that stays a multiple of 512."""
    random = np.random.default_rng(0)
    counts = (random.random((200, width)) < 0.2) * random.integers(1, 50, (200, width))
    counts[:, 0] = counts[:, 1:151].sum(axis=1)
    counts[:, 151] = 512 * random.integers(1, 9, len(counts))
    table = pd.DataFrame(counts).add_prefix("x")
    risk = counts[:, -50:] @ random.normal(size=50)
    total = {"derived": " + ".join(table.columns[1:151]), "max": 5000}
    suite = {"name": "wide", "importance": "uniform", "threat": {"goal": 1, "budget": 0.5}}
    suite |= {"features": {"x*": {"type": "integer", "change": "increase"}, "x0": total}}
    suite |= {"constraints": ["x151 % 512 == 0"], "gates": ["flip_rate <= 0.1"]}
    for kind in kinds:
        model = wide_model(kind, table, 1 * (risk > np.median(risk)))
        own = {"model": {"output": "logits"}} if kind == "network" else {}
        setup, reading = timed(prepare, suite | own, model=model, reference=table, audit=table[:20])
        problem = setup.candidate.problem[:WIDE_ROWS]
        proposal, searching = timed(minimal, problem)
        found = judge(problem, proposal.rows).found.sum()
        memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
        print(f"{width:>7,} {kind:8} prepare {reading:5.1f} s, search {searching:5.1f} s, ", end="")
        print(f"{found} of {len(problem)} found, peak so far {memory:.1f} GB", flush=True)


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="*", type=Path)
    parser.add_argument("--rows", type=int, default=100)
    parser.add_argument("--black-box", action="store_true", help="search by the network's scores alone")
    parser.add_argument("--widths", type=int, nargs="+", default=[240, 2400])
    parser.add_argument("--models", nargs="+", default=["trees", "linear", "network"])
    options = parser.parse_args(argv)
    torch.set_num_threads(1)
    with threadpool_limits(1):
        for folder in options.folders:
            for path in sorted(folder.glob("suite*.yaml")):
                on_suite(path, options.rows, options.black_box)
        for width in () if options.folders else options.widths:
            on_width(width, options.models)


if __name__ == "__main__":
    main()
