"""`minimal` on ReLU networks, beside Foolbox's DDN (pip install foolbox).

Both run on one thread and are timed by CPU time, compilation aside. DDN works in the suite's weighted
coordinates, within each feature's limits, and its edits are then rounded to legal values. Edits are compared
with the best that either found, or with a `best.csv` (row, perceptibility) beside the suite where that is better.
"""

import argparse
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy.linalg  # noqa: F401 - the bounds use its BLAS, whose threads can be limited only once it is loaded
import torch
from threadpoolctl import threadpool_limits

from benchmarks.attacks import made_up
from riskcheck.problem import Problem
from riskcheck.problem.judge import judge
from riskcheck.runner.inputs import prepare
from riskcheck.search.networks.attack.flips import search_flips
from riskcheck.search.networks.search import with_bounds


class Weighted(torch.nn.Module):
    """The bare module, as a function of each row's weighted moves."""

    def __init__(self, problem: Problem) -> None:
        super().__init__()
        self.module = problem.victim.network().core
        low, high = problem.space.limits(problem.rows)
        parts = problem.rows, np.minimum(low, problem.rows), np.maximum(high, problem.rows), problem.space.cost.units
        self.rows, self.low, self.high, self.weights = (torch.tensor(part, dtype=torch.float32) for part in parts)

    def edits(self, moves: torch.Tensor) -> torch.Tensor:
        return (self.rows + moves / self.weights).clamp(self.low, self.high)

    def forward(self, moves: torch.Tensor) -> torch.Tensor:
        return self.module(self.edits(moves))


def ddn(problem: Problem, steps: int = 1000) -> np.ndarray:
    import foolbox

    model, classes = Weighted(problem).eval(), torch.tensor(problem.victim.predict(problem.rows))
    attack = foolbox.attacks.DDNAttack(steps=steps, init_epsilon=problem.budget)
    moves = attack.run(foolbox.PyTorchModel(model, (-1e3, 1e3), "cpu"), torch.zeros(problem.rows.shape), classes)
    return problem.space.project(problem.rows, model.edits(moves * 1.001).double().numpy())  # just past the margin


def timed(problem: Problem, work: Callable[[], Any]) -> tuple[Any, float]:
    start = time.process_time()
    return work(), 1000 * (time.process_time() - start) / len(problem)


def compare(problem: Problem, known: np.ndarray) -> pd.DataFrame:
    network = problem.victim.network()
    with_bounds(problem[:4], network, search_flips(problem[:4], network))
    ddn(problem[:4], steps=2)
    peer, peer_time = timed(problem, lambda: ddn(problem))
    searched, search_time = timed(problem, lambda: search_flips(problem, network))
    bounded, bound_time = timed(problem, lambda: with_bounds(problem, network, searched))
    costs = [judge(problem, rows).perceptibility for rows in (peer, searched.rows, bounded.rows)]
    best = np.fmin.reduce([known, *costs])
    flippable, lines = np.isfinite(best), []
    for cost, milliseconds in zip(costs, (peer_time, search_time, bound_time), strict=True):
        ratio = cost[flippable] / best[flippable]
        lines.append(
            {
                "ms a row": milliseconds,
                "times DDN's": milliseconds / peer_time,
                "found": np.isfinite(ratio).mean(),
                "median ratio": np.median(ratio),
                "within 1%": (ratio <= 1.01).mean(),
            }
        )
    if (bounds := bounded.lower_bounds) is not None:
        lines[-1]["median bound / best"] = np.median(bounds[flippable] / best[flippable])
        lines[-1]["decided"] = ((costs[-1] <= problem.budget) | (bounds > problem.budget)).mean()
    return pd.DataFrame(lines, ["Foolbox DDN, 1,000 steps", "riskcheck, search", "riskcheck, bounds"])


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("suites", nargs="*", type=Path, help="L2 suites of torch modules that return logits")
    parser.add_argument("--rows", type=int, default=250, help="the most rows to attack")
    options = parser.parse_args(argv)
    torch.set_num_threads(1)
    with threadpool_limits(1):
        for suite in options.suites or [None]:
            problem = (prepare(suite).candidate.problem if suite else made_up(options.rows, 30))[: options.rows]
            known = np.full(len(problem), np.inf)
            if suite and (file := suite.with_name("best.csv")).is_file():
                known = pd.read_csv(file, index_col="row")["perceptibility"].reindex(problem.positions).to_numpy()
            print(f"\n{suite or 'A network on made-up rows'}, {len(problem):,} rows")
            print(compare(problem, known).to_string(float_format="{:.3f}".format, na_rep=""))


if __name__ == "__main__":
    main()
