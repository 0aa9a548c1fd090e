"""The fitted transformers that are known to act on each feature alone, and where each of them breaks.

Nothing here says what a step computes: probing finds that. A step only declares what probing could miss.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial, reduce
from typing import Any

import numpy as np
import pandas as pd
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing, check_array

from riskcheck.models.base import Opaque
from riskcheck.models.objects import qualified
from riskcheck.models.preprocessing import feature_engine
from riskcheck.models.preprocessing.arithmetic import traced
from riskcheck.models.preprocessing.column_map import ColumnMap, Feed
from riskcheck.models.preprocessing.hiding import SCALINGS
from riskcheck.models.preprocessing.stand_ins import Repeated, showing, substituted

PIPELINES = ("sklearn.Pipeline", "imblearn.Pipeline")
BRANCHING = ("sklearn.ColumnTransformer", "sklearn.FeatureUnion", feature_engine.WRAPPER)
ENCODERS = ("sklearn.OneHotEncoder", "sklearn.OrdinalEncoder", "sklearn.TargetEncoder")
SELECTORS = ("sklearn.feature_selection.", "feature_engine.selection.")
CATEGORY_ENCODERS = (
    *("OneHot", "Ordinal", "Binary", "BaseN", "Count", "Hashing"),
    *("WOE", "Target", "CatBoost", "JamesStein", "MEstimate", "LeaveOneOut"),
)

# Functions that are monotone on either side of these points.
MONOTONE: dict[Any, tuple[float, ...]] = {
    **dict.fromkeys((np.log, np.log2, np.log10, np.sqrt, np.abs, np.square), (0.0,)),
    **dict.fromkeys((np.exp, np.expm1, np.cbrt, np.tanh, np.arcsinh, np.arctan, np.negative, np.clip), ()),
    np.log1p: (-1.0,),
}


def transform(preprocess: Any, given: Any) -> Any:
    return reduce(lambda columns, step: step.transform(columns), in_order(preprocess), given)


def given_to(step: Any, frame: pd.DataFrame) -> Any:
    """The frame, or its array if that is what the step was fitted on."""
    first = next(iter(in_order(step)), None)
    on_array = hasattr(first, "n_features_in_") and not hasattr(first, "feature_names_in_")
    return as_array(frame) if on_array else frame


def as_array(frame: pd.DataFrame) -> np.ndarray:
    """Nullable numbers would come out as objects, which no model that was fitted on an array takes."""
    nullable = {
        name: float for name, dtype in frame.dtypes.items() if hasattr(dtype, "numpy_dtype") and dtype.kind in "biuf"
    }
    return frame.astype(nullable).to_numpy() if nullable else frame.to_numpy()


def chained(steps: Sequence[Any]) -> Any:
    """Fitted transformers as one; None for none."""
    steps = [each for step in steps for each in in_order(step)]
    return Pipeline([(str(index), step) for index, step in enumerate(steps)]) if steps else None


def in_order(step: Any) -> list[Any]:
    """The steps that act at prediction time, with nested pipelines laid flat."""
    if qualified(step) in PIPELINES:
        return [each for _, part in step.steps for each in in_order(part)]
    if qualified(step) == "sklearn.FrozenEstimator":
        return in_order(step.estimator)
    return [] if step is None or isinstance(step, str) or hasattr(step, "fit_resample") else [step]


def passed(preprocess: Any, column_map: ColumnMap) -> ColumnMap:
    """From the map of a transformer's input to that of its output. Raises `Opaque` if that is not known for sure."""
    steps = in_order(preprocess)
    for place, step in enumerate(steps):
        feed = column_map.feed
        if id(step) in column_map.stand_ins:
            raise Opaque(f"its preprocessing uses the very same {type(step).__name__} in two places")
        if qualified(step) in BRANCHING:
            column_map = _branched(step, column_map)
        elif declare := _declared(step):
            column_map = declare(step, column_map)
        elif column_map.may_hide and column_map.is_locked:
            return _constant(steps[place:], column_map)
        else:
            column_map = traced(step, column_map)
        column_map = column_map.through(partial(_transformed, feed, substituted(step, column_map.stand_ins)))
    return column_map


def _branched(step: Any, before: ColumnMap) -> ColumnMap:
    """A curve in one branch does not bend the columns of the next, which may need them to be the raw values."""
    column_map = before
    bent = before.bent
    for branch, columns in branches(step):
        given = replace(column_map, bent=before.bent).through(partial(_selected, before.feed, columns))
        column_map = passed(branch, given)
        bent |= column_map.bent
    return replace(column_map, bent=bent)


def _constant(steps: list[Any], column_map: ColumnMap) -> ColumnMap:
    """Steps that read only locked features may do anything. While the others are probed, they need not even run."""
    stand_in = Repeated(transform(chained(steps), column_map.example))
    feed = partial(_transformed, column_map.feed, stand_in)
    return column_map.holding(column_map.drivers).replacing(steps, stand_in).through(feed)


def branches(step: Any) -> Iterator[tuple[Any, Any]]:
    """Each branch that is used, with its columns by name or position; None for all."""
    if qualified(step) == "sklearn.FeatureUnion":
        yield from ((branch, None) for _, branch in step.transformer_list if branch != "drop")
        return
    if qualified(step) == feature_engine.WRAPPER:
        yield step.transformer_, step.variables_
        return
    names = getattr(step, "feature_names_in_", None)
    for name, branch, stated in step.transformers_:
        if branch != "drop" and (indices := list(step._transformer_to_input_indices[name])):
            columns = indices if names is None else names[indices].tolist()
            yield branch, columns[0] if np.isscalar(stated) else columns


