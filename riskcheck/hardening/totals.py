"""Gates on a total, such as `exposure`, for rows other than the whole audit table. Half of it has half the total."""

import numpy as np

from riskcheck.evaluation.exposure import stakes_of
from riskcheck.evaluation.segments import segments_of
from riskcheck.problem.subject import Setup
from riskcheck.results.metric_kinds import kind_of
from riskcheck.suite import GateSpec


def gates_for_part(whole: Setup, rows: np.ndarray) -> list[GateSpec]:
    """Each limit shrinks to the share of the weight that these audit rows hold.

    Segments have one limit, so it takes the least share among those that weigh enough to break it.
    """

    def share(gate: GateSpec) -> float:
        stakes = stakes_of(whole)
        codes = segments_of(whole, gate.by).codes if gate.by else np.zeros(len(stakes), int)
        part, full = np.bincount(codes, stakes * rows), np.bincount(codes, stakes)
        heavy = full > max(gate.parts[2], 0)
        return float((part[heavy] / full[heavy]).min() if heavy.any() else 1)

    return [_scaled(gate, share(gate)) if _is_total(gate) else gate for gate in whole.suite.gates]


def gates_for_other(whole: Setup, other: Setup) -> list[GateSpec]:
    return [
        _scaled(gate, stakes_of(other).sum() / stakes_of(whole).sum()) if _is_total(gate) else gate
        for gate in whole.suite.gates
    ]


def _is_total(gate: GateSpec) -> bool:
    return kind_of(gate.parts[0]).is_total


def _scaled(gate: GateSpec, factor: float) -> GateSpec:
    metric, comparison, limit = gate.parts
    number = np.format_float_positional(limit * factor, precision=6, fractional=False, trim="-")
    return gate.model_copy(update={"check": f"{metric} {comparison} {number}"})
