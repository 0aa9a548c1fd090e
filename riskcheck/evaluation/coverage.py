"""The flips that lie outside the threat only because nobody said anything: frozen fields, and blanks."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from riskcheck.attacks.findings import Findings
from riskcheck.attacks.minimal import minimal
from riskcheck.errors import AuditError, InputError
from riskcheck.models.meter import Unanswered
from riskcheck.problem import Problem
from riskcheck.problem.judge import judge
from riskcheck.space import Feature, max_cost
from riskcheck.space.feature import changed

ROWS_EXPLAINED = 100
QUERIES_AT_FULL_EFFORT = 20_000  # a row, about, in a black-box search
LEAST_EFFORT = 0.02
MOST_PATTERNS = 8  # of several blanks in one real row
ROWS_OF_PATTERNS = 20_000
ROWS_LEFT_BLANK = 500  # for a blank that is only reported


@dataclass(frozen=True)
class Uncovered:
    positions: np.ndarray  # of the further audit rows that would flip
    fields: list[str]  # those that would do it, the most used first


@dataclass(frozen=True)
class LeastChanges(Feature):
    """A feature that may take its next value on either side, and only where the budget affords neither."""

    affordable: float = 0.0  # in its own units

    @property
    def likeness(self) -> tuple[Any, ...]:
        return (self.name,)

    def _range(self, old: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        below, above = self._neighbours(old, *super()._range(old))
        frozen = np.fmin(old - below, above - old) > self.affordable
        return np.where(frozen, np.fmin(below, above), np.inf), np.where(frozen, np.fmax(below, above), -np.inf)


def frozen_flips(findings: Findings) -> Uncovered:
    """Searches the least changes, alone and together, of the fields that an inferred importance puts out of reach."""
    problem = findings.problem[~findings.flipped]
    features = tuple(_thawed(f, problem.rows[:, j], problem.budget) for j, f in enumerate(problem.space.features))
    thawed = np.array([feature.changeable for feature in features])
    if not (len(problem) and thawed.any()):
        return Uncovered(np.empty(0, int), [])
    features = _with_companions(problem, features, thawed)
    # Each least change is a move of at most 1, so under the largest move they all fit a budget of 1 together.
    space = replace(problem.space, features=features, norm=np.inf)
    owner = problem.victim
    effort = problem.effort
    if owner.is_black_box:
        effort = float(
            np.clip(findings.spare_queries / 2 / len(problem) / QUERIES_AT_FULL_EFFORT, LEAST_EFFORT, effort)
        )
    with owner.within(space, "coverage") as victim:
        problem = replace(
            problem, victim=victim, space=space, budget=1.0, effort=effort, budget_only=True, proofs=False
        )
        edits = judge(problem, minimal(problem).rows)
        found = edits.found & (changed(problem.rows, edits.rows) & thawed).any(axis=1)
        needed = _needed_changes(problem[found][:ROWS_EXPLAINED], edits.rows[found][:ROWS_EXPLAINED])
    return _uncovered(problem, found, needed & thawed)


def unstated_blanks(findings: Findings) -> Uncovered:
    """The blanks of the fields that some real row leaves blank, and of which the suite says nothing."""
    victim = findings.problem.victim
    space = findings.problem.space
    seen = np.isnan(victim.reference).any(axis=0) | np.isnan(victim.audit).any(axis=0)
    return _blank_flips(findings, space.changeable & seen & ["optional" not in f.stated for f in space.features])


def frozen_blanks(findings: Findings) -> Uncovered:
    """The blanks that the suite allows, and that only an inferred importance puts out of reach."""
    space = findings.problem.space
    beyond = space.may_blank & (space.cost.jumps > findings.problem.max_cost)
    return _blank_flips(findings, beyond & [feature.cost_is_inferred for feature in space.features])


def blank_flip_rates(findings: Findings, among: np.ndarray, most_queries: float) -> tuple[dict[str, float], int]:
    """For each field whose blank the budget does not cover, the share of rows that it flips alone; and their number."""
    problem = findings.problem
    space = findings.problem.space
    covered = space.may_blank & (space.cost.jumps <= problem.max_cost)
    indices = np.flatnonzero(among & space.changeable & ~covered).tolist()
    count = int(min(max(most_queries / max(len(indices), 1), 10), ROWS_LEFT_BLANK))
    chosen = findings.sample(count)
    with problem.victim.spending("coverage"):
        rates = {space.names[j]: float(_flips_when_blank(problem[chosen], [j]).mean()) for j in indices}
    return rates, len(chosen)


def _thawed(feature: Feature, old: np.ndarray, budget: float) -> Feature:
    """The feature with only the changes that its inferred importance rules out; locked if there are none."""
    if feature.formula:
        return feature
    locked = replace(feature, change="never")
    move = max_cost(budget) / feature.importance
    if not feature.cost_is_inferred or feature.continuous or not feature.changeable:
        return locked
    if feature.kind == "category":
        return replace(feature, importance=1.0) if move < 1 and len(feature.levels) > 1 else locked
    least = LeastChanges(**vars(replace(feature, importance=1.0, optional=False)), affordable=move * feature.scale)
    low, high = least.limits(old)
    if not (frozen := low <= high).any():
        return locked
    return replace(least, scale=float(np.maximum(old - low, high - old)[frozen].max()))


def _with_companions(problem: Problem, features: tuple[Feature, ...], thawed: np.ndarray) -> tuple[Feature, ...]:
    """A constraint may allow a least change only if another field follows. That one may move as far as ever."""
    space = problem.space
    constrained = space.behind(index for rule in space.constraints for index in rule.inputs)
    follows = constrained & space.changeable & ~thawed & np.isin(space.groups, space.groups[thawed])
    return tuple(
        replace(own, importance=own.importance / problem.max_cost) if free else feature
        for feature, own, free in zip(features, space.features, follows, strict=True)
    )


def _needed_changes(problem: Problem, edits: np.ndarray) -> np.ndarray:
    """Which changes each flip cannot do without: a search that only asks for any flip may make needless ones."""
    space = problem.space
    edits = edits.copy()
    for index in np.flatnonzero(space.changeable):
        rows = np.flatnonzero(changed(problem.rows[:, index], edits[:, index]))
        without = edits[rows]
        without[:, index] = problem.rows[rows, index]
        still = judge(problem[rows], space.derive(problem.rows[rows], without))
        edits[rows[still.found]] = still.rows[still.found]
    return changed(problem.rows, edits) & space.changeable


def _blank_flips(findings: Findings, fields: np.ndarray) -> Uncovered:
    """Leaves these fields blank one at a time, and then together as real rows most often do."""
    problem = findings.problem[~findings.flipped]
    indices = np.flatnonzero(fields)
    gaps = np.isnan(problem.victim.reference[:ROWS_OF_PATTERNS, indices])
    counts = gaps.sum(axis=1)
    together = gaps[(counts > 1) & (counts <= problem.space.max_fields)]
    patterns = Counter(tuple(indices[row]) for row in together).most_common(MOST_PATTERNS)
    used = np.zeros(problem.rows.shape, bool)
    with problem.victim.spending("coverage"):
        for index in indices.tolist():
            used[:, index] = _flips_when_blank(problem, [index])
        for pattern, _ in patterns:
            pending = np.flatnonzero(~used.any(axis=1))
            used[np.ix_(pending, pattern)] = _flips_when_blank(problem[pending], list(pattern))[:, None]
    return _uncovered(problem, used.sum(axis=1) > 0, used)


def _flips_when_blank(problem: Problem, indices: list[int]) -> np.ndarray:
    """A model that refuses a blank gives the attacker nothing. One that cannot be asked has refused nothing."""
    victim = problem.victim
    edits = problem.rows.copy()
    edits[:, indices] = np.nan
    edits = problem.space.derive(problem.rows, edits)

    def flips(rows: Any) -> np.ndarray | None:
        try:
            return victim.grants(edits[rows], problem.goal[rows], victim.scores(edits[rows]))
        except Unanswered:
            raise
        except (AuditError, InputError):
            return None

    for _ in range(2):  # a server reports a passing fault as it does a refusal
        if (found := flips(slice(None))) is not None:
            return found
    if np.isnan(victim.audit[:, indices]).any(axis=0).all():  # it takes this blank in some rows, so each is asked alone
        found = np.array([bool(flips([row])) for row in range(len(problem))])
    victim.scores(problem.rows[:1])  # raises if the model has stopped answering altogether
    return np.zeros(len(problem), bool) if found is None else found


def _uncovered(problem: Problem, flipped: np.ndarray, used: np.ndarray) -> Uncovered:
    uses = used.sum(axis=0)
    fields = [problem.space.names[index] for index in np.argsort(-uses, kind="stable") if uses[index]]
    return Uncovered(problem.positions[flipped], fields)
