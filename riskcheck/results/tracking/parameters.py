"""A result as MLflow's parameters: all that a comparison of two runs must show, and what starts a new trend."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from riskcheck.results.result import Result
from riskcheck.stores.hosts import Limits

MOST_FEATURES = 300  # with a parameter each; `suite.yaml` has them all

_FIRST = ("change", "tolerance", "cost", "max_change", "optional", "importance")  # MLflow shows only a value's start
_OF_THREAT = re.compile(r"features\.|constraints$|data\.where$|threat\.(?!effort$|scale$)")
_OF_DECISION = ("model.cutoff", "model.threshold", "model.bands")


def parameters_of(result: Result, limits: Limits) -> dict[str, str]:
    """Where a store holds only so many, the features and then the attacks' settings are the first to be left out."""
    result = result.as_shared()
    suite = {key: value for key, value in result.suite.items() if key not in ("features", "attacks")}
    for role, facts in (("model", result.model), ("baseline", result.baseline)):
        if facts:
            version = facts.registered and "/".join(facts.registered)
            suite[role] = suite[role] | {
                "kind": facts.kind,
                "cutoff": facts.cutoff,
                "top": facts.top,
                "version": version,
            }
    locked = [field.name for field in result.fields if field.status == "locked"]
    suite["threat"] = suite["threat"] | {"locked": ", ".join(locked) or "none"}
    suite["hash"] = result.hashes
    suite["gates"] = [gate.name for gate in result.gates]
    suite["attacks"] = {name: result.suite["attacks"][name] | facts.settings for name, facts in result.attacks.items()}
    features = sorted(result.suite["features"].items(), key=lambda entry: entry[1].get("change") == "never")
    suite["features"] = {name: _feature(spec) for name, spec in features[:MOST_FEATURES]}
    found: dict[str, str] = {}
    for name, value in _flat(suite, ""):
        key = key_of(name)
        found[f"{key[:240]} {len(found)}" if key in found else key] = str(value)[: limits.parameter_length]
    return dict(list(found.items())[: limits.parameters])


def same_decision(earlier: Mapping[str, str], now: Mapping[str, str]) -> bool:
    """A `top` share is one cut-off, whatever number it gives each model."""
    if "model.top" in now:
        return earlier.get("model.top") == now["model.top"]
    earlier = {"model.cutoff": now["model.cutoff"], **earlier}  # runs of 0.2.0 have only their `threshold`
    return all(earlier.get(key) == now.get(key) for key in _OF_DECISION)


def differences(earlier: Mapping[str, str], now: Mapping[str, str]) -> list[str]:
    """The parameters that keep two runs out of one trend. Their values may be bounds or levels, so are left out."""
    keys = dict.fromkeys([*now, *earlier]) if "model.cutoff" in earlier else ()  # older runs list no features
    differing = [key for key in keys if _OF_THREAT.match(key) and earlier.get(key) != now.get(key)]
    return ["model.cutoff"] * (not same_decision(earlier, now)) + [key for key in differing if key != "threat.locked"]


def key_of(name: str) -> str:
    return re.sub(r"[^\w.\- ]", "_", name)[:250]


def _feature(spec: dict[str, Any]) -> str:
    if spec.get("change") == "never":
        return "change: never"
    keys = dict.fromkeys([*(key for key in _FIRST if key in spec), *spec])
    return "; ".join(f"{key}: {spec[key]:{'.8g' * isinstance(spec[key], float)}}" for key in keys)


def _flat(content: dict[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    for key, value in content.items():
        if isinstance(value, dict) and key != "threshold":
            yield from _flat(value, f"{prefix}{key}.")
        elif value is not None:
            yield f"{prefix}{key}", value
