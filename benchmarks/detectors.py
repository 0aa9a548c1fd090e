"""Fitting `llm` and `zero_fpr_svdd` beside scikit-learn's default `SVC`, on one thread, by CPU time.

    python -m benchmarks.detectors [--rows N]

Half the rows are edits: legitimate rows of 12 features, shifted along three of them. `SVC` is quickest when the two
kinds are far apart and the detectors slowest when they overlap, so several shifts are tried. The detectors are then
given ten times the rows. Memory is the peak that a fit allocates.
"""

import argparse
import time
import tracemalloc
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import pandas as pd
from sklearn.svm import SVC
from threadpoolctl import threadpool_limits

from riskcheck.detectors import Examples
from riskcheck.detectors.llm import llm
from riskcheck.detectors.svdd import zero_fpr_svdd


def shifted(rows: int, shift: float) -> Examples:
    legitimate, edits = np.random.default_rng(0).standard_normal((2, rows // 2, 12))
    edits[:, :3] += shift
    return Examples(legitimate, edits)


def seconds(fit: Callable[[], object]) -> float:
    start = time.process_time()
    fit()
    return time.process_time() - start


def megabytes(fit: Callable[[], object]) -> float:
    tracemalloc.start()
    fit()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rows", type=int, default=20_000)
    rows, lines = parser.parse_args(argv).rows, []
    with threadpool_limits(1):
        zero_fpr_svdd(shifted(100, 1))  # compiles the solver
        for shift in (0.5, 2, 5):
            small, large = shifted(rows, shift), shifted(10 * rows, shift)
            peer = seconds(partial(SVC().fit, *small.labelled(rows)[:2]))
            for detector in (llm, zero_fpr_svdd):
                fits = partial(detector, small), partial(detector, large)
                own, tenfold = map(seconds, fits)
                lines.append((shift, detector.__name__, peer, own, own / peer, tenfold, *map(megabytes, fits)))
    columns = ["shift", "detector", "SVC s", "own s", "ratio", "s at 10×", "MB", "MB at 10×"]
    print(pd.DataFrame(lines, columns=columns).round(3).to_string(index=False))


if __name__ == "__main__":
    main()
