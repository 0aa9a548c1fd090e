"""The black-box search beside ART's HopSkipJump, and `noise` beside Foolbox's, on one thread, by CPU time.

    pip install --no-deps adversarial-robustness-toolbox foolbox eagerpy
    python -m benchmarks.blackbox [SUITE...] [--rows N] [--peer-rows N]

Each suite's model is hidden behind a plain function, first of scores and then of labels. The answers are held to
what `minimal` finds on the model itself, which for trees is the optimum. Without a suite, boosted trees are trained
on made-up rows.

The peers run at their defaults on XGBoost models of plain numbers under the Euclidean norm, in coordinates where
their norm is the suite's, and their edits are rounded to legal values. HopSkipJump takes one row at a time, so it
gets fewer. All tools call the booster on NumPy arrays.
"""

import argparse
import time
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xgboost
from threadpoolctl import threadpool_limits

from riskcheck.attacks.minimal import minimal
from riskcheck.attacks.noise import noise
from riskcheck.models import load_model
from riskcheck.problem import Problem, Proposal
from riskcheck.problem.judge import judge
from riskcheck.runner.inputs import prepare
from riskcheck.space import Space
from riskcheck.suite import ModelSpec

MOST_PEER_CALLS = 5000  # HopSkipJump needs about 900 a row, but its step search may never end
Scorer = Callable[[np.ndarray], np.ndarray]


def hidden(problem: Problem, score: Scorer, output: str) -> Problem:
    victim, space = problem.victim, problem.space

    def function(frame: pd.DataFrame) -> np.ndarray:
        rows = space.encode(frame) if any(feature.levels for feature in space.features) else frame.to_numpy(float)
        scores = score(rows)
        return victim.decision.predict(scores) if output == "labels" else scores

    spec = ModelSpec.model_validate({"output": output, "classes": list(range(len(victim.classes)))})
    model = load_model(function, spec, Path(), space.columns, None)
    cutoff = None if output == "labels" else victim.decision
    return replace(problem, victim=replace(victim, model=model, cutoff=cutoff, queries=0, _derived={}))


def ours(attack: Callable[[Problem], Proposal], box: Problem) -> tuple[np.ndarray, int]:
    return attack(box).rows, box.victim.queries


class Coordinates:
    """The changeable features, weighted so that a peer's plain norm is the suite's."""

    def __init__(self, space: Space) -> None:
        self.free = space.changeable
        self.steps = np.array([feature.step for feature in space.features])[self.free]
        self.weights = space.cost.units[self.free]

    def points(self, rows: np.ndarray) -> np.ndarray:
        return rows[..., self.free] * self.weights

    def edits(self, rows: np.ndarray, points: np.ndarray) -> np.ndarray:
        edits, values = np.broadcast_to(rows, (len(points), len(self.free))).copy(), points / self.weights
        edits[:, self.free] = np.where(self.steps > 0, np.round(values / self.steps) * self.steps, values)
        return edits


def hop_skip_jump(score: Scorer, problem: Problem) -> tuple[np.ndarray, int]:
    from art.attacks.evasion import HopSkipJump
    from art.estimators.classification import BlackBoxClassifier

    space, weighted, batches = problem.space, Coordinates(problem.space), []

    def attack(row: np.ndarray) -> np.ndarray:
        first, start = len(batches), weighted.points(row[None]).astype("float32")

        def label(points: np.ndarray) -> np.ndarray:
            batches.append(len(points))
            if len(batches) - first > MOST_PEER_CALLS:
                raise TimeoutError
            return np.eye(2)[problem.victim.decision.predict(score(weighted.edits(row, points)))]

        bounds = tuple(map(weighted.points, space.limits(row)))
        peer = HopSkipJump(BlackBoxClassifier(label, start.shape[1:], 2, clip_values=bounds), verbose=False)
        with suppress(TimeoutError):
            return weighted.edits(row, peer.generate(start))[0]
        return row

    np.random.seed(0)
    return space.project(problem.rows, np.array([attack(row) for row in problem.rows])), sum(batches)


