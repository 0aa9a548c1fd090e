"""Whole audits, small and large, through the command, Python and pytest: time, peak memory and each stage's share.

python -m benchmarks.audits [--suite SUITE] [--rows N]

The large audits attack N / 100 and N / 10 rows of a made-up table of N. SUITE replaces the small made-up audit.
"Everything" is every attack, with LowProFool tuned, and every detector.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from subprocess import DEVNULL

import pandas as pd
from sklearn.datasets import make_classification
from xgboost import XGBClassifier

from riskcheck.plugins import plugin_names

ATTACKS = plugin_names("attacks")
EVERYTHING = {
    "attacks": {name: {"tune": 10 * (name == "lowprofool")} for name in ATTACKS},
    "detectors": {"use": "all"},
}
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


def measure(title: str, suite: str, folder: Path, imports: float, used: Sequence[str], repeats: int = 1) -> None:
    """Prints a line for each interface, then the seconds of each stage."""
    print(f"\n{title}")
    stages = {}
    for name in used:
        seconds, memory = min(timed(interfaces(suite)[name], folder) for _ in range(repeats))
        line = f"{name}: {seconds:.1f} s, {seconds / imports:.2f} times the imports, {memory:.2f} GB"
        if name != "pytest":  # it keeps no result folder
            stages[name] = own = pd.Series(json.loads((folder / "out/result.json").read_text())["seconds"])
            attacking = own[own.index.str.removesuffix(".tuning").isin([*ATTACKS, "tuning", "detectors"])].sum()
            line += f"; imports aside, {1 - attacking / (seconds - imports):.0%} is not attack or detector"
        print(line)
    print(pd.DataFrame(stages).to_string(float_format="{:.2f}".format), flush=True)


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--suite", type=Path)
    parser.add_argument("--rows", type=int, default=1_000_000)
    options = parser.parse_args(argv)
    rows, both = options.rows, ("command", "Python")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        small, long, wide = folder / "small", folder / "long", folder / "wide"
        lay_out(small, 2_000, 20)
        timed(interfaces(write_suite(small, 100, **EVERYTHING))["command"], folder)  # compiles, and creates the store
        imports = min(timed(IMPORTS, folder)[0] for _ in range(3))
        print(f"importing mlflow, great_expectations and xgboost: {imports:.1f} s")

        suite = str(options.suite.absolute()) if options.suite else write_suite(small, 100)
        measure("A small audit", suite, folder, imports, (*both, "pytest"), repeats=3)
        measure("500 rows, everything", write_suite(small, 500, **EVERYTHING), folder, imports, both)
        lay_out(long, rows, 20)
        for attacked in (rows // 100, rows // 10):
            measure(f"{attacked:,} of {rows:,} rows", write_suite(long, attacked), folder, imports, both)
        suite = write_suite(long, rows // 10, **EVERYTHING)
        measure(f"{rows // 10:,} of {rows:,} rows, everything", suite, folder, imports, both)
        lay_out(wide, rows // 50, 500)
        measure(f"{rows // 100:,} rows of 500 features", write_suite(wide, rows // 100), folder, imports, both)


if __name__ == "__main__":
    main()
