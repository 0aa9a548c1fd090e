"""A suite with every default filled in, so that it audits the same way wherever and whenever it is run."""

import json
from hashlib import sha256
from pathlib import Path
from typing import Any

import numpy as np

from riskcheck.problem.subject import Setup, Subject
from riskcheck.space import Feature
from riskcheck.space.dates import iso
from riskcheck.suite import Suite
from riskcheck.suite.forms import OF_IMPORTANCES
from riskcheck.suite.schema import AUTO
from riskcheck.suite.uris import anchored, direct, is_factory, is_server
from riskcheck.suite.values import MOST_LEVELS
from riskcheck.text import without_credentials


def resolved_suite(setup: Setup) -> dict[str, Any]:
    suite = setup.suite
    resolved = suite.model_dump(mode="json", exclude_none=True)
    resolved["model"] = _model(setup.candidate, suite.folder)
    if setup.baseline:
        # A key left out would be inherited from the model.
        resolved["baseline"] = dict.fromkeys(resolved["model"]) | _model(setup.baseline, suite.folder)
    for role, table in (("reference", setup.reference), ("audit", setup.audit)):
        resolved["data"][role] = table.path and direct(table.path)
    for key in ("expectations", "validation"):
        if file := getattr(suite.data, key):
            resolved["data"][key] = direct(suite.folder / file)
    if suite.detectors and isinstance(use := suite.detectors.use, list):
        resolved["detectors"]["use"] = [anchored(each, suite.folder) if is_factory(each) else each for each in use]
    if suite.form != "importance":
        resolved = _without(resolved, "suite") | {"threat": _without(resolved["threat"], "threat")}
    resolved["features"] = {feature.name: feature_spec(feature) for feature in setup.space.features}
    resolved["constraints"] = [constraint.text for constraint in setup.space.constraints]
    return resolved


def _without(section: dict[str, Any], name: str) -> dict[str, Any]:
    """A section without the keys that belong to importances."""
    return {key: value for key, value in section.items() if key not in OF_IMPORTANCES[name]}


def threat_of(resolved: dict[str, Any]) -> dict[str, Any]:
    """What must be equal for two audits' flip rates to be comparable."""
    return {
        **{key: value for key, value in resolved["threat"].items() if key not in ("scale", "effort")},
        "features": {name: _as_applied(spec) for name, spec in resolved["features"].items()},
        "constraints": sorted(resolved["constraints"]),
        "where": resolved["data"].get("where"),
    }


def _as_applied(spec: dict[str, Any]) -> dict[str, Any]:
    """A feature's entry, whoever chose its importance and whether it may be blank."""
    renamed = {key.removeprefix("inferred_"): value for key, value in spec.items()}
    return renamed if "derived" in spec else {"optional": False} | renamed


def suite_digest(suite: Suite) -> str:
    """`optional: false` is also the default, but saying it can settle a gate."""
    mandatory = [name for name, spec in suite.features.items() if "optional" in spec.stated and not spec.optional]
    content = suite.model_dump(mode="json")
    for spec in (content["model"], content["baseline"]):
        if spec and is_server(spec["uri"] or ""):  # a hash would let a password be guessed
            spec["uri"] = without_credentials(spec["uri"])
    return digest(content | ({"mandatory": mandatory} if mandatory else {}))


def digest(content: Any) -> str:
    return sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def feature_spec(feature: Feature) -> dict[str, Any]:
    if feature.formula:
        return {"derived": feature.formula.text, "step": feature.step}
    spec: dict[str, Any] = {"type": feature.kind}
    value = iso if feature.calendar else _tidy
    if 0 < len(feature.levels) <= MOST_LEVELS:  # a suite cannot list more
        spec["levels"] = [plain(level) for level in feature.levels]
    elif not feature.levels:
        spec |= {"min": value(feature.low), "max": value(feature.high), "step": _tidy(feature.step)}
        spec["scale"] = _tidy(feature.scale)
    if feature.one_hot:
        spec["one_hot"] = list(feature.one_hot)
    if feature.values and not feature.levels:
        spec["values"] = [value(each) for each in feature.values]
    if np.isfinite(feature.max_change):
        spec["max_change"] = f"{feature.max_change * 100:.12g}%" if feature.relative else _tidy(feature.max_change)
    spec["change"] = feature.change
    # What nobody chose must not read as chosen when this suite is run.
    if "optional" in feature.stated:
        spec["optional"] = feature.optional
    if feature.stated_tariff:
        return _without(spec, "feature") | feature.stated_tariff.written
    return spec | {"importance" if "importance" in feature.stated else "inferred_importance": feature.importance}


def plain(label: Any) -> str | float:
    """A level or a class as YAML and JSON can hold it."""
    label = label.item() if isinstance(label, np.generic) else label
    return label if isinstance(label, str | int | float) else str(label)


def _tidy(number: float) -> float:
    return int(number) if float(number).is_integer() and abs(number) < 1e15 else float(number)


def _cut_offs(subject: Subject) -> dict[str, Any]:
    """Each as a number, so that a `top` share does not move with the reference."""
    spec = subject.spec
    cuts = subject.victim.decision.cuts.tolist()
    if spec.bands:
        return {"bands": [_tidy(cuts[index // 2]) if index % 2 else name for index, name in enumerate(spec.bands)]}
    return {"threshold": dict.fromkeys(spec.threshold, cuts[0])} if spec.threshold else {}


def _model(subject: Subject, folder: Path) -> dict[str, Any]:
    victim = subject.victim
    spec = subject.spec
    return (
        spec.model_dump(exclude_none=True)
        | _cut_offs(subject)
        | {
            "uri": without_credentials(victim.model.origin.uri) or None,
            **({} if victim.model.gives_score else {"classes": [plain(name) for name in victim.outputs]}),
            "inputs": spec.inputs if isinstance(spec.inputs, dict) else list(victim.model.inputs),
            **({"preprocess": without_credentials(anchored(spec.preprocess, folder))} if spec.preprocess else {}),
            **({"environment": anchored(spec.environment, folder)} if spec.environment not in (None, AUTO) else {}),
        }
    )
