"""A suite with every default filled in, so that it audits the same way wherever and whenever it is run."""

import json
from hashlib import sha256
from pathlib import Path
from typing import Any

import numpy as np

from riskcheck.errors import without_credentials
from riskcheck.preparation import Setup, Subject, anchored
from riskcheck.space import Feature


def resolved_suite(setup: Setup) -> dict[str, Any]:
    suite = setup.suite
    resolved = suite.model_dump(mode="json", exclude_none=True)
    resolved["model"] = _model(setup.candidate, suite.folder)
    if setup.baseline:
        # A key left out would be inherited from the model.
        resolved["baseline"] = dict.fromkeys(resolved["model"]) | _model(setup.baseline, suite.folder)
    for role, table in (("reference", setup.reference), ("audit", setup.audit)):
        resolved["data"][role] = table.path and str(table.path)
    if suite.data.expectations:
        resolved["data"]["expectations"] = str((suite.folder / suite.data.expectations).absolute())
    resolved["features"] = {feature.name: feature_spec(feature) for feature in setup.space.features}
    return resolved


def threat_of(resolved: dict[str, Any]) -> dict[str, Any]:
    """What must be equal for two audits' flip rates to be comparable."""
    return {
        **{key: resolved["threat"][key] for key in ("goal", "norm", "budget")},
        "features": resolved["features"],
        "constraints": sorted(resolved["constraints"]),
        "where": resolved["data"].get("where"),
    }


def digest(content: Any) -> str:
    return sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def feature_spec(feature: Feature) -> dict[str, Any]:
    if feature.formula:
        return {"derived": feature.formula.text, "step": feature.step}
    spec: dict[str, Any] = {"type": feature.kind}
    if feature.levels:
        spec["levels"] = [plain(level) for level in feature.levels]
    else:
        spec |= {"min": _tidy(feature.low), "max": _tidy(feature.high), "step": _tidy(feature.step)}
        spec["scale"] = _tidy(feature.scale)
    if feature.one_hot:
        spec["one_hot"] = list(feature.one_hot)
    if feature.values:
        spec["values"] = [_tidy(value) for value in feature.values]
    if np.isfinite(feature.max_change):
        spec["max_change"] = f"{feature.max_change * 100:.12g}%" if feature.relative else _tidy(feature.max_change)
    return spec | {"change": feature.change, "optional": feature.optional, "importance": feature.importance}


def plain(label: Any) -> str | float:
    """A level or a class as YAML and JSON can hold it."""
    label = label.item() if isinstance(label, np.generic) else label
    return label if isinstance(label, str | int | float) else str(label)


def _tidy(number: float) -> float:
    return int(number) if float(number).is_integer() and abs(number) < 1e15 else float(number)


def _model(subject: Subject, folder: Path) -> dict[str, Any]:
    victim, spec = subject.victim, subject.spec
    return spec.model_dump(exclude_none=True) | {
        "uri": without_credentials(victim.model.origin.uri) or None,
        "classes": [plain(name) for name in victim.classes],
        "inputs": list(victim.model.inputs),
        **({"preprocess": without_credentials(anchored(spec.preprocess, folder))} if spec.preprocess else {}),
    }
