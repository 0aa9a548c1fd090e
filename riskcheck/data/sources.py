"""A suite's two tables, with their cells read as the suite and the model know them."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any, Protocol, TypeAlias, runtime_checkable

import pandas as pd
from pandas.api.types import infer_dtype

from riskcheck.data.cells import GAP_WORDS, Verbatim
from riskcheck.data.matching import matched
from riskcheck.data.reading import read_table
from riskcheck.data.tables import Table
from riskcheck.suite import FeatureSpec, Suite


@runtime_checkable
class OtherFrame(Protocol):
    """Such as a polars frame or an Arrow table."""

    def to_pandas(self) -> pd.DataFrame: ...


TableSource: TypeAlias = str | PathLike[str] | pd.DataFrame | OtherFrame | None
_NUMERIC_KEYS = {"min", "max", "step", "values", "scale", "derived"}


@dataclass(frozen=True)
class Known:
    """What the models know of their columns. It outranks what the cells look like."""

    words: Collection[str]
    numbers: Collection[str]
    categories: Collection[str]  # these have no order, whatever their values look like
    levels: Mapping[str, Sequence[Any]]

    def takes_numbers(self, name: str) -> bool:
        return name in self.numbers and name not in self.categories


def first_reading(suite: Suite, reference: TableSource) -> Table:
    """The reference table as far as the suite alone can tell, since a model needs its columns in order to load."""
    words = [name for name, spec in suite.features.items() if _lists_words(spec)]
    return _read(suite, "reference", reference, words, _codes(suite.features))


def both_tables(suite: Suite, first: Table, reference: TableSource, audit: TableSource, known: Known) -> list[Table]:
    """The reference and the audit table. A category that is text in one of them, or to a model, is text in both."""
    specs = {name: suite.feature(name) or FeatureSpec() for name in first.frame}
    words = {name for name, spec in specs.items() if _lists_words(spec) or (name in known.words and not spec.levels)}
    codes = (_codes(specs) | {name for name in specs if name in known.categories}) - {*known.numbers, *words}

    def read(role: str, source: TableSource) -> Table:
        return _read(suite, role, source, words, codes).headed(specs)

    # The first reading knew neither the models nor which columns a pattern matches.
    tried = _codes(suite.features)
    too_few = any(not _is_text(first, name) for name in words | (codes - tried))
    too_many = any(_is_text(first, name) for name in tried - codes - words)
    if first.from_text and (too_few or too_many):
        first = read("reference", reference)
    words |= {name for name in codes if _is_text(first, name)}
    second = read("audit", audit)
    if first.from_text and (late := {name for name in codes - words if _is_text(second, name)}):
        words |= late
        first = read("reference", reference)
    trained = {name: [*levels, *(specs[name].levels or ())] for name, levels in known.levels.items() if name in specs}
    numbers = {name for name, spec in specs.items() if known.takes_numbers(name) or _states_numbers(spec)}
    verbatim = {*words, *(codes - numbers), suite.data.id or "", suite.data.group or ""}
    return matched(_with_gaps(first, trained), _with_gaps(second, trained), numbers, verbatim)


def _read(suite: Suite, role: str, given: TableSource, words: Collection[str], codes: Collection[str] = ()) -> Table:
    given = given.to_pandas() if isinstance(given, OtherFrame) else given
    named = getattr(suite.data, role) if given is None else given
    if named is None:
        raise suite.error("data", role, message="this key is required")
    if not isinstance(named, str | PathLike | pd.DataFrame) or (isinstance(named, str) and "://" in named):
        found = "a URI" if isinstance(named, str) else type(named).__name__
        raise suite.error("data", role, message=f"expected a local file or a pandas or polars frame; found {found}")
    given = suite.folder / named if given is None else given
    source = given if isinstance(given, pd.DataFrame) else Path(given)
    return read_table(source, role, suite.data.read.of(role), Verbatim([*words, suite.data.id or ""], codes))


def _lists_words(spec: FeatureSpec) -> bool:
    return any(isinstance(level, str) for level in spec.levels or ())


def _states_numbers(spec: FeatureSpec) -> bool:
    return spec.type in ("integer", "number") or (spec.type is None and bool(spec.stated & _NUMERIC_KEYS))


def _codes(specs: Mapping[str, FeatureSpec]) -> set[str]:
    """Categories that are text if their digits are codes, such as `01234`."""
    return {name for name, spec in specs.items() if spec.type == "category" and not spec.levels}


def _is_text(table: Table, name: str) -> bool:
    return name in table.frame and infer_dtype(table.frame[name]) == "string"


def _with_gaps(table: Table, trained: Mapping[str, Sequence[Any]]) -> Table:
    """A word such as `None` that the model was not trained on is the gap that pandas read it as in training."""
    gaps = {name: set(GAP_WORDS).difference(levels) for name, levels in trained.items() if _is_text(table, name)}
    if not (table.from_text and gaps):
        return table
    columns = {name: table.frame[name].mask(table.frame[name].isin(words)) for name, words in gaps.items()}
    return replace(table, frame=table.frame.assign(**columns))
