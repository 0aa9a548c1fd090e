"""Hardening beside the usual remedies and beside GROOT; on a ReLU network; and its time and memory.

    python -m benchmarks.hardening --data FOLDER [--groot PYTHON] [--splits N] [SETTING ...] [network] [speed] [deep]

FOLDER holds the tables that `hardening_tables` names; without it, only the speed is measured, on made-up rows.
PYTHON has `groot-trees` 0.0.17, with scikit-learn 1.5 and NumPy 1.

Every model is measured on the rows that judge the hardened one, at a cut-off that refuses the same share.
One split measures a loss hardly better than to the limit itself, so the figures are means over several.
On the first split, the refit also runs at a ladder of strengths, and is read off at the AUC of each GROOT forest.
"""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xgboost
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import roc_auc_score
from sklearn.tree._tree import NODE_DTYPE, Tree

import riskcheck
from benchmarks.hardening_tables import SETTINGS, Setting
from riskcheck.attacks.minimal import minimal
from riskcheck.hardening.examples import Examples
from riskcheck.hardening.kinds import adjustable
from riskcheck.hardening.refit import Refit, Settings
from riskcheck.hardening.storage import Stored
from riskcheck.problem import Problem
from riskcheck.problem.judge import Edits, judge
from riskcheck.results.hardening import Hardening
from riskcheck.runner.inputs import prepare
from riskcheck.runner.resolved import feature_spec
from riskcheck.space.feature import changed

MAX_LOSS = 0.005
LADDER = (0.03, 0.1, 0.3, 1, 3, 10)
ORIGINAL = "as trained"
HARDENED = "hardened"


def boosted(table: pd.DataFrame, depth: int = 4, trees: int = 200) -> Any:
    model = xgboost.XGBClassifier(n_estimators=trees, max_depth=depth, learning_rate=0.05, n_jobs=1)
    return model.fit(table.drop(columns="label"), table["label"])


def attack(problem: Problem) -> Edits:
    return judge(problem, minimal(replace(problem, budget_only=True)).rows)


class Bench:
    """One setting, with the original's threat fixed for every other model."""

    def __init__(self, setting: Setting, data: Path, split: int) -> None:
        self.setting = setting
        self.reference, held_out = setting.tables(data, split)
        self.validation, self.audit = held_out[::2], held_out[1::2]
        self.model = boosted(self.reference)
        self.suite = setting.suite(self.cut(self.model))
        self.setup = prepare(self.suite, model=self.model, reference=self.reference, audit=self.validation)

    def cut(self, model: Any) -> float:
        scores = model.predict_proba(self.validation[model.feature_names_in_])[:, 1]
        return float(np.quantile(scores, 1 - self.setting.share))

    def auc(self, model: Any) -> float:
        return roc_auc_score(self.audit["label"], model.predict_proba(self.audit[model.feature_names_in_])[:, 1])

    def problem(self, model: Any, rows: pd.DataFrame, own_cut: bool = True) -> Problem:
        features = {f.name: feature_spec(f) for f in self.setup.space.features if f.name in model.feature_names_in_}
        suite = (self.setting.suite(self.cut(model)) if own_cut else self.suite) | {"features": features}
        return prepare(suite, model=model, reference=self.reference[:2000], audit=rows).candidate.problem

    def measure(self, model: Any, own_cut: bool = True) -> tuple[float, float]:
        """The flip rate and the loss of AUC."""
        problem = self.problem(model, self.audit, own_cut)
        return float(attack(problem).within(problem.budget).mean()), self.auc(self.model) - self.auc(model)

    def remedies(self) -> Iterator[tuple[str, Any]]:
        table = self.reference
        model = self.model
        for round_ in range(4):
            rows = self.reference.sample(5000, random_state=round_)
            problem = self.problem(model, rows)
            flipped = (edits := attack(problem)).within(problem.budget)
            found = problem.space.decode(edits.rows[flipped])
            table = pd.concat([table, found.assign(label=rows["label"].to_numpy()[problem.positions[flipped]])])
            model = boosted(table)
        yield "retrained on its edits, 4 rounds", model
        for depth in (1, 2, 3):
            yield f"depth {depth}", boosted(self.reference, depth)
        problem = self.setup.candidate.problem
        edits = attack(problem)
        uses = changed(problem.rows, edits.rows)[edits.within(problem.budget)].sum(axis=0)
        used = [problem.space.names[index] for index in np.argsort(-uses) if uses[index]]
        for count in (1, 2, 4, 8, None):
            dropped = used[: len(uses) - 1][:count]
            yield f"without {count or 'all'} of the most edited", boosted(self.reference.drop(columns=dropped))

    def ladder(self, labels: float) -> np.ndarray:
        stored = Stored(self.setup.candidate, self.model, None)
        victim = self.setup.candidate.victim
        model = adjustable(victim, stored)
        examples = Examples(victim.reference, self.reference["label"].to_numpy(float))
        refit = Refit(model, self.setup.candidate, examples, victim.audit)
        points = []
        for strength in LADDER:
            model.write(refit(Settings(strength, labels)), stored.thing)
            points.append(self.measure(stored.thing, own_cut=False))
        return np.array(points)

    def groot(self, python: str) -> Iterator[tuple[str, Any]]:
        space = self.setup.space
        rows = self.setup.candidate.victim.reference
        reach = np.where(space.changeable, space.cost.reach(rows[0], self.setting.budget), 0)
        reach = np.where(reach < space.spacings, 0, reach)
        with tempfile.TemporaryDirectory() as folder:
            np.savez(Path(folder, "given"), rows=rows, labels=self.reference["label"], reaches=[reach / 2, reach])
            subprocess.run([python, "-I", Path(__file__).with_name("_groot.py"), folder], check=True)
            forests = json.loads(Path(folder, "forests.json").read_text())
        for name, trees in zip(("half the reach", "the whole reach"), forests, strict=True):
            yield name, as_forest(trees, self.reference[:200])


