"""The five gradient attacks beside ART and Foolbox, on one thread, by CPU time.

    pip install --no-deps adversarial-robustness-toolbox foolbox eagerpy
    python -m benchmarks.attacks [SUITE...] [--rows N]

A suite needs a network, numeric features and the Euclidean norm. Without one, networks are trained on two made-up
tables: a small one of continuous features, and a large, wide one of integers.

The peers get all rows in one batch, in coordinates where their norm is the attack's own. Their answers are rounded
to legal values off the clock, but for the last column, and one judge confirms everyone's. Reading the network, which
an audit does once for all its attacks, is off the clock too. Everything runs at its defaults, except that ART's
LowProFool is tuned on attacked rows, Foolbox's Carlini-Wagner takes 100 steps a round, not 10,000, and everyone's
FGSM steps by 0.11.
"""

import argparse
import logging
import time
import warnings
from collections.abc import Callable, Sequence
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
import torch
from threadpoolctl import threadpool_limits

from papers.training import train_network
from riskcheck.plugins import load_plugin
from riskcheck.problem import Problem
from riskcheck.problem.judge import judge
from riskcheck.runner.inputs import prepare

WEIGHTED = {"fgsm": False, "deepfool": False, "jsma": False, "lowprofool": True, "cw": True}
MOST_ROWS = {"fgsm": 20_000, "deepfool": 4000, "jsma": 4000, "lowprofool": 1000, "cw": 1000}  # the peers are slow
TUNING_ROWS = 250
FGSM_STEP = 0.11  # 0.1 is half a grid step on a scale of 5, and rounding errors would decide which edits are made
Run = Callable[[], np.ndarray]


class Rescaled(torch.nn.Module):
    """The model as a peer sees it: each feature runs from 0, in units of `1 / weights`."""

    def __init__(self, problem: Problem, weights: np.ndarray) -> None:
        super().__init__()
        features = problem.space.features
        self.problem, self.network = problem, problem.victim.network()
        self.low = np.array([feature.low for feature in features])
        self.tops = (np.array([feature.high for feature in features]) - self.low) * weights
        self.weights, self.inputs = weights, ((problem.rows - self.low) * weights).astype(np.float32)
        self.free = torch.tensor([feature.changeable for feature in features])
        self.shift, self.units = torch.tensor(self.low), torch.tensor(1 / weights)

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        if not self.free.all():
            inputs = torch.where(self.free, inputs, inputs.detach())
        return self.problem.victim.decision.adjust(self.network(self.shift + inputs * self.units), torch).float()

    def legal(self, inputs: np.ndarray) -> np.ndarray:
        moved = (np.asarray(inputs, float) - self.inputs) / self.weights
        return self.problem.space.project(self.problem.rows, self.problem.rows + moved)


def ours(name: str, problem: Problem) -> Run:
    attack = load_plugin("attacks", name).function
    return lambda: attack(problem, **{"step": FGSM_STEP} if name == "fgsm" else {}).rows


def peers(name: str, problem: Problem, model: Rescaled) -> dict[str, Run]:
    import foolbox
    from art.attacks import evasion
    from art.estimators.classification import PyTorchClassifier

    rows, classes = model.inputs, problem.wanted.shape[1]
    own = np.eye(classes)[problem.victim.predict(problem.rows)]
    target = np.eye(classes)[problem.wanted.argmax(axis=1)]
    bounds = np.zeros_like(model.tops, np.float32), np.maximum(model.tops, 1e-6).astype(np.float32)
    loss = torch.nn.CrossEntropyLoss(reduction="sum")
    wrapped = PyTorchClassifier(model, loss, rows.shape[1:], classes, clip_values=bounds)
    whole = {"batch_size": len(rows), "verbose": False}

    def box(attack: Any, **options: float) -> Run:
        boxed = foolbox.PyTorchModel(model.eval(), (min(rows.min(), 0), max(rows.max(), model.tops.max())))
        return lambda: attack.run(boxed, torch.tensor(rows), torch.tensor(own.argmax(axis=1)), **options).numpy()

    def quality(attack: Any) -> float:
        answer = np.concatenate([attack.generate(rows[:TUNING_ROWS], target[:TUNING_ROWS]), rows[TUNING_ROWS:]])
        return float(np.mean(judge(problem, model.legal(answer)).perceptibility[:TUNING_ROWS] ** -0.5))

    match name:
        case "fgsm":
            attack = evasion.FastGradientMethod(wrapped, eps=FGSM_STEP, batch_size=len(rows))
            boxed = box(foolbox.attacks.FGSM(), epsilon=FGSM_STEP)
            return {"ART": partial(attack.generate, rows, own), "Foolbox": boxed}
        case "deepfool":
            attack = evasion.DeepFool(wrapped, max_iter=50, epsilon=0.02, **whole)
            return {"ART": partial(attack.generate, rows), "Foolbox": box(foolbox.attacks.L2DeepFoolAttack())}
        case "jsma":
            wrapped.set_params(clip_values=(0.0, float(model.tops.max())))  # it takes one range for all features
            return {"ART": partial(evasion.SaliencyMapMethod(wrapped, theta=0.1, **whole).generate, rows, target)}
        case "lowprofool":
            ones = np.ones(rows.shape[1])
            grid = product(np.geomspace(1e-5, 1e-2, 4), (1.5, 15))
            tries = [evasion.LowProFool(wrapped, eta=eta, lambd=weight, importance=ones) for eta, weight in grid]
            return {"ART": partial(max(tries, key=quality).generate, rows, target)}
    attack = evasion.CarliniL2Method(wrapped, **whole)
    boxed = box(foolbox.attacks.L2CarliniWagnerAttack(steps=100))
    return {"ART": partial(attack.generate, rows, own), "Foolbox": boxed}