def repeated_noise(score: Scorer, problem: Problem) -> tuple[np.ndarray, int]:
    import foolbox

    weighted, batches = Coordinates(problem.space), []
    low, high = problem.space.limits(problem.rows)

    def edits(points: np.ndarray) -> np.ndarray:
        edits = weighted.edits(problem.rows, points)
        return np.where(weighted.free, edits.clip(low, high), edits)  # Foolbox has one pair of bounds for all features

    def logits(points: np.ndarray) -> np.ndarray:
        batches.append(len(points))
        return problem.victim.decision.adjust(np.log(score(edits(points))))

    np.random.seed(0)
    model, attack = foolbox.NumPyModel(logits, (-1e9, 1e9)), foolbox.attacks.L2RepeatedAdditiveGaussianNoiseAttack()
    _, points, _ = attack(model, weighted.points(problem.rows), problem.wanted.argmin(axis=1), epsilons=problem.budget)
    return problem.space.project(problem.rows, edits(points)), sum(batches)


def compare(problem: Problem, booster: xgboost.Booster | None, peer_rows: int) -> pd.DataFrame:
    def from_booster(rows: np.ndarray) -> np.ndarray:
        last = booster.inplace_predict(rows, validate_features=False).astype(float)
        return np.column_stack([1 - last, last])

    plain = booster and problem.space.norm == 2 and not any(feature.levels for feature in problem.space.features)
    score = from_booster if plain else problem.victim.scores
    runs: dict[str, tuple[Problem, Callable[[Problem], tuple[np.ndarray, int]]]] = {
        "riskcheck, scores": (hidden(problem, score, "probabilities"), partial(ours, minimal)),
        "riskcheck, labels": (hidden(problem, score, "labels"), partial(ours, minimal)),
        "riskcheck, noise": (hidden(problem, score, "probabilities"), partial(ours, noise)),
    }
    if plain and peer_rows:
        import art.attacks.evasion  # noqa: F401 - off the clock
        import foolbox  # noqa: F401

        runs["Foolbox repeated noise"] = (problem, partial(repeated_noise, score))
        runs["ART HopSkipJump"] = (problem[:peer_rows], partial(hop_skip_jump, score))
    known, lines = judge(problem, minimal(problem).rows), []
    for name, (part, run) in runs.items():
        start = time.process_time()
        rows, queries = run(part)
        seconds, edits, count = time.process_time() - start, judge(part, rows), len(part)
        flippable, within = known.found[:count], known.within(problem.budget)[:count]
        ratios = edits.perceptibility[flippable] / known.perceptibility[:count][flippable]
        lines.append(
            {
                "tool": name,
                "rows": count,
                "found": edits.found[flippable].mean(),
                "median ratio": np.nan if "noise" in name else np.median(ratios),
                "flipped in budget": f"{edits.within(problem.budget).sum()} of {within.sum()}",
                "queries a row": queries // count,
                "ms a row": 1000 * seconds / count,
            }
        )
    return pd.DataFrame(lines)


def made_up() -> tuple[Problem, xgboost.Booster]:
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.lognormal(7, 0.7, (6000, 15)).astype(int)).add_prefix("amount_")
    logs = np.log(table.to_numpy()) - 7
    labels = logs @ random.normal(size=15) + 2 * logs[:, 0] * logs[:, 1] + random.logistic(size=len(table)) > 0
    data = xgboost.DMatrix(table[:5000], labels[:5000])
    booster = xgboost.train({"objective": "binary:logistic", "max_depth": 4, "eta": 0.1, "nthread": 1}, data, 150)
    threat = {"goal": 1, "budget": 0.05}
    suite = {"name": "made-up", "importance": "uniform", "threat": threat, "gates": ["flip_rate <= 0.1"]}
    return prepare(suite, model=booster, reference=table[:5000], audit=table[5000:]).candidate.problem, booster


def stated(path: str) -> tuple[Problem, Any]:
    setup = prepare(path)
    file = setup.suite.folder / str(setup.suite.model.uri)
    return setup.candidate.problem, xgboost.Booster(model_file=file) if file.suffix in (".ubj", ".json") else None


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("suites", nargs="*")
    parser.add_argument("--rows", type=int, default=100, help="the most rows to attack")
    parser.add_argument("--peer-rows", type=int, default=30, help="how many of them HopSkipJump gets")
    options = parser.parse_args(argv)
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        for suite in options.suites or [None]:
            problem, booster = stated(suite) if suite else made_up()
            print(f"\n{suite or 'Boosted trees on made-up rows'}")
            table = compare(problem[: options.rows], booster, options.peer_rows)
            print(table.to_string(index=False, na_rep="", float_format="{:.3f}".format))


if __name__ == "__main__":
    main()
