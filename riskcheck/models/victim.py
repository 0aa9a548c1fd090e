"""A model as deployed: bound to its features, its class names and its cut-off."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from fractions import Fraction
from threading import RLock
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from riskcheck.errors import AuditError, InputError
from riskcheck.models.base import Model, Opaque, brief
from riskcheck.models.decision import Decision, as_logits
from riskcheck.models.structure import Additive, Ensemble
from riskcheck.space import Space

if TYPE_CHECKING:
    import torch

T = TypeVar("T")
CELLS_A_BATCH = 4_000_000


@dataclass(eq=False)
class Victim:
    model: Model
    space: Space
    classes: list[Any]
    cutoff: Decision | None  # the suite's; None leaves the decision to the model
    reference: np.ndarray  # encoded rows that may be learnt from
    audit: np.ndarray  # the encoded audit table
    queries: int = 0  # rows scored so far
    _derived: dict[str, Any] = field(default_factory=dict, repr=False)
    _lock: Any = field(default_factory=RLock, repr=False)

    @property
    def decision(self) -> Decision:
        return self.cutoff or self.model.decision

    def scores(self, rows: np.ndarray) -> np.ndarray:
        """Each class's probability, for a matrix of encoded rows."""
        size = max(CELLS_A_BATCH // rows.shape[1], 1)
        batches = [self._score(rows[start : start + size]) for start in range(0, len(rows), size)]
        return np.concatenate(batches) if batches else np.empty((0, len(self.classes)))

    def predict(self, rows: np.ndarray, scores: np.ndarray | None = None) -> np.ndarray:
        scores = self.scores(rows) if scores is None else scores
        if self.cutoff or not len(rows):
            return self.decision.predict(scores)
        with _calling_the_model():
            return self.model.decide(rows, self.space, scores)

    def lead(self, scores: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        """`Decision.lead` of scored rows. A flip needs at least the model's `margin`."""
        return self.decision.lead(as_logits(scores), wanted)

    def flips(self, rows: np.ndarray, wanted: np.ndarray, scores: np.ndarray | None = None) -> np.ndarray:
        """Whether the model itself gives each row a wanted class, clearly enough to hold at any batch size."""
        scores = self.scores(rows) if scores is None else scores
        flipped = wanted[np.arange(len(rows)), self.predict(rows, scores)]
        narrow = flipped & (np.abs(self.lead(scores, wanted)) < self.model.margin)
        return flipped & ~narrow if narrow.any() and not self.once("counts", self._counts) else flipped

    def structure(self) -> Ensemble | Additive:
        """Raises `Opaque` unless the model's trees or terms can be read."""
        return self.once("structure", lambda: self.model.structure(self.space, self._known()))

    def network(self) -> "torch.nn.Module":
        """Raises `Opaque` unless the model itself is differentiable."""
        return self.once("network", lambda: self.model.network(self.space, self._known()))

    def once(self, name: str, make: Callable[[], T]) -> T:
        """Something costly that follows from the model, made once and shared by every attack and thread."""
        with self._lock:
            if name not in self._derived:
                try:
                    self._derived[name] = make()
                except Opaque as reason:
                    self._derived[name] = reason
        if isinstance(found := self._derived[name], Opaque):
            raise found
        return found

    def _counts(self) -> bool:
        """Whether the scores are simple fractions, as votes and rounded scores are: their ties hold in any batch."""
        scores = np.unique(checked_scores(self.model, self.reference[:256], self.space))
        scores = scores[(scores > 1e-3) & (scores < 1 - 1e-3)].tolist()
        return bool(scores) and all(abs(Fraction(score).limit_denominator(1000) - score) < 1e-7 for score in scores)

    def _known(self) -> np.ndarray:
        return np.concatenate([self.reference, self.audit])

    def _score(self, rows: np.ndarray) -> np.ndarray:
        with self._lock:
            self.queries += len(rows)
        return checked_scores(self.model, rows, self.space, len(self.classes))

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_derived": {}, "_lock": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state, _lock=RLock())


@contextmanager
def _calling_the_model() -> Iterator[None]:
    try:
        yield
    except (InputError, AuditError):
        raise
    except (Exception, SystemExit) as error:  # an exit in there must not become the audit's status
        raise AuditError(f"the model raised {brief(error)}") from error


def checked_scores(model: Model, rows: np.ndarray, space: Space, classes: int | None = None) -> np.ndarray:
    with _calling_the_model():
        scores = np.asarray(model.scores(rows, space), float)
    if scores.ndim != 2 or scores.shape != (len(rows), classes or max(scores.shape[1], 2)):
        raise AuditError(f"expected a score for each class of {len(rows):,} rows; the model gave shape {scores.shape}")
    if not np.isfinite(scores).all():
        raise AuditError(f"the model returned NaN or infinity for {(~np.isfinite(scores)).any(axis=1).sum():,} rows")
    if scores.min() < 0:
        raise AuditError(f"expected probabilities; the model returned {scores.min():.4g}")
    return scores
