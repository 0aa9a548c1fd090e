"""What a detector learns from."""

from dataclasses import dataclass

import numpy as np

FEWEST_EDITS = 10


class TooFewRows(Exception):
    """A detector cannot be fitted or calibrated. The message says what would be enough."""


@dataclass(frozen=True)
class Examples:
    """Rows that the model puts in one class, in random order, as standardised columns without gaps."""

    legitimate: np.ndarray
    edits: np.ndarray  # confirmed edits; perhaps none
    false_positive_rate: float = 0.01
    seed: int = 0

    def both(self, most: int) -> tuple[np.ndarray, np.ndarray]:
        """At most `most` legitimate rows and `most` edits, for a detector that needs the two."""
        if (found := len(self.edits)) < FEWEST_EDITS:
            raise TooFewRows(f"needs {FEWEST_EDITS - found} more confirmed edits to learn from; its share has {found}")
        return self.legitimate[:most], self.edits[:most]

    def labelled(self, most: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """`both`, as rows, labels (true for an edit) and weights that balance the two kinds."""
        legitimate, edits = self.both(most)
        labels = np.repeat([False, True], [len(legitimate), len(edits)])
        weights = len(labels) / 2 / np.where(labels, len(edits), len(legitimate))
        return np.concatenate([legitimate, edits]), labels, weights
