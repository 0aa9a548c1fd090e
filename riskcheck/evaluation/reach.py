"""What the budget allows in each feature's own units."""

import numpy as np

from riskcheck.problem import Problem
from riskcheck.results.figures import amount, share
from riskcheck.results.result import FieldReach
from riskcheck.space import Feature, max_cost

MOST_LEVELS = 5


def field_reach(problem: Problem) -> list[FieldReach]:
    return [_reach(problem, index) for index in range(len(problem.space.features))]


def _reach(problem: Problem, index: int) -> FieldReach:
    feature = problem.space.features[index]
    facts = {"name": feature.name, "kind": feature.kind, "importance": feature.importance}
    if feature.formula:
        return FieldReach.model_validate({**facts, "status": "derived", "allows": f"follows {feature.formula.text}"})
    if not feature.changeable:
        return FieldReach.model_validate({**facts, "status": "locked", "allows": "no change"})
    blanks = feature.optional and feature.tariff.jump <= problem.max_cost
    allowed = [*_changes(problem, index), *["may be left blank or filled in"] * blanks]
    status = "movable" if allowed else "out of reach"
    frozen = float(np.mean(problem.rows[:, index] == 0)) if feature.freezes_zero else None
    if frozen:
        allowed.append(f"frozen at 0 in {share(frozen)} of rows")
    facts |= {"status": status, "allows": "; ".join(allowed) or "no change", "terms": _terms(feature), "frozen": frozen}
    return FieldReach.model_validate(facts)


def _changes(problem: Problem, index: int) -> list[str]:
    """The changes of value that some row can afford, in words; empty if there are none."""
    feature = problem.space.features[index]
    old = problem.rows[:, index]
    tariff = feature.tariff
    nearest = [np.array(level) for level in feature.values] if tariff.tolls else feature.neighbours(old)

    def is_affordable(new: np.ndarray) -> bool:
        legal = (new != old) & ~np.isnan(new) & feature.allows(old, new)
        return bool((legal & (problem.space.cost.sizes_of(index, old, new) <= problem.max_cost)).any())

    affordable = [is_affordable(new) for new in nearest]
    if not any(affordable):
        return []
    if tariff.tolls:
        levels = [str(feature.levels[int(level)]) for level in np.compress(affordable, feature.values)]
        return [f"a move to {' or '.join(levels)}" if len(levels) <= MOST_LEVELS else f"a move to {len(levels)} levels"]
    return ["any other category" if feature.kind == "category" else _shift(feature, problem.budget)]


def _shift(feature: Feature, budget: float) -> str:
    tariff = feature.tariff
    sign = {"increase": "+", "decrease": "−"}.get(feature.change, "±")
    cap = f", and at most {amount(feature.max_change * 100)}%" if feature.relative else ""
    distance = (max_cost(budget) - tariff.fixed) / tariff.rate if tariff.rate else np.inf
    if not tariff.share:
        return f"up to {sign}{_in_units(feature, distance)}{cap}"
    floor = "" if tariff.freezes_zero else f", or {sign}{_in_units(feature, distance)} if that is more"
    if np.isfinite(feature.max_change) and not feature.relative:
        cap = f", and at most {amount(feature.max_change)}"
    return f"up to {sign}{100 * tariff.share * budget:.3g}% of its value{floor}{cap}"


def _in_units(feature: Feature, distance: float) -> str:
    most = min(distance, feature.high - feature.low, np.inf if feature.relative else feature.max_change)
    if feature.step and not feature.values and most >= feature.step:
        most = float(feature.at_most(np.array(most)))
    else:
        most = float(f"{most:.3g}")
    unit = {"ordinal": " level", "date": " day"}.get(feature.kind, "")
    return amount(most) + unit + "s" * bool(unit and most != 1)


def _terms(feature: Feature) -> str:
    """Its tolerance or cost, as the suite states it."""
    match feature.tariff.written:
        case {"tolerance": {"percent": percent} as tolerance}:
            least = tolerance.get("at_least")
            return f"{amount(percent)}%" + (f", at least {amount(least)}" if least else "")
        case {"tolerance": tolerance}:
            return tolerance if isinstance(tolerance, str) else amount(tolerance)
        case {"cost": cost}:
            parts = [amount(cost["fixed"])] if cost.get("fixed") else []
            parts += [f"{amount(cost['per_unit'])} a unit"] if "per_unit" in cost else []
            parts += (
                [", ".join(f"{amount(toll)} to {level}" for level, toll in cost["to"].items())] if "to" in cost else []
            )
            return " + ".join(parts) or "free"
    return ""
