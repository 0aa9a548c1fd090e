"""The sentences that every report shares. None holds a row value."""

from collections.abc import Callable

from riskcheck.results.figures import amount, figure, share, total
from riskcheck.results.metric_kinds import kind_of
from riskcheck.results.result import SEVERITY, FieldReach, Gate, GatePart, ModelFacts, ReadingCheck, Result
from riskcheck.suite import GateSpec
from riskcheck.suite.scores import DIRECTIONS
from riskcheck.text import counted, printable

MOST_FIELDS = 25
MOST_PARTS = 50
ALLOWED = "What the budget allows, one field at a time"
OUT_OF_REACH = "Out of the budget's reach, with the share of rows that each field flips alone"

BLANKS = "Outside the threat, leaving a field blank flips this share of rows"
LOCKED = "Locked, so not tested"
READING = "Is this the served model?"
MANY = 0.1  # the share of rows from which a blank is worth reporting
_COMPARISONS = {"<=": "at most", "<": "below", ">=": "at least", ">": "above"}


def one_line(text: object, most: int = 200) -> str:
    """Users' text without control characters, and without its middle if it is too long."""
    line = printable(str(text)).replace("\n", " ")
    return line if len(line) <= most else f"{line[: most // 2]}…{line[-most // 2 + 1 :]}"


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


def cutoff(model: ModelFacts) -> str:
    if len(model.classes) == 1:
        return f"Cut-off: {model.cutoff}."
    shares = ", ".join(f"“{name}” for {share(each)}" for name, each in zip(model.classes, model.shares, strict=True))
    return f"Cut-off: {model.cutoff}. It predicts {shares} of the rows."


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


def worst_first(gate: Gate) -> list[GatePart]:
    return sorted(gate.parts, key=lambda part: -SEVERITY.index(part.verdict))


def gate_lines(gate: Gate) -> list[str]:
    """A gate's reason, then each class or segment, for a test's output."""
    parts = [f"{part.verdict}: {part.name}: {part.reason}" for part in worst_first(gate)]
    return [one_line(line, 600) for line in (f"{status(gate)}: {gate.reason}", *first_few(parts, MOST_PARTS))]


def first_few(items: list[str], most: int) -> list[str]:
    return items if len(items) <= most else [*items[:most], f"and {len(items) - most:,} more"]


def movable(fields: list[FieldReach]) -> list[FieldReach]:
    """The fields that the budget can move, the most exploited first."""
    return sorted((field for field in fields if field.status == "movable"), key=lambda field: -field.used)


def remedies(result: Result, quote: Callable[[str], str] = str) -> str:
    """As in "Verify income: 47.0% → 12.5%; also duration: → 3.1%."; empty if there is none."""
    if not result.remedies:
        return ""
    first, *rest = result.remedies
    steps = [f"Verify {quote(first.field)}: {share(result.metrics['flip_rate'] or 0)} → {share(first.flip_rate)}"]
    return "; ".join(steps + [f"also {quote(each.field)}: → {share(each.flip_rate)}" for each in rest]) + "."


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
    lines = [headline(result), cutoff(result.model), *result.notes, f"The budget allows: {'; '.join(allowed)}."]
    if beyond := out_of_reach(result.fields):
        lines.append(f"{OUT_OF_REACH}: {', '.join(first_few(beyond, MOST_FIELDS))}.")
    if flipping := blanks(result.fields):
        lines.append(f"{BLANKS}: {', '.join(first_few(flipping, MOST_FIELDS))}.")
    return [one_line(line, 5000) for line in lines]
