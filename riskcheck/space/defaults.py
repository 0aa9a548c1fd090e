"""One feature from what the suite states, with the rest inferred from the tables."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype, is_numeric_dtype

from riskcheck.data.amounts import ERRORS, advice
from riskcheck.data.dates import holds_dates, patterns
from riskcheck.data.labels import CODE, UNKNOWN, positions
from riskcheck.data.matching import FEW_VALUES
from riskcheck.data.pandas2 import TEXT
from riskcheck.data.sources import Known
from riskcheck.data.tables import Table
from riskcheck.errors import InputError
from riskcheck.space.dates import Calendar, month_starts
from riskcheck.space.encoding import as_floats
from riskcheck.space.feature import Feature, is_float32
from riskcheck.space.tariff import stated_tariff
from riskcheck.suite import FeatureSpec
from riskcheck.suite.values import MOST_LEVELS

MOST_DECIMALS = 6

_SHARED_KEYS = {"type", "change", "optional", "importance", "inferred_importance", "tolerance", "cost"}
_NUMERIC_KEYS = {"min", "max", "step", "values", "max_change", "scale"}
_KEYS = {
    "integer": _SHARED_KEYS | _NUMERIC_KEYS,
    "number": _SHARED_KEYS | _NUMERIC_KEYS,
    "date": _SHARED_KEYS | _NUMERIC_KEYS,
    "ordinal": _SHARED_KEYS | {"levels", "one_hot", "max_change"},
    "category": _SHARED_KEYS | {"levels", "one_hot"},
    "derived": {"type", "derived", "step", "min", "max"},
}


def infer_feature(name: str, spec: FeatureSpec, tables: Sequence[Table], known: Known, central: bool) -> Feature:
    """`tables` starts with the reference."""
    feature = _unpriced(name, spec, tables, known, central)
    if not (tariff := stated_tariff(name, feature.kind, spec, feature.levels)):
        return feature
    feature = replace(feature, stated_tariff=tariff)
    values = np.flatnonzero(np.isfinite(tariff.tolls)) if tariff.tolls else feature.as_meant(np.array(feature.values))
    return replace(feature, values=tuple(np.unique(values).astype(float).tolist()))


def _unpriced(name: str, spec: FeatureSpec, tables: Sequence[Table], known: Known, central: bool) -> Feature:
    known_levels = known.levels.get(name, ())
    columns = [table.frame[spec.one_hot[0] if spec.one_hot else name] for table in tables]
    calendar = _calendar(spec, columns, tables, known_levels)
    kind: Any = "date" if calendar else _kind(name, spec, columns, known)
    if misplaced := sorted(set(spec.model_dump(exclude_defaults=True)) - _KEYS[kind]):
        raise InputError(f"`{misplaced[0]}` does not apply to `{name}`, whose type is {kind}")
    relative = isinstance(spec.max_change, str)
    if kind == "category" and spec.change in ("increase", "decrease"):
        raise InputError(f"a category cannot {spec.change}; make `{name}` an ordinal, with its `levels` in order")
    if kind in ("ordinal", "date") and relative:
        unit = "days" if calendar else "levels"
        raise InputError(f"`max_change` of the {kind} `{name}` counts {unit}, and cannot be a percentage")
    fields: dict[str, Any] = {
        "change": spec.change,
        "max_change": np.inf if spec.max_change is None else float(str(spec.max_change).rstrip("%")) / 100**relative,
        "relative": relative,
        "optional": spec.optional,
        "dtype": _dtype(columns, tables),
        "stated": spec.stated,
    }
    if calendar:
        return Feature(name, kind, **fields, **_date_fields(spec, columns, calendar, central))
    if kind not in ("ordinal", "category"):
        if infer_dtype(columns[0]) == "string" and columns[0].dtype == object:  # digits, held as pandas 2 holds text
            fields["dtype"] = TEXT
        return Feature(name, kind, **fields, **_numeric_fields(kind, spec, columns, central))
    levels = (
        _dummy_levels(name, spec, [table.frame for table in tables])
        if spec.one_hot
        else _levels(name, spec, columns, known_levels)
    )
    gaps = [gap for column in reversed(columns) if column.dtype == object for gap in column[column.isna()].head(1)]
    fields["gap"] = next(iter(gaps), np.nan)
    last = len(levels) - 1
    scale = max(last, 1) if kind == "ordinal" else 1
    return Feature(name, kind, 0, last, 1, levels=levels, one_hot=tuple(spec.one_hot or ()), scale=scale, **fields)


def _dtype(columns: list[pd.Series], tables: Sequence[Table]) -> Any:
    """The reference's type. But rounding decides rows, so the audited rows keep the floats and dates that they have."""
    reference, audit = columns
    both_numeric = is_numeric_dtype(reference) and audit.dtype.kind == "f"
    return audit.dtype if not tables[1].from_text and (both_numeric or holds_dates(audit)) else reference.dtype


