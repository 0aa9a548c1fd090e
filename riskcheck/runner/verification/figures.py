"""A result's metrics, gates and verdict, worked out again from the replayed evidence."""

from collections.abc import Iterator
from dataclasses import replace
from importlib.metadata import version
from math import inf, isclose
from operator import attrgetter

from riskcheck.attacks.findings import Findings
from riskcheck.evaluation.examples import example_edits
from riskcheck.evaluation.gates import judge_gates, overall_verdict
from riskcheck.evaluation.limits import Limit
from riskcheck.evaluation.measures import Measure
from riskcheck.evaluation.metrics import robustness_curve, search_measures, table_measures
from riskcheck.evaluation.reach import field_reach
from riskcheck.evaluation.reading import check_reading
from riskcheck.evaluation.reliance import with_use
from riskcheck.evaluation.reservations import find_reservations
from riskcheck.evaluation.validity import check_tables
from riskcheck.problem.subject import Setup
from riskcheck.results.reports import edition
from riskcheck.results.result import Gate, GatePart, Result
from riskcheck.runner.record import model_facts, weight_facts
from riskcheck.suite import GateSpec

# What the evidence settles; the rest of each is wording, or was measured by a search.
_OF_MODEL = ("classes", "shares")
_OF_FIELD = ("name", "importance", "used")
_OF_EXAMPLE = attrgetter("row", "id", "before", "after", "changes")
_OF_GATE = attrgetter("name", "check", "by", "level", "metric", "limit")


def comparable(result: Result) -> bool:
    """Another release of riskcheck may word its reports, and the reach of a field, differently."""
    return (result.versions.get("riskcheck"), result.versions.get("reports")) == (version("riskcheck"), edition())


def remeasure(setup: Setup, findings: Findings) -> dict[str, Measure]:
    return search_measures(setup, findings, None) | table_measures(setup, check_tables(setup))


def metrics(result: Result, setup: Setup, findings: Findings, measures: dict[str, Measure]) -> Iterator[str]:
    values = {name: measure.value for name, measure in measures.items()}
    if (before := result.metrics.get("baseline.flip_rate")) is not None:
        values["flip_rate_increase"] = findings.share(findings.flipped) - before
    for name, value in values.items():
        if name == "auc" and name not in result.metrics:  # it is newer than the result
            continue
        if not same(stored := result.metrics.get(name), value):
            yield f"{name} is stored as {stored}; the evidence gives {value}"
    suite = setup.suite
    facts = model_facts(setup.candidate)
    reach = with_use(findings, field_reach(findings.problem))
    tables = (setup.reference, setup.audit)
    of_field = attrgetter(*_OF_FIELD, *("status", "allows", "terms", "frozen") * comparable(result))
    of_model = attrgetter(*_OF_MODEL, *["cutoff"] * comparable(result))
    agrees = {
        "name": result.name == suite.name,
        "tables": [table.rows for table in result.tables.values()] == [len(table.frame) for table in tables],
        "attacked": result.attacked == len(findings.problem),
        "weight": result.weight == weight_facts(setup),
        "counts": all(result.counts.get(name, len(each)) == len(each) for name, each in measures.items()),
        "budget": result.budget == suite.threat.budget,
        "goal": result.goal == suite.threat.goal_text,
        "norm": result.norm == str(suite.norm),
        "form": result.form == suite.form,
        "confidence": result.confidence == suite.confidence,
        "model": of_model(result.model) == of_model(facts),
        "fields": set(map(of_field, reach)) <= set(map(of_field, result.fields)),
        "curve": result.curve == robustness_curve(findings),
        "examples": not result.examples
        or list(map(_OF_EXAMPLE, result.examples)) == list(map(_OF_EXAMPLE, example_edits(setup, findings))),
    }
    yield from (f"`{key}` in result.json does not follow" for key, holds in agrees.items() if not holds)


def gates(result: Result, setup: Setup, findings: Findings, measures: dict[str, Measure]) -> Iterator[str]:
    specs = setup.suite.gates
    stated = [(spec.name, spec.check, spec.by, spec.level, spec.parts[0], spec.parts[2]) for spec in specs]
    if list(map(_OF_GATE, result.gates)) != stated:
        yield "the result's gates are not the suite's"
        return
    reservations = list if result.is_early else find_reservations(setup, check_reading(setup), findings, None)
    for stored, spec in zip(result.gates, specs, strict=True):
        if spec.parts[0] in measures:
            [found] = judge_gates(
                replace(setup, suite=setup.suite.model_copy(update={"gates": [spec]})), measures, reservations
            )
            yield from _replayed(stored, found)
        else:
            yield from _consistent(stored, spec, result)
    if (verdict := overall_verdict(result.gates)) != result.verdict:
        yield f"the verdict is stored as {result.verdict}; the stored gates give {verdict}"


def same(stored: float | None, found: float | None) -> bool:
    if stored is None or found is None:
        return stored is found
    return isclose(stored, found, rel_tol=1e-6, abs_tol=1e-9)


def _replayed(stored: Gate, found: Gate) -> Iterator[str]:
    if [part.name for part in stored.parts] != [part.name for part in found.parts]:
        yield f"{stored.name}: its classes and segments are not the table's"
        return
    for old, new in zip([stored, *stored.parts], [found, *found.parts], strict=True):
        name = stored.name if old is stored else f"{stored.name}, {old.name}"
        if _facts(old) != _facts(new):
            yield f"{name} is stored as {_facts(old)}; the evidence gives {_facts(new)}"
        # The doubts that held a pass back were the search's own, and leave nothing to replay.
        held_back = (old.verdict, new.verdict) == ("inconclusive", "pass") and new.evidence != "proved"
        if _outcome(old) != _outcome(new) and not held_back:
            yield f"{name} is stored as {_outcome(old)}; the evidence gives {_outcome(new)}"


def _consistent(stored: Gate, spec: GateSpec, result: Result) -> Iterator[str]:
    """A gate whose rows are not stored must at least agree with its metric and its limit."""
    limit = Limit(*spec.parts, result.confidence)
    if not same(stored.value, result.metrics.get(limit.metric)):
        yield f"{stored.name} is stored as {stored.value}; its metric is {result.metrics.get(limit.metric)}"
    clears = all(part.bound is not None and limit.admits(part.bound) for part in stored.parts or [stored])
    if stored.verdict == "pass" and not clears:
        yield f"{stored.name} is stored as pass, but its bound does not keep to the limit"
    certifiable = limit.kind.rows == "legitimate"
    if stored.verdict != "fail" and stored.value is not None and not (limit.admits(stored.value) or certifiable):
        yield f"{stored.name} is stored as {stored.verdict}, but its value breaks the limit"


def _facts(part: GatePart) -> str:
    value, bound = ("none" if x is None or abs(x) == inf else f"{x:.6g}" for x in (part.value, part.bound))
    return f"{value} on {part.rows:,} rows, with bound {bound}"


def _outcome(part: GatePart) -> str:
    return part.verdict + (f" ({part.evidence})" if part.evidence else "")
