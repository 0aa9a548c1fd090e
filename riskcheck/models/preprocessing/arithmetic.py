"""Reading a step by its formulas.

A function of one column is monotone between known points, like any known step. Whatever combines columns becomes a
hidden derived feature, whose formula must give the very same floats as the step does.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import zip_longest
from typing import Any

import numpy as np
import pandas as pd

from riskcheck.errors import InputError
from riskcheck.models.base import Opaque
from riskcheck.models.objects import qualified
from riskcheck.models.preprocessing.cells import NEUTRAL, SWAPS, Ended
from riskcheck.models.preprocessing.column_map import ColumnMap, Feed, dense
from riskcheck.models.preprocessing.formulas import evaluate, formulas_of, operations, traceable, unwrapped, variables
from riskcheck.models.preprocessing.hiding import AS_DOUBLE, with_hidden
from riskcheck.models.preprocessing.pieces import differ
from riskcheck.models.preprocessing.stand_ins import Computed, showing
from riskcheck.space.constraints.expressions import OPERATIONS, Constant, Node, Operation, inputs_of
from riskcheck.text import brief

# Every function of one variable is monotone on either side of its entry here, or everywhere if it has none.
BREAKS = {**dict.fromkeys(("log", "log2", "log10", "sqrt", "abs", "**", "/"), 0.0), "log1p": -1.0}
KEEP_INTEGERS = ("+", "-", "*", "**", "min", "max", "abs")
LARGEST_EXACT = {"int32": 2.0**31, "int64": 2.0**53, "float64": 2.0**53, "float32": 2.0**53}
MIXED = "computes on float32 columns in a precision that cannot be told"
ROWS_CHECKED = 500
ROWS_CHECKED_ALONE = 8


def traced(step: Any, column_map: ColumnMap) -> ColumnMap:
    """Declares a step that is not known by its name. Raises `Opaque` unless its formulas can be found."""
    unknown = f"{_subject(step)} is not known to act on each feature alone"
    try:
        if arithmetic := traceable(step):
            return _declared(step, formulas_of(arithmetic, column_map.example, column_map.gaps), column_map)
    except Ended as cause:
        raise Opaque(f"{unknown}, and it {cause}") from None
    except (Opaque, InputError):
        raise
    except Exception as error:  # a user's step may be any object at all
        raise Opaque(f"{unknown}, and tracing it failed ({brief(error)})") from error
    raise Opaque(unknown)


def _subject(step: Any) -> str:
    if qualified(step) != "sklearn.FunctionTransformer":
        return f"its step {type(step).__name__}"
    return f"its FunctionTransformer calls `{getattr(step.func, '__name__', type(step.func).__name__)}`, which"


def _declared(step: Any, formulas: list[Node], column_map: ColumnMap) -> ColumnMap:
    feed = column_map.feed
    cores, chains = zip(*map(unwrapped, formulas), strict=True)
    example = column_map.example
    types = list(example.dtypes) if isinstance(example, pd.DataFrame) else [example.dtype] * len(column_map.resting)
    _require_plain_arithmetic(formulas, types, column_map)
    single = {column for column, dtype in enumerate(types) if dtype == np.float32}
    stand_in = Computed(formulas, {}, step.transform(example), single)
    # A trace does not show where a frame of mixed types becomes float64, as it does on its way to an array.
    if unsure := bool(single) and not _agrees(step, stand_in, column_map, 0):
        stand_in = replace(stand_in, single=())
    hidden: dict[Node, int] = {}
    for core in dict.fromkeys(core for core in cores if isinstance(core, Operation)):
        uses = [formula for formula, own in zip(formulas, cores, strict=True) if own == core]
        infinity_is_gap = _takes_infinity_as_gap(uses, core, stand_in.single)
        column_map, hidden[core] = with_hidden(core, column_map, stand_in.single, infinity_is_gap)
    stand_in = replace(stand_in, hidden=hidden)
    # Only a hidden feature rests on the very floats. Elsewhere the real step is probed, in its own precision.
    if not _agrees(step, stand_in, column_map, 0 if hidden else np.sqrt(column_map.epsilon)):
        raise Ended(MIXED, AS_DOUBLE) if single else Ended("gives other values on real rows than its formulas do")
    if unsure and not hidden and any(_breaks_on_a_result(chain, single) for chain in chains):
        raise Ended(MIXED, AS_DOUBLE)

    def giving(nodes: Sequence[Node], column_map: ColumnMap) -> ColumnMap:
        return column_map.through(partial(_values, feed, stand_in, nodes))

    for level in zip_longest(*chains):
        if breaking := [link for link in level if link and _breaks(link)]:
            points = dict(enumerate(map(_breaks, breaking)))
            column_map = giving([variables(link)[0] for link in breaking], column_map).isolating(points)
    if curved := [core for core, chain in zip(cores, chains, strict=True) if not _is_straight(chain)]:
        column_map = giving(curved, column_map).bending()
    return column_map.replacing([step], stand_in) if hidden else column_map


def _values(feed: Feed, stand_in: Computed, nodes: Sequence[Node], rows: np.ndarray) -> np.ndarray:
    given = feed(rows)
    return np.column_stack([evaluate(node, given, stand_in.cores(rows), stand_in.single) for node in nodes])


def _takes_infinity_as_gap(formulas: list[Node], core: Node, single: Collection[int]) -> bool:
    results = (evaluate(each, None, {core: np.array([np.nan, np.inf, -np.inf])}, single) for each in formulas)
    return not any(differ(result, result[:1]).any() for result in results)


def _breaks(link: Operation) -> list[float]:
    if link.name in SWAPS:
        return _constants(link)[:1]  # even an infinity, which an overflow reaches
    has_break = link.name in BREAKS and not (link.name == "/" and isinstance(link.operands[1], Constant))
    return [BREAKS[link.name]] if has_break else []


def _breaks_on_a_result(chain: list[Operation], single: Collection[int]) -> bool:
    """Where such a break lies depends on how that result is rounded."""
    return any(_breaks(link) and set(inputs_of(link)).intersection(single) for link in chain[1:])


def _constants(operation: Operation) -> list[float]:
    return [operand.value for operand in operation.operands if isinstance(operand, Constant)]


def _is_straight(chain: list[Operation]) -> bool:
    """Scaling, and at most one shift, as in a scaler: a second shift could hide the rounding of the first."""
    links = [link for link in chain if link.name not in SWAPS | NEUTRAL]
    shifts = sum(link.name in ("+", "-") for link in links)
    return shifts <= 1 and all(link.name in ("+", "-", "*", "/") and not _breaks(link) for link in links)


def _require_plain_arithmetic(formulas: list[Node], types: list[Any], column_map: ColumnMap) -> None:
    """The formulas speak of floats. Integers give the same until they overflow."""
    sizes = np.abs(column_map.ranges).max(axis=0)
    for operation in (each for formula in formulas for each in operations(formula)):
        read = {str(types[column]) for column in inputs_of(operation)}
        if other := read - LARGEST_EXACT.keys():
            raise Ended(f"computes on columns of type {min(other)}, which may round or overflow", AS_DOUBLE)
        if "float32" in read and any(float(np.float32(limit)) != limit for limit in _breaks(operation)):
            raise Ended("compares float32 columns with a number that float32 cannot hold", AS_DOUBLE)
        is_whole = all(map(_keeps_integers, operations(operation)))
        if is_whole and _largest(operation, sizes) >= min(LARGEST_EXACT[name] for name in read):
            raise Ended("may overflow its integers within the features' bounds", AS_DOUBLE)


def _keeps_integers(operation: Operation) -> bool:
    if operation.name in SWAPS | NEUTRAL:
        return operation.name != "double"
    return operation.name in KEEP_INTEGERS and all(value % 1 == 0 for value in _constants(operation))


def _largest(node: Node, sizes: np.ndarray) -> np.float64:
    """A bound on the size of a formula that keeps integers, given those of the columns."""
    if not isinstance(node, Operation):
        return np.abs(node.value) if isinstance(node, Constant) else sizes[node.index]
    own = [_largest(operand, sizes) for operand in node.operands]
    if node.name in ("+", "-", "*", "**"):
        with np.errstate(over="ignore"):
            return OPERATIONS["+" if node.name == "-" else node.name](*own)
    return max(own[::2] if node.name in SWAPS else own)


def _agrees(step: Any, stand_in: Computed, column_map: ColumnMap, leeway: float) -> bool:
    """A safety net under the trace: the real step must give the same, on known rows and on edits of them."""
    for rows in _batches(column_map.isolating(_swapped_values(stand_in.formulas))):
        with showing(rows), np.errstate(all="ignore"):
            real = dense(step.transform(column_map.feed(rows)))
            if real.shape != (len(rows), len(stand_in.formulas)):
                raise Ended("gives other columns on real rows than on symbolic ones")
            computed = dense(stand_in.transform(column_map.feed(rows)))
        wrong = differ(real, computed)
        if not np.allclose(real[wrong].astype(float), computed[wrong].astype(float), leeway, leeway):
            return False
    return True


def _swapped_values(formulas: Sequence[Node]) -> dict[int, list[float]]:
    """For each column, the numbers that it is compared with. A sample of rows would miss a rare sentinel."""
    found = defaultdict[int, list[float]](list)
    for swap in (each for formula in formulas for each in operations(formula) if each.name in SWAPS):
        for column in inputs_of(swap):
            found[column] += _breaks(swap)
    return found


def _batches(column_map: ColumnMap) -> Iterator[np.ndarray]:
    """Some rows are also taken alone if there is float32, since pandas may widen a column for one value in a batch."""
    random = np.random.default_rng(0)
    old, wanted = (column_map.known[random.integers(len(column_map.known), size=ROWS_CHECKED)] for _ in range(2))
    for index, pieces in enumerate(column_map.pieces):
        extreme = random.random(ROWS_CHECKED) < 0.2
        wanted[extreme, index] = random.choice(pieces.ends, extreme.sum())
    yield np.concatenate([old, column_map.space.project(old, wanted)])
    if column_map.epsilon > np.finfo(float).eps:
        yield from old[:ROWS_CHECKED_ALONE, None]
