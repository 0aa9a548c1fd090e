"""Every key that a suite may hold."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args
from unicodedata import normalize

import numpy as np
from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    Field,
    PrivateAttr,
    model_serializer,
    model_validator,
)

from riskcheck.errors import InputError
from riskcheck.suite.numbers import NUMBER, is_number, percent_of
from riskcheck.suite.values import (
    MOST_CONSTRAINTS,
    MOST_LEVELS,
    Amount,
    Bands,
    CutOff,
    Gain,
    Goal,
    Inputs,
    Label,
    Labels,
    MaxChange,
    Names,
    Place,
    Positive,
    Section,
    Share,
    Value,
    without_sign,
)

AUTO = "auto"  # as `model.environment`
ANY = "any"  # as a tolerance

Form = Literal["tolerance", "cost", "importance"]
Norm = Literal[1, 2, "inf"]
_NORMS: dict[Form, Norm] = {"tolerance": "inf", "cost": 1}

Keys = tuple[str, ...]
Lines = dict[Keys, str]  # where each key is stated, as FILE:LINE

_CHECK = re.compile(rf"\s*([^\s<>=]+)\s*(<=|>=|<|>)\s*({NUMBER})\s*(%|million|billion|)\s*")


def _is_none(value: Any) -> bool:
    """For keys that are left out of a dump unless used, so that adding one changes no suite's hash."""
    return value is None


def _check(text: str) -> str:
    if not _CHECK.fullmatch(text):
        raise ValueError("expected a metric, one of <= < >= >, and a number, as in `flip_rate <= 0.10`")
    return text.strip()


def _blank_as(empty: Any) -> BeforeValidator:
    return BeforeValidator(lambda value: empty if value is None else value)


_ANY_CASE = BeforeValidator(lambda word: word.lower() if isinstance(word, str) else word)


class ModelSpec(Section):
    uri: Place | None = None
    """A file, an MLflow URI, a scoring server's /invocations, or python:FILE:FACTORY."""
    classes: Labels | None = None
    """The class names, in the model's output order."""
    threshold: Annotated[dict[Label, CutOff], Field(min_length=1, max_length=1)] | None = None
    """One class, predicted exactly when its probability is above this cut-off: a number, or `top 1%`."""
    bands: Bands | None = Field(default=None, exclude_if=_is_none)
    """Names and rising cut-offs, as in [decline, 620, refer, 680, approve]. A score on one is in the band above."""
    score: Label | None = Field(default=None, exclude_if=_is_none)
    """For a classifier: the class whose probability is cut into `bands`, or moved by a `gain`."""
    inputs: Inputs | None = None
    """The columns that the model reads, in order; or those of each argument of a torch module's `forward`."""
    output: Annotated[Literal["logits", "probabilities", "labels", "score"], _ANY_CASE] | None = None
    """What a network or a function returns."""
    preprocess: Place | None = None
    """A fitted transformer that stands between the table and a network."""
    timeout: Positive | None = Field(default=None, exclude_if=_is_none)
    """Seconds for one call to the model."""
    max_queries: Annotated[int, Field(ge=1)] | None = Field(default=None, exclude_if=_is_none)
    """The most rows that the model may be asked to score in the whole audit."""
    trust_pickle: bool = False
    """Allows formats that can run code on loading."""
    environment: Annotated[Place, Field(min_length=1)] | None = Field(default=None, exclude_if=_is_none)
    """The library versions to audit with: `auto` for an MLflow model's own, or a requirements file."""

    @property
    def own_keys(self) -> dict[str, Any]:
        """Those stated. A dump would drop some that are `null`, by which a baseline declines the model's."""
        return {key: value for key, value in self if key in self.model_fields_set}

    @property
    def cuts(self) -> list[float | str]:
        return [*(self.threshold or {}).values(), *(self.bands or [])[1::2]]

    @property
    def cuts_probabilities(self) -> bool:
        return bool(self.threshold) or self.score is not None

    @property
    def columns(self) -> list[str] | None:
        """Those of `inputs`, each once."""
        if not isinstance(self.inputs, dict):
            return self.inputs
        return list(dict.fromkeys(np.hstack(list(self.inputs.values())).tolist()))


def _encoding(name: str) -> str:
    try:
        "a".encode(name)
    except LookupError:
        raise ValueError("expected an encoding such as utf-8, utf-16 or windows-1252") from None
    return name


