"""The metrics of an audit, each as the per-row values behind it."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from riskcheck.attacks.findings import Findings, optimality
from riskcheck.evaluation.accuracy import accuracy_measures
from riskcheck.evaluation.exposure import exposure_measures
from riskcheck.evaluation.measures import Measure, RateDifference
from riskcheck.evaluation.neighbours import neighbour_distances
from riskcheck.evaluation.validity import Validity
from riskcheck.problem.judge import Edits
from riskcheck.problem.subject import Setup
from riskcheck.results.result import CURVE_PERCENTAGES, CurvePoint
from riskcheck.space import max_cost


def table_measures(setup: Setup, validity: Validity) -> dict[str, Measure]:
    everywhere = np.arange(len(validity.invalid))
    measures = accuracy_measures(setup) | {"invalid_row_rate": Measure(everywhere, validity.invalid)}
    if validity.unexpected is not None:
        measures["unexpected_row_rate"] = Measure(everywhere, validity.unexpected)
    return measures


def search_measures(setup: Setup, findings: Findings, baseline: Findings | None) -> dict[str, Measure]:
    problem = findings.problem
    flipped = findings.flipped
    safe = findings.safe
    searched = partial(_measure, findings, unconverged=findings.unconverged, doubts=findings.doubts)
    floors = np.nan_to_num(findings.lower_bounds, nan=0.0, posinf=np.inf)
    measures = {
        "flip_rate": searched(flipped, proved=~safe, pessimistic=findings.pessimistic_flips),
        "proved_safe_rate": searched(safe, proved=safe),
        "undecided_rate": _measure(findings, ~flipped & ~safe),
        "median_perceptibility": searched(
            findings.best.perceptibility, statistic="median", proved=floors, pessimistic=findings.pessimistic_costs
        ),
    }
    measures |= exposure_measures(setup, measures["flip_rate"])
    if baseline:
        measures["baseline.flip_rate"] = _measure(baseline, baseline.flipped)
        measures["flip_rate_increase"] = _increase(findings, baseline)
    distances = neighbour_distances(problem.space, problem.victim.audit, problem.positions, problem.seed)
    for name, run in findings.runs.items():
        measures |= {f"{name}.{key}": each for key, each in _of_attack(findings, run.edits, distances).items()}
    return measures


def robustness_curve(findings: Findings) -> list[CurvePoint]:
    return [
        CurvePoint(
            budget=budget,
            flipped=findings.share(findings.best.within(budget)),
            possible=1 - findings.share(findings.lower_bounds > max_cost(budget)),
        )
        for budget in (findings.problem.budget * percentage / 100 for percentage in CURVE_PERCENTAGES)
    ]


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
        weights=np.column_stack([spread(each, each.weights) for each in (findings, baseline)]),
        proved=np.column_stack([spread(findings, ~findings.safe), before]),
        pessimistic=np.column_stack([spread(findings, findings.pessimistic_flips), before]),
        unconverged=spread(findings, findings.unconverged) == 1,
        doubts=findings.doubts,
    )


def _of_attack(findings: Findings, edits: Edits, distances: np.ndarray) -> dict[str, Measure]:
    problem = findings.problem
    searched = partial(_measure, findings, unconverged=findings.unconverged, doubts=findings.doubts)

    def where_found(values: np.ndarray) -> Measure:
        kept = edits.found & ~np.isnan(values)
        absent = "the attack flipped no row"
        return Measure(problem.positions[kept], values[kept], "mean", weights=findings.weights[kept], absent=absent)

    sizes = problem.space.cost.total(problem.space.cost.moves(problem.rows, edits.rows))
    return {
        "flip_rate": searched(
            edits.within(problem.budget),
            proved=~findings.safe,
            pessimistic=findings.pessimistic_flips if edits is findings.best else None,
        ),
        "success_rate": searched(edits.found, proved=findings.lower_bounds != np.inf),
        "mean_norm": replace(where_found(sizes), doubts=findings.doubts),
        "mean_perceptibility": replace(where_found(edits.perceptibility), doubts=findings.doubts),
        "neighbour_distance": where_found(distances[0]),
        "weighted_neighbour_distance": where_found(distances[1]),
        "optimality": _measure(findings, optimality(findings.best, edits), statistic="mean"),
    }


def _measure(findings: Findings, values: np.ndarray, **more: Any) -> Measure:
    return Measure(findings.problem.positions, values, weights=findings.weights, **more)
