"""Everything before the first attack: the suite, tables and models, read and checked against one another."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from riskcheck.data.amounts import TRUTHS
from riskcheck.data.labels import folded
from riskcheck.data.layout import UNNAMED
from riskcheck.data.sources import Known, TableSource, both_tables, first_reading
from riskcheck.errors import AuditError, InputError
from riskcheck.models import Model, Victim, load_model
from riskcheck.models.estimator import Estimator
from riskcheck.models.gaps import require_one_kind_of_gap
from riskcheck.models.meter import Unanswered
from riskcheck.models.signature import WrongWidth
from riskcheck.models.victim import first_answer
from riskcheck.problem.subject import Setup, Subject
from riskcheck.runner.decisions import apply_cut_offs, wanted_classes, with_output
from riskcheck.space import Space
from riskcheck.space.building import build_space
from riskcheck.space.selection import rows_where
from riskcheck.suite import ModelSpec, Suite, load_suite
from riskcheck.suite.loading import SuiteSource
from riskcheck.suite.uris import anchored
from riskcheck.text import listed


def prepare(
    suite: SuiteSource,
    *,
    model: Any = None,
    audit: TableSource = None,
    reference: TableSource = None,
    baseline: Any = None,
    tracking_uri: str | None = None,
    workers: int = 1,
    truths: Collection[str] = (),
    unread: Collection[str] = (),
) -> Setup:
    """`model`, `audit`, `reference` and `baseline` replace the suite's; their paths start at the working folder.

    `truths` are columns of yes and no that the model has shown it cannot take as words, and `unread` are
    columns that it cannot take at all.
    """
    suite = load_suite(suite)
    data = suite.data
    roles = [name for name in (data.label, data.id, data.group, data.prediction, *unread) if name]
    counted_by = [name for name in (data.weight, *(gate.by for gate in suite.gates)) if name]
    dummies = [column for spec in suite.features.values() for column in spec.one_hot or ()]
    named = [*roles, *suite.features, *dummies, *(suite.model.columns or ()), *counted_by]
    reference_table = first_reading(suite, reference).headed(named)
    reference_table.require([data.label] if data.label else [])
    columns = [column for column in reference_table.frame if column not in roles and not column.startswith(UNNAMED)]
    specs = {"model": suite.model}
    if baseline is not None or suite.baseline:
        own = suite.baseline.own_keys if suite.baseline else {}
        specs["baseline"] = suite.model.model_copy(update={"uri": None, **own})
    specs = {key: with_output(suite, key, spec) for key, spec in specs.items()}
    given = {"model": model, "baseline": baseline}
    models = {key: _model(suite, key, spec, given[key], columns, tracking_uri) for key, spec in specs.items()}
    inputs = list(dict.fromkeys(column for each in models.values() for column in each.inputs))
    if reserved := {"_row", "_attack"} & {*inputs, data.id}:
        raise suite.error("model", message=f"the results need the column name `{min(reserved)}`; rename it")
    if data.label in inputs:
        raise suite.error("data", "label", message=f"the label `{data.label}` is one of the model's inputs")
    if data.prediction in inputs:
        raise suite.error("data", "prediction", message=f"`{data.prediction}` is one of the model's inputs")
    levels = {column: known for each in reversed(models.values()) for column, known in each.levels.items()}
    known = Known(
        words={column for each in models.values() for column in each.words},
        numbers={column for each in models.values() for column in (*each.numbers, *truths)},
        categories={column for each in models.values() for column in each.categories},
        levels=levels,
    )
    reference_table, audit_table = both_tables(
        suite, reference_table.headed([*named, *inputs]), reference, audit, known
    )
    audit_table = audit_table.headed(named)
    for each in models.values():
        each.signature = replace(each.signature, own_names={**reference_table.own_names, **audit_table.own_names})
    with suite.blamed("data", "weight"):
        audit_table.require([data.weight] if data.weight else [])
    audit_table.require(name for name in (data.id, data.group, data.prediction, *counted_by) if name)
    space, own_spaces = build_space(suite, reference_table, audit_table, [m.inputs for m in models.values()], known)
    encoded = []
    for table in (reference_table, audit_table):
        with table.blamed():
            encoded.append(space.encode(table.frame))
    with suite.blamed("data", "where"):
        eligible = rows_where(data.where, audit_table, space)
    try:
        victims = {
            key: _victim(suite, key, specs[key], each, own, *encoded)
            for (key, each), own in zip(models.items(), own_spaces, strict=True)
        }
    except InputError as error:
        if not isinstance(error.__cause__, AuditError):
            raise
        sources = {"audit": audit, "reference": reference, **given}
        again = partial(prepare, suite, **sources, tracking_uri=tracking_uri, workers=workers)
        if data.weight in columns and data.weight in inputs and not suite.model.inputs:
            with suppress(InputError):  # a network or a function does not say how many columns it takes
                return again(truths=truths, unread=[data.weight])
        if truths or not (truths := _truths(models["model"], space)):
            raise
        return again(truths=truths, unread=unread)
    subjects = {key: _subject(suite, key, specs[key], victim, eligible, workers) for key, victim in victims.items()}
    for subject in subjects.values():
        require_one_kind_of_gap(subject.victim, audit_table)
    return Setup(suite, reference_table, audit_table, space, subjects["model"], subjects.get("baseline"))


def _model(suite: Suite, key: str, spec: ModelSpec, given: Any, columns: list[str], tracking: str | None) -> Model:
    if given is None and spec.uri is None:
        raise suite.error(key, "uri", message="this key is required")

    def load(source: Any, folder: Path) -> Model:
        try:
            return load_model(source, spec, folder, columns, tracking)
        except WrongWidth:  # a weight is often an input too, so only the model's width can say that it is none
            if suite.data.weight not in columns:
                raise
            return load_model(source, spec, folder, [name for name in columns if name != suite.data.weight], tracking)

    if given is None:
        with suite.blamed(key, "uri"):
            return load(spec.uri, suite.folder)
    if spec.preprocess is not None:
        spec = spec.model_copy(update={"preprocess": anchored(spec.preprocess, suite.folder)})
    return load(str(given) if isinstance(given, PathLike) else given, Path())


def _victim(
    suite: Suite, key: str, spec: ModelSpec, model: Model, space: Space, reference: np.ndarray, audit: np.ndarray
) -> Victim:
    if spec.max_queries is not None and spec.max_queries < 2 * len(audit):
        problem = f"expected at least {2 * len(audit):,}, since the audit table is scored whole before any search"
        raise suite.error(key, "max_queries", message=problem)
    try:
        count, queries = first_answer(model, audit, space)
    except Unanswered:
        raise
    except InputError as error:
        raise suite.error(key, message=str(error)) from None
    except AuditError as error:
        age = f". It was {model.origin.saved_with}" if model.origin.saved_with else ""
        raise suite.error(
            key, message=f"the model does not fit the table: {error}{_if_words(model, space)}{age}"
        ) from error
    classes = spec.classes or model.classes or list(range(count))
    if len(classes) != count:
        raise suite.error(key, "classes", message=f"the model scores {count} classes; found {len(classes)} names")
    return Victim(model, space, list(classes), None, reference, audit, queries)


def _truths(model: Model, space: Space) -> list[str]:
    """The columns of yes and no to try as numbers. Of several, a function might take some as words and say nothing."""
    worded = [f for f in space.features if f.levels and "levels" not in f.stated and f.name not in model.words]
    found = [f.name for f in worded if all(isinstance(level, str) and folded(level) in TRUTHS for level in f.levels)]
    return found if len(found) == 1 or isinstance(model, Estimator) else []


def _if_words(model: Model, space: Space) -> str:
    """The likeliest reason why a model fails on a table: it was trained on numbers that stood for the table's words."""
    worded = [f.name for f in space.features if f.name in model.inputs and any(isinstance(x, str) for x in f.levels)]
    if not (unencoded := [name for name in worded if name not in model.words]):
        return ""
    return (
        f". The table has words in {listed(unencoded)}: if the model takes codes, give its encoder as `preprocess`. "
        "To read yes and no, or amounts, as numbers, give the feature `type: integer` or `type: number`"
    )


def _subject(suite: Suite, key: str, spec: ModelSpec, victim: Victim, eligible: np.ndarray, workers: int) -> Subject:
    workers = 1 if spec.max_queries else workers  # or the race between threads would decide who gets the queries
    scores = victim.scores(victim.audit)
    apply_cut_offs(suite, key, spec, victim, scores)
    goal = wanted_classes(suite, victim)
    subject = Subject(suite, victim, goal, eligible, scores, victim.predict(victim.audit, scores), workers, spec)
    victim.learn_cut_off(scores, subject.predicted)
    if not eligible.any():
        raise suite.error("data", "where", message="no row to attack: none satisfies this")
    if not len(subject.problem):
        classes = listed(victim.classes[index] for index in np.unique(subject.predicted[eligible]))
        raise suite.error("threat", "goal", message=f"no row to attack: the {key} already predicts {classes} for all")
    return subject