class ReadOptions(Section):
    separator: Annotated[str, Field(min_length=1, max_length=1)] | None = None
    decimal: Literal[".", ","] | None = None
    thousands: Literal[".", ",", " ", "'"] | None = None
    skip: Annotated[int, Field(ge=0)] | None = None
    """Lines above the header."""
    encoding: Annotated[str, AfterValidator(_encoding)] | None = None
    missing: list[str] | None = None
    """Words that mean a gap in any column."""
    sheet: str | None = None
    percent: Literal["fraction", "number"] | None = Field(default=None, exclude_if=_is_none)
    """Whether `5%` is 0.05 or 5."""
    dates: Annotated[str, Field(pattern="%[Yy]")] | None = Field(default=None, exclude_if=_is_none)
    """How dates are written, such as `%d/%m/%Y`."""
    leave_out: list[int] | None = Field(default=None, exclude_if=_is_none)
    """Rows that are no records, such as totals. The first is 0, and the last is -1."""


class ReadSpec(ReadOptions):
    """Options for every table, and those in which one table differs."""

    reference: ReadOptions | None = Field(default=None, exclude_if=_is_none)
    audit: ReadOptions | None = Field(default=None, exclude_if=_is_none)

    def of(self, role: str) -> ReadOptions:
        own = getattr(self, role, None) or ReadOptions()
        shared = self.model_dump(include=set(ReadOptions.model_fields))
        return ReadOptions(**(shared | own.model_dump(exclude_none=True)))


class DataSpec(Section):
    reference: Place | None = None
    """The table that gives default bounds, scales, importance and tuning rows."""
    audit: Place | None = None
    """The table whose rows are attacked."""
    validation: Place | None = Field(default=None, exclude_if=_is_none)
    """Labelled rows that the model never saw, on which `riskcheck harden` chooses its settings."""
    label: str | None = None
    where: str | None = None
    """Attack only the rows for which this holds."""
    id: str | None = None
    """A column carried into the results, to trace a finding."""
    group: str | None = None
    """Rows that share this column are not independent, and stay together in any split."""
    prediction: str | None = Field(default=None, exclude_if=_is_none)
    """A column of the audit table with what production recorded, which the model must reproduce."""
    weight: str | None = Field(default=None, exclude_if=_is_none)
    """A column of the audit table with what is at stake in each row, such as the amount lent."""
    read: ReadSpec = ReadSpec()
    max_rows: Annotated[int, Field(ge=1)] = 10_000
    """More eligible rows than this are sampled by seed."""
    expectations: Place | None = None
    """Your own Great Expectations suite, as JSON."""


class ToleranceSpec(Section):
    percent: Annotated[Positive, BeforeValidator(without_sign, json_schema_input_type=float | str)]
    """Of the row's own value, whatever its sign."""
    at_least: Amount = 0
    """The tolerance of a row whose percentage comes to less than this."""


class CostSpec(Section):
    fixed: Amount = 0
    """For any change, and for leaving the field blank or filling it in."""
    per_unit: Amount = 0
    to: Annotated[dict[Label, Amount], Field(min_length=1, max_length=MOST_LEVELS)] | None = None
    """What it costs to move to each level. One that is not listed cannot be moved to."""

    @model_validator(mode="after")
    def _not_empty(self) -> Self:
        if not self.model_fields_set:
            raise ValueError("expected an amount, or some of `fixed`, `per_unit` and `to`")
        return self

    @model_serializer(mode="wrap")
    def _with_fixed_part(self, dump: Any) -> dict[str, Any]:
        """A cost of 0 must not be written as no cost at all."""
        return dump(self) or {"fixed": self.fixed}


def _tolerance(value: Any) -> Any:
    if isinstance(value, dict | ToleranceSpec) or percent_of(value) is not None:
        return ToleranceSpec.model_validate({"percent": value} if isinstance(value, str) else value)
    if value == ANY or (is_number(value) and 0 < value < np.inf):
        return value if value == ANY else float(value)
    raise ValueError("expected an amount above 0, a percentage such as 10%, or `any`")


def _cost(value: Any) -> Any:
    if not (isinstance(value, dict | CostSpec) or (is_number(value) and value >= 0)):
        raise ValueError("expected an amount of 0 or more, or some of `fixed`, `per_unit` and `to`")
    return {"fixed": value} if is_number(value) else value


Tolerance = Annotated[float | Literal["any"] | ToleranceSpec, BeforeValidator(_tolerance, float | str | ToleranceSpec)]
Price = Annotated[CostSpec, BeforeValidator(_cost, float | CostSpec)]


