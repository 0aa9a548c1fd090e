"""From one number a row to its band."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from riskcheck.models.decision import Decision, top

SCORE = "score"  # the name of a regressor's only output, and of the only band if there is no cut-off
FINEST_UNIT = 0.01  # of a score's size; a finer one would put float32's rounding above a model's margin
SAME_SCORE = 1e-9  # scores that differ by less than this share of themselves differ only by rounding


@dataclass(frozen=True, kw_only=True)
class Bands(Decision):
    """Cuts a score or, with a `cut_class`, that class's probability. A score on a cut-off is in the band above."""

    edges: tuple[float, ...]  # rising
    outputs: tuple[Any, ...] = (SCORE,)  # the model's own classes, if it has any
    unit: float = 1.0  # the change of a score that counts as a lead of 1

    @property
    def cuts(self) -> np.ndarray:
        return np.array(self.edges, float)

    def score(self, scores: np.ndarray) -> np.ndarray:
        """The number that is cut, from the model's outputs."""
        return scores[..., self.cut_class or 0]

    def predict(self, scores: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.cuts, self.score(scores), side="right")

    def place(self, values: np.ndarray) -> np.ndarray:
        """Where scores lie on the scale of leads. For a probability, that is its log-odds."""
        if self.cut_class is None:
            return values / self.unit
        return np.log(np.maximum(values, 1e-300)) - np.log(np.maximum(1 - values, 1e-300))

    def place_of_logits(self, logits: Any, xp: Any = np) -> Any:
        if self.cut_class is None:
            return (logits[..., 1] - logits[..., 0]) / self.unit
        others = logits[..., [index for index in range(len(self.outputs)) if index != self.cut_class]]
        likeliest = xp.amax(others, axis=-1)
        return logits[..., self.cut_class] - likeliest - xp.log(xp.exp(others - likeliest[..., None]).sum(axis=-1))

    def adjust(self, logits: Any, xp: Any = np) -> Any:
        """How deep inside each band the score lies; outside of one, minus the distance to it."""
        place = self.place_of_logits(logits, xp)[..., None]
        ends = xp.asarray(np.concatenate([[-np.inf], self.place(self.cuts), [np.inf]]))
        return xp.minimum(place - ends[:-1], ends[1:] - place)

    def lead(self, logits: Any, wanted: Any, xp: Any = np) -> Any:
        """The distance to the nearest unwanted band, less that to the nearest wanted one. One of the two is 0."""
        depths = xp.clip(self.adjust(logits, xp), None, 0)
        return top(xp.where(wanted, depths, -xp.inf), xp) - top(xp.where(wanted, -xp.inf, depths), xp)


def unit_of(scores: np.ndarray) -> float:
    return float(max(scores.std(), FINEST_UNIT * np.abs(scores).mean())) or 1.0


def cut_below_top(scores: np.ndarray, share: float) -> float | None:
    """Midway between two of the scores, with as nearly that share above it as ties allow. None if all tie."""
    ordered = np.sort(scores)
    firsts = np.flatnonzero(np.diff(ordered) > SAME_SCORE * np.abs(ordered[1:])) + 1
    if not len(firsts):
        return None
    first = firsts[np.abs(len(ordered) - firsts - share * len(ordered)).argmin()]
    return float(ordered[first - 1 : first + 1].mean())
