"""A stored result's suite, set up again from the model and the tables that it names."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from riskcheck.errors import InputError
from riskcheck.problem.subject import Setup
from riskcheck.results.result import Result
from riskcheck.runner.environments import caller_for
from riskcheck.runner.inputs import prepare
from riskcheck.runner.resolved import digest, threat_of
from riskcheck.runner.verification import evidence, figures, files
from riskcheck.suite import Suite, load_suite
from riskcheck.suite.uris import is_factory, is_server


@dataclass(frozen=True)
class Check:
    claim: str
    mismatches: list[str]  # none holds a row value


@dataclass(frozen=True)
class Verification:
    checks: list[Check]
    unchecked: list[str]  # what the stored files cannot show


def verify_result(
    result: Result, trust_pickle: bool, tracking_uri: str, environment: str | None = None, **given: Any
) -> Verification:
    """`given` replaces the stored suite's `model`, `baseline`, `reference` or `audit`, and `environment` its own."""
    if len(result.samples.columns) <= 2:
        raise InputError(
            "this copy holds no samples, as the suite sets `tracking.samples: false`. "
            "Verify the folder that `riskcheck run --out` wrote"
        )
    suite = _disarmed(result, trust_pickle, given)
    if environment:
        suite["model"]["environment"] = environment
        suite.get("baseline", {}).pop("environment", None)
    loaded = load_suite(suite)
    call = caller_for(loaded, given, tracking_uri)
    return call(_replay, result, loaded, given, tracking_uri)


def _replay(result: Result, suite: Suite, given: dict[str, Any], tracking_uri: str) -> Verification:
    setup = prepare(suite, **given, tracking_uri=tracking_uri)
    checks = [
        Check("the suite, the model and the tables match their hashes", list(_hashes(result, setup))),
        Check("rows.parquet lists the rows that the suite attacks", list(evidence.layout(result, setup))),
    ]
    if checks[-1].mismatches:
        return Verification(checks, ["the samples", "the metrics", "the gates"])
    findings, rejected = evidence.rejudge(result, setup)
    measures = figures.remeasure(setup, findings)
    checks += [
        Check(f"all {len(result.samples):,} samples are legal edits that flip the model", rejected),
        Check("rows.parquet follows from the samples", list(evidence.rows(result, setup, findings))),
        Check("the rows before their edits are the audit table's", list(evidence.originals(result, findings))),
        Check("a fresh search of a sample of the safe rows flips none", list(evidence.proofs(findings))),
        Check("the metrics follow", list(figures.metrics(result, setup, findings, measures))),
        Check("the gates and the verdict follow", list(figures.gates(result, setup, findings, measures))),
        Check("the report, the summary and junit.xml say the same", list(files.reports(result))),
    ]
    unhashed = [] if "model" in result.hashes else ["the model's digest, as it has none"]
    return Verification(checks, unhashed + [name for name in result.metrics if name not in measures])


def _disarmed(result: Result, trusted: bool, given: dict[str, Any]) -> dict[str, Any]:
    """A stored suite is anyone's text: it runs code only on the word of the person who verifies it."""
    stored = load_suite(result.suite)
    suite = stored.model_dump(exclude_unset=True, exclude={"detectors"})
    if stored.baseline:
        suite["baseline"] = stored.baseline.own_keys
    if result.is_early:
        suite["data"].pop("group", None)
    if not trusted:  # an expectation's row condition is evaluated by pandas
        suite["data"].pop("expectations", None)
    if not suite.get("baseline", {}).get("uri") and given.get("baseline") is None:
        suite.pop("baseline", None)
    for key in suite.keys() & {"model", "baseline"}:
        spec = suite[key] = suite[key] | {"trust_pickle": trusted}
        loaded = [spec.get("preprocess"), spec.get("uri") if given.get(key) is None else None]
        if server := next((uri for uri in loaded if uri and is_server(uri)), None):
            raise InputError(f"the stored suite's {key} is a server. To send it your rows, pass --{key} {server}")
        if not trusted and (code := next((uri for uri in loaded if uri and is_factory(uri)), None)):
            raise InputError(f"the stored suite's {key} runs `{code}`. If you trust it, pass --trust-pickle")
    stated = {"model": suite["model"].get("uri"), **{role: suite["data"].get(role) for role in ("reference", "audit")}}
    if absent := [f"--{key}" for key, value in stated.items() if value is None and given.get(key) is None]:
        raise InputError(f"this audit was given live objects in Python; name their files with {' and '.join(absent)}")
    return suite


def _hashes(result: Result, setup: Setup) -> Iterator[str]:
    subjects = {"model": setup.candidate, "baseline": setup.baseline}
    origins = {
        key: subject.victim.model.origin for key, subject in subjects.items() if subject and key in result.hashes
    }
    found = {key: (result.is_early and each.earlier_digest) or each.digest or "none" for key, each in origins.items()}
    found |= {"reference": setup.reference.digest, "audit": setup.audit.digest}
    found |= {"resolved": digest(result.suite), "threat": digest(threat_of(result.suite))}
    titles = {"reference": "the reference table", "audit": "the audit table", "resolved": "suite.yaml"}
    for key, value in found.items():
        if (stored := result.hashes.get(key, "none")) != value:
            yield f"{titles.get(key, f'the {key}')} has hash {value[:12]}; the result names {stored[:12]}"
