"""How often each detector's true false-positive rate exceeds the stated one, over many seeded splits.

    python -m benchmarks.false_alarms [SUITE] [--splits N] [--rows N]

A large table is attacked once. Each split draws a small audit table from it, on which every detector is fitted and
calibrated; its true rate is then measured on the rows that were not drawn. Without a suite, the table is made up, with
skewed amounts, counts, a category and gaps. The default size leaves just enough calibration rows, which is where the
guarantee has least room. For comparison, the plain conformal threshold is set on the same scores.
"""

import argparse
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.stats import binom
from threadpoolctl import threadpool_limits

from riskcheck.attacks.noise import noise
from riskcheck.detectors.protocol.calibration import rows_needed
from riskcheck.detectors.protocol.evidence import Evidence
from riskcheck.detectors.protocol.fitting import learn
from riskcheck.detectors.protocol.splitting import SHARES
from riskcheck.plugins import load_plugin, plugin_names
from riskcheck.problem.judge import Edits, judge
from riskcheck.problem.subject import Setup
from riskcheck.runner.inputs import prepare
from riskcheck.suite.schema import DetectorsSpec


def made_up(rows: int, rate: float = 0.01) -> Setup:
    random = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "income": random.lognormal(10, 0.6, rows).round(),
            "debt": random.gamma(2, 1, rows).round(2),
            "late": random.poisson(1, rows),
            "tenure": np.where(random.random(rows) < 0.2, np.nan, random.exponential(5, rows).round(1)),
            "housing": random.choice(["own", "rent", "other"], rows, p=[0.5, 0.4, 0.1]),
        }
    )

    def approval(frame: pd.DataFrame) -> np.ndarray:
        logit = frame["income"] / 15_000 - frame["debt"] - frame["late"] / 2 + (frame["housing"] == "own") + 1
        return 1 / (1 + np.exp(-logit.to_numpy(float)))

    suite = {
        "name": "false-alarms",
        "importance": "uniform",
        "model": {"output": "probabilities"},
        "threat": {"goal": 1, "budget": 0.3},
        "detectors": {"use": "all", "false_positive_rate": rate, "tune": 0},
        "gates": ["flip_rate <= 0.1"],
    }
    return prepare(suite, model=approval, reference=table[:1000], audit=table)


def true_rates(whole: Setup, splits: int) -> pd.DataFrame:
    """A line for each split, detector and guarded class, with the true rate at each kind of threshold."""
    spec, subject = whole.suite.detectors or DetectorsSpec(use="all", tune=0), whole.candidate
    rate, plugins = spec.false_positive_rate, [load_plugin("detectors", name) for name in plugin_names("detectors")]
    edits = judge(subject.problem, noise(subject.problem, 20).rows)
    wanted = np.unique(np.nonzero(subject.problem.wanted)[1])
    rarest = np.bincount(subject.predicted, minlength=len(subject.victim.classes))[wanted].min()
    needed = (rows_needed(rate, whole.suite.confidence) + 1) / SHARES["calibrate"]
    lines = []
    for seed in range(splits):
        drawn = _draw(subject.predicted, min(1.02 * needed / rarest, 0.5), seed)
        evidence = _evidence(whole, spec, edits, drawn, seed)
        for plugin in plugins:
            fitted = learn(plugin, evidence)[0].calibrated(evidence, rate)
            for predicted, guard in fitted.guards.items():
                pool = guard.score(fitted.columns(subject.victim.audit[~drawn & (subject.predicted == predicted)]))
                seen = np.sort(guard.score(fitted.columns(evidence.calibration_rows(predicted))))
                plain = seen[int(np.ceil((len(seen) + 1) * (1 - rate))) - 1]
                lines.append((plugin.name, len(pool), np.mean(pool > guard.threshold), np.mean(pool > plain)))
    return pd.DataFrame(lines, columns=["detector", "pool", "certified", "plain"])


def _draw(classes: np.ndarray, share: float, seed: int) -> np.ndarray:
    drawn = pd.Series(classes).groupby(classes).sample(frac=share, random_state=seed).index
    return np.isin(np.arange(len(classes)), drawn)


def _evidence(whole: Setup, spec: DetectorsSpec, edits: Edits, drawn: np.ndarray, seed: int) -> Evidence:
    """As if the drawn rows had been the audit table."""
    subject, suite = whole.candidate, whole.suite.model_copy(update={"seed": seed})
    attacked = np.isin(np.arange(len(drawn)), subject.problem.positions)
    own = {"eligible": attacked[drawn], "scores": subject.scores[drawn], "predicted": subject.predicted[drawn]}
    small = replace(subject, suite=suite, victim=replace(subject.victim, audit=subject.victim.audit[drawn]), **own)
    table = replace(whole.audit, frame=whole.audit.frame[drawn].reset_index(drop=True))
    setup = replace(whole, suite=suite, audit=table, candidate=small)
    kept = drawn[subject.problem.positions]
    known = edits[kept]
    return Evidence(setup, spec.model_copy(update={"train_on": None}), {"noise": known})


def most_excesses(trials: int, confidence: float) -> int:
    """More excesses than this would arise less than once in 200 studies of a detector that keeps its promise."""
    return int(binom.isf(0.005, trials, 1 - confidence))


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("suite", nargs="?", help="its audit table should have tens of thousands of rows")
    parser.add_argument("--splits", type=int, default=50)
    parser.add_argument("--rows", type=int, default=25_000, help="of the made-up table")
    options = parser.parse_args(argv)
    with threadpool_limits(1):
        whole = prepare(options.suite) if options.suite else made_up(options.rows)
        rates = true_rates(whole, options.splits)
    rate, confidence = (whole.suite.detectors or DetectorsSpec(use="all")).false_positive_rate, whole.suite.confidence
    table = rates.groupby("detector").agg(
        thresholds=("certified", "size"),
        mean_rate=("certified", "mean"),
        over=("certified", lambda rates: (rates > rate).sum()),
        over_if_plain=("plain", lambda rates: (rates > rate).sum()),
    )
    table["holds"] = table["over"] <= [most_excesses(count, confidence) for count in table["thresholds"]]
    print(f"Stated rate {rate:g} at confidence {confidence:g}; pools of at least {rates['pool'].min():,} rows")
    print(table.round(4).to_string())
    over = (rates[["certified", "plain"]] > rate).mean()
    print(f"Over the stated rate: {over['certified']:.1%} of thresholds, against {over['plain']:.1%} of plain ones")
    return int(not table["holds"].all())


if __name__ == "__main__":
    raise SystemExit(main())
