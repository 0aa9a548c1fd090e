"""What an audit will do, checked before any of it is done."""

from dataclasses import dataclass, replace

import numpy as np

from riskcheck.attacks.campaign import PlannedAttack
from riskcheck.detectors.protocol.planning import Plan as DetectorPlan
from riskcheck.detectors.protocol.planning import plan_detectors
from riskcheck.evaluation.exposure import stakes_of
from riskcheck.evaluation.limits import Limit
from riskcheck.evaluation.reach import field_reach
from riskcheck.evaluation.reading import Reading, check_reading
from riskcheck.evaluation.segments import segments_of
from riskcheck.evaluation.validity import Validity, check_tables
from riskcheck.plugins import load_plugin
from riskcheck.problem import Problem
from riskcheck.problem.subject import Setup
from riskcheck.results.figures import total
from riskcheck.results.metric_kinds import OF_ATTACK, OF_AUDIT, kind_of
from riskcheck.results.result import FieldReach
from riskcheck.space.selection import fingerprints
from riskcheck.suite import GateSpec, Suite
from riskcheck.suite.schema import AttackSpec
from riskcheck.text import listed, suggestion

TUNING_ROWS = 100


@dataclass(frozen=True)
class Plan:
    setup: Setup
    attacks: dict[str, PlannedAttack]  # `minimal` first
    tuning: Problem | None
    detectors: DetectorPlan | None
    fields: list[FieldReach]
    validity: Validity
    reading: Reading


def make_plan(setup: Setup) -> Plan:
    suite = setup.suite
    _check_level_order(setup)
    attacks = _attacks(suite)
    detectors = plan_detectors(setup) if suite.detectors else None
    _check_gates(setup, list(attacks), detectors.metric_names(list(attacks)) if detectors else [])
    reading = check_reading(setup)
    fields = field_reach(setup.candidate.problem)
    if not any(field.status == "movable" for field in fields):
        problem = "no feature can change within this budget, so any model would pass. Raise it, or free a feature"
        raise suite.error("threat", "budget", message=problem)
    tuned = [name for name, attack in attacks.items() if attack.trials]
    tuning = _tuning_rows(setup, tuned[0]) if tuned else None
    return Plan(setup, attacks, tuning, detectors, fields, check_tables(setup), reading)


def _check_level_order(setup: Setup) -> None:
    for feature in setup.unordered_levels:
        problem = (
            "the model knows each level only by its index, so state `levels` in the order that it was trained with"
        )
        found = f"; found {listed(feature.levels)}" if feature.levels else ""
        raise setup.suite.error("features", feature.name, message=problem + found)


def _attacks(suite: Suite) -> dict[str, PlannedAttack]:
    attacks = {}
    for name, spec in ({"minimal": AttackSpec()} | suite.attacks).items():
        with suite.blamed("attacks", name):
            plugin = load_plugin("attacks", name)
            attacks[name] = PlannedAttack(plugin, plugin.validate(spec.model_extra or {}), spec.tune)
    return attacks


def _check_gates(setup: Setup, attacks: list[str], of_detectors: list[str]) -> None:
    suite = setup.suite
    of_attacks = [f"{attack}.{metric}" for attack in attacks for metric in OF_ATTACK]
    known = [*OF_AUDIT, *of_attacks, *of_detectors]
    needs = {
        "flip_rate_increase": None if setup.baseline else "a `baseline`",
        "unexpected_row_rate": None if suite.data.expectations else "`data.expectations`",
        **dict.fromkeys(("weighted_flip_rate", "exposure"), None if suite.data.weight else "`data.weight`"),
        **dict.fromkeys(("mae", "rmse"), None if suite.audits_regressor else "a model with `output: score`"),
    }
    stakes = stakes_of(setup) if suite.data.weight else np.empty(0)
    for index, gate in enumerate(suite.gates):
        metric, _, limit = gate.parts
        if metric not in known:
            raise suite.error("gates", index, message=f"unknown metric `{metric}`. {suggestion(metric, known)}")
        if needs.get(metric):
            raise suite.error("gates", index, message=f"`{metric}` needs {needs[metric]}")
        if limit > 1 and kind_of(metric).is_share:
            raise suite.error("gates", index, message=f"`{metric}` is at most 1; write {limit / 100:g} or {limit:g}%")
        if gate.check.endswith("%") and kind_of(metric).is_total:
            raise suite.error("gates", index, message=f"`{metric}` is an amount; for a share, use `weighted_flip_rate`")
        if gate.by:
            with suite.blamed("gates", index, "by"):
                segments_of(setup, gate.by)
    if not any(_can_fail(setup, gate, stakes) for gate in suite.gates):
        problem = (
            "a model that any edit flips could pass these gates. Add one that holds down the flips of all attacks "
            "together, with a limit that can be broken and without `level: warn`, such as `flip_rate <= 0.10`"
        )
        whole = f". The rows to attack weigh {total(stakes.sum())} in all" if len(stakes) else ""
        raise suite.error("gates", message=problem + whole)


def _can_fail(setup: Setup, gate: GateSpec, stakes: np.ndarray) -> bool:
    """Whether a model that any edit flips would fail the audit on this gate."""
    limit = Limit(*gate.parts, setup.suite.confidence)
    if gate.level != "fail" or not limit.holds_flips:
        return False
    if not limit.kind.is_total:
        return True
    return not limit.admits(np.bincount(segments_of(setup, gate.by).codes, stakes).max() if gate.by else stakes.sum())


def _tuning_rows(setup: Setup, attack: str) -> Problem:
    subject = setup.candidate
    data = setup.suite.data
    reference = subject.victim.reference
    apart = ~np.isin(fingerprints(reference), fingerprints(subject.victim.audit))
    if data.group in setup.reference.frame:
        apart &= ~setup.reference.frame[data.group].isin(setup.audit.frame[data.group]).to_numpy()
    rows = reference[np.sort(np.random.default_rng(setup.suite.seed).permutation(np.flatnonzero(apart))[:20_000])]
    tuning = subject.pose(rows, subject.victim.predict(rows), np.ones(len(rows), bool), TUNING_ROWS)
    if not len(tuning):
        problem = "tuning needs reference rows that can be attacked and are not in the audit table; there are none"
        raise setup.suite.error("attacks", attack, "tune", message=problem)
    return replace(tuning, proofs=False)
