"""The sentences that every report shares. None holds a row value."""

import re
from collections.abc import Callable
from math import inf
from typing import Any

from riskcheck.results.figures import amount, figure, rounded, share, total
from riskcheck.results.metric_kinds import kind_of
from riskcheck.results.result import SEVERITY, FieldReach, Gate, GatePart, ModelFacts, ReadingCheck, Result
from riskcheck.suite import GateSpec
from riskcheck.suite.scores import DIRECTIONS
from riskcheck.text import counted, printable

MOST_FIELDS = 25
MOST_PARTS = 50
ALLOWED = "What the budget allows, one field at a time"
LOCKED = "Locked, so not tested"
READING = "Is this the served model?"
MANY = 0.1  # the share of rows from which a blank is worth reporting
_COMPARISONS = {"<=": "at most", "<": "below", ">=": "at least", ">": "above"}


def one_line(text: object, most: int = 200) -> str:
    """Users' text without control characters, and without its middle words if it is too long."""
    line = printable(str(text)).replace("\n", " ")
    if len(line) <= most:
        return line
    start = re.sub(r"(?<= )\S{1,20}$", "", line[: most // 2])
    end = re.sub(r"^\S{1,20}(?= )", "", line[-most // 2 + 1 :])
    return f"{start}…{end}"


def tally(result: Result) -> str:
    """Why the verdict is what it is, as in "1 of 3 gates failed"."""
    gates = [gate for gate in result.gates if gate.level == "fail"]
    count = sum(gate.verdict == result.verdict for gate in gates)
    noun = "gate" if gates == result.gates else "required gate"
    subject = f"{count} of {len(gates)} {noun}s" if len(gates) > 1 else f"The {noun}"
    outcome = {"pass": "passed", "fail": "failed", "inconclusive": "could not be settled"}[result.verdict]
    evidence = {gate.evidence for gate in gates} if result.passed else set()
    basis = " on a search, not a proof" if "searched" in evidence else ", with proof" if "proved" in evidence else ""
    warnings = sum(gate.level == "warn" and gate.verdict != "pass" for gate in result.gates)
    return f"{subject} {outcome}{basis}." + f" {counted(warnings, 'warning')}." * bool(warnings)


def headline(result: Result) -> str:
    keys = ("flip_rate", "proved_safe_rate", "undecided_rate")
    flipped, safe, undecided = (share(result.metrics[key] or 0) for key in keys)
    attacked = counted(result.attacked, "score" if result.suite["threat"].get("gain") else "decision")
    return (
        f"{flipped} of {attacked} can be {outcome(result)} by an edit {affordable(result)}. "
        f"{safe} are proved safe, and {undecided} are undecided."
    ) + exposure(result)


def exposure(result: Result) -> str:
    if not result.weight:
        return ""
    lost, rate = (figure(name, result.metrics[name]) for name in ("exposure", "weighted_flip_rate"))
    return f" The flips carry {lost} of exposure: {rate} of the {total(result.weight.total)} in {result.weight.column}."


def affordable(result: Result) -> str:
    """The edits that count, in the suite's own terms, as in "within the tolerances, on at most 2 fields"."""
    budget = result.budget
    limit = {
        "tolerance": "within the tolerances" if budget == 1 else f"within {budget:g} times the tolerances",
        "cost": f"for a cost of at most {amount(budget)}",
        "importance": f"that an expert would not notice (perceptibility up to {budget:g})",
    }[result.form]
    most = result.suite["threat"].get("max_fields")
    return limit + (f", on at most {counted(most, 'field')}" if most else "")


def size(result: Result) -> str:
    """What the size of an edit is called."""
    return {"tolerance": "multiple of the tolerances", "cost": "cost", "importance": "perceptibility"}[result.form]


def outcome(result: Result) -> str:
    """What a flip does to a row's decision or score, as in "lowered by 5% or more"."""
    threat = result.suite["threat"]
    goal = threat["goal"]
    if gain := threat.get("gain"):
        size = gain if isinstance(gain, str) else amount(gain)
        return f"{'raised' if goal == 'higher' else 'lowered'} by {size} or more"
    if goal == "any":
        return "moved to another band" if result.suite["model"].get("bands") else "reversed"
    if result.goal in DIRECTIONS and result.goal not in result.model.classes:
        return f"moved to a {goal} band"
    return "turned into " + " or ".join(f"“{name}”" for name in (goal if isinstance(goal, list) else [goal]))


def cutoff(model: ModelFacts, rows: int) -> str:
    if len(model.classes) == 1:
        return f"Cut-off: {model.cutoff}."
    shares = ", ".join(f"“{name}” for {share(each)}" for name, each in zip(model.classes, model.shares, strict=True))
    return f"Cut-off: {model.cutoff}. It predicts {shares} of {counted(rows, 'row')}."


def status(gate: Gate) -> str:
    """A gate's verdict, as in "PASS (proved)"."""
    if gate.level == "warn" and gate.verdict != "pass":
        return f"WARN ({gate.verdict})"
    return gate.verdict.upper() + (f" ({gate.evidence})" if gate.evidence else "")


def requirement(gate: Gate) -> str:
    """A gate in plain words."""
    subject = kind_of(gate.metric).meaning
    comparison = _COMPARISONS[GateSpec(check=gate.check).parts[1]]
    where = f", in each segment of {gate.by}" if gate.by else ""
    verb = "must" if gate.level == "fail" else "should"
    return f"{subject} {verb} be {comparison} {figure(gate.metric, gate.limit)}{where}."


def gates_worst_first(result: Result) -> list[Gate]:
    """Those that count for the verdict come before the warnings."""
    return sorted(result.gates, key=lambda g: (g.verdict == "pass", g.level == "warn", -SEVERITY.index(g.verdict)))


def worst_first(gate: Gate) -> list[GatePart]:
    sign = -1 if "<" in gate.check else 1

    def rank(part: GatePart) -> tuple[float, ...]:
        badness = (sign * (inf if each is None else each) for each in (part.value, part.bound))
        return -SEVERITY.index(part.verdict), *badness

    return sorted(gate.parts, key=rank)


def rate(result: Result, metric: str) -> str:
    """As in "10.0% of 300 rows"."""
    rows = result.counts.get(metric)
    return figure(metric, result.metrics.get(metric)) + (f" of {counted(rows, 'row')}" if rows else "")


def decision(result: Result, name: str, score: float, scored: str | None = None) -> str:
    """A row's band or class, with its score. A classifier's is its probability of `scored`, by default that class."""
    model = result.suite["model"]
    if len(result.model.classes) == 1:
        return f"a score of {rounded(score)}"
    if model.get("bands"):
        return f"“{name}”, with a score of {rounded(score)}"
    return f"“{name}”, with a probability of {share(score)}" + (f" for “{scored}”" if scored else "")


def benefit(result: Result, detector: dict[str, Any]) -> str:
    """Whether a detector stops more flips than chance would explain: the bounds with and without it are apart."""
    if not (bounds := detector.get("bounds", {}).get("undetected_flip_rate")):
        return ""
    without, unseen = detector["flip_rate"], result.metrics[f"detector.{detector['name']}.undetected_flip_rate"] or 0
    if not without:
        return "No test row flips, so there is nothing for it to stop."
    if bounds[1] < detector["bounds"]["flip_rate"][0]:
        return f"It cuts the flips from {share(without)} to {share(unseen)}."
    if unseen >= without - 1e-12:
        return "It stops no flip by an attacker who knows it."
    return (
        f"On {counted(detector['rows']['attacked'], 'row')}, the flips that it stops are too few to show that it helps."
    )


def trend_break(result: Result) -> str:
    """Why the audit before this one is not in its trend; empty if it is, or if there was none."""
    if not (earlier := result.trend_break):
        return ""
    names = ["the cut-off" if key == "model.cutoff" else f"`{key}`" for key in earlier.differences]
    outcome = "is left out of this trend" if result.trend else "is not comparable, so this one starts a new trend"
    differences = joined(first_few(names, 6)) or "the threat"
    return f"The audit of {earlier.started:%Y-%m-%d %H:%M} {outcome}: they differ in {differences}."


def joined(items: list[str]) -> str:
    """As in "a, b and c"."""
    return " and ".join(filter(None, [", ".join(items[:-1]), *(last.removeprefix("and ") for last in items[-1:])]))


def gate_lines(gate: Gate) -> list[str]:
    """A gate's reason, then each class or segment, for a test's output."""
    parts = [f"{part.verdict}: {part.name}: {part.reason}" for part in worst_first(gate)]
    return [one_line(line, 600) for line in (f"{status(gate)}: {gate.reason}", *first_few(parts, MOST_PARTS))]


def first_few(items: list[str], most: int) -> list[str]:
    return items if len(items) <= most else [*items[:most], f"and {len(items) - most:,} more"]


def movable(fields: list[FieldReach]) -> list[FieldReach]:
    """The fields that the budget can move, the most exploited first."""
    return sorted((field for field in fields if field.status == "movable"), key=lambda field: -field.used)


def out_of_reach_title(fields: list[FieldReach]) -> str:
    rows = _rows(max(field.tried_alone for field in fields))
    return f"Out of the budget's reach, with the share of {rows} that each field flips alone"


def blanks_title(fields: list[FieldReach]) -> str:
    rows = _rows(max(field.tried_blank for field in fields))
    return f"Outside the threat, leaving a field blank flips this share of {rows}"


def _rows(count: int) -> str:
    return counted(count, "row") if count else "rows"


def out_of_reach(fields: list[FieldReach], quote: Callable[[str], str] = str) -> list[str]:
    """Each field that the budget cannot move, the most dangerous first, with the share of rows it flips alone."""
    beyond = sorted((f for f in fields if f.status == "out of reach"), key=lambda field: -(field.flips_alone or 0))
    return [quote(f.name) + ("" if f.flips_alone is None else f" {share(f.flips_alone)}") for f in beyond]


def blanks(fields: list[FieldReach], quote: Callable[[str], str] = str) -> list[str]:
    """Each field whose blank flips many rows, the most dangerous first."""
    flipping = sorted(((f.flips_blank or 0, f.name) for f in fields), key=lambda each: -each[0])
    return [f"{quote(name)} {share(rate)}" for rate, name in flipping if rate >= MANY]


def locked(fields: list[FieldReach], quote: Callable[[str], str] = str) -> list[str]:
    return [quote(field.name) for field in fields if field.status == "locked"]


def reading(checks: list[ReadingCheck]) -> list[str]:
    return [f"{'Confirmed' if check.confirmed else 'Not confirmed'}: {check.finding}." for check in checks]


def context(result: Result) -> list[str]:
    """What must be read beside any verdict, as lines of plain text."""
    allowed = first_few([f"{field.name} {field.allows}" for field in movable(result.fields)], MOST_FIELDS)
    predicts = cutoff(result.model, result.tables["audit"].rows)
    lines = [headline(result), predicts, *result.notes, f"The budget allows: {'; '.join(allowed)}."]
    if beyond := out_of_reach(result.fields):
        lines.append(f"{out_of_reach_title(result.fields)}: {', '.join(first_few(beyond, MOST_FIELDS))}.")
    if flipping := blanks(result.fields):
        lines.append(f"{blanks_title(result.fields)}: {', '.join(first_few(flipping, MOST_FIELDS))}.")
    return [one_line(line, 5000) for line in lines]
