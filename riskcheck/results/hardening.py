"""What hardening did: the content of `hardening.json`, with the two audits and the model beside it."""

from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field, computed_field

from riskcheck.results.result import Verdict
from riskcheck.results.review import Result

MOST_SHIFT = 0.01  # of the share of rows that get a decision
MOST_MISCALIBRATION = 0.015  # beyond the original's


class Trial(BaseModel):
    """One refit, measured on the validation rows. The original has no settings."""

    settings: dict[str, float]
    flip_rate: float
    loss: float
    margin: float  # of the loss, one-sided at the suite's confidence
    meets_gates: bool | None  # those on flips; None if they cannot be judged there
    fault: str = ""  # why it is no drop-in replacement


class Accuracy(BaseModel):
    metric: str  # AUC or R²
    before: float
    after: float
    margin: float  # of the loss, one-sided at the suite's confidence
    calibration_before: float | None
    calibration_after: float | None

    @property
    def loss(self) -> float:
        return self.before - self.after


class Changes(BaseModel):
    name: str
    rows: int
    changed: int
    before: list[float]  # the share of each decision
    after: list[float]


class Influence(BaseModel):
    name: str
    locked: bool
    before: float  # a share of all fields' influence
    after: float


class Comparison(BaseModel):
    """The two models on the rows that judge them."""

    accuracy: Accuracy
    decisions: Changes
    segments: list[Changes]
    influence: list[Influence]
    unshuffled: list[str]  # the fields whose influence is unknown, since the model fails when they are shuffled


class Refitting(Comparison):
    refitted: str  # as in "4,800 leaves"
    reference_rows: int  # that the refit used
    validation_rows: int
    divided: bool  # whether those came from the audit table
    flips_on_hybrids: bool  # whether they were so few that the trials' flip rates are those of made-up rows
    max_loss: float
    trials: list[Trial]  # the original first
    chosen: int
    files: list[str]  # the model's, in the folder; the first is the one to load


class Hardening(Refitting):
    run_id: str | None = None
    registered: tuple[str, str] | None = None  # name and version

    before: Result = Field(exclude=True, repr=False)
    after: Result = Field(exclude=True, repr=False)
    folder: Path = Field(exclude=True)
    model: Any = Field(exclude=True, repr=False)  # a URI; or an object, if the original was given as one

    @property
    def path(self) -> Path:
        return self.folder / self.files[0]

    @property
    def loss(self) -> float:
        return self.accuracy.loss

    @property
    def lost_too_much(self) -> bool:
        return self.loss - self.accuracy.margin > self.max_loss

    @computed_field  # type: ignore[prop-decorator]
    @property
    def verdict(self) -> Verdict:
        return "fail" if self.lost_too_much else self.after.verdict

    @property
    def passed(self) -> bool:
        return self.verdict == "pass"

    @property
    def needed(self) -> Trial | None:
        """The cheapest trial beyond the allowed loss that met the gates, if the chosen one's flips are too many."""
        chosen = self.trials[self.chosen]
        stronger = [t for t in self.trials if t.meets_gates and not t.fault and t.flip_rate < chosen.flip_rate]
        return min((t for t in stronger if t.loss > self.max_loss), key=lambda t: t.loss, default=None)

    def __repr__(self) -> str:
        rates = " → ".join(f"{result.metrics['flip_rate']:.3f}" for result in (self.before, self.after))
        return f"<Hardening {self.after.name}: {self.verdict}, flip_rate {rates}, loss {self.loss:.4f}>"

    __str__ = __repr__
