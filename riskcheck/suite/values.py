"""The kinds of value that a suite's keys hold, and their limits."""

import re
from datetime import UTC, date, datetime, timedelta
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    PlainValidator,
    TypeAdapter,
    WrapValidator,
)

from riskcheck.suite import scores
from riskcheck.suite.numbers import NUMBER, PERCENTAGE, as_share, is_number, percent_of

MOST_FEATURES = 50_000
MOST_CONSTRAINTS = 50_000
MOST_LEVELS = 10_000
MOST_BANDS = 100


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True, use_attribute_docstrings=True
    )


def _label(value: Any) -> Any:
    value = value.item() if isinstance(value, np.generic) else value
    if not isinstance(value, str | int | float):
        raise ValueError("expected a word or a number")
    return value


def _goal(value: Any) -> Any:
    if not isinstance(value, list | tuple):
        return _label(value)
    if not value:
        raise ValueError("expected at least one class")
    return _distinct([_label(each) for each in value])


def _distinct(items: list[Any]) -> list[Any]:
    if len(set(items)) < len(items):
        raise ValueError("expected no repeats")
    return items


def without_sign(percentage: Any) -> Any:
    return percentage if (percent := percent_of(percentage)) is None else percent


def _max_change(value: Any) -> float | str:
    if isinstance(value, str) and (match := PERCENTAGE.fullmatch(value)) and float(match[1]) >= 0:
        return f"{match[1]}%"
    if is_number(value) and value >= 0:
        return float(value)
    raise ValueError("expected an amount such as 500, or a percentage such as 15%")


def _days(value: Any) -> Any:
    """A date as the days since 1970, which is how a feature holds it. Anything else stays as it is."""
    if not isinstance(value, date | str) or re.fullmatch(NUMBER, str(value).strip()):
        return value
    try:
        moment = datetime.fromisoformat(str(value).replace("/", "-"))
    except ValueError:
        raise ValueError("expected a number, or a date written as 2024-01-31") from None
    return (moment.replace(tzinfo=moment.tzinfo or UTC) - datetime.fromtimestamp(0, UTC)) / timedelta(days=1)


Label = Annotated[Any, PlainValidator(_label, json_schema_input_type=str | float | bool)]
Labels = Annotated[list[Label], AfterValidator(_distinct), Field(min_length=1, max_length=MOST_LEVELS)]
Names = Annotated[list[str], AfterValidator(_distinct), Field(min_length=1, max_length=MOST_FEATURES)]
Arguments = Annotated[dict[str, Names | str], Field(min_length=1)]


def _in_own_form(value: Any) -> Any:
    """So that an error speaks of the form that was written, and not of both."""
    return value if isinstance(value, dict) else TypeAdapter(Names, config=Section.model_config).validate_python(value)


Inputs = Annotated[Names | Arguments, BeforeValidator(_in_own_form)]
Place = Annotated[str, BeforeValidator(lambda value: str(value) if isinstance(value, Path) else value)]
Positive = Annotated[float, Field(gt=0)]
Amount = Annotated[float, Field(ge=0)]
Share = Annotated[float, Field(gt=0, lt=1), BeforeValidator(as_share, json_schema_input_type=float | str)]
CutOff = Annotated[Share, WrapValidator(scores.or_top), PlainSerializer(lambda cut: cut)]
Bands = Annotated[list[Label], Field(max_length=MOST_BANDS * 2), AfterValidator(scores.checked_bands)]
Gain = Annotated[Any, PlainValidator(scores.checked_gain, json_schema_input_type=float | str)]
Goal = Annotated[Any, PlainValidator(_goal, json_schema_input_type=str | float | bool | list[str | float | bool])]
Value = Annotated[float, BeforeValidator(_days, json_schema_input_type=float | str)]
MaxChange = Annotated[Any, PlainValidator(_max_change, json_schema_input_type=float | str)]
