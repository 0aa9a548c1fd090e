"""Each feature alone, across all that the budget allows it: for the level or special value that nothing leads to."""

import numpy as np

from riskcheck.problem import Problem
from riskcheck.search.blackbox.moves import Moves
from riskcheck.search.blackbox.oracle import Oracle
from riskcheck.space import Feature, max_cost
from riskcheck.space.feature import changed

LANDMARKS = 4  # of each feature: the values that the reference repeats most
LANDMARK_ROWS = 10_000  # reference rows to find them in
FEWEST_VALUES = 16  # values at least, for a feature that has too many to try


class Sweep:
    """Tries every level and listed value. Of its `queries`, grids take what they need: whole numbers first,
    and the smallest first.
    """

    def __init__(self, problem: Problem, queries: int) -> None:
        space = problem.space
        reference = problem.victim.reference
        self.budget = problem.budget
        self.fixed: dict[int, np.ndarray] = {}  # values tried on every row
        needs = {}
        reaches = np.atleast_2d(space.cost.reach(problem.rows, problem.budget)).max(axis=0, initial=0)
        for index, feature in enumerate(space.features):
            if not feature.changeable:
                continue
            if feature.levels or feature.values:
                values = list(feature.values or range(len(feature.levels)))
                needs[index] = 0.0
            else:
                values = _landmarks(reference[:: len(reference) // LANDMARK_ROWS + 1, index])
                span = min(2 * reaches[index], feature.high - feature.low)
                needs[index] = span / feature.step + 2 if feature.step else np.inf
            self.fixed[index] = np.array([*values, *[np.nan] * feature.optional], float)
        self.counts: dict[int, int] = {}  # evenly spaced values, which depend on the row
        for done, index in enumerate(sorted(needs, key=lambda j: (space.features[j].step < 1, needs[j]))):
            share = max(queries // (len(needs) - done), FEWEST_VALUES)
            self.counts[index] = int(needs[index] if needs[index] <= max(queries, share) else share)
            queries -= self.counts[index]

    @property
    def queries(self) -> int:
        return sum(map(len, self.fixed.values())) + sum(self.counts.values())

    def run(self, oracle: Oracle, rows: np.ndarray, moves: Moves) -> None:
        """`moves` are those of `rows`."""
        if not self.fixed:
            return
        reaches = np.broadcast_to(moves.cost.reach(moves.old, self.budget), moves.old.shape)
        tables = [self._values(moves, index, reaches[..., index]) for index in self.fixed]
        values, asked = (np.hstack(each) for each in zip(*tables, strict=True))
        features = np.repeat(list(self.fixed), [table.shape[1] for table, _ in tables])
        whose, which = np.nonzero(asked)
        oracle.ask_changes(rows[whose], oracle.problem.rows, features[which], values[asked])

    def _values(self, moves: Moves, index: int, reach: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Legal values of one feature for each row, and which of them are new and affordable."""
        feature = moves.space.features[index]
        old = moves.old[..., index]
        spaced = _spaced(feature, old, reach, self.counts[index])
        values = np.sort(feature.snap(old, np.hstack([np.tile(self.fixed[index], (len(old), 1)), spaced])))
        affordable = moves.cost.sizes_of(index, old, values) <= max_cost(self.budget)
        return values, changed(old, values) & affordable & (np.diff(values, prepend=-np.inf) != 0)


def _spaced(feature: Feature, old: np.ndarray, reach: np.ndarray, count: int) -> np.ndarray:
    """From one end to the other of what each row can reach; for a gap, of all that it may be filled with."""
    low, high = feature.limits(old)
    low = np.fmax(low, feature.at_least(old - reach))
    high = np.fmin(high, feature.at_most(old + reach))
    low, high = np.where(low <= high, (low, high), old)
    return low + (high - low) * np.linspace(0, 1, count)


def _landmarks(column: np.ndarray) -> list[float]:
    """Zero, and the commonest values. Codes for "none" or "unknown" are among them, and models treat those apart."""
    values, counts = np.unique(column[~np.isnan(column)], return_counts=True)
    commonest = np.argsort(-counts, kind="stable")[:LANDMARKS]
    return [0.0, *values[commonest[counts[commonest] > 1]]]
