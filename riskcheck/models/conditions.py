"""What a flip asks of the sums of a tree ensemble or a linear model.

Each condition is first stated for exact sums s, and then widened. The library's sums lie within e = `link.error` of
them, so a score w · s moves by at most e · ‖w‖₁. That much is taken off `needed` and added to `enough`.

- **One sum.** The probability never falls as the sum grows, so a flip is a sum beyond one point. Bisection on the
  model's own link and decision finds that point.
- **A sum for each class.** A wanted class t must be ahead of each unwanted rival r: s_t − s_r ≥ 0. A class with a
  cut-off is held to that instead.
- **A cut-off c on shares.** Class k reaches it where s_k − c · Σ s ≥ 0.
- **A cut-off c on a softmax.** Let o = log(c / (1 − c)), and let j run over the m other classes. Class k reaches it
  where −logsumexp(s_j − s_k) ≥ o, and stays below it where logsumexp(s_j − s_k) ≥ −o. This is a `Curve`. Each term
  moves by at most 2e, and so does their logsumexp.
- **A blend.** Its total must pass one point, as one sum must. Each member's part of it is tabulated as `Stairs`.

A curve also implies straight lines, which a solver may use for its bounds. They follow from

    max(x) ≤ logsumexp(x),    mean(x) + log m ≤ logsumexp(x),    logsumexp(x) ≤ max(x) + log m.

By the first two, reaching the cut-off needs each s_k − s_j ≥ o, and their mean ≥ o + log m. By the third, staying below
it needs s_t − s_k ≥ −o − log m for the class t that leads the others.
"""

from collections.abc import Callable
from dataclasses import dataclass
from math import inf, log

import numpy as np

from riskcheck.models.base import Opaque
from riskcheck.models.decision import Decision, as_logits
from riskcheck.models.structure import Blend, Link

# Proofs rely on this: no cut-off lies beyond it.
WIDEST_SUM = 1e30

# This affects only `enough`, and the judge confirms every flip.
PLATEAU = 100  # margins: a sum this far past the cut that still does not clear it lies on a plateau

# For strength only.
_RISE = 2e-5  # of a stair, as a share of its member's weight; more for a response that is far from zero
_REFINEMENTS = 5
_MOST_PARTS = 32  # of one stair, in each refinement

# For every score above the `end` of the stair before, and up to this one's, the member adds from `least` to `most`.
STAIR = np.dtype([("end", "f8"), ("least", "f8"), ("most", "f8")], align=True)


@dataclass(frozen=True)
class Curve:
    """A cut-off on a softmax: a condition on `side * logsumexp(side * scores[:terms])`, which grows with each score."""

    terms: int
    side: float  # 1 or -1
    needed: float
    enough: float


@dataclass(frozen=True)
class Stairs:
    """A blend's condition on Σ_k H_k(scores[k]). No H_k falls, so its values at two knots bound it in between."""

    table: np.ndarray  # STAIR (members, stairs)
    needed: float
    enough: float
    error: float  # of each score


@dataclass(frozen=True)
class Conditions:
    """One way to flip, stated on `scores = weights @ sums`.

    There is no flip this way unless every score reaches `needed`, and surely one if every score exceeds `enough`.
    In between, rounding decides and only the model itself can tell. Either limit may be infinite.
    """

    weights: np.ndarray  # (conditions, sums)
    needed: np.ndarray
    enough: np.ndarray
    curve: Curve | None = None  # must hold as well; ignoring it leaves `needed` sound, but not `enough`
    stairs: Stairs | None = None  # likewise


def ways_to_flip(link: Link, decision: Decision, wanted: np.ndarray, margin: float = 0.0) -> list[Conditions]:
    """A row gets one of the `wanted` classes, a mask, exactly when it meets any one of these.

    `margin` is the model's. Raises `Opaque` if the sums do not tell where the cut-off lies.
    """
    targets = np.flatnonzero(wanted).tolist()
    link = link.at_cuts(decision.cut)
    if link.kind == "monotone":
        return [_past_the_cut(link, decision, target, margin) for target in targets]
    if link.blend:
        return [_up_the_stairs(link.blend, link.error, decision, target, margin) for target in targets]
    if link.kind == "ranks" and decision.cut_class is not None:
        raise Opaque("its cut-off applies to probabilities that do not follow from its scores by a known rule")
    return [_ahead_of_rivals(link, decision, target, wanted, margin) for target in targets]


