"""A model as deployed: bound to its features, its class names and its cut-off."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from fractions import Fraction
from threading import RLock
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from riskcheck.errors import AuditError, InputError
from riskcheck.models import parity
from riskcheck.models.bands import Bands
from riskcheck.models.base import FLOAT32_MARGIN, Model, Opaque
from riskcheck.models.decision import Decision, as_logits
from riskcheck.models.goal import Goal
from riskcheck.models.meter import FIRST_ROWS, OutOfQueries, Unanswered, is_outage
from riskcheck.models.structure import Additive, Ensemble
from riskcheck.space import Space
from riskcheck.text import brief

if TYPE_CHECKING:
    import torch

    from riskcheck.models.networks.columns import Columns
    from riskcheck.models.networks.layers import Layer

T = TypeVar("T")
CELLS_A_BATCH = 4_000_000
TIE = 1e-12  # a lead this small, in log-odds, lies on the cut-off
ROUNDING = 1e-3  # by which a probability may exceed 1


@dataclass(eq=False)
class Victim:
    model: Model
    space: Space
    classes: list[Any]  # its decisions: the model's classes, or the suite's bands
    cutoff: Decision | None  # the suite's; None leaves the decision to the model
    reference: np.ndarray  # encoded rows that may be learnt from
    audit: np.ndarray  # the encoded audit table
    queries: int = 0  # rows put to the model so far
    spent: Counter[str] = field(default_factory=Counter)  # those among them that had a named purpose
    most_queries: float = np.inf
    counted_by: "Victim | None" = None  # the one that this was lifted from
    shares_above: dict[float, float] = field(default_factory=dict)  # of the reference, by each `top` share's cut-off
    _derived: dict[Hashable, Any] = field(default_factory=dict, repr=False)
    _lock: Any = field(default_factory=RLock, repr=False)

    @property
    def decision(self) -> Decision:
        return self.cutoff or self.model.decision

    @property
    def bands(self) -> Bands | None:
        """Its decision, if that rests on one number a row."""
        return self.cutoff if isinstance(self.cutoff, Bands) else None

    @property
    def outputs(self) -> list[Any]:
        """A name for each column of `scores`."""
        return list(self.bands.outputs) if self.bands else self.classes

    @property
    def unit(self) -> float:
        """The size of a large change in its `scores`."""
        return self.bands.unit if self.bands else 1.0

    @property
    def all_queries(self) -> int:
        """The model's meter also counts a server's retries, but not what a cluster asked."""
        return max(self.queries, self.model.meter.queries)

    def scores(self, rows: np.ndarray) -> np.ndarray:
        """Each class's probability, or a lone score, for a matrix of encoded rows."""
        size = int(min(max(CELLS_A_BATCH // rows.shape[1], 1), self.model.meter.rows_a_call))
        batches = [self._score(rows[start : start + size]) for start in range(0, len(rows), size)]
        return np.concatenate(batches) if batches else np.empty((0, len(self.outputs)))

    def predict(self, rows: np.ndarray, scores: np.ndarray | None = None) -> np.ndarray:
        scores = self.scores(rows) if scores is None else scores
        decided = self.decision.predict(scores)
        if not self.cutoff and len(asked := np.flatnonzero(self.model.unsettled(scores, decided))):
            self._count(len(asked))
            with _calling_the_model():
                decided[asked] = self.model.meter.call(lambda: self.model.decide(rows[asked], self.space), len(asked))
        return decided

    def telling_scores(self, scores: np.ndarray, predicted: np.ndarray) -> np.ndarray:
        """One number a row: the score that the bands cut, or else the probability of the `predicted` class."""
        return self.bands.score(scores) if self.bands else scores[np.arange(len(scores)), predicted]

    def learn_cut_off(self, scores: np.ndarray, predicted: np.ndarray) -> None:
        """Where the model's own `predict` overrules its scores by a cut-off, searches aim at that one."""
        if self.cutoff or scores.shape[1] != 2 or (predicted == self.decision.predict(scores)).all():
            return
        below = scores[predicted == 0, 1].max(initial=0)
        above = scores[predicted == 1, 1].min(initial=1)
        if self.model.may_overrule and below < above:
            roundest = (round((below + above) / 2, places) for places in range(1, 18))
            cut = next((cut for cut in roundest if below <= cut < above and cut > 0), (below + above) / 2)
            self.model.decision = Decision(1, float(cut), estimated=True)

    def flips(self, rows: np.ndarray, goal: Goal | np.ndarray, scores: np.ndarray | None = None) -> np.ndarray:
        """Whether each row meets the goal, or a mask of wanted classes, firmly enough for a search to settle on it."""
        goal = goal if isinstance(goal, Goal) else Goal(self.decision, goal)
        scores = self.scores(rows) if scores is None else scores
        flipped = self.grants(rows, goal, scores)
        return flipped & ~self.frail(scores, goal, flipped)

    def grants(self, rows: np.ndarray, goal: Goal, scores: np.ndarray) -> np.ndarray:
        """Whether the model's own decision meets the goal, however narrowly."""
        return goal.is_met_by(self.predict(rows, scores), scores)

    def frail(self, scores: np.ndarray, goal: Goal, flipped: np.ndarray) -> np.ndarray:
        """The flips so near the cut-off that the rounding of another batch size might undo them.

        A score exactly on the cut-off is not there by rounding: it comes from points, votes or a plateau.
        """
        lead = np.abs(goal.lead(as_logits(scores)))
        frail = flipped & (lead < self.model.margin) & (lead > TIE)
        return frail & (frail.any() and not self.once("counts", self._counts))

    def structure(self) -> Ensemble | Additive:
        """Raises `Opaque` unless the model's trees or terms can be read, and reproduce its own scores."""
        return self.once("structure", self._read_structure)

    def lifted(self) -> "Victim":
        """The same over hidden features too, for a model without a `structure`. Raises `Opaque` unless that has one."""
        return self.once("lifted", self._lift)

    def network(self) -> "torch.nn.Module":
        """Raises `Opaque` unless the model itself is differentiable."""
        return self.once("network", self._read_network)

    def layers(self) -> tuple["Columns", list["Layer"]]:
        """Raises `Opaque` unless the model is a network whose layers can be read, and reproduce its own scores."""
        return self.once("layers", lambda: parity.checked_layers(self.network(), self.scores, self.space, self.audit))

    @property
    def is_black_box(self) -> bool:
        for read in (self.structure, self.lifted, self.network):
            with suppress(Opaque):
                read()
                return False
        return True

    @contextmanager
    def within(self, space: Space, purpose: str) -> Iterator["Victim"]:
        """The same model under another threat. It shares nothing that was derived, and its queries count here."""
        other = Victim(self.model, space, self.classes, self.cutoff, self.reference, self.audit)
        with self.spending(purpose):
            try:
                yield other
            finally:
                self.queries += other.queries

    @contextmanager
    def spending(self, purpose: str, most: float = np.inf) -> Iterator[None]:
        """Books the queries made inside to a purpose. Any beyond `most` raise `OutOfQueries`."""
        before = self.queries
        self.most_queries = before + most
        try:
            yield
        finally:
            self.most_queries = np.inf
            self.spent[purpose] += self.queries - before

    def once(self, name: Hashable, make: Callable[[], T]) -> T:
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
        scores = np.unique(self.scores(self.reference[:256]))
        scores = scores[(scores > 1e-3) & (scores < 1 - 1e-3)].tolist()
        return bool(scores) and all(abs(Fraction(score).limit_denominator(1000) - score) < 1e-7 for score in scores)

    def _read_structure(self) -> Ensemble | Additive:
        known = self._known()
        structure = self.model.structure(self.space, known)
        try:
            parity.check_structure(
                structure, self._explained_scores, self.space, known, self.model.margin >= FLOAT32_MARGIN
            )
        except Unanswered:
            raise
        except AuditError as error:
            raise Opaque(f"it fails on values within the features' bounds ({error})") from error
        return structure

    def _lift(self) -> "Victim":
        from riskcheck.models.lifted import lifted

        if (model := lifted(self.model, self.space, self._known())) is None:
            self.structure()  # its reason is the one to give
            return self
        space = model.widened(self.space)
        size = None if model.is_stepped else CELLS_A_BATCH // (2 * len(space.features))  # enough to guide and check
        reference, audit = (model.lift(rows[:size]) for rows in (self.reference, self.audit))
        victim = Victim(model, space, self.classes, self.cutoff, reference, audit, counted_by=self)
        victim.structure()
        parity.check_twin(victim.scores, self.scores, reference, model.strip)
        return victim

    def _explained_scores(self, rows: np.ndarray) -> np.ndarray:
        """A structure describes scores, so it proves nothing of a decision that does not follow from them."""
        scores = self.scores(rows)
        if self.model.may_overrule and not self.cutoff:
            expected = self.decision.predict(scores)
            overruled = (self.predict(rows, scores) != expected) & ~self.model.near_ties(scores, expected)
            if overruled.any() or self.decision.estimated:
                raise Opaque("its own `predict` does not follow from its scores. State its cut-off as `threshold`")
        return scores

    def _read_network(self) -> "torch.nn.Module":
        try:
            structure = self.structure()
        except Opaque:
            structure = None
        if not isinstance(structure, Additive) or structure.link.blend:
            network = self.model.network(self.space, self._known())
            from riskcheck.models.networks.calibration import Calibrated

            if isinstance(network, Calibrated):
                network.aim(self.decision)
            return network
        from riskcheck.models.networks.additive import as_network

        return as_network(structure, self.space, self._known())

    def _known(self) -> np.ndarray:
        return np.concatenate([self.reference, self.audit])

    def _count(self, rows: int) -> None:
        if self.counted_by:
            self.counted_by._count(rows)
        with self._lock:
            if self.queries + rows > self.most_queries:
                raise OutOfQueries
            self.model.meter.count(rows)
            self.queries += rows

    def _score(self, rows: np.ndarray) -> np.ndarray:
        self._count(len(rows))
        return checked_scores(self.model, rows, self.space, len(self.outputs))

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
        raise (Unanswered if is_outage(error) else AuditError)(f"the model raised {brief(error)}") from error


def first_answer(model: Model, table: np.ndarray, space: Space) -> tuple[int, int]:
    """Settles the types that the model takes. Returns the number of its outputs, and of the rows put to it."""
    first_gaps = np.isnan(table).argmax(axis=0)
    rows = table[np.union1d(np.arange(min(FIRST_ROWS, len(table))), first_gaps)]
    model.meter.count(len(rows))
    try:
        return checked_scores(model, rows, space).shape[1], len(rows)
    except Unanswered:
        raise
    except AuditError as failure:
        # Whoever serves it must then convert the table first, and NumPy's types are what they convert it to.
        own = model.signature
        model.signature = replace(own, plain=True, own_names={})
        decoded = space.decode(rows, model.inputs)
        if own.own_names or not own.cast(decoded, space).equals(model.signature.cast(decoded, space)):
            model.meter.count(len(rows))
            with suppress(AuditError):
                return checked_scores(model, rows, space).shape[1], 2 * len(rows)
        raise failure from failure.__cause__


def checked_scores(model: Model, rows: np.ndarray, space: Space, classes: int | None = None) -> np.ndarray:
    with _calling_the_model():
        scores = np.asarray(model.meter.call(lambda: model.scores(rows, space), len(rows)), float)
    if scores.ndim != 2 or scores.shape != (len(rows), 1 if model.gives_score else classes or max(scores.shape[1], 2)):
        expected = "one score for each" if model.gives_score else "a score for each class"
        raise AuditError(f"expected {expected} of {len(rows):,} rows; the model gave shape {scores.shape}")
    if not np.isfinite(scores).all():
        raise AuditError(f"the model returned NaN or infinity for {(~np.isfinite(scores)).any(axis=1).sum():,} rows")
    if not model.gives_score and (scores.min() < 0 or scores.max() > 1 + ROUNDING):
        raise AuditError(f"expected probabilities; the model returned {scores.min():.4g} to {scores.max():.4g}")
    return scores
