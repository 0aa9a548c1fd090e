"""What it costs to change one feature, whichever of the three ways the suite says it in."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from riskcheck.data.labels import UNKNOWN, positions
from riskcheck.errors import InputError
from riskcheck.suite.schema import CostSpec, FeatureSpec, ToleranceSpec
from riskcheck.text import suggestion

_UNITS = {"ordinal": "levels", "date": "days"}


@dataclass(frozen=True)
class Tariff:
    """The size of a change from the value `old` to `new` is

        fixed + min(rate, 1 / (share · |old|)) · |new − old| + tolls[new].

    To or from a gap it is `jump`, and the toll of a level that is filled in. With the defaults, every change is free.
    """

    jump: float = 0.0
    fixed: float = 0.0
    rate: float = 0.0  # inf where a percentage has no `at_least`
    share: float = 0.0
    tolls: tuple[float, ...] = ()  # for each level; inf for one that cannot be moved to
    written: dict[str, Any] = field(default_factory=dict, compare=False)  # its key in the suite, if it has its own

    @property
    def freezes_zero(self) -> bool:
        return self.rate == np.inf


def stated_tariff(name: str, kind: str, spec: FeatureSpec, levels: Sequence[Any]) -> Tariff | None:
    """From a `tolerance` or a `cost`, if the entry has one."""
    written = spec.model_dump(mode="json", include={"tolerance", "cost"}, exclude_defaults=True)
    if isinstance(spec.tolerance, str):  # any
        return Tariff(written=written)
    if spec.tolerance is not None:
        return _of_tolerance(name, kind, spec.tolerance, written)
    if spec.cost is not None:
        return _of_cost(name, kind, spec.cost, levels, written)
    return None


def _of_tolerance(name: str, kind: str, tolerance: float | ToleranceSpec, written: dict[str, Any]) -> Tariff:
    if kind == "category":
        remedy = (
            "Give it `tolerance: any` or `change: never`; to count levels, `type: ordinal` and its `levels` in order"
        )
        raise InputError(f"the category `{name}` has no distances. {remedy}")
    if not isinstance(tolerance, ToleranceSpec):
        return Tariff(jump=1.0, rate=1 / tolerance, written=written)
    if kind in _UNITS:
        raise InputError(f"the tolerance of the {kind} `{name}` counts {_UNITS[kind]}, and cannot be a percentage")
    rate = 1 / tolerance.at_least if tolerance.at_least else np.inf
    return Tariff(jump=1.0, rate=rate, share=tolerance.percent / 100, written=written)


def _of_cost(name: str, kind: str, cost: CostSpec, levels: Sequence[Any], written: dict[str, Any]) -> Tariff:
    if kind == "category" and cost.per_unit:
        raise InputError(f"the category `{name}` has no units. Give its cost as one amount, or each level's with `to`")
    if cost.to is None:
        return Tariff(jump=cost.fixed, fixed=cost.fixed, rate=cost.per_unit, written=written)
    if not levels:
        raise InputError(f"`to` prices levels, but `{name}` is of type {kind}. Give it `type: category`, or `per_unit`")
    tolls = np.full(len(levels), np.inf)
    for (level, toll), index in zip(cost.to.items(), positions(np.array(list(cost.to), object), levels), strict=True):
        if index == UNKNOWN:
            raise InputError(f"`{name}` has no level `{level}`. {suggestion(level, levels)}")
        tolls[int(index)] = min(toll, tolls[int(index)])
    return Tariff(cost.fixed, cost.fixed, cost.per_unit, tolls=tuple(tolls.tolist()), written=written)
