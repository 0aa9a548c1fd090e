"""What caused a verdict, and what to do next. No sentence holds a row value."""

from collections.abc import Callable
from dataclasses import dataclass

from riskcheck.results.figures import figure, share
from riskcheck.results.metric_kinds import kind_of
from riskcheck.results.reports import wording
from riskcheck.results.result import Gate, Result
from riskcheck.text import counted

MOST_CAUSES = 2
HARDEN = " `riskcheck harden` refits this model to flip fewer rows, with no field verified."

Quote = Callable[[str], str]  # how a report sets off users' names


@dataclass(frozen=True)
class Step:
    """The flip rate if these fields, and those of the steps before, were verified."""

    fields: list[str]
    flip_rate: float


def culprits(result: Result) -> list[Gate]:
    """The gates that caused a verdict other than a pass."""
    return [gate for gate in result.gates if gate.level == "fail" and gate.verdict == result.verdict != "pass"]


def causes(result: Result) -> list[tuple[str, str]]:
    """For the first few culprits, what the gate asks and what was found."""
    return [(wording.requirement(gate), _finding_and_remedy(gate)[0]) for gate in culprits(result)[:MOST_CAUSES]]


def title(result: Result) -> str:
    """The verdict and its cause in a few words, as in "FAIL accuracy 61.0%"."""
    gates = culprits(result)[:MOST_CAUSES]
    flipped = f"{figure('flip_rate', result.metrics['flip_rate'])} flipped"

    def named(gate: Gate) -> str:
        if gate.by:
            return f"{gate.metric} by {wording.one_line(gate.by, 40)}"
        return flipped if gate.metric == "flip_rate" else f"{gate.metric} {figure(gate.metric, gate.value)}"

    return f"{result.verdict.upper()} {' and '.join(dict.fromkeys(map(named, gates))) or flipped}"


def next_steps(result: Result, quote: Quote = str, prose: Quote = str) -> list[str]:
    """One for each different cause. `prose` is applied to a gate's own words, which may hold users' names."""
    if result.passed:
        return [_after_a_pass(result)]
    steps = (
        _after_a_failure(result, gate, quote) if gate.verdict == "fail" else prose(_finding_and_remedy(gate)[1])
        for gate in culprits(result)[:MOST_CAUSES]
    )
    return list(dict.fromkeys(steps))


def verification_steps(result: Result) -> list[Step]:
    """A field that helps only beside the next one, as an attacker can use either, shares its step."""
    steps = []
    fields = []
    rate = result.metrics["flip_rate"] or 0
    for remedy in result.remedies:
        fields.append(remedy.field)
        if remedy.flip_rate < rate - 1e-9:
            steps.append(Step(fields, rate := remedy.flip_rate))
            fields = []
    return steps


def _counts_flips(gate: Gate) -> bool:
    kind = kind_of(gate.metric)
    asks_for_fewer = kind.good == ("low" if "<" in gate.check else "high")
    return kind.searched and asks_for_fewer and not (gate.metric.startswith("detector.") and kind.rows == "edited")


def _finding_and_remedy(gate: Gate) -> tuple[str, str]:
    """The reason of an inconclusive gate ends with what would settle it, where that is known."""
    finding, _, remedy = gate.reason.rpartition(". ")
    if gate.verdict == "inconclusive" and finding:
        return f"{finding}.", remedy
    return gate.reason, f"Remove what keeps the gate on `{gate.metric}` from being settled, and audit again."


def _after_a_pass(result: Result) -> str:
    untested = sum(field.status in ("locked", "out of reach") for field in result.fields)
    step = "Check that the threat is the one that you mean, since the pass covers no other"
    step += f": it leaves {counted(untested, 'field')} unchanged." if untested else "."
    if any(gate.evidence == "searched" for gate in result.gates if gate.level == "fail"):
        step += " A higher `threat.effort` may find more flips."
    return step


def _after_a_failure(result: Result, gate: Gate, quote: Quote) -> str:
    if _counts_flips(gate):
        return _against_flips(result, quote) + HARDEN * result.can_harden
    if gate.metric.endswith("_row_rate"):
        return "Correct the rows that break the data checks, or the rules if the rows are right."
    if kind_of(gate.metric).rows == "table":
        return (
            f"The model falls short on `{gate.metric}` before any edit, so verifying fields would not help. "
            "Check the labels and the audit table, and retrain the model if they are right."
        )
    if gate.metric.startswith("detector."):
        return "Choose another detector or another `false_positive_rate`, and audit again."
    if gate.metric == "undecided_rate":
        return "Raise `threat.effort`, so that the search decides more rows."
    return f"Find out why `{gate.metric}` is beyond its limit, and audit again."


def _against_flips(result: Result, quote: Quote) -> str:
    """Names no more fields than it takes to keep to the limit."""
    retrain = "retrain the model to rely less on what an attacker can edit"
    if not (steps := verification_steps(result)):
        return f"No few fields were found whose verification would cut the flips, so {retrain}."
    failed = [gate for gate in culprits(result) if _counts_flips(gate)]
    limit = min((gate.limit for gate in failed if gate.metric == "flip_rate"), default=None)
    enough = next((n for n, step in enumerate(steps, 1) if limit is not None and step.flip_rate < limit), len(steps))
    fields = wording.joined([quote(field) for step in steps[:enough] for field in step.fields])
    rate = steps[enough - 1].flip_rate
    advice = (
        f"Verifying {fields} against an independent source would cut the flip rate from "
        f"{share(result.metrics['flip_rate'] or 0)} to about {share(rate)}."
    )
    if limit is not None and rate >= limit:
        return f"{advice} The model would still fail the limit of {share(limit)}, so verify more fields, or {retrain}."
    return f"{advice} To see whether that passes, state `change: never` for what you will verify, and audit again."
