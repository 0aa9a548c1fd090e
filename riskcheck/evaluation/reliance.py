"""How much the flips rely on each field, and what the fields beyond the budget's reach would do."""

import numpy as np

from riskcheck.attacks.findings import Findings
from riskcheck.evaluation.coverage import blank_flip_rates
from riskcheck.problem import Problem
from riskcheck.results.result import FieldReach
from riskcheck.space import Feature
from riskcheck.space.domain import greatest
from riskcheck.space.feature import changed

VALUES_TRIED = 64
MOST_QUERIES = 300_000
MOST_CELLS = 4_000_000  # fields tried × all fields: in a very wide table, only those that edits use most are tried


def with_lone_flips(findings: Findings, fields: list[FieldReach]) -> list[FieldReach]:
    """Adds the share of rows that each field flips alone: if it is out of the budget's reach, and if left blank."""
    problem = findings.problem
    features = findings.problem.space.features
    uses = changed(problem.rows, findings.best.rows).sum(axis=0) + problem.space.changeable
    among = greatest(uses, MOST_CELLS // len(features))
    blanks, left_blank = blank_flip_rates(findings, among, min(findings.spare_queries / 8, MOST_QUERIES))
    tried = {j: _values(features[j]) for j, field in enumerate(fields) if among[j] and field.status == "out of reach"}
    queries_a_row = max(sum(map(len, tried.values())), 1)
    count = int(min(max(MOST_QUERIES / queries_a_row, 100), findings.spare_queries / 3 / queries_a_row))
    sample = problem[findings.sample(count)]
    with problem.victim.spending("coverage"):
        alone = {j: _flips_alone(sample, j, values) for j, values in tried.items() if count}
    counts = {"tried_alone": len(sample), "tried_blank": left_blank}
    return [
        field.model_copy(update={"flips_alone": alone.get(j), "flips_blank": blanks.get(field.name), **counts})
        for j, field in enumerate(fields)
    ]


def with_use(findings: Findings, fields: list[FieldReach]) -> list[FieldReach]:
    """Adds the share of the flips within the budget that change each field."""
    edited = changed(findings.problem.rows, findings.best.rows)[findings.flipped]
    weights = findings.weights[findings.flipped] / findings.weights.max()
    shares = weights @ edited / (weights.sum() or 1)
    return [field.model_copy(update={"used": float(share)}) for field, share in zip(fields, shares, strict=True)]


def _values(feature: Feature) -> np.ndarray:
    grid = feature.grid(max(VALUES_TRIED, len(feature.levels)))
    values = np.linspace(feature.low, feature.high, VALUES_TRIED) if grid is None else grid
    return np.append(values, [np.nan] * feature.optional)


def _flips_alone(problem: Problem, index: int, values: np.ndarray) -> float:
    space = problem.space
    flipped = []
    for part in problem.parts(max(2_000_000 // (max(len(values), 1) * len(space.features)), 1)):
        old = np.repeat(part.rows, len(values), axis=0)
        new = old.copy()
        new[:, index] = space.features[index].snap(old[:, index], np.tile(values, len(part)))
        new = space.derive(old, new)
        owners = np.repeat(np.arange(len(part)), len(values))[legal := space.obeys(old, new)]
        flips = problem.victim.flips(new[legal], part.goal[owners])
        flipped.append(np.isin(np.arange(len(part)), owners[flips]))
    return float(np.concatenate(flipped).mean())