class FeatureSpec(Section):
    type: Annotated[Literal["integer", "number", "date", "ordinal", "category"], _ANY_CASE] | None = None
    levels: Labels | None = None
    one_hot: Names | None = None
    """The dummy columns that encode this category."""
    min: Value | None = None
    max: Value | None = None
    step: Annotated[float, Field(ge=0)] | None = None
    """A changed value is a multiple of this; 0 means continuous."""
    values: Annotated[list[Value], Field(min_length=1, max_length=MOST_LEVELS)] | None = None
    """The only numbers that a changed value may take."""
    change: Annotated[Literal["any", "increase", "decrease", "never"], _ANY_CASE] = "any"
    max_change: MaxChange | None = None
    """An amount, or a percentage of the row's own value."""
    optional: bool = False
    """The field may be left blank, or filled in."""
    tolerance: Tolerance | None = Field(default=None, exclude_if=_is_none)
    """How far it can move unnoticed: an amount, a percentage of the row's own value, or `any`."""
    cost: Price | None = Field(default=None, exclude_if=_is_none)
    """What the attacker pays to change it."""
    importance: Positive | None = None
    """How closely an expert looks at this field."""
    inferred_importance: Positive | None = Field(default=None, exclude_if=_is_none)
    """An importance that riskcheck worked out and nobody chose. `importance` outranks it."""
    scale: Positive | None = None
    """The change that counts as a move of 1."""
    derived: str | None = None
    """A formula over other features."""

    @property
    def stated(self) -> frozenset[str]:
        return frozenset(key for key in self.model_fields_set if getattr(self, key) is not None)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError(f"`min` ({self.min:g}) is above `max` ({self.max:g})")
        if self.type == "ordinal" and not (self.levels or self.one_hot):
            raise ValueError("an ordinal needs its `levels`, from lowest to highest")
        if self.levels and self.one_hot and len(self.levels) - len(self.one_hot) not in (0, 1):
            raise ValueError("`levels` must name each `one_hot` column, after the level that has no column, if any")
        return self


class ThreatSpec(Section):
    goal: Goal
    """The class or classes that the attacker wants, `any`, or for a score `higher` or `lower`."""
    gain: Gain | None = Field(default=None, exclude_if=_is_none)
    """Without bands, how far the score must move: an amount, or a percentage of the row's own score."""
    budget: Positive = 1.0
    """An edit this perceptible or less goes unnoticed. Only under tolerances may it be left out."""
    max_fields: Annotated[int, Field(ge=1)] | None = Field(default=None, exclude_if=_is_none)
    """The most fields that one edit changes."""
    norm: Annotated[Norm, BeforeValidator(lambda norm: "inf" if norm == float("inf") else norm)] = 2
    scale: Annotated[Literal["central", "range"], _ANY_CASE] = "central"
    """The default scale: the reference's 1st to 99th percentile, or its range."""
    effort: Positive = 1.0
    """Multiplies the search's work limits."""

    @property
    def goal_text(self) -> str:
        return " or ".join(map(str, self.goal)) if isinstance(self.goal, list) else str(self.goal)


class AttackSpec(Section):
    """An attack's trials, and any of its parameters, which are then held fixed."""

    model_config = ConfigDict(extra="allow")
    tune: Annotated[int, Field(ge=0)] = 0
    """Optuna trials."""


class DetectorsSpec(Section):
    use: Literal["all"] | Names
    false_positive_rate: Share = 0.01
    train_on: Names | None = None
    """The attacks whose edits the detectors learn from; by default all. The others are measured unseen."""
    tune: Annotated[int, Field(ge=0)] = 10
    """Optuna trials for each detector."""


class GateSpec(Section):
    check: Annotated[str, Field(max_length=500), AfterValidator(_check)]
    """A metric, a comparison and a limit, as in `flip_rate <= 0.10`."""
    by: str | None = None
    """Judge each value of this column apart; or each quantile bin, if it holds many numbers."""
    level: Annotated[Literal["fail", "warn"], _ANY_CASE] = "fail"
    """`warn` is reported, but has no effect on the verdict."""

    @property
    def name(self) -> str:
        return self.check + (f" by {self.by}" if self.by else "")

    @property
    def parts(self) -> tuple[str, str, float]:
        """The metric, the comparison and the limit."""
        metric, comparison, limit, unit = _CHECK.findall(self.check)[0]
        return metric, comparison, float(limit) * {"million": 1e6, "billion": 1e9}.get(unit, 1) / 100 ** (unit == "%")


Gate = Annotated[
    GateSpec,
    BeforeValidator(lambda gate: {"check": gate} if isinstance(gate, str) else gate, str | GateSpec),
]