def as_forest(trees: list[Any], table: pd.DataFrame) -> Any:
    """GROOT's trees in a forest that riskcheck searches exactly."""
    forest = RandomForestClassifier(len(trees), max_depth=1).fit(table.drop(columns="label"), table["label"])
    for estimator, own in zip(forest.estimators_, map(np.array, trees), strict=True):
        nodes = np.zeros(len(own), NODE_DTYPE)
        for name, column in zip(("left_child", "right_child", "feature", "threshold"), own.T, strict=False):
            nodes[name] = column
        values = np.column_stack([1 - own[:, 4], own[:, 4]])[:, None]
        estimator.tree_ = Tree(forest.n_features_in_, np.array([2]), 1)
        estimator.tree_.__setstate__({"max_depth": 10, "node_count": len(own), "nodes": nodes, "values": values})
    return forest


def show(name: str, flip_rate: float, loss: float, note: str = "") -> None:
    print(f"  {name:<36} {flip_rate:6.1%}  loss {loss:+.4f}  {note}", flush=True)


def show_hardening(suite: dict[str, Any], model: Any, **tables: pd.DataFrame) -> Hardening:
    began = time.process_time()
    found = riskcheck.harden(suite, model=model, **tables, max_loss=MAX_LOSS, workers=1)
    seconds = time.process_time() - began
    accuracy, decisions = found.accuracy, found.decisions
    for name, result, loss in ((ORIGINAL, found.before, 0), (f"hardened, in {seconds:.0f} s", found.after, found.loss)):
        note = f"{result.attacked} refused, {1 - result.metrics['undecided_rate']:.1%} decided"
        show(name, result.metrics["flip_rate"], loss, note)
    print(
        f"    AUC was {accuracy.before:.4f}, and the loss is ± {accuracy.margin:.4f}; "
        f"{decisions.changed / decisions.rows:.1%} changed, and the share refused by "
        f"{decisions.after[1] - decisions.before[1]:+.1%}; calibration {accuracy.calibration_before:.3f} to "
        f"{accuracy.calibration_after:.3f}; labels {found.trials[found.chosen].settings.get('labels', 0):.1f}"
    )
    return found


def trees(setting: Setting, data: Path, groot: str | None, splits: int) -> None:
    figures: dict[str, list[tuple[float, float]]] = defaultdict(list)  # flip rates and losses
    for split in range(splits):
        bench = Bench(setting, data, split)
        tables = {"reference": bench.reference, "validation": bench.validation, "audit": bench.audit}
        found = show_hardening(bench.suite, bench.model, **tables)
        figures[ORIGINAL].append((found.before.metrics["flip_rate"], 0))
        figures[HARDENED].append((found.after.metrics["flip_rate"], found.loss))
        for name, model in bench.remedies():
            figures[name].append(bench.measure(model))
        if groot and not split:
            beside_groot(bench, groot, found)
    print(f"  The mean of {splits} splits:")
    means = {name: np.mean(each, axis=0) for name, each in figures.items()}
    for name, each in figures.items():
        show(name, *means[name], " ".join(f"({rate:.1%} {loss:+.4f})" for rate, loss in each))
    remedies = {name: mean for name, mean in means.items() if name not in (ORIGINAL, HARDENED)}
    for most in (means[HARDENED][1], MAX_LOSS):
        best = min(((rate, name) for name, (rate, loss) in remedies.items() if loss <= most), default=None)
        print(f"  The best remedy at a loss of at most {most:.4f}:", "{:.1%}, {}".format(*best) if best else "none")


