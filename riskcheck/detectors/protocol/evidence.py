"""The legitimate rows and confirmed edits that every detector is given, part by part."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from riskcheck.detectors.columns import Columns
from riskcheck.detectors.examples import Examples, TooFewRows
from riskcheck.detectors.protocol.calibration import rows_needed
from riskcheck.detectors.protocol.splitting import SHARES, Split, split_rows
from riskcheck.problem.judge import Edits
from riskcheck.problem.subject import Setup
from riskcheck.suite.schema import DetectorsSpec

MOST_ROWS = 20_000  # of one kind in one part


@dataclass(frozen=True)
class Labelled:
    """Encoded rows, with the class that the model gives each and its source's position in the audit table."""

    rows: np.ndarray
    classes: np.ndarray
    positions: np.ndarray

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, which: np.ndarray) -> "Labelled":
        return Labelled(self.rows[which], self.classes[which], self.positions[which])


class Evidence:
    def __init__(self, setup: Setup, spec: DetectorsSpec, edits: dict[str, Edits]) -> None:
        subject = setup.candidate
        victim = subject.victim
        problem = subject.problem
        self.setup = setup
        self.spec = spec
        self.names = victim.classes
        self.columns = Columns.fit(setup.space.features, victim.reference, victim.model.inputs)
        self.split: Split = split_rows(setup, victim.audit[:, np.unique(self.columns.sources)])
        self.audit = Labelled(victim.audit, subject.predicted, np.arange(len(victim.audit)))
        self.edits = {}
        for name, each in edits.items():
            self.edits[name] = Labelled(each.rows, each.decided, problem.positions)[each.found]
        self.trained_on = spec.train_on or list(edits)
        landed = np.unique(np.concatenate([each.classes for each in self.edits.values()]))
        # The predicted classes to guard: those in which edits land or, if there is no edit, could land.
        self.classes: list[int] = (landed if len(landed) else problem.goal.classes).tolist()
        self._examples: dict[tuple[str, int], Examples] = {}

    def within(self, rows: Labelled, parts: tuple[str, ...]) -> Labelled:
        return rows[self.split.mask(*parts)[rows.positions]]

    def legitimate(self, parts: tuple[str, ...]) -> np.ndarray:
        """The positions of the guarded classes' rows."""
        return np.flatnonzero(np.isin(self.audit.classes, self.classes) & self.split.mask(*parts))

    def examples(self, part: str, predicted: int) -> Examples:
        if (part, predicted) not in self._examples:
            seed = self.setup.suite.seed
            taught = [self.within(self.edits[name], (part,)) for name in self.trained_on]
            edits = np.concatenate([each.rows[each.classes == predicted] for each in taught])
            # `minimal` repeats the best edits of the other attacks.
            edits = np.unique(self.columns(np.random.default_rng(seed).permutation(edits)[:MOST_ROWS]), axis=0)
            legitimate = self.columns(self.audit.rows[self._own(part, predicted)[:MOST_ROWS]])
            shuffled = np.random.default_rng(seed).permutation(edits)
            self._examples[part, predicted] = Examples(legitimate, shuffled, self.spec.false_positive_rate, seed)
        return self._examples[part, predicted]

    def calibration_rows(self, predicted: int) -> np.ndarray:
        """One row of each group, as rows of one group are not independent; all of them if the groups are too few."""
        positions = self._own("calibrate", predicted)
        independent = self.split.one_for_each_group(positions)
        if shortage := self._shortage(len(positions), "distinct audit rows", predicted):
            raise TooFewRows(shortage)
        chosen = independent if len(independent) >= self._needed else positions
        return self.audit.rows[chosen[: max(MOST_ROWS, 3 * self._needed)]]

    def traffic_rows(self, predicted: int) -> np.ndarray:
        """The calibration rows as production meets them: with their share of repeats, and every row of each group."""
        positions = self.split.among(self.audit.classes == predicted, "calibrate", "recalibrate")
        return self.audit.rows[positions[: max(MOST_ROWS, 3 * self._needed)]]

    @cached_property
    def doubts(self) -> tuple[str, ...]:
        """Why the thresholds carry no certificate, if they do not."""
        unit = f"values of `{self.setup.suite.data.group}` with rows"
        counts = {each: len(self.split.one_for_each_group(self._own("calibrate", each))) for each in self.classes}
        return tuple(filter(None, (self._shortage(count, unit, each) for each, count in counts.items())))

    @property
    def _needed(self) -> int:
        return rows_needed(self.spec.false_positive_rate, self.setup.suite.confidence)

    def _own(self, part: str, predicted: int) -> np.ndarray:
        return self.split.among(self.audit.classes == predicted, part)

    def _shortage(self, found: int, unit: str, predicted: int) -> str | None:
        if found >= self._needed:
            return None
        more = int(np.ceil((self._needed - found + 1) / SHARES["calibrate"]))
        return (
            f"needs {more:,} more {unit} predicted `{self.names[predicted]}`: a false-positive rate of "
            f"{100 * self.spec.false_positive_rate:g}% takes {self._needed:,} to calibrate, whose share is {found:,}"
        )