def timed(run: Run, patience: float = 0.5) -> tuple[np.ndarray, float]:
    """The answer and the least time of as many runs as begin within `patience` seconds."""
    seconds: list[float] = []
    while sum(seconds) < patience:
        start = time.process_time()
        answer = run()
        seconds.append(time.process_time() - start)
    return answer, min(seconds)


def compare(whole: Problem) -> pd.DataFrame:
    space, lines = whole.space, []
    ours("fgsm", whole[:1])()  # imports, and reads the network
    for name, weighted in WEIGHTED.items():
        problem, weights = whole[: MOST_ROWS[name]], space.cost.units if weighted else 1 / space.scales
        model = Rescaled(problem, weights)
        runs = {"riskcheck": ours(name, problem), **peers(name, problem, model)}
        for tool, run in runs.items():
            answer, seconds = timed(run)
            answer, rounding = (answer, 0) if tool == "riskcheck" else timed(partial(model.legal, answer), 0.05)
            edits = judge(problem, answer)
            sizes = np.where(edits.found, np.linalg.norm((edits.rows - problem.rows) * weights, axis=1), np.inf)
            if tool == "riskcheck":
                own_sizes, own_seconds = sizes, seconds
            both = np.isfinite(sizes + own_sizes)
            size = np.median(sizes[both] / own_sizes[both]) if both.any() else np.nan
            ratios = seconds / own_seconds, (seconds + rounding) / own_seconds
            lines.append((name, len(problem), tool, edits.found.mean(), size, 1000 * seconds, *ratios))
    columns = ["attack", "rows", "tool", "success", "size / ours", "ms", "time / ours", "with rounding"]
    return pd.DataFrame(lines, columns=columns)


def made_up(rows: int, width: int, tops: Sequence[int] = (), hidden: Sequence[int] = (128, 128, 128)) -> Problem:
    """With `tops`, the features are whole numbers up to each of those in turn."""
    random = np.random.default_rng(0)
    values = random.beta(2, 2, (4000 + rows, width))
    signal = np.tanh((values - 0.5) @ random.normal(size=(width, 8))) @ random.normal(size=8)
    values = np.rint(values * np.resize(tops, width)) if tops else values
    table = pd.DataFrame(values).add_prefix("x").assign(label=(signal > random.logistic(0, 0.3, len(values))) * 1)
    network = train_network(values[:4000], table.label[:4000].to_numpy(), hidden=hidden, steps=500)
    suite = {
        "name": "made-up",
        "model": {"output": "logits"},
        "data": {"label": "label", "max_rows": rows},
        "threat": {"goal": "any", "budget": 0.01, "scale": "range"},
        "gates": ["flip_rate <= 0.1"],
    }
    return prepare(suite, model=network, reference=table[:4000], audit=table[4000:]).candidate.problem


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("suites", nargs="*")
    parser.add_argument("--rows", type=int, help="the most rows to attack")
    options = parser.parse_args(argv)
    logging.getLogger("art").setLevel(logging.ERROR)
    torch.set_num_threads(1)
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        problems = {suite: prepare(suite).candidate.problem for suite in options.suites} or {
            "30 continuous features": made_up(250, 30),
            "60 integer features": made_up(20_000, 60, (5, 20, 100, 100_000)),
        }
        for title, problem in problems.items():
            print(f"\n{title}\n{compare(problem[: options.rows]).to_string(index=False, float_format='{:.2f}'.format)}")


if __name__ == "__main__":
    main()
