"""The exact tree search beside a mixed-integer program, and beside Veritas under L∞; then on one worker and on two.

    pip install --no-deps dtai-veritas
    python -m benchmarks.trees [SUITE] [--rows N]

A suite needs a two-class boosted model, numeric features and no gaps. Without one, a model is trained on made-up rows.
Veritas gets the same trees in coordinates where its norm is the suite's, cut down to each row's limits off the clock,
and runs its robustness search at its defaults: ten bisections, in at most ten seconds. It starts just beyond the
farthest row's answer. It knows no grid, so its splits are put midway between legal values.
The program is told to look no further than twice each row's answer. Times are CPU time, except for the workers.
"""

import argparse
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import veritas
from threadpoolctl import threadpool_limits

from benchmarks.hard_trees import ordinary, timed
from benchmarks.program import by_program
from riskcheck.attacks.minimal import minimal
from riskcheck.problem import Problem

Bounds = tuple[np.ndarray, np.ndarray, float]  # each row's upper and lower bound, and the CPU milliseconds a row


def as_veritas(problem: Problem) -> veritas.AddTree:
    """Trees whose sum is positive where the first row's goal is met."""
    ensemble, weights = problem.victim.structure(), problem.space.cost.units
    (way,) = problem.goal.conditions(ensemble.link)
    sign, trees = way.weights[0, 0], veritas.AddTree(1, veritas.AddTreeType.REGR)
    trees.set_base_score(0, sign * ensemble.base[0] - (way.needed[0] + way.enough[0]) / 2)
    for root in ensemble.roots:
        tree = trees.add_tree()
        pending = [(root, tree.root())]
        while pending:
            node, theirs = pending.pop()
            if (feature := ensemble.feature[node]) < 0:
                tree.set_leaf_value(theirs, 0, sign * ensemble.values[node, 0])
                continue
            edge, grid = ensemble.edges[feature][ensemble.cut[node] - 1], problem.space.features[feature]
            between = (grid.at_least(edge) + grid.at_most(np.nextafter(edge, -np.inf))) / 2
            tree.split(theirs, int(feature), between * weights[feature])
            pending += [(ensemble.left[node], tree.left(theirs)), (ensemble.right[node], tree.right(theirs))]
    return trees


def by_veritas(problem: Problem, start: float) -> Bounds:
    weights, bounds, spent = problem.space.cost.units, [], 0.0
    of_goal = {goal.key: as_veritas(problem[which]) for which, goal in problem.goal.distinct()}
    for index, row in enumerate(problem.rows):
        trees = of_goal[problem.goal[[index]].key]
        low, high = problem.space.limits(row)
        low, high = np.minimum(low, row) * weights, np.nextafter(np.maximum(high, row) * weights, np.inf)
        legal = trees.prune([veritas.Interval(*ends) for ends in zip(low, high, strict=True)])
        began = time.process_time()
        search = veritas.VeritasRobustnessSearch(row * weights, start, None, legal, search_guard=1e-12, silent=True)
        bounds.append(search.search()[1:])
        spent += time.process_time() - began
    lower, upper = np.transpose(bounds)
    return upper, lower, 1000 * spent / len(problem)


def report(name: str, upper: np.ndarray, lower: np.ndarray, spent: float) -> float:
    finite = upper < np.inf
    gap, closed = np.median(1 - lower[finite] / upper[finite]), np.mean(lower >= upper * (1 - 1e-4))
    print(f"{name:<28}{len(upper):>5} rows {spent:>9.2f} ms a row   median gap {gap:>6.1%}   closed {closed:.0%}")
    return spent


def beside(name: str, problem: Problem, peer: Callable[[Problem, np.ndarray], Bounds]) -> None:
    """On the rows that can be flipped."""
    problem = problem[timed(problem)[0] < np.inf]
    least, _, _ = ours = timed(problem)
    upper, lower, _ = theirs = peer(problem, least)
    ratio = report(name, *theirs) / report("riskcheck, the same rows", *ours)
    agree = np.mean((lower <= least * 1.01) & (least <= upper * 1.01))
    print(f"riskcheck is {ratio:,.0f} times as fast. Its edit is within 1% of the peer's on {agree:.0%} of the rows.\n")


def by_the_clock(problem: Problem) -> float:
    start = time.perf_counter()
    minimal(problem)
    return time.perf_counter() - start


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("suite", nargs="?", type=Path)
    parser.add_argument("--rows", type=int, default=20, help="for the peers")
    options = parser.parse_args(argv)
    with threadpool_limits(1):
        problem = ordinary(options.suite, None, 100)
        spent = report("riskcheck, the suite's norm", *timed(problem))
        if problem.space.norm < np.inf:
            beside("a program in HiGHS", problem[: options.rows], lambda part, least: by_program(part, 2 * least))
        space = replace(problem.space, norm=np.inf)
        cube = replace(problem, space=space, victim=replace(problem.victim, space=space, _derived={}))
        beside("Veritas, L∞", cube[: options.rows], lambda part, least: by_veritas(part, 1.01 * least.max()))
        many = problem[np.arange(max(int(4000 / spent), 512)) % len(problem)]
        one, two = (by_the_clock(replace(many, workers=workers)) for workers in (1, 2))
        print(f"{len(many):,} rows: {one:.2f} s on one worker, {two:.2f} s on two; {one / two:.2f} times as fast.")


if __name__ == "__main__":
    main()
