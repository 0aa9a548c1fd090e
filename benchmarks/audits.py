"""Whole audits, small and large, through the command, Python and pytest: time, peak memory and each stage's share.

python -m benchmarks.audits [--suite SUITE] [--rows N]

The large audits attack N / 100 and N / 10 rows of a made-up table of N. SUITE replaces the small made-up audit.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from subprocess import DEVNULL

import pandas as pd
from sklearn.datasets import make_classification
from xgboost import XGBClassifier

IMPORTS = ["-c", "import mlflow, great_expectations, xgboost"]
TRAINING_ROWS = 20_000


def lay_out(folder: Path, rows: int, features: int) -> None:
    folder.mkdir()
    informative = min(features // 2, 20)
    values, labels = make_classification(rows + TRAINING_ROWS, features, n_informative=informative, random_state=1)
    table = pd.DataFrame(values.round(2)).add_prefix("x").assign(label=labels)
    reference = table[:TRAINING_ROWS]
    model = XGBClassifier(n_estimators=300, max_depth=4, learning_rate=0.05)
    model.fit(reference.drop(columns="label"), reference["label"]).save_model(folder / "model.ubj")
    reference.to_parquet(folder / "reference.parquet")
    table[TRAINING_ROWS:].to_csv(folder / "audit.csv", index=False)


def write_suite(folder: Path, attacked: int, **more: object) -> str:
    data = {"reference": "reference.parquet", "audit": "audit.csv", "label": "label", "max_rows": attacked}
    suite = {"name": folder.name, "model": {"uri": "model.ubj"}, "data": data, "gates": ["flip_rate <= 0.1"], **more}
    (folder / "suite.yaml").write_text(json.dumps(suite | {"threat": {"goal": 0, "budget": 0.005}}))
    return str(folder / "suite.yaml")


def timed(arguments: list[str], folder: Path) -> tuple[float, float]:
    """The seconds and the peak gigabytes of a new Python process."""
    start = time.perf_counter()
    process = subprocess.Popen([sys.executable, *arguments], cwd=folder, stdout=DEVNULL, stderr=DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if os.waitstatus_to_exitcode(status) not in (0, 1):
        raise RuntimeError(f"{arguments} did not complete")
    return time.perf_counter() - start, usage.ru_maxrss / 2**20


def interfaces(suite: str) -> dict[str, list[str]]:
    return {
        "command": ["-m", "riskcheck", "run", suite, "--out", "out"],
        "Python": ["-c", f"import riskcheck; riskcheck.audit({suite!r}, out='out')"],
        "pytest": ["-m", "pytest", "--riskcheck", suite],
    }


def large(title: str, suite: str, folder: Path, imports: float) -> None:
    for name in ("command", "Python"):
        seconds, memory = timed(interfaces(suite)[name], folder)
        stages = json.loads((folder / "out/result.json").read_text())["seconds"]
        rest = 1 - (stages["minimal"] + stages.get("detectors", 0)) / (seconds - imports)
        print(f"{title}, {name}: {seconds:.1f} s, {memory:.2f} GB; imports aside, {rest:.0%} is not attack or detector")
    print("   ", ", ".join(f"{stage} {spent:.1f}" for stage, spent in stages.items()), flush=True)


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--suite", type=Path)
    parser.add_argument("--rows", type=int, default=1_000_000)
    options = parser.parse_args(argv)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        lay_out(folder / "small", 400, 20)
        small = str(options.suite.absolute()) if options.suite else write_suite(folder / "small", 100)
        timed(interfaces(small)["command"], folder)  # compiles, and creates the store
        imports = min(timed(IMPORTS, folder)[0] for _ in range(3))
        print(f"importing mlflow, great_expectations and xgboost: {imports:.1f} s")
        for interface, arguments in interfaces(small).items():
            seconds, memory = min(timed(arguments, folder) for _ in range(3))
            print(f"small, {interface}: {seconds:.1f} s ({seconds / imports:.2f} times that), {memory:.2f} GB")
        lay_out(folder / "long", options.rows, 20)
        for attacked in (options.rows // 100, options.rows // 10):
            large(f"{attacked:,} of {options.rows:,} rows", write_suite(folder / "long", attacked), folder, imports)
        lay_out(folder / "wide", options.rows // 50, 500)
        attacked = options.rows // 100
        large(f"{attacked:,} rows of 500 features", write_suite(folder / "wide", attacked), folder, imports)


if __name__ == "__main__":
    main()