def _past_the_cut(link: Link, decision: Decision, target: int, margin: float) -> Conditions:
    sign = 1.0 if target else -1.0

    def reaches(score: float, lead: float) -> bool:
        with np.errstate(all="ignore"):
            scores = link.probabilities(np.array([[sign * score]]))
            clear = not lead or decision.lead(as_logits(scores), np.arange(2) == target)[0] >= lead
        return bool(clear and decision.predict(scores)[0] == target)

    needed = _least(lambda score: reaches(score, 0.0))
    enough = _least(lambda score: reaches(score, margin)) if margin else needed
    enough = min(enough, needed + PLATEAU * margin)
    return Conditions(np.array([[sign]]), np.array([needed - link.error]), np.array([enough + link.error]))


def _up_the_stairs(blend: Blend, error: float, decision: Decision, target: int, margin: float) -> Conditions:
    total = _past_the_cut(blend.outer, decision, target, margin)
    sign = total.weights.item()
    if sign not in blend.stairs:
        blend.stairs[sign] = _stairs_of(blend, sign)
    table = blend.stairs[sign]
    needed, enough = np.clip([total.needed.item(), total.enough.item()], -WIDEST_SUM, WIDEST_SUM) - sign * blend.bias
    free = np.full(len(table), -inf)
    return Conditions(sign * np.eye(len(table)), free, free, stairs=Stairs(table, needed, enough, error))


def _stairs_of(blend: Blend, sign: float) -> np.ndarray:
    flights = [_tabulated(respond, sign) for respond in blend.responses]
    table = np.zeros((len(flights), max(len(knots) for knots, _ in flights) - 1), STAIR)
    for stairs, weight, (knots, heights) in zip(table, blend.weights, flights, strict=True):
        knots, heights = (np.pad(each, (0, len(stairs) + 1 - len(each)), "edge") for each in (knots, heights))
        rounding = blend.precision * np.abs(heights)
        stairs["end"] = knots[1:]
        stairs["least"] = weight * (heights - rounding)[:-1]
        stairs["most"] = weight * (heights + rounding)[1:]
    return table


def _tabulated(respond: Callable[[np.ndarray], np.ndarray], sign: float) -> tuple[np.ndarray, np.ndarray]:
    """Knots that lie closest where `sign * respond(sign * score)` is steepest, and its values there."""
    knots = np.sinh(np.linspace(-1, 1, 2001) * np.arcsinh(WIDEST_SUM))
    with np.errstate(all="ignore"):
        for _ in range(_REFINEMENTS):
            rises = np.diff(np.arctan(sign * respond(sign * knots)))
            parts = np.ceil(rises / _RISE).clip(1, _MOST_PARTS)
            places = np.append(0, np.cumsum(parts))
            knots = np.interp(np.arange(places[-1] + 1), places, knots)
        return knots, np.maximum.accumulate(sign * respond(sign * knots))


def _least(holds: Callable[[float], bool]) -> float:
    """The last number before a test turns true for good."""
    low, high = -WIDEST_SUM, WIDEST_SUM
    if holds(low) or not holds(high):
        return -inf if holds(low) else inf
    while high - low > 1e-18 and low < (middle := (low + high) / 2) < high:
        if holds(middle):
            high = middle
        else:
            low = middle
    return low


def _ahead_of_rivals(link: Link, decision: Decision, target: int, wanted: np.ndarray, margin: float) -> Conditions:
    """The target need not beat another wanted class: if that one wins, the row flips all the same."""
    unit = np.eye(len(wanted))
    cut_class = decision.cut_class
    curve = None
    rivals = [] if target == cut_class else [rival for rival in np.flatnonzero(~wanted) if rival != cut_class]
    lines = [(unit[target] - unit[rival], 0.0, 0.0) for rival in rivals]
    if cut_class is not None and (target == cut_class or not wanted[cut_class]):
        toward = 1.0 if target == cut_class else -1.0
        if link.kind == "shares":
            lines.append((toward * (unit[cut_class] - decision.cut), 0.0, 0.0))
        else:
            odds = toward * log(decision.cut / (1 - decision.cut))
            curve = Curve(len(unit) - 1, -toward, odds - 2 * link.error, odds + 2 * link.error + margin)
            lines = _around_the_curve(unit, cut_class, target, odds) + lines
    weights, needed, enough = (np.array(column) for column in zip(*lines, strict=True))
    error = link.error * np.abs(weights).sum(axis=1)
    return Conditions(weights, needed - error, enough + error + margin, curve)


def _around_the_curve(unit: np.ndarray, cut_class: int, target: int, odds: float) -> list[tuple]:
    """The curve's terms, and what it implies for them in a straight line."""
    others = [other for other in range(len(unit)) if other != cut_class]
    crowd = log(len(others))
    if target == cut_class:
        terms = [unit[cut_class] - unit[other] for other in others]
        return [(term, odds, -inf) for term in terms] + [(np.mean(terms, axis=0), odds + crowd, -inf)]
    # In any such flip, one wanted class leads all the others, and that one's way covers it.
    return [(unit[other] - unit[cut_class], odds - crowd if other == target else -inf, -inf) for other in others]