def _selected(feed: Feed, columns: Any, rows: np.ndarray) -> Any:
    return feed(rows) if columns is None else _safe_indexing(feed(rows), columns, axis=1)


def _transformed(feed: Feed, step: Any, rows: np.ndarray) -> Any:
    with showing(rows):
        return step.transform(feed(rows))


def is_identity(step: Any) -> bool:
    if qualified(step) != "sklearn.FunctionTransformer":
        return False
    return step.func is None or (isinstance(step.func, partial) and step.func.func is check_array)


def _declared(step: Any) -> Callable[[Any, ColumnMap], ColumnMap] | None:
    if is_identity(step) or type(step).__module__.startswith(SELECTORS):
        return _straight
    if qualified(step) == "sklearn.FunctionTransformer":
        if step.func in MONOTONE and (step.func is np.clip or not step.kw_args):
            return _monotone_function
        is_elementwise = isinstance(step.func, np.ufunc) and step.func.nin == 1 and not step.kw_args
        return _arbitrary if is_elementwise else None
    return KNOWN.get(qualified(step))


def _straight(step: Any, column_map: ColumnMap) -> ColumnMap:
    return _monotone(step, column_map) if getattr(step, "clip", False) else column_map


def _scaled(step: Any, column_map: ColumnMap) -> ColumnMap:
    return _straight(step, replace(column_map, scalers=(*column_map.scalers, (step, column_map))))


def _monotone(step: Any, column_map: ColumnMap) -> ColumnMap:
    return column_map.bending()


def _arbitrary(step: Any, column_map: ColumnMap) -> ColumnMap:
    return column_map.enumerate(column_map.moving(), f"its step {type(step).__name__}")


def _encoding_some(step: Any, column_map: ColumnMap) -> ColumnMap:
    """The columns that it does not name pass through as they are."""
    if column_map.held and type(step).__name__ == "HashingEncoder":
        raise Opaque("its HashingEncoder may give a locked column's levels the same outputs as another column's")
    names = getattr(column_map.feed(column_map.known[:1]), "columns", range(len(column_map.resting)))
    encoded = [column for column, name in enumerate(names) if name in step.cols]
    return column_map.enumerate(column_map.moving(encoded), f"its step {type(step).__name__}")


def _isolating(points: Sequence[float], column_map: ColumnMap) -> ColumnMap:
    """Gives each of `points`, in any column, a piece of its own."""
    return column_map.isolating(dict.fromkeys(range(len(column_map.resting)), points))


def _sentinel(step: Any, column_map: ColumnMap) -> ColumnMap:
    if isinstance(marker := step.missing_values, str) or pd.isna(marker):
        return column_map
    return _isolating([float(marker), float(np.float32(marker))], column_map)


def _binned(step: Any, column_map: ColumnMap) -> ColumnMap:
    if step.dtype == np.float32:
        return _arbitrary(step, column_map)
    edges = (edges[1:-1].astype(float) for edges in step.bin_edges_)
    return column_map.cut({column: np.nextafter(own, -np.inf) for column, own in enumerate(edges)})


def _optimally_binned(step: Any, column_map: ColumnMap) -> ColumnMap:
    cuts = {}
    worded = []
    for column, name in enumerate(getattr(column_map.feed(column_map.known[:1]), "columns", step.variable_names)):
        if name not in step.variable_names:
            continue
        binning = step.get_binned_variable(name)
        if qualified(binning) != "optbinning.OptimalBinning" or binning.dtype != "numerical":
            worded.append(column)
            continue
        codes = binning.special_codes
        special = np.hstack([[], *(codes.values() if isinstance(codes, dict) else () if codes is None else codes)])
        cuts[column] = np.append(np.nextafter(np.append(binning.splits, special), -np.inf), special)
    return column_map.enumerate(column_map.moving(worded), "its step BinningProcess").cut(cuts)


def _binarized(step: Any, column_map: ColumnMap) -> ColumnMap:
    cuts = np.array([step.threshold, np.float32(step.threshold)], float)
    return column_map.cut(dict.fromkeys(range(len(column_map.resting)), cuts))


def _monotone_function(step: Any, column_map: ColumnMap) -> ColumnMap:
    return _isolating(MONOTONE[step.func], column_map).bending()


KNOWN: dict[str, Callable[[Any, ColumnMap], ColumnMap]] = {
    **dict.fromkeys(SCALINGS, _scaled),
    **dict.fromkeys(("sklearn.QuantileTransformer", "sklearn.PowerTransformer"), _monotone),
    **dict.fromkeys(("sklearn.SimpleImputer", "sklearn.MissingIndicator"), _sentinel),
    **dict.fromkeys((*ENCODERS, "sklearn.SplineTransformer"), _arbitrary),
    **{f"category_encoders.{name}Encoder": _encoding_some for name in CATEGORY_ENCODERS},
    **feature_engine.KNOWN,
    "sklearn.KBinsDiscretizer": _binned,
    "optbinning.BinningProcess": _optimally_binned,
    "sklearn.Binarizer": _binarized,
}
