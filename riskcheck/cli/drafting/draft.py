"""A first suite for a model and a table, with everything that would be inferred written out."""

import os
from dataclasses import dataclass
from io import StringIO
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from ruamel.yaml import YAML

from riskcheck.cli.drafting import suggestions
from riskcheck.cli.drafting.suggestions import rounded
from riskcheck.errors import InputError
from riskcheck.evaluation.reach import field_reach
from riskcheck.evaluation.reading import check_reading
from riskcheck.results.result import FieldReach
from riskcheck.runner.environments import caller_for
from riskcheck.runner.inputs import prepare
from riskcheck.runner.resolved import feature_spec, plain
from riskcheck.space import Feature
from riskcheck.suite import load_suite
from riskcheck.suite.forms import OF_IMPORTANCES
from riskcheck.suite.schema import AUTO, Form
from riskcheck.suite.scores import DIRECTIONS
from riskcheck.suite.uris import REGISTERED, factory_uri, is_factory, split_factory
from riskcheck.text import without_credentials


@dataclass(frozen=True)
class Draft:
    text: str
    budget: float
    fields: list[FieldReach]
    classes: list[Any]
    classes_inferred: bool
    indexed: list[str]  # the features whose `levels` must be in the model's order, which only the user knows


def draft_suite(
    model: dict[str, Any], data: dict[str, str], aim: dict[str, Any], form: Form, folder: Path, tracking_uri: str
) -> Draft:
    """`model` and `data` are a suite's sections, with paths from the working folder. The draft's start at `folder`.

    `aim` holds the threat's `goal` and `gain`.
    """
    name = _name(without_credentials(model["uri"]))
    suite: dict[str, Any] = {"name": name, "model": model, "data": data, "gates": ["flip_rate <= 0.10"]}
    call = caller_for(load_suite(suite | {"threat": {"goal": "any", "budget": 1}}), {}, tracking_uri)
    try:
        return call(_draft, suite, aim, form, folder, tracking_uri)
    except InputError:
        if aim["goal"] not in DIRECTIONS or aim["gain"] or model.get("bands"):
            raise
    # No class has that name, so the model gives a score.
    return call(_draft, suite, aim | {"gain": suggestions.GAIN}, form, folder, tracking_uri)


def _draft(suite: dict[str, Any], aim: dict[str, Any], form: Form, folder: Path, tracking_uri: str) -> Draft:
    model = suite["model"]
    data = suite["data"]
    threat = aim | {"budget": 1}
    is_cut = bool(model.get("bands") or aim["gain"])
    is_regressor = is_cut and model.get("score") is None
    uncut = {"model": model | {"bands": None, "score": None}, "threat": {"goal": "any", "budget": 1}}
    first = prepare(suite | ({"threat": threat} if is_regressor else uncut), tracking_uri=tracking_uri)
    inferred = None if is_regressor or model.get("classes") else suggestions.class_names(first)
    classes = [] if is_regressor else [plain(name) for name in inferred or first.candidate.victim.classes]
    cutoff = None if is_cut else suggestions.cutoff(first.candidate)
    suite["model"] = model | {"classes": classes or None, "threshold": cutoff and {classes[cutoff[0]]: cutoff[1]}}
    indexed = {feature.name: [plain(level) for level in feature.levels] for feature in first.unordered_levels}
    suite["features"] = {feature.name: _written(feature, feature.name in indexed) for feature in first.space.features}
    # Prepared again, so that the budget is explained in terms of the very numbers that are written.
    setup = prepare(suite | {"threat": threat}, tracking_uri=tracking_uri)
    if not indexed:
        check_reading(setup)
    subject = setup.candidate
    problem, gap = suggestions.budgeted(subject.problem)
    fields = field_reach(problem)
    blank = np.isnan(subject.victim.reference).any(axis=0) | np.isnan(subject.victim.audit).any(axis=0)
    uri = without_credentials(model["uri"])  # the draft is meant to be committed
    environment = model.get("environment")
    text = (
        _environment()
        .get_template("suite.yaml.jinja")
        .render(
            suite,
            model=suite["model"] | {"uri": _relative_uri(uri, folder)},
            environment=environment if environment in (None, AUTO) else _relative(environment, folder),
            data=data | {role: _relative(data[role], folder) for role in ("reference", "audit")},
            inputs=subject.victim.model.inputs,
            inferred=bool(inferred),
            form=form,
            features={
                name: _undecided(spec) if form == "tolerance" else spec for name, spec in suite["features"].items()
            },
            fields=fields,
            indexed=indexed,
            blank=[name for name, anywhere in zip(setup.space.names, blank, strict=True) if anywhere],
            goal=aim["goal"] if is_cut or subject.goal is None else classes[subject.problem.goal.classes[0]],
            gain=aim["gain"],
            budget=problem.budget,
            gap=gap,
            share=suggestions.SHARE_OF_GAP,
        )
    )
    return Draft(text, problem.budget, fields, classes, bool(inferred), list(indexed))


def _written(feature: Feature, unordered: bool) -> dict[str, Any]:
    spec = feature_spec(feature)
    dropped = {"change", "min", "max", "step"} if feature.values else {"change"}
    if unordered:
        dropped = {"change", "type", "levels", "min", "max", "step", "values", "scale"}
    spec |= {
        key: rounded(spec[key], digits) for key, digits in (("scale", 4), ("inferred_importance", 3)) if key in spec
    }
    return {key: value for key, value in spec.items() if key not in dropped}


def _undecided(spec: dict[str, Any]) -> dict[str, Any]:
    """With its tolerance left blank: only a person can say what goes unnoticed."""
    return {"tolerance": None} | {key: value for key, value in spec.items() if key not in OF_IMPORTANCES["feature"]}


def _name(uri: str) -> str:
    if registered := REGISTERED.match(uri):
        return registered["name"]
    file = split_factory(uri)[0] if is_factory(uri) else uri.partition("?")[0]
    return Path(file).stem[:200] or "model"


def _relative_uri(uri: str, folder: Path) -> str:
    if is_factory(uri):
        file, factory = split_factory(uri)
        return factory_uri(_relative(file, folder), factory)
    return _relative(uri, folder) if Path(uri).expanduser().exists() else uri


def _relative(path: str, folder: Path) -> str:
    """A link stays a link, since it may be what names the latest model or table."""
    file = Path(path).expanduser()
    return Path(os.path.relpath(file.parent.resolve() / file.name, folder.resolve())).as_posix()


def _environment() -> Environment:
    options: dict[str, Any] = {"trim_blocks": True, "lstrip_blocks": True, "keep_trailing_newline": True}
    environment = Environment(loader=PackageLoader("riskcheck.cli.drafting", "."), undefined=StrictUndefined, **options)
    environment.filters["yaml"] = _inline
    return environment


def _inline(value: Any) -> str:
    """A value as one line of YAML, quoted wherever it would read as something else."""
    yaml = YAML(typ="safe", pure=True)
    yaml.default_flow_style = True
    yaml.width = 10**9
    yaml.representer.sort_base_mapping_type_on_output = False
    yaml.dump({"key": value}, text := StringIO())
    return text.getvalue().strip().removeprefix("{key: ").removesuffix("}")
