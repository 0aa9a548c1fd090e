"""The suite's rules as Great Expectations: on the input tables, and once more on the accepted samples."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from riskcheck.data.expectations import Outcome, any_unexpected, describe, load_expectations, validate
from riskcheck.errors import AuditError
from riskcheck.problem.subject import Setup
from riskcheck.results.result import DataCheck
from riskcheck.space import TOLERANCE, Space
from riskcheck.space.feature import changed

MOST_LISTED = 10  # features named when several break the same rule


@dataclass(frozen=True)
class Validity:
    checks: list[DataCheck]
    invalid: np.ndarray  # the audit rows that break a bound or a constraint
    unexpected: np.ndarray | None  # the audit rows that break the user's own expectations


@dataclass
class _Sheet:
    """By how much each row breaks each rule. Columns are numbered, as Great Expectations ignores the case of names."""

    columns: dict[str, np.ndarray] = field(default_factory=dict)
    expectations: dict[str, Any] = field(default_factory=dict)

    def expect_none(self, rule: str, excess: np.ndarray) -> None:
        from great_expectations.expectations import ExpectColumnValuesToBeBetween

        self.columns[name := f"c{len(self.columns)}"] = 1.0 * excess
        self.expectations[rule] = ExpectColumnValuesToBeBetween(column=name, max_value=TOLERANCE)

    def validate(self) -> dict[str, Outcome]:
        outcomes = validate(pd.DataFrame(self.columns, copy=False), list(self.expectations.values()))
        return dict(zip(self.expectations, outcomes, strict=True))


def check_tables(setup: Setup) -> Validity:
    suite = setup.suite
    victim = setup.candidate.victim
    tables = {"reference": victim.reference, "audit": victim.audit}
    count = len(victim.audit)
    own = None
    outcomes = {role: _table_sheet(setup.space, rows).validate() for role, rows in tables.items()}
    checks = [_check(role, *each, len(rows)) for role, rows in tables.items() for each in outcomes[role].items()]
    if suite.data.expectations:
        with suite.blamed("data", "expectations"):
            expectations = load_expectations(suite.folder / suite.data.expectations)
            found = validate(setup.audit.frame, expectations)
        checks += [_check("audit", describe(e), o, count) for e, o in zip(expectations, found, strict=True)]
        of_whole_table = any(not each.success and not len(each.unexpected) for each in found)
        own = any_unexpected(found, count) | of_whole_table
    return Validity(checks, any_unexpected(list(outcomes["audit"].values()), count), own)


def check_samples(space: Space, old: np.ndarray, new: np.ndarray) -> list[DataCheck]:
    """A second opinion on the judge, worked out from the suite's numbers and not from `Space.legal`."""
    if not len(new):
        return []
    moved = changed(old, new)
    excess = {rule: np.zeros(len(new)) for rule in ("bounds", "steps", "directions", "`max_change`", "gaps")}
    for index in np.flatnonzero(moved.any(axis=0)):
        if (feature := space.features[index]).formula:
            continue
        before, after = old[:, index], np.where(moved[:, index], new[:, index], np.nan)
        shift = after - before
        rounding = 1e-14 * np.abs(after)
        cap = feature.max_change * (np.abs(before) if feature.relative else 1)
        wrong_way = {"any": 0 * shift, "increase": -shift, "decrease": shift, "never": moved[:, index]}
        found = {
            "bounds": np.fmax(feature.low - after, after - feature.high) - rounding,
            "steps": np.abs(feature.nearest(after) - after) - rounding,
            "directions": wrong_way[feature.change],
            "`max_change`": np.abs(shift) - cap - rounding,
            "gaps": moved[:, index] & np.isnan(shift) & (not feature.optional),
        }
        excess = {rule: np.fmax(excess[rule], found[rule]) for rule in excess}
    sheet = _Sheet()
    for rule, amounts in excess.items():
        sheet.expect_none(f"edits keep to {rule}", amounts)
    for constraint, broken in zip(space.constraints, space.broken(old, new).T, strict=True):
        sheet.expect_none(constraint.text, broken)
    checks = [_check("samples", rule, outcome, len(new)) for rule, outcome in sheet.validate().items()]
    if failed := [check.rule for check in checks if not check.passed]:
        raise AuditError(f"Great Expectations rejects edits that the judge accepted: {'; '.join(failed)}")
    return checks


def _table_sheet(space: Space, rows: np.ndarray) -> _Sheet:
    """One expectation for all the features that keep to their bounds, since each costs milliseconds."""
    sheet = _Sheet()
    others = np.zeros(len(rows))
    for feature, values in zip(space.features, rows.T, strict=True):
        excess = np.fmax(feature.low - values, values - feature.high) - 1e-7 * np.abs(values)  # float32 tables
        if (feature.values and not feature.levels) or feature.kind == "integer":
            legal = feature.nearest(values) if feature.values else np.rint(values)
            excess = np.fmax(excess, np.abs(legal - values) - 1e-7 * np.abs(values))
        if (excess > TOLERANCE).any() and len(sheet.columns) < MOST_LISTED:
            sheet.expect_none(f"`{feature.name}` keeps to its type and bounds", np.fmax(excess, 0))
        else:
            others = np.fmax(others, excess)
    sheet.expect_none(f"every {'other ' if sheet.columns else ''}feature keeps to its type and bounds", others)
    for rule in space.constraints:
        sheet.expect_none(rule.text, ~rule.holds(rows) & ~rule.reads_gap(rows))
    return sheet


def _check(table: str, rule: str, outcome: Outcome, rows: int) -> DataCheck:
    return DataCheck(table=table, rule=rule, passed=outcome.success, unexpected=len(outcome.unexpected), rows=rows)