def beside_groot(bench: Bench, python: str, found: Hardening) -> None:
    points = bench.ladder(found.trials[found.chosen].settings.get("labels", 0))
    for strength, point in zip(LADDER, points, strict=True):
        show(f"refitted at strength {strength}", *point)
    rates, losses = points[np.argsort(points[:, 1])].T
    for name, forest in bench.groot(python):
        rate, loss = bench.measure(forest)
        there = np.interp(loss, losses, rates, left=np.nan)
        show(f"GROOT, for {name}", rate, loss, f"the refit at that loss: {there:.1%}")


def network(data: Path) -> None:
    import torch

    from riskcheck.cli.demo.network import Network

    torch.set_num_threads(1)
    torch.manual_seed(0)
    setting = SETTINGS["card"]
    reference, held_out = setting.tables(data)
    rows, new = (torch.tensor(table.drop(columns="label").to_numpy("float32")) for table in (reference, held_out))
    labels = torch.tensor(reference["label"].to_numpy())
    model = Network(rows.mean(dim=0), rows.std(dim=0))
    layers = [torch.nn.Linear(rows.shape[1], 64), torch.nn.ReLU(), torch.nn.Linear(64, 64), torch.nn.ReLU()]
    model.layers = torch.nn.Sequential(*layers, torch.nn.Linear(64, 2))
    optimiser = torch.optim.Adam(model.parameters())
    for batch in torch.cat([torch.randperm(len(rows)) for _ in range(15)]).split(256):
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy(model(rows[batch]), labels[batch]).backward()
        optimiser.step()
    suite = setting.suite(model(new[::2]).softmax(dim=1)[:, 1].quantile(1 - setting.share).item())
    show_hardening(suite, model, reference=reference, validation=held_out[::2], audit=held_out[1::2])


def speed(depth: int) -> None:
    """300 trees on 100,000 made-up rows of 20 fields. Both commands attack 10,000 rows in each audit."""
    random = np.random.default_rng(0)
    rows = random.standard_normal((150_000, 20))
    odds = rows @ random.standard_normal(20) / 2 + rows[:, 0] * rows[:, 1] + np.sin(2 * rows[:, 2])
    table = pd.DataFrame(rows).add_prefix("x").assign(label=1 * (odds > random.logistic(size=len(rows))))
    suite = Setting("", "", 1, 0.01, 0.5, ("x0", "x1", "x2", "x3")).suite(0.5)
    suite["model"]["uri"] = "model.ubj"
    suite["data"] |= {"reference": "reference.parquet", "audit": "audit.parquet"}
    with tempfile.TemporaryDirectory() as folder:
        boosted(table[:100_000], depth, trees=300).save_model(Path(folder, "model.ubj"))
        table[:100_000].to_parquet(Path(folder, "reference.parquet"), index=False)
        table[100_000:].to_parquet(Path(folder, "audit.parquet"), index=False)
        Path(folder, "suite.yaml").write_text(json.dumps(suite).replace('"1"', "1"))
        for command in ("run", "harden"):
            before = resource.getrusage(resource.RUSAGE_CHILDREN)
            arguments = [command, "suite.yaml", "--out", command, "--workers", "1"]
            done = subprocess.run([sys.executable, "-m", "riskcheck", *arguments], cwd=folder, capture_output=True)
            after = resource.getrusage(resource.RUSAGE_CHILDREN)
            assert done.returncode <= 1, done.stderr
            seconds = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
            print(f"  {command}: {seconds:.0f} s, {after.ru_maxrss / 1e6:.2f} GB.", done.stdout.decode().split("\n")[2])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART")
    parser.add_argument("--data", type=Path, metavar="FOLDER")
    parser.add_argument("--groot", metavar="PYTHON")
    parser.add_argument("--splits", type=int, default=5, metavar="N")
    options = parser.parse_args()
    for part in options.parts or [*([*SETTINGS, "network"] if options.data else []), "speed", "deep"]:
        print(part, flush=True)
        if part in SETTINGS:
            trees(SETTINGS[part], options.data, options.groot, options.splits)
        elif part == "network":
            network(options.data)
        else:
            speed({"speed": 4, "deep": 6}[part])


if __name__ == "__main__":
    main()
