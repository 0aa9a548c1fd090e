"""First guesses: random edits of many sizes, and edits toward real rows that have a wanted class."""

import numpy as np

from riskcheck.models import Victim
from riskcheck.search.blackbox.moves import Moves

EXAMPLES = 256  # kept of each class
FEW_EXAMPLES = 32
BLOCK = 1024


class Starts:
    def __init__(self, victim: Victim, wanted: np.ndarray, moves: Moves) -> None:
        self.examples, classes = victim.once("examples of each class", lambda: _examples(victim))
        distances = moves.space.perceptibility(moves.old, self.examples)
        self.nearest = np.where(wanted[:, classes], distances, np.inf).argsort(axis=1, kind="stable")
        self.counts = wanted[:, classes].sum(axis=1, keepdims=True)

    def draw(self, rows: np.ndarray, moves: Moves, radius: np.ndarray) -> np.ndarray:
        """For each radius, an edit no larger. `moves` are those of `rows`."""
        random, half = moves.random, radius.shape[1] // 2
        ranks = (random.random((len(rows), half)) ** 2 * self.counts[rows]).astype(int)  # the nearer, the likelier
        examples = moves.snap(self.examples[self.nearest[rows[:, None], ranks]])
        toward = moves.fit(examples, np.minimum(radius[:, :half], moves.costs(examples)[..., None]))
        rest = radius[:, half:]
        return np.concatenate([toward, moves.scatter(rest, 1.3 * random.random(rest.shape))], axis=1)


def _examples(victim: Victim) -> tuple[np.ndarray, np.ndarray]:
    """Some reference rows of each predicted class, and those classes. Reading goes on while a class is rare."""
    rows, classes = np.random.default_rng(0).permutation(victim.reference), np.empty(0, int)
    while len(classes) < len(rows) and np.bincount(classes, minlength=len(victim.classes)).min() < FEW_EXAMPLES:
        classes = np.append(classes, victim.predict(rows[len(classes) : 2 * len(classes) + BLOCK]))
    share = max(2 * EXAMPLES // len(victim.classes), 8)
    kept = np.concatenate([np.flatnonzero(classes == each)[:share] for each in np.unique(classes)])
    return rows[kept], classes[kept]