def _calendar(
    spec: FeatureSpec, columns: list[pd.Series], tables: Sequence[Table], known_levels: Sequence[Any]
) -> Calendar | None:
    other_type = spec.levels or spec.one_hot or spec.derived or known_levels or columns[0].dtype == "category"
    if spec.type != "date" and (spec.type or other_type):
        return None
    if calendar := Calendar.of(columns, tables[0].options.dates or tables[1].options.dates):
        return calendar
    # As a category a date would have no order, so a model that follows dates would look robust.
    fitting = [patterns([column]) for column in columns]
    if spec.type or (spec.change != "never" and (any(fitting) or holds_dates(columns[0]))):
        index = 1 if len(fitting[0]) == 1 or holds_dates(columns[0]) else 0
        found = f"{tables[index].name} has `{next(iter(columns[index].dropna()), '')}`"
        formats = " or ".join(f'"{each}"' for each in fitting[index]) or 'a format such as "%d/%m/%Y"'
        remedy = (
            "Save that column as dates" if is_numeric_dtype(columns[index]) else f"Set `data.read.dates` to {formats}"
        )
        problem = f"expected dates that are all written alike and can be read in one way; {found}"
        raise InputError(f"{problem}. {remedy}, or give the feature `type: category`")
    return None


def _date_fields(spec: FeatureSpec, columns: list[pd.Series], calendar: Calendar, central: bool) -> dict[str, Any]:
    days = [pd.Series(calendar.days(column)) for column in columns]
    fields = _numeric_fields("date", spec, days, central)
    if spec.step is None and fields["step"] < 1:
        fields["step"] = 0.0  # times of day have no decimal grid
    if calendar.whole_months and not spec.values:
        fields["values"] = tuple(month_starts(fields["low"], fields["high"]))
    return fields | {"calendar": calendar}


def _kind(name: str, spec: FeatureSpec, columns: list[pd.Series], known: Known) -> Any:
    if spec.derived is not None:
        return "derived"
    if spec.type:
        return spec.type
    if (
        spec.levels
        or spec.one_hot
        or known.levels.get(name)
        or _holds_words(spec, columns[0], known.takes_numbers(name))
    ):
        return "category"
    stated_as_ordered = spec.model_fields_set & _NUMERIC_KEYS or spec.change in ("increase", "decrease")
    unordered = name in known.categories or (name not in known.numbers and any(map(_holds_codes, columns)))
    if unordered and not stated_as_ordered:
        return "category"
    stated = np.array([spec.step or 0, *(spec.values or ())], float)
    whole = all(decimals(values) == 0 for values in (stated, *map(own_floats, columns)))
    return "integer" if whole and spec.step != 0 else "number"


def _holds_words(spec: FeatureSpec, column: pd.Series, takes_numbers: bool) -> bool:
    """A column that is mostly numbers is numeric, so that a stray word is reported and not taken for a level."""
    numeric = is_numeric_dtype(column) or infer_dtype(column) in (
        "decimal",
        "floating",
        "integer",
        "mixed-integer-float",
    )
    if numeric or spec.model_fields_set & _NUMERIC_KEYS:
        return False
    distinct = pd.Series(column.dropna().unique())
    if isinstance(column.dtype, pd.CategoricalDtype) or (len(distinct) <= FEW_VALUES and not takes_numbers):
        return True
    amounts = distinct.astype(str).str.fullmatch(r"\s*[-+($€£]*\s*[\d.,' ]*\d\s*[%)$€£]?\s*")
    return bool(amounts.mean() < (0.5 if takes_numbers else 0.9))


def _holds_codes(column: pd.Series) -> bool:
    """Digits that a float would not give back, as in `"01234"` or an integer of 18 digits."""
    if column.dtype.kind in "iu":
        return bool((column.abs() > 2**53).any()) and column.nunique() <= MOST_LEVELS
    return infer_dtype(column) == "string" and bool(column.drop_duplicates().str.fullmatch(CODE).any())


