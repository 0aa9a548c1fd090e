"""Trains a network on each credit data set, audits it, and prints the results beside those of Ballet et al."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

import riskcheck
from papers.lowprofool.datasets import DATASETS, split
from papers.lowprofool.report import report
from papers.training import train_network
from riskcheck.errors import InputError

SUITES = Path(__file__).parents[2] / "suites" / "lowprofool"

# The authors' published notebook trains for 1,200 batches on German Credit. Larger sets get 30 passes.
LEAST_BATCHES, PASSES, BATCH = 1200, 30, 100


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m papers.lowprofool", description=__doc__)
    parser.add_argument("--data", type=Path, help="a folder of CSV files; without it, OpenML")
    parser.add_argument("--sets", nargs="+", choices=DATASETS, help="default: all that the source has")
    parser.add_argument("--suites", type=Path, default=SUITES, help="a folder with a suite for each data set")
    parser.add_argument("--seed", type=int, default=0, help="for the split and the training")
    options = parser.parse_args(argv)
    names = options.sets or [name for name, each in DATASETS.items() if options.data or each.openml]
    metrics = {}
    try:
        splits = {name: split(DATASETS[name].load(options.data), options.seed) for name in names}
        for name, (training, validation, test) in splits.items():
            network = train_network(
                training.drop(columns="label").to_numpy(),
                training["label"].to_numpy(),
                hidden=[100] * 6,
                steps=max(LEAST_BATCHES, PASSES * len(training) // BATCH),
                batch=BATCH,
                rate=1e-4,
                seed=options.seed,
            )
            reference = pd.concat([training, validation])
            result = riskcheck.audit(options.suites / f"{name}.yaml", model=network, reference=reference, audit=test)
            metrics[name] = result.metrics
            print(f"{name}: test accuracy {result.metrics['accuracy']:.3f}", flush=True)
    except InputError as error:
        print(error, file=sys.stderr)
        return 2
    print(f"\n{report(metrics)}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
