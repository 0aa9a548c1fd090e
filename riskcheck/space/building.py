"""The feature space of a suite: which features there are, their rules and their importance."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from graphlib import CycleError

import numpy as np
import pandas as pd

from riskcheck.data.labels import as_amounts, spelling
from riskcheck.data.sources import Known
from riskcheck.data.tables import Table
from riskcheck.errors import InputError
from riskcheck.space import encoding
from riskcheck.space.constraints.parsing import Variable, names_in, parse
from riskcheck.space.defaults import infer_feature
from riskcheck.space.feature import Feature
from riskcheck.space.importance import amount_importance, pearson_importance
from riskcheck.space.space import Space
from riskcheck.space.tariff import Tariff
from riskcheck.suite import FeatureSpec, Suite
from riskcheck.suite.schema import matching_patterns
from riskcheck.suite.values import MOST_FEATURES
from riskcheck.text import listed, suggestion


def build_space(
    suite: Suite, reference: Table, audit: Table, inputs: list[list[str]], known: Known
) -> tuple[Space, list[Space]]:
    """A feature for each column that the models or the rules read; then that space as each model has it.

    `inputs` are each model's, the candidate's first. Features that play no part for a model are locked for it.
    """
    each = [_specs(suite, dict.fromkeys(reference.frame), own) for own in inputs]
    specs = _specs(suite, dict.fromkeys(reference.frame), [column for own in inputs for column in own])
    if len(specs) > MOST_FEATURES:
        raise InputError(f"{reference.name}: found {len(specs):,} features; the limit is {MOST_FEATURES:,}")
    for table in (reference, audit):
        table.require([column for name, spec in specs.items() for column in spec.one_hot or [name]])
    features = []
    tables = [reference, audit]
    for name, spec in specs.items():
        with suite.blamed("features", name):
            features.append(infer_feature(name, spec, tables, known, suite.threat.scale == "central"))
    scope = _scope(features)
    for index, (name, spec) in enumerate(specs.items()):
        if spec.derived is not None:
            with suite.blamed("features", name, "derived"):
                features[index] = replace(features[index], formula=parse(spec.derived, scope))
    constraints = []
    for index, rule in enumerate(suite.constraints):
        with suite.blamed("constraints", index):
            constraints.append(parse(rule, scope, condition=True))
    for name, spec in specs.items():
        with suite.blamed("features", name):
            constraints += [parse(rule, scope, condition=True) for rule in _bounds_if_derived(name, spec)]
    priced = (
        _weighed(suite, features, specs, reference, each[0]) if suite.form == "importance" else _stated(suite, features)
    )
    space = Space(priced, tuple(constraints), float(suite.norm), suite.threat.max_fields or np.inf)
    try:
        space.formulas  # noqa: B018 - ordering them is the check
    except CycleError as cycle:
        names = [space.names[index] for index in cycle.args[1]]
        raise suite.error("features", names[0], message=f"derived from itself: {' → '.join(names)}") from None
    idle = [[name for name in specs if name not in own or own[name].change == "never"] for own in each]
    return space, [space.locking(names) for names in idle]


def _bounds_if_derived(name: str, spec: FeatureSpec) -> list[str]:
    """As constraints, since they limit the fields that it follows from."""
    if spec.derived is None:
        return []
    if spec.min is not None and spec.max is not None and spec.min > spec.max:
        raise InputError(f"the bounds are empty: from {spec.min:g} to {spec.max:g}")
    return [f"`{name}` {sign} {end!r}" for sign, end in ((">=", spec.min), ("<=", spec.max)) if end is not None]


def _specs(suite: Suite, columns: Collection[str], inputs: Sequence[str]) -> dict[str, FeatureSpec]:
    groups = {column: name for name, spec in suite.features.items() for column in spec.one_hot or ()}
    exact = {name: spec for name, spec in suite.features.items() if spec.one_hot or name in columns}
    patterns = {name: spec for name, spec in suite.features.items() if name not in exact}
    for pattern in patterns:
        if not any(fnmatchcase(column, pattern) for column in columns):
            raise suite.error("features", pattern, message=f"matches no column. {suggestion(pattern, columns)}")
    for name, spec in exact.items():
        for column in spec.one_hot or [name]:
            if groups.get(column, name) != name:
                raise suite.error("features", name, message=f"`{column}` is already a dummy of `{groups[column]}`")

    def stated(name: str) -> FeatureSpec | None:
        matching = matching_patterns(name, patterns)
        if name not in exact and any(patterns[other] != patterns[matching[0]] for other in matching):
            problem = f"`{name}` also matches `{matching[0]}`; give it an entry of its own"
            raise suite.error("features", matching[-1], message=problem)
        return exact.get(name, patterns[matching[0]] if matching else None)

    def read_by(text: str, *keys: str | int) -> list[str]:
        with suite.blamed(*keys):
            names = [groups.get(name, name) for name in names_in(text)]
            if unknown := [name for name in names if name not in columns and name not in exact]:
                raise InputError(f"unknown name `{unknown[0]}`. {suggestion(unknown[0], [*exact, *columns])}")
        return names

    specs: dict[str, FeatureSpec] = {}

    def add(pending: list[str], default: FeatureSpec) -> None:
        for name in pending:
            if name not in specs:
                specs[name] = spec = stated(name) or default
                if spec.derived is not None:
                    pending += read_by(spec.derived, "features", name, "derived")

    add([groups.get(column, column) for column in inputs], FeatureSpec())
    # A column that only constraints read is context: it stays as it is unless the suite says otherwise.
    for index, rule in enumerate(suite.constraints):
        add(read_by(rule, "constraints", index), FeatureSpec(change="never"))
    return specs


def _scope(features: Sequence[Feature]) -> dict[str, Variable]:
    scope = {}
    for index, feature in enumerate(features):
        if feature.one_hot:
            for column, dummy in encoding.numbers(feature, np.arange(len(feature.levels), dtype=float)).items():
                scope[column] = Variable(index, tuple(dummy))
        scope[feature.name] = Variable(index, feature.levels, feature.kind == "ordinal", feature.calendar)
    return scope


def _stated(suite: Suite, features: list[Feature]) -> tuple[Feature, ...]:
    """Under tolerances or costs nothing is inferred: somebody must have decided on every field that can change."""
    if undecided := [feature.name for feature in features if feature.changeable and not feature.stated_tariff]:
        problem = (
            f'give {listed(undecided)} a `{suite.form}`, or `change: never`. `"*": {{change: never}}` locks the rest'
        )
        raise suite.error("features", undecided[0], message=problem)
    return tuple(replace(feature, stated_tariff=feature.stated_tariff or Tariff()) for feature in features)


def _weighed(
    suite: Suite, features: list[Feature], specs: dict[str, FeatureSpec], reference: Table, main: Collection[str]
) -> tuple[Feature, ...]:
    defaults = np.ones(len(features))
    written = {name: spec.importance or spec.inferred_importance for name, spec in specs.items()}
    if suite.importance == "pearson" and any(f.changeable and not written[f.name] for f in features):
        if suite.data.label is None:
            problem = "`pearson` needs `data.label`. Name it, state each importance, or use `importance: uniform`"
            raise suite.error("importance", message=problem)
        reference.require([suite.data.label])
        labels, classes = pd.factorize(reference.frame[suite.data.label].map(spelling, na_action="ignore"))
        amounts = as_amounts(reference.frame[suite.data.label]) if suite.audits_regressor else None
        if not 2 <= len(classes) <= (1000 if amounts is None else np.inf):
            problem = f"expected the classes that the model predicts; found {len(classes):,} distinct values"
            raise suite.error("data", "label", message=problem)
        with reference.blamed():
            rows = Space(tuple(features)).encode(reference.frame)
        weigh, tied_to = (pearson_importance, labels) if amounts is None else (amount_importance, amounts)
        defaults = weigh(features, rows, tied_to, [feature.name in main for feature in features])
    return tuple(
        feature if feature.formula else replace(feature, importance=written[feature.name] or float(default))
        for feature, default in zip(features, defaults, strict=True)
    )
