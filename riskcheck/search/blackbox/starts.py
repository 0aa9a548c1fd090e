"""First guesses: random edits of many sizes, and edits toward real rows that have a wanted class."""

import numpy as np

from riskcheck.models import Victim
from riskcheck.problem import Problem
from riskcheck.search.blackbox.moves import Moves
from riskcheck.space import TOLERANCE

EXAMPLES = 256  # kept of each of two classes
FEW_EXAMPLES = 32
FIRST_BATCH = 1024  # of reference rows; each batch is about twice the last


class Starts:
    def __init__(self, problem: Problem, moves: Moves) -> None:
        victim = problem.victim
        self.budget = problem.budget
        self.examples, classes, scores = victim.once("examples of each class", lambda: _examples(victim))
        distances = moves.cost.total(moves.cost.sizes_before_tolls(moves.old, self.examples))
        wanted = problem.goal.admits(classes, scores)
        self.nearest = np.where(wanted, distances, np.inf).argsort(axis=1, kind="stable")
        self.counts = wanted.sum(axis=1, keepdims=True)

    def explore(self, rows: np.ndarray, moves: Moves, count: int, best: np.ndarray) -> np.ndarray:
        """Edits from below the cost of each row's `best` flip to well beyond it, a third of them at the budget."""
        best = best[:, None]
        random = moves.random
        low = np.maximum(np.minimum(best / 2, self.budget), TOLERANCE)
        high = 3 * np.minimum(best, moves.farthest[:, None])
        radius = low * (high / low) ** random.random((len(rows), count))
        radius = np.where((random.random(radius.shape) < 1 / 3) & (best > self.budget), self.budget, radius)
        return moves.repair(self.draw(rows, moves, radius[..., None]))

    def draw(self, rows: np.ndarray, moves: Moves, radius: np.ndarray) -> np.ndarray:
        """For each radius, an edit no larger. `moves` are those of `rows`."""
        random = moves.random
        half = radius.shape[1] // 2
        ranks = (random.random((len(rows), half)) ** 2 * self.counts[rows]).astype(int)  # the nearer, the likelier
        examples = moves.snap(self.examples[self.nearest[rows[:, None], ranks]])
        if moves.sparse:
            chosen = moves.edited(examples) & (moves.least <= radius[:, :half] + TOLERANCE)
            chosen = moves.few(chosen, random.random(chosen.shape), radius[:, :half])
            examples = moves.snap(np.where(chosen, examples, moves.old))
        toward = moves.fit(examples, np.minimum(radius[:, :half], moves.costs(examples)[..., None]))
        rest = radius[:, half:]
        return np.concatenate([toward, moves.scatter(rest, 1.3 * random.random(rest.shape))], axis=1)


def _examples(victim: Victim) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Some reference rows of each predicted class, with their answers. Reading goes on while a class is rare."""
    rows = victim.reference
    classes = np.empty(0, int)
    scores = victim.scores(rows[:0])
    order = np.random.default_rng(0).permutation(len(rows))
    while len(classes) < len(rows) and np.bincount(classes, minlength=len(victim.classes)).min() < FEW_EXAMPLES:
        batch = rows[order[len(classes) : 2 * len(classes) + FIRST_BATCH]]
        scores = np.concatenate([scores, victim.scores(batch)])
        classes = np.append(classes, victim.predict(batch, scores[len(classes) :]))
    share = max(2 * EXAMPLES // len(victim.classes), 8)
    kept = np.concatenate([np.flatnonzero(classes == each)[:share] for each in np.unique(classes)])
    return rows[order[kept]], classes[kept], scores[kept]