class TrackingSpec(Section):
    samples: bool = True
    """False keeps row values out of MLflow, the report included."""


def _inheritable(schema: dict[str, Any]) -> None:
    """In the JSON Schema, a suite that extends another needs only its own name."""
    schema |= {"if": {"required": ["extends"]}, "else": {"required": schema["required"]}, "required": ["name"]}


class Suite(Section):
    model_config = ConfigDict(json_schema_extra=_inheritable)

    name: Annotated[str, Field(pattern=r"\S", max_length=200), AfterValidator(partial(normalize, "NFC"))]
    """The MLflow experiment."""
    extends: Place | None = Field(default=None, exclude=True)
    """Another suite's file, whose keys apply unless this one changes them."""
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0
    model: ModelSpec = ModelSpec()
    baseline: ModelSpec | None = None
    """The model to compare with. `model` gives the defaults of its keys."""
    data: DataSpec = DataSpec()
    features: Annotated[dict[str, Annotated[FeatureSpec, _blank_as({})]], _blank_as({})] = {}
    constraints: Annotated[list[str], Field(max_length=MOST_CONSTRAINTS), _blank_as([])] = []
    importance: Annotated[Literal["pearson", "uniform"], _ANY_CASE] = "pearson"
    """For the features that state none."""
    threat: ThreatSpec
    attacks: Annotated[dict[str, Annotated[AttackSpec, _blank_as({})]], _blank_as({})] = {}
    """`minimal` always runs; these run beside it."""
    detectors: DetectorsSpec | None = None
    gates: Annotated[list[Gate], Field(min_length=1)]
    confidence: Annotated[Share, Field(ge=0.5)] = 0.95
    tracking: TrackingSpec = TrackingSpec()

    _path: Path | None = PrivateAttr(None)
    _lines: Lines = PrivateAttr({})
    _parents: list[Path] = PrivateAttr([])

    @property
    def path(self) -> Path | None:
        return self._path

    @property
    def parents(self) -> list[Path]:
        """The files that it extends, nearest first."""
        return self._parents

    @property
    def form(self) -> Form:
        """The way in which the suite says what an edit costs. A key that is still blank says so too."""
        stated = (key for spec in self.features.values() for key in _NORMS if key in spec.model_fields_set)
        return next(stated, "importance")

    @property
    def norm(self) -> Norm:
        return _NORMS.get(self.form, self.threat.norm)

    @property
    def folder(self) -> Path:
        """Where the suite's relative paths start."""
        return self._path.parent if self._path else Path()

    @property
    def tables(self) -> list[Path]:
        return [self.folder / name for name in (self.data.reference, self.data.audit, self.data.validation) if name]

    @property
    def audits_regressor(self) -> bool:
        return bool(self.model.bands or self.threat.gain) and self.model.score is None

    def feature(self, column: str) -> FeatureSpec | None:
        """The entry under a column's own name, else under the first pattern that it matches."""
        matching = (self.features[pattern] for pattern in matching_patterns(column, self.features))
        return self.features.get(column) or next(matching, None)

    def error(self, *keys: str | int, message: str) -> InputError:
        """Bad input, placed at the line of the key that caused it."""
        return InputError(f"{locate(self._path, self._lines, keys)}: {message}")

    @contextmanager
    def blamed(self, *keys: str | int) -> Iterator[None]:
        """Places any bad input met inside at this key."""
        try:
            yield
        except InputError as error:
            raise self.error(*keys, message=str(error)) from None


_WITH_PATHS: dict[str, type[Section]] = {"model": ModelSpec, "baseline": ModelSpec, "data": DataSpec}
PATH_KEYS = {("model", "environment"), ("baseline", "environment")} | {
    (section, key)
    for section, spec in _WITH_PATHS.items()
    for key, field in spec.model_fields.items()
    if Place in get_args(field.annotation)
}


def matching_patterns(column: str, patterns: Iterable[str]) -> list[str]:
    """`*` stands for the rest, so any other pattern outranks it."""
    matching = [pattern for pattern in patterns if fnmatchcase(column, pattern)]
    return [pattern for pattern in matching if pattern != "*"] or matching


def locate(path: Path | None, lines: Lines, keys: tuple[str | int, ...]) -> str:
    names = tuple(map(str, keys))
    stated = (lines[names[:end]] for end in range(len(names), 0, -1) if names[:end] in lines)
    place = next(stated, f"{path or 'suite'}")
    return f"{place}: {'.'.join(names)}" if names else place
