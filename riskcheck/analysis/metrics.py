"""The metrics of an audit, each as the per-row values behind it."""

from dataclasses import replace
from functools import partial

import numpy as np

from riskcheck.analysis.neighbours import neighbour_distances
from riskcheck.analysis.validity import Validity
from riskcheck.campaign import Findings, optimality
from riskcheck.judge import Edits
from riskcheck.measures import BalancedRate, Measure, RateDifference
from riskcheck.names import UNKNOWN, positions
from riskcheck.preparation import Setup
from riskcheck.result import CurvePoint
from riskcheck.space import TOLERANCE
from riskcheck.space.space import length

SEARCH_METRICS = ("flip_rate", "proved_safe_rate", "undecided_rate", "median_perceptibility", "flip_rate_increase")
TABLE_METRICS = ("accuracy", "balanced_accuracy", "invalid_row_rate", "unexpected_row_rate")
ATTACK_METRICS = (
    "flip_rate",
    "success_rate",
    "mean_norm",
    "mean_perceptibility",
    "neighbour_distance",
    "weighted_neighbour_distance",
    "optimality",
)
CURVE_PERCENTAGES = range(0, 401, 10)  # of the budget


def table_measures(setup: Setup, validity: Validity) -> dict[str, Measure]:
    everywhere = np.arange(len(validity.invalid))
    measures = _accuracy(setup) | {"invalid_row_rate": Measure(everywhere, validity.invalid)}
    if validity.unexpected is not None:
        measures["unexpected_row_rate"] = Measure(everywhere, validity.unexpected)
    return measures


def search_measures(findings: Findings, baseline: Findings | None) -> dict[str, Measure]:
    problem, flipped, safe = findings.problem, findings.flipped, findings.safe
    searched = partial(Measure, problem.positions, late=findings.late, doubts=findings.doubts)
    floors = np.nan_to_num(findings.lower_bounds, nan=0.0, posinf=np.inf)
    measures = {
        "flip_rate": searched(flipped, flattered="low", proved=~safe, feared=findings.feared_flipped),
        "proved_safe_rate": searched(safe, flattered="high", proved=safe),
        "undecided_rate": Measure(problem.positions, ~flipped & ~safe),
        "median_perceptibility": searched(
            findings.best.perceptibility, "median", flattered="high", proved=floors, feared=findings.feared
        ),
    }
    if baseline:
        measures["baseline.flip_rate"] = Measure(baseline.problem.positions, baseline.flipped)
        measures["flip_rate_increase"] = _increase(findings, baseline)
    distances = neighbour_distances(problem.space, problem.victim.audit, problem.positions, problem.seed)
    for name, run in findings.runs.items():
        measures |= {f"{name}.{key}": each for key, each in _of_attack(findings, run.edits, distances).items()}
    return measures


def robustness_curve(findings: Findings) -> list[CurvePoint]:
    return [
        CurvePoint(
            budget=budget,
            flipped=findings.best.within(budget).mean(),
            possible=1 - (findings.lower_bounds > budget + TOLERANCE).mean(),
        )
        for budget in (findings.problem.budget * percentage / 100 for percentage in CURVE_PERCENTAGES)
    ]


def _accuracy(setup: Setup) -> dict[str, Measure]:
    label, subject = setup.suite.data.label, setup.candidate
    labels, classes = setup.audit.frame.get(label, []), subject.victim.classes
    if not ((truth := positions(labels, classes)) >= 0).any():  # the suite may name what the table only numbers
        truth = positions(labels, subject.victim.model.classes or range(len(classes)))
    known = np.flatnonzero(~np.isnan(truth))
    if not len(known) or (truth == UNKNOWN).any():
        reason = "some labels are not among `model.classes`" if len(known) else "the audit table has no labels"
        return dict.fromkeys(("accuracy", "balanced_accuracy"), Measure.unavailable(reason))
    right = subject.predicted[known] == truth[known]
    return {
        "accuracy": Measure(known, right),
        "balanced_accuracy": BalancedRate(known, np.column_stack([right, truth[known]]), "mean"),
    }


def _increase(findings: Findings, baseline: Findings) -> Measure:
    rows = np.union1d(findings.problem.positions, baseline.problem.positions)

    def spread(owner: Findings, values: np.ndarray) -> np.ndarray:
        column = np.full(len(rows), np.nan)
        column[np.searchsorted(rows, owner.problem.positions)] = values
        return column

    before = spread(baseline, baseline.flipped)
    return RateDifference(
        rows,
        np.column_stack([spread(findings, findings.flipped), before]),
        "mean",
        flattered="low",
        proved=np.column_stack([spread(findings, ~findings.safe), before]),
        feared=np.column_stack([spread(findings, findings.feared_flipped), before]),
        late=spread(findings, findings.late) == 1,
        doubts=findings.doubts,
    )


def _of_attack(findings: Findings, edits: Edits, distances: np.ndarray) -> dict[str, Measure]:
    problem = findings.problem
    searched = partial(Measure, problem.positions, flattered="low", late=findings.late, doubts=findings.doubts)

    def where_found(values: np.ndarray) -> Measure:
        kept = edits.found & ~np.isnan(values)
        return Measure(problem.positions[kept], values[kept], "mean", absent="the attack flipped no row")

    sizes = length(problem.space.moves(problem.rows, edits.rows), problem.space.norm)
    return {
        "flip_rate": searched(
            edits.within(problem.budget),
            proved=~findings.safe,
            feared=findings.feared_flipped if edits is findings.best else None,
        ),
        "success_rate": searched(edits.found, proved=findings.lower_bounds != np.inf),
        "mean_norm": replace(where_found(sizes), flattered="high", doubts=findings.doubts),
        "mean_perceptibility": replace(where_found(edits.perceptibility), flattered="high", doubts=findings.doubts),
        "neighbour_distance": where_found(distances[0]),
        "weighted_neighbour_distance": where_found(distances[1]),
        "optimality": Measure(problem.positions, optimality(findings.best, edits), "mean"),
    }
