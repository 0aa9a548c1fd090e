"""Choosing the rows to attack."""

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype

from riskcheck.data.labels import positions
from riskcheck.data.tables import Table
from riskcheck.space import Space, encoding
from riskcheck.space.constraints.parsing import Variable, names_in, parse
from riskcheck.space.dates import Calendar


def rows_where(condition: str | None, table: Table, space: Space) -> np.ndarray:
    """Whether each row satisfies a condition over any of the table's columns."""
    if condition is None:
        return np.ones(len(table.frame), bool)
    features = {feature.name: feature for feature in space.features if feature.levels or feature.calendar}
    scope = {}
    columns = [np.zeros(len(table.frame))]
    for index, name in enumerate(names_in(condition), 1):
        if feature := features.get(name):
            scope[name] = Variable(index, feature.levels, feature.kind == "ordinal", feature.calendar)
            columns.append(encoding.encode(feature, table.frame))
            continue
        table.require([name])
        column = table.frame[name]
        if calendar := Calendar.of([column], table.options.dates):
            scope[name] = Variable(index, calendar=calendar)
            columns.append(calendar.days(column))
            continue
        levels = () if is_numeric_dtype(column) else tuple(sorted(map(str, pd.unique(column.dropna()))))
        scope[name] = Variable(index, levels)
        columns.append(positions(column, levels) if levels else encoding.as_floats(column))
    return parse(condition, scope, condition=True).holds(np.column_stack(columns))


def sample_by_class(eligible: np.ndarray, classes: np.ndarray, most: int, seed: int) -> np.ndarray:
    """At most `most` positions, ascending, shared as evenly among the classes as their sizes allow."""
    # Shuffling the whole table lets two models' samples share the rows that are eligible for both.
    shuffled = np.random.default_rng(seed).permutation(len(eligible))
    shuffled = shuffled[eligible[shuffled]]
    turn = pd.Series(shuffled).groupby(classes[shuffled]).cumcount().to_numpy()
    return np.sort(shuffled[np.argsort(turn, kind="stable")[:most]])


def fingerprints(rows: np.ndarray) -> np.ndarray:
    """The same number for equal rows."""
    return pd.util.hash_pandas_object(pd.DataFrame(rows, copy=False), index=False).to_numpy()
