"""What every model offers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, SupportsIndex

import numpy as np
import pandas as pd

from riskcheck.models.decision import Decision, as_logits
from riskcheck.models.meter import CallLock, Meter
from riskcheck.models.signature import Signature
from riskcheck.models.structure import Additive, Ensemble
from riskcheck.space import Space
from riskcheck.space.feature import is_float32

if TYPE_CHECKING:
    import torch

FLOAT32_MARGIN = 1e-5
NEAR_TIE = 1e-6  # in log-odds


class Opaque(Exception):
    """The model cannot offer what was asked of it. The message tells the user why."""


@dataclass(frozen=True)
class Origin:
    """Where a model came from."""

    uri: str = ""  # loads the same model again: an absolute path, or an alias pinned to its version; "" if live
    digest: str = ""  # SHA-256 of all its content; "" if some part cannot be covered
    version: tuple[str, str] | None = None  # its name and version in the MLflow registry
    logged_id: str | None = None  # its MLflow LoggedModel
    earlier_digest: str = ""  # as release 0.2.0 computed it, to verify that release's results
    saved_with: str = ""  # "saved by scikit-learn 1.3.2 and read by 1.9.1", and the remedy; "" if they are the same


@dataclass(eq=False, kw_only=True)
class Model(ABC):
    kind: str  # in words, such as "XGBoost, 300 rounds"
    inputs: list[str]  # the columns that it reads, in order
    classes: list[Any] | None = None  # its own names for its outputs
    levels: Mapping[str, Sequence[Any]] = field(default_factory=dict)  # the categories that it was trained on
    decision: Decision = field(default_factory=Decision)  # its own cut-off
    labels_only: bool = False  # then `scores` are 0 or 1
    gives_score: bool = False  # then `scores` has one column, of any numbers
    margin: float = 1e-6  # the lead, in log-odds, at which a flip holds at any batch size; 0 if it never varies
    raw_cut: float | None = None  # if there is one, the scores are the logistic of a raw score less this
    may_overrule: bool = False  # its `predict` is not known to follow from its scores
    lock: CallLock = field(default_factory=CallLock)
    meter: Meter = field(default_factory=Meter)
    signature: Signature = field(default_factory=Signature)
    origin: Origin = field(default_factory=Origin)
    rebuild: Callable[[], "Model"] | None = None  # makes it anew in another process, if it cannot be pickled

    def numbered(self, space: Space) -> list[str]:
        """The features whose levels it is given by index, so that only the suite can say which is which."""
        return []

    @property
    def words(self) -> set[str]:
        """The columns that it is known to take as text."""
        encoded = {name for name, levels in self.levels.items() if any(isinstance(level, str) for level in levels)}
        return encoded | {name for name, dtype in self.signature.types.items() if name and dtype.kind == "U"}

    @property
    def numbers(self) -> set[str]:
        """The columns that it is known to take as numbers."""
        stated = {name for name, dtype in self.signature.types.items() if name and dtype.kind in "biuf"}
        return stated | (set(self.levels) - self.words)

    @property
    def categories(self) -> set[str]:
        """The columns that it is known to take as categories, even if they hold numbers."""
        return set()

    @abstractmethod
    def scores(self, rows: np.ndarray, space: Space) -> np.ndarray:
        """Each class's probability, or the score, from the library's own prediction call on raw values."""

    def frame(self, rows: np.ndarray, space: Space) -> pd.DataFrame:
        """The raw inputs in the types that the model takes: what it is asked about, and what the samples hold.

        They are a copy, since it may edit its argument.
        """
        frame = self.signature.cast(space.decode(rows.copy(), self.inputs), space)
        if 0 < self.margin < FLOAT32_MARGIN and any(map(is_float32, frame.dtypes)):
            self.margin = FLOAT32_MARGIN
        return frame

    def served(self, frame: pd.DataFrame) -> pd.DataFrame:
        """`frame`, under the user's own names for its columns."""
        return frame.rename(columns=self.signature.own_names) if self.signature.own_names else frame

    def unsettled(self, scores: np.ndarray, decided: np.ndarray) -> np.ndarray:
        """The rows whose class may not follow from their scores, so that `decide` must be asked."""
        return np.zeros(len(scores), bool)

    def decide(self, rows: np.ndarray, space: Space) -> np.ndarray:
        """The index of the class that the model's own `predict` gives."""
        raise NotImplementedError

    def near_ties(self, scores: np.ndarray, decided: np.ndarray) -> np.ndarray:
        """The rows whose scores leave the decision to the library's own way of breaking a tie."""
        lead = self.decision.lead(as_logits(scores), np.arange(scores.shape[1]) == decided[:, None])
        return lead < max(NEAR_TIE, self.margin)

    def structure(self, space: Space, known: np.ndarray) -> Ensemble | Additive:
        """The model in terms of raw features, exact on every legal edit of the `known` rows."""
        raise Opaque("it is neither a tree ensemble nor a linear model")

    def network(self, space: Space, known: np.ndarray) -> "torch.nn.Module":
        """A differentiable function from encoded rows to one logit for each class."""
        raise Opaque("it gives no gradients")

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        if self.rebuild is None:
            return super().__reduce_ex__(protocol)
        settled = {name: value for name, value in vars(self).items() if isinstance(value, str | bool | float)}
        return self.rebuild, (), {**settled, "classes": self.classes, "signature": self.signature}
