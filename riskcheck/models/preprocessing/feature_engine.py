"""feature-engine's transformers. Each acts on its own `variables_`, and passes the other columns through."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from riskcheck.models.preprocessing.cells import OPERATORS, Ended
from riskcheck.models.preprocessing.column_map import ColumnMap
from riskcheck.models.preprocessing.symbols import REDUCTIONS, Proxy
from riskcheck.models.preprocessing.trees import last_float32_at_most

WRAPPER = "feature_engine.SklearnTransformerWrapper"


def _straight(step: Any, column_map: ColumnMap) -> ColumnMap:
    return column_map


def _encoded(step: Any, column_map: ColumnMap) -> ColumnMap:
    encoded = column_map.positions(step.variables_).values()
    return column_map.enumerate(column_map.moving(list(encoded)), f"its step {type(step).__name__}")


def _monotone(step: Any, column_map: ColumnMap) -> ColumnMap:
    return column_map.bending(list(column_map.positions(step.variables_).values()))


def _powered(step: Any, column_map: ColumnMap) -> ColumnMap:
    return _monotone(step, _breaking_at(dict.fromkeys(step.variables_, 0.0), column_map))


def _capped(step: Any, column_map: ColumnMap) -> ColumnMap:
    return _breaking_at(step.right_tail_caps_, _breaking_at(step.left_tail_caps_, column_map))


def _binned(step: Any, column_map: ColumnMap) -> ColumnMap:
    return _breaking_at(step.binner_dict_, column_map)


def _binned_by_trees(step: Any, column_map: ColumnMap) -> ColumnMap:
    if step.bin_output != "prediction":
        return _binned(step, column_map)
    trees = {name: search.best_estimator_.tree_ for name, search in step.binner_dict_.items()}
    cuts = {name: last_float32_at_most(tree.threshold[tree.feature >= 0]) for name, tree in trees.items()}
    return _breaking_at(cuts, column_map)


def _breaking_at(points: Mapping[Any, Any], column_map: ColumnMap) -> ColumnMap:
    """pandas may compare a float32 column with a point in either precision."""
    finite = {}
    for name, column in column_map.positions(points).items():
        both = np.append(points[name], np.float32(points[name])).astype(float)
        finite[column] = both[np.isfinite(both)]
    return column_map.isolating(finite)


def _declaring(declare: Callable[[Any, ColumnMap], ColumnMap], kind: str, *names: str) -> dict[str, Any]:
    return {f"feature_engine.{name}{kind}": declare for name in names}


KNOWN: dict[str, Callable[[Any, ColumnMap], ColumnMap]] = {
    **_declaring(_straight, "Imputer", "MeanMedian", "ArbitraryNumber", "EndTail", "Categorical"),
    **_declaring(_straight, "", "AddMissingIndicator", "MeanNormalizationScaler"),
    **_declaring(_encoded, "Encoder", "OneHot", "Ordinal", "CountFrequency", "Mean", "WoE", "RareLabel"),
    **_declaring(_encoded, "Encoder", "DecisionTree"),
    **_declaring(_binned, "Discretiser", "EqualFrequency", "EqualWidth", "GeometricWidth", "Arbitrary"),
    **_declaring(_binned_by_trees, "Discretiser", "DecisionTree"),
    **_declaring(_capped, "", "Winsorizer", "ArbitraryOutlierCapper"),
    **_declaring(_monotone, "Transformer", "Log", "LogCp", "BoxCox", "YeoJohnson", "ArcSinh"),
    **_declaring(_powered, "Transformer", "Power", "Reciprocal"),
}


def _math_features(step: Any, given: Any) -> Any:
    if other := [func for func in step.func if func not in REDUCTIONS]:
        raise Ended(f"uses `{getattr(other[0], '__name__', other[0])}`")
    made = [getattr(given[step.variables], func)(axis=1) for func in step.func]
    return _beside(step, given, step.variables, made)


def _relative_features(step: Any, given: Any) -> Any:
    """Its `fill_value` plays no part: there is no proof where a divisor may be zero."""
    if other := [func for func in step.func if func not in (*OPERATORS.values(), "div")]:
        raise Ended(f"uses `{other[0]}`")
    made = [getattr(given[step.variables], func)(given[name], axis=0) for func in step.func for name in step.reference]
    return _beside(step, given, [*step.variables, *step.reference], made)


def _beside(step: Any, given: Any, read: list[Any], made: list[Any]) -> Any:
    kept = [name for name in step.feature_names_in_ if not (step.drop_original and name in read)]
    return Proxy(pd).concat([given[kept], *made], axis=1)


# Their own code checks its input for gaps and infinities, which symbolic columns cannot answer.
ARITHMETIC = {"feature_engine.MathFeatures": _math_features, "feature_engine.RelativeFeatures": _relative_features}
