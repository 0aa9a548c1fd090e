"""Fitting and scoring every detector beside scikit-learn's default `SVC`, on one thread, by CPU time.

    python -m benchmarks.detectors [--rows N] [--features N]

Half the rows are edits: legitimate rows shifted along three features. The first table gives each detector, at its
defaults, a tenth of the rows and ten times the rows. Memory is the peak that Python and NumPy allocate in a fit.
`SVC` is quickest when the two kinds are far apart and the detectors slowest when they overlap, so the second table
compares them at several shifts.
"""

import argparse
import time
import tracemalloc
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.svm import SVC
from threadpoolctl import threadpool_limits

from riskcheck.detectors import Examples
from riskcheck.plugins import load_plugin, plugin_names

SCORED_ROWS = 10_000
SHIFTS = (0.5, 2, 5)


def shifted(rows: int, features: int, shift: float, seed: int = 0) -> Examples:
    legitimate, edits = np.random.default_rng(seed).standard_normal((2, rows // 2, features))
    edits[:, :3] += shift
    return Examples(legitimate, edits)


def svc(examples: Examples) -> Callable[[np.ndarray], np.ndarray]:
    return SVC().fit(*examples.labelled(len(examples.edits))[:2]).decision_function


def timed(function: Callable[..., Any], argument: Any) -> tuple[Any, float]:
    start = time.process_time()
    return function(argument), time.process_time() - start


def megabytes(function: Callable[..., Any], argument: Any) -> float:
    tracemalloc.start()
    function(argument)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def costs(fit: Callable[..., Any], examples: Examples, fresh: np.ndarray) -> dict[str, float]:
    score, fitting = timed(fit, examples)
    return {"fit s": fitting, "score µs a row": 1e6 * timed(score, fresh)[1] / len(fresh)}


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rows", type=int, default=20_000)
    parser.add_argument("--features", type=int, default=12)
    options = parser.parse_args(argv)
    rows, make = options.rows, partial(shifted, features=options.features, shift=SHIFTS[0])
    detectors = {name: load_plugin("detectors", name).function for name in plugin_names("detectors")}
    small, large, fresh = make(rows // 10), make(10 * rows), make(SCORED_ROWS, seed=1).labelled(SCORED_ROWS)[0]
    for fit in detectors.values():
        fit(make(100))(fresh[:10])  # imports and compiles
    with threadpool_limits(1):
        few = {name: costs(fit, small, fresh) for name, fit in (detectors | {"(SVC)": svc}).items()}
        many = {name: costs(fit, large, fresh) | {"MB": megabytes(fit, large)} for name, fit in detectors.items()}
        sizes = {f"{rows // 10:,} rows": pd.DataFrame(few).T, f"{10 * rows:,} rows": pd.DataFrame(many).T}
        print(pd.concat(sizes, axis=1).round(3).to_string(na_rep="-"), flush=True)
        lines = []
        for shift in SHIFTS:
            examples = make(rows, shift=shift)
            peer = timed(svc, examples)[1]
            for name in ("llm", "zero_fpr_svdd"):
                own = timed(detectors[name], examples)[1]
                lines.append({"shift": shift, "detector": name, "SVC s": peer, "own s": own, "ratio": own / peer})
    print(f"\nFitting {rows:,} rows\n{pd.DataFrame(lines).round(3).to_string(index=False)}")


if __name__ == "__main__":
    main()
