"""One field of a row: the values it may be changed to, and how large a move that is."""

from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from typing import Any, Literal

import numpy as np

from riskcheck.space.constraints.expressions import TOLERANCE, Expression
from riskcheck.space.dates import Calendar
from riskcheck.space.tariff import Tariff


@dataclass(frozen=True)
class Feature:
    """Values are encoded as floats: a number as itself, a date in days, a level as its index, a gap as NaN."""

    name: str
    kind: Literal["integer", "number", "date", "ordinal", "category", "derived"]
    low: float = -np.inf
    high: float = np.inf
    step: float = 0.0
    values: tuple[float, ...] = ()  # ascending; if given, a change may give only these, and not the multiples of `step`
    levels: tuple[Any, ...] = ()
    one_hot: tuple[str, ...] = ()  # one column for each level, or for each but the first
    change: Literal["any", "increase", "decrease", "never"] = "any"
    max_change: float = np.inf
    relative: bool = False  # `max_change` is a share of the row's own value
    optional: bool = False
    importance: float = 1.0
    scale: float = 1.0
    stated_tariff: Tariff | None = None  # under tolerances or costs; it replaces `importance`
    formula: Expression | None = None
    calendar: Calendar | None = None
    stated: frozenset[str] = frozenset()  # the keys that the suite gives it; the others were inferred
    dtype: Any = "float64"  # of its columns in the user's table
    gap: Any = np.nan  # how that table writes a missing level: encoders tell None from NaN

    @property
    def columns(self) -> tuple[str, ...]:
        return self.one_hot or (self.name,)

    @property
    def changeable(self) -> bool:
        return self.change != "never" and self.kind != "derived"

    @property
    def tariff(self) -> Tariff:
        if self.stated_tariff:
            return self.stated_tariff
        if self.kind == "derived":
            return Tariff()
        if self.kind == "category":
            return Tariff(jump=self.importance, fixed=self.importance)
        return Tariff(jump=self.importance, rate=self.importance / self.scale)

    @property
    def cost_is_inferred(self) -> bool:
        return not (self.stated_tariff or "importance" in self.stated)

    @property
    def freezes_zero(self) -> bool:
        """Whether its tolerance is a bare percentage, of which a zero has none."""
        return bool(self.stated_tariff and self.stated_tariff.freezes_zero)

    @property
    def continuous(self) -> bool:
        return not (self.step or self.values)

    @property
    def spacing(self) -> float:
        """The distance between neighbouring values of the grid: the mean one, if they are uneven; 0 without a grid."""
        return (self.values[-1] - self.values[0]) / max(len(self.values) - 1, 1) if self.values else self.step

    @property
    def has_known_order(self) -> bool:
        """Whether each level's index is more than a guess: the suite lists them, or each is its own index."""
        return "levels" in self.stated or (bool(self.levels) and self.levels == tuple(range(len(self.levels))))

    @property
    def likeness(self) -> tuple[Any, ...]:
        """The same for features that differ only in their bounds, scale, `max_change` and prices."""
        return self.kind, self.step, self.values, self.change, self.relative, self.optional, self.freezes_zero

    def move(self, old: np.ndarray, new: np.ndarray) -> np.ndarray:
        """The size of each change, before importance. Leaving blank or filling in is a move of 1."""
        if self.kind == "derived":
            return np.zeros(np.broadcast(old, new).shape)
        size = 1.0 * (old != new) if self.kind == "category" else np.abs(new - old) / self.scale
        was_blank = np.isnan(old)
        is_blank = np.isnan(new)
        blank = was_blank | is_blank
        return np.where(blank, was_blank != is_blank, size) if blank.any() else np.asarray(size)

    def at_least(self, value: np.ndarray) -> np.ndarray:
        """The least value of the grid that is not below `value`, bounds aside; inf if there is none."""
        if self.values:
            return np.append(self.values, np.inf)[np.searchsorted(self.values, value)]
        if not self.step:
            return value
        ticks = np.rint(value / self.step)
        return self._multiple(ticks + (self._multiple(ticks) < value))

    def at_most(self, value: np.ndarray) -> np.ndarray:
        """The greatest value of the grid that is not above `value`, bounds aside; -inf if there is none."""
        if self.values:
            return np.append(-np.inf, self.values)[np.searchsorted(self.values, value, side="right")]
        return 0.0 - self.at_least(-value)

    def nearest(self, value: np.ndarray) -> np.ndarray:
        """The nearest value of the grid, bounds aside."""
        if not self.values:
            return self._multiple(np.rint(value / self.step)) if self.step else value
        grid = np.array([-np.inf, *self.values, np.inf])
        place = np.searchsorted(self.values, value)
        below, above = grid[place], grid[place + 1]
        return np.where(np.isnan(value), np.nan, np.where(value - below <= above - value, below, above))

    def as_meant(self, values: np.ndarray) -> np.ndarray:
        """A float32 0.1 as 0.1, so that a move by exactly its tolerance, or for exactly the budget, counts as that."""
        if not (self.stated_tariff and self.step and is_float32(self.dtype)):
            return values
        meant = self._multiple(np.rint(values / self.step))
        return np.where(meant.astype(np.float32) == values, meant, values)

    def limits(self, old: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The least and greatest grid value that each `old` may become; low > high where there is none.

        `old` itself is always legal, and may lie off the grid or outside these limits.
        """
        low, high = self._range(old)
        stuck = (not self.changeable) | (np.isnan(old) & (not self.optional))
        return np.where(stuck, np.inf, low), np.where(stuck, -np.inf, high)

    def neighbours(self, old: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The nearest legal values below and above each `old`; NaN where there is none."""
        return self._neighbours(old, *self.limits(old))

    def allows(self, old: np.ndarray, new: np.ndarray) -> np.ndarray:
        low, high = self.limits(old)
        with np.errstate(invalid="ignore"):
            within = (new >= low - TOLERANCE) & (new <= high + TOLERANCE)
            on_grid = np.abs(self.nearest(new) - new) <= _leeway(new)
        blanked = np.isnan(new) & (np.isnan(old) | (self.optional and self.changeable))
        return (new == old) | blanked | (within & on_grid)

    def snap(self, old: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        """The legal value nearest to `wanted`, which may be `old`."""
        if not self.changeable:
            return np.broadcast_arrays(old, wanted)[0].astype(float)
        low, high = self._range(old)
        with np.errstate(invalid="ignore"):
            moved = np.minimum(np.maximum(self.nearest(wanted), low), high)
            nearer = np.abs(wanted - moved) < np.abs(wanted - old)  # never, if either is a gap
        if self.optional:
            return np.where(np.isnan(wanted), np.nan, np.where((nearer | np.isnan(old)) & (low <= high), moved, old))
        return np.where(nearer & (low <= high), moved, old)

    def grid(self, most: int) -> np.ndarray | None:
        """Every value within the bounds that a change may give, or None if there are more than `most`."""
        if self.values:
            values = np.array(self.values)
        elif self.step and (self.high - self.low) / self.step < most:
            values = self._multiple(np.arange(np.floor(self.low / self.step), np.ceil(self.high / self.step) + 1))
        else:
            return None
        values = values[(values >= self.low - TOLERANCE) & (values <= self.high + TOLERANCE)]
        return values if len(values) <= most else None

    def _neighbours(self, old: np.ndarray, low: np.ndarray, high: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        # From a float32 value to the grid point that it stands for is no change.
        nearest = self.nearest(old)
        with np.errstate(over="ignore"):
            old = np.where(nearest.astype(np.float32) == old, nearest, old)
        below = np.minimum(self.at_most(np.nextafter(old, -np.inf)), high)
        above = np.maximum(self.at_least(np.nextafter(old, np.inf)), low)
        return np.where(below >= low, below, np.nan), np.where(above <= high, above, np.nan)

    def _range(self, old: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """`limits`, for values that are free to change."""
        return self._same_range or self._own_range(old)

    def _own_range(self, old: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        reach = self.max_change * np.abs(old) if self.relative else self.max_change
        if self.freezes_zero:
            reach = np.where(old == 0, 0, reach)
        low = np.fmax(self.low, old if self.change == "increase" else old - reach)
        high = np.fmin(self.high, old if self.change == "decrease" else old + reach)
        if self.continuous:
            return low, high
        return self.at_least(low - _leeway(low)), self.at_most(high + _leeway(high))

    @cached_property
    def _same_range(self) -> tuple[np.ndarray, np.ndarray] | None:
        """The range of every row, if its own value has no say."""
        unbound = self.change in ("any", "never") and np.isinf(self.max_change).all() and not self.freezes_zero
        return self._own_range(np.array(np.nan)) if unbound else None

    def _multiple(self, ticks: np.ndarray) -> np.ndarray:
        # Dividing whole numbers gives the float that a person would type: 0.3, not 3 * 0.1.
        numerator, denominator = self._step_ratio
        return (ticks if numerator == denominator else ticks * numerator / denominator) + 0.0

    @cached_property
    def _step_ratio(self) -> tuple[float, float]:
        numerator, denominator = Decimal(str(self.step)).as_integer_ratio()
        return float(numerator), float(denominator)


def is_float32(dtype: Any) -> bool:
    """NumPy's, the nullable one or Arrow's."""
    return bool(np.dtype(np.float32) == plain_type(dtype))


def plain_type(dtype: Any) -> np.dtype:
    """The NumPy type that holds a column's values."""
    plain = getattr(dtype, "numpy_dtype", dtype)
    return plain if isinstance(plain, np.dtype) else np.dtype(object)


def _leeway(value: np.ndarray) -> np.ndarray:
    return TOLERANCE + 1e-15 * np.minimum(np.abs(value), 1e14)


def changed(old: np.ndarray, new: np.ndarray) -> np.ndarray:
    """Where values differ; a gap equals a gap."""
    return (old != new) & ~(np.isnan(old) & np.isnan(new))
