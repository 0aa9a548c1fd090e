"""Where a model's decision changes, in terms of its sums, and in which directions the attacker wants to cross."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.special import logit

from riskcheck.models import Decision
from riskcheck.models.bands import Bands
from riskcheck.models.score_goals import GainGoal
from riskcheck.models.structure import Link

HALVINGS = 60
SLACK = 0.003  # of all rows: by how much the share on one side may give way, so that the cut can lie between clusters
NUDGE = 1e-4
LEAST_GAIN = 0.01  # of the sums' spread

# From sums to each row's place along the axis, and to the slope of that place in each sum.
Axis = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]


@dataclass(frozen=True)
class Boundary:
    axis: Axis
    cut: float
    share: float  # of the held-out rows, that the original puts above the cut
    spread: float  # of the original's places
    attacks: tuple[int, ...]  # 1 if the attacker wants to cross upward, and -1 if downward

    def level(self, sums: np.ndarray) -> float:
        """Where the cut would have to be for the held-out rows, with these sums, to divide as they did."""
        if not 0 < self.share < 1:
            return self.cut
        slack = min(SLACK, min(self.share, 1 - self.share) / 20)
        return float(np.quantile(self.axis(sums)[0], [1 - self.share - slack, 1 - self.share + slack]).mean())


def find_boundaries(
    link: Link, decision: Decision, sums: np.ndarray, wanted: np.ndarray, held_out: np.ndarray
) -> list[Boundary]:
    """`sums` are the original's on some rows, and `wanted` (rows, classes) their goals. `held_out` are sums too."""
    predicted = decision.predict(link.probabilities(sums))

    def boundaries(axis: Axis, cuts: np.ndarray, directions: tuple[int, ...]) -> list[Boundary]:
        places = axis(sums)[0]
        stretches = np.searchsorted(cuts, places)

        def is_attacked(index: int, direction: int) -> bool:
            source, target = (index, index + 1)[::direction]
            return bool(wanted[stretches == source][:, np.unique(predicted[stretches == target])].any())

        return [
            Boundary(
                axis,
                float(cut),
                float((axis(held_out)[0] > cut).mean()),
                float(places.std()) or 1.0,
                tuple(direction for direction in directions if is_attacked(index, direction)),
            )
            for index, cut in enumerate(cuts)
        ]

    if sums.shape[1] == 1:
        return boundaries(_the_sum, _changes(link, decision, sums[:, 0]), (1, -1))
    found = []
    rivals = np.arange(sums.shape[1])
    if (own := decision.cut_class) is not None:
        scale = np.positive if link.kind == "shares" else _log_odds
        found = boundaries(partial(_probability, link, own, scale), scale(decision.cuts), (1, -1))
        rivals = np.delete(rivals, own) if not isinstance(decision, Bands) else rivals[:0]
    for each in rivals.tolist() if len(rivals) > 1 else ():
        found += boundaries(partial(_lead, each, rivals[rivals != each]), np.zeros(1), (1,))
    return found


def needed_gains(link: Link, goal: GainGoal, sums: np.ndarray) -> np.ndarray:
    """The change in each row's sums that moves its score by the goal's gain. Of several, only the score's own moves."""
    own = np.eye(sums.shape[1])[(goal.decision.cut_class or 0) * (sums.shape[1] > 1)]
    spread = float((sums @ own).std()) or 1.0

    def scores(changes: np.ndarray) -> np.ndarray:
        return goal.sign * goal.decision.score(link.probabilities(sums + changes * own))

    way = np.sign(np.median(scores(np.array(spread)) - scores(np.array(-spread)))) or 1.0
    least = np.full(len(sums), LEAST_GAIN * way * spread)
    return _first(lambda changes: scores(changes) >= goal.sign * goal.cuts, least, least / LEAST_GAIN**2)[:, None] * own


def _first(reached: Callable[[np.ndarray], np.ndarray], low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """By bisection, the sums nearest to `low`, on the way to `high`, at which something has been `reached`."""
    for _ in range(HALVINGS):
        middle = low / 2 + high / 2
        there = reached(middle[:, None])
        low, high = np.where(there, low, middle), np.where(there, middle, high)
    return high


def _changes(link: Link, decision: Decision, sums: np.ndarray) -> np.ndarray:
    def decide(sums: np.ndarray) -> np.ndarray:
        return decision.predict(link.probabilities(sums))

    ordered = np.unique(sums)
    classes = decide(ordered[:, None])
    before = np.flatnonzero(np.diff(classes))
    return _first(lambda sums: decide(sums) != classes[before], ordered[before], ordered[before + 1])


def _the_sum(sums: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return sums[:, 0], np.ones_like(sums)


def _lead(own: int, rivals: np.ndarray, sums: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    one_hot = np.eye(sums.shape[1])
    slopes = one_hot[own] - one_hot[rivals[sums[:, rivals].argmax(axis=1)]]
    return (sums * slopes).sum(axis=1), slopes


def _probability(
    link: Link, own: int, scale: Callable[[np.ndarray], np.ndarray], sums: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    nudges = np.vstack([np.zeros(sums.shape[1]), NUDGE * np.eye(sums.shape[1])])
    places = np.column_stack([scale(link.probabilities(sums + nudge)[:, own]) for nudge in nudges])
    return places[:, 0], (places[:, 1:] - places[:, :1]) / NUDGE


def _log_odds(probabilities: np.ndarray) -> np.ndarray:
    return logit(probabilities.clip(1e-12, 1 - 1e-12))