def own_floats(column: pd.Series) -> np.ndarray:
    """The values that are there, still float32 if they were, since that decides how many decimals they have."""
    values = as_floats(column)
    return values[~np.isnan(values)].astype(np.float32 if is_float32(column.dtype) else float)


def decimals(values: np.ndarray) -> int | None:
    wide = values.astype(float)
    slack = np.abs(wide) * np.finfo(values.dtype).eps * (0.5 if values.dtype == np.float32 else 4)
    return next((n for n in range(MOST_DECIMALS + 1) if (np.abs(wide.round(n) - wide) <= slack).all()), None)


def _numeric_fields(kind: str, spec: FeatureSpec, columns: list[pd.Series], central: bool) -> dict[str, Any]:
    each = [own_floats(column) for column in columns]
    step = spec.step
    if step is None and "integer" in (kind, spec.type):
        step = 1.0
    elif step is None:
        places = [decimals(values) for values in each]
        step = 0.0 if None in places else float(f"1e-{max(n or 0 for n in places)}")
    if kind == "derived":
        return {"step": step, "importance": 0.0}
    if kind == "integer" and (step < 1 or any(value % 1 for value in (step, *(spec.values or ())))):
        raise InputError("the `step` and `values` of an integer must be whole; use `type: number` for others")
    seen = np.unique(np.concatenate(each).astype(float))
    few = len(seen) <= FEW_VALUES and not spec.stated & {"type", "step", "min", "max"}
    values = sorted(set(spec.values or (seen.tolist() if few else ())))
    # A float32 0.1 is a little above 0.1, which must not put that value out of bounds.
    ends = [end for own in each if len(own) for end in (own.min(), own.max())]
    span = spec.values or [*map(float, ends), *(float(str(end)) for end in ends)] or [0.0]
    low = float(np.min(span)) if spec.min is None else spec.min
    high = float(np.max(span)) if spec.max is None else spec.max
    if low > high:
        raise InputError(f"the bounds are empty: from {low:g} to {high:g}. State both `min` and `max`")
    reference = each[0].astype(float) if len(each[0]) else np.zeros(1)
    spread = central and np.ptp(np.percentile(reference, [1, 99]))
    scale = spec.scale or float(spread or np.ptp(reference) or 1)
    return {"low": low, "high": high, "step": step, "values": tuple(values), "scale": scale}


def _levels(name: str, spec: FeatureSpec, columns: list[pd.Series], known: Sequence[Any]) -> tuple[Any, ...]:
    """The levels, spelt as the model or else the tables spell them."""
    levels = list(known)
    for column in columns:
        typed = isinstance(column.dtype, pd.CategoricalDtype)
        seen = column.cat.categories.tolist() if typed else column.dropna().drop_duplicates().tolist()
        if len(seen) > MOST_LEVELS and spec.change != "never":
            many = f"`{name}` has {len(seen):,} distinct values; a category may have {MOST_LEVELS:,} levels"
            raise InputError(f"{many}. With `change: never` it may have any number")
        if errors := [level for level in seen if level in ERRORS and level not in known]:
            row = int((column == errors[0]).argmax())
            raise InputError(f"row {row} of `{name}` has the spreadsheet error `{errors[0]}`. {advice(errors[0])}")
        unseen = [level for level, at in zip(seen, positions(seen, levels), strict=True) if at == UNKNOWN]
        levels += unseen if typed else sorted(unseen, key=lambda level: (isinstance(level, str), level))
    if not spec.levels:
        return tuple(levels) or ("",)
    found = positions(pd.Series(spec.levels, dtype=object), levels).astype(int)
    spelt = [stated if at == UNKNOWN else levels[at] for stated, at in zip(spec.levels, found, strict=True)]
    # A suite that lists both `a` and `A` tells them apart.
    listed = {level for level in spec.levels if isinstance(level, str)}
    return tuple(
        stated if stated in listed and own in listed else own for stated, own in zip(spec.levels, spelt, strict=True)
    )


def _dummy_levels(name: str, spec: FeatureSpec, tables: Sequence[pd.DataFrame]) -> tuple[Any, ...]:
    """Each column's name without the feature's. Rows that set no dummy show that the first level was dropped."""
    if spec.levels:
        return tuple(spec.levels)
    dummies = spec.one_hot or []
    dropped = any((table[dummies] == 0).all(axis=1).any() for table in tables)
    return ("(none)",) * dropped + tuple(column.removeprefix(f"{name}_") for column in dummies)
