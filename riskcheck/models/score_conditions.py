"""What it asks of a model's sums that its score, or one class's probability, lie within a range.

- **One sum.** Between its turns the link is monotone, so the sums that give a score in the range are an interval: a
  line for each end that it has. Each end is found on the model's own link, and widened as in `conditions`.
  Sums that have a `grain` leave no doubt: the line lies midway between the last that fails and the first that flips.
- **Several sums.** One end of a range is a cut-off on one class, which `conditions` states. A range with two ends needs
  the lines of both. A solver takes only one curve or one flight of stairs, so those are then left out: what is `needed`
  still holds, and nothing is `enough`.
"""

from collections.abc import Callable
from itertools import pairwise, product

import numpy as np
from numpy import inf
from scipy.special import expit

from riskcheck.models.bands import Bands
from riskcheck.models.conditions import PLATEAU, WIDEST_SUM, Conditions, ways_to_flip
from riskcheck.models.decision import Decision
from riskcheck.models.structure import Link

Range = tuple[float, float]  # it holds its lower end, and not its upper one

# For speed only.
_SHARES = np.linspace(0, 1, 1025)[1:-1]


def ways_into(link: Link, bands: Bands, ranges: list[Range], margin: float) -> list[Conditions]:
    """The score lies in one of the `ranges` exactly when the sums meet any one of these."""
    ways_of = _on_one_sum if link.kind in ("score", "monotone") else _on_several_sums
    ways = [way for each in ranges for way in ways_of(link, bands, each, margin)]
    return ways or [Conditions(np.ones((1, 1)), np.array([inf]), np.array([inf]))]


def _on_one_sum(link: Link, bands: Bands, scores: Range, margin: float) -> list[Conditions]:
    def score_at(sums: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            return bands.score(link.probabilities(sums[:, None])).astype(float)

    link = link.at_cuts(*scores)
    ways = []
    for before, after in pairwise([-inf, *link.turns, inf]):
        stretch = max(np.nextafter(before, inf), -WIDEST_SUM), min(np.nextafter(after, -inf), WIDEST_SUM)
        needed = _limits(score_at, scores, *stretch)
        if needed[0] > -needed[1]:
            continue
        kept = needed > -WIDEST_SUM
        kept[0] |= not kept.any()
        if link.grain:
            needed = enough = (np.floor(needed / link.grain) + 0.5) * link.grain
        else:
            enough = _limits(score_at, _narrowed(bands, scores, margin), *stretch) if margin else needed
            enough = np.minimum(enough, needed + PLATEAU * margin * np.maximum(np.abs(needed), 1)) + link.error
            needed = needed - link.error
        ways.append(Conditions(np.array([[1.0], [-1.0]])[kept], needed[kept], enough[kept]))
    return ways


def _narrowed(bands: Bands, scores: Range, margin: float) -> Range:
    """The scores whose lead is at least the margin."""
    ends = np.array(scores)
    places = bands.place(ends) + np.array([margin, -margin])
    low, high = np.where(np.isinf(ends), ends, places * bands.unit if bands.cut_class is None else expit(places))
    return low, high


def _limits(score_at: Callable[[np.ndarray], np.ndarray], scores: Range, start: float, end: float) -> np.ndarray:
    """Lower limits on a sum and on its negative, for its score to be in range. No sum meets them if none is."""
    low, high = scores
    limits = np.array([start, -end])
    if low > -inf:
        limits = np.maximum(limits, _where(lambda sums: score_at(sums) >= low, start, end))
    if high < inf:
        limits = np.maximum(limits, _where(lambda sums: score_at(sums) < high, start, end))
    return limits


def _where(holds: Callable[[np.ndarray], np.ndarray], start: float, end: float) -> tuple[float, float]:
    """The same limits for a test that changes at most once. Each is the last number at which it fails."""
    at_start, at_end = holds(np.array([start, end]))
    if at_start == at_end:
        return (start, -end) if at_start else (inf, inf)
    low, high = start, end
    inner = np.sinh(np.arcsinh(low) + _SHARES * (np.arcsinh(high) - np.arcsinh(low)))
    while high - low > 1e-18 and len(inner := inner[(low < inner) & (inner < high)]):
        unchanged = int(np.append(holds(inner) != at_start, True).argmax())
        low, high = np.concatenate([[low], inner, [high]])[unchanged : unchanged + 2]
        inner = low + _SHARES * (high - low)
    return (start, -high) if at_start else (low, -end)


def _on_several_sums(link: Link, bands: Bands, scores: Range, margin: float) -> list[Conditions]:
    is_cut = np.arange(len(bands.outputs)) == bands.cut_class
    sides = [
        ways_to_flip(link, Decision(bands.cut_class, min(max(end, 1e-300), 1 - 1e-16), inclusive=True), wanted, margin)
        for end, wanted in zip(scores, (is_cut, ~is_cut), strict=True)
        if np.isfinite(end)
    ]
    return sides[0] if len(sides) == 1 else [_both(*pair) for pair in product(*sides)]


def _both(*ways: Conditions) -> Conditions:
    weights, needed, enough = (
        np.concatenate([vars(way)[name] for way in ways]) for name in ("weights", "needed", "enough")
    )
    is_whole = not any(way.curve or way.stairs for way in ways)
    return Conditions(weights, needed, enough if is_whole else np.full(len(needed), inf))
