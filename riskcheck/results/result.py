"""What an audit found: the content of `result.json`, with the rows and samples beside it."""

from datetime import datetime
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from pydantic import BaseModel, ConfigDict, Field

from riskcheck.space import max_cost
from riskcheck.suite.schema import Form

FORMAT = 1
ROUNDING = "rounding."  # before a field's name, in `rows`: what its sample lost by being stored in the table's type

Verdict = Literal["pass", "fail", "inconclusive"]
SEVERITY: list[Verdict] = ["pass", "inconclusive", "fail"]


class GatePart(BaseModel):
    """A gate on one predicted class or segment."""

    name: str
    verdict: Verdict
    value: float | None
    bound: float | None  # the confidence bound on the side of the limit
    rows: int
    evidence: Literal["proved", "searched"] | None = None
    reason: str


class Gate(GatePart):
    """`value`, `bound` and `rows` are over all rows; `verdict` is the worst of the `parts`."""

    check: str
    metric: str
    limit: float
    by: str | None
    level: Literal["fail", "warn"]
    measured: bool  # false if the metric could not be computed
    parts: list[GatePart]


class FieldReach(BaseModel):
    """What the budget allows in one feature, and how much the flips within it rely on that feature."""

    name: str
    kind: str
    importance: float
    status: Literal["movable", "out of reach", "locked", "derived"]
    allows: str  # in the feature's own units, as in "up to ±1,400"
    terms: str = ""  # its tolerance or cost, as in "10%, at least 500"
    frozen: float | None = None  # under a bare percentage: the share of rows that hold 0, and so cannot move
    flips_alone: float | None = None  # if out of reach: the share of rows that changing only this field flips
    flips_blank: float | None = None  # if the threat leaves its blank out: the share of rows that the blank flips
    tried_alone: int = 0  # the rows behind those two shares
    tried_blank: int = 0
    used: float = 0.0  # the share of the flipped rows whose least perceptible edit changes it


class ModelFacts(BaseModel):
    kind: str
    uri: str  # "" for a live object
    classes: list[str]
    cutoff: str  # in words
    top: str | None = None  # the cut-offs as stated, if one is a share such as `top 1%`
    shares: list[float]  # of the audit table, predicted as each class
    registered: tuple[str, str] | None = None  # name and version
    logged_id: str | None = None


class ReadingCheck(BaseModel):
    """One piece of evidence that the audited model is the served one."""

    name: str
    confirmed: bool
    finding: str


class TableFacts(BaseModel):
    source: str
    rows: int


class WeightFacts(BaseModel):
    column: str
    total: float  # of all the rows that the attacked ones stand for


class TuningTrial(BaseModel):
    settings: dict[str, Any]
    value: float


class AttackFacts(BaseModel):
    method: str = ""
    settings: dict[str, Any]


class Change(BaseModel):
    field: str
    old: str
    new: str


class Example(BaseModel):
    row: int
    id: str | None
    perceptibility: float
    before: str  # the predicted class
    after: str
    changes: list[Change]


class Remedy(BaseModel):
    """The flip rate if this field and those before it were verified."""

    field: str
    flip_rate: float
    rows: int = 0  # the flipped rows that were searched again


class CurvePoint(BaseModel):
    budget: float
    flipped: float
    possible: float  # the share not proved safe


class DataCheck(BaseModel):
    table: str
    rule: str
    passed: bool
    unexpected: int
    rows: int


class EarlierRun(BaseModel):
    run_id: str
    started: datetime
    verdict: str
    flip_rate: float
    attacked: int | None = None


class TrendBreak(BaseModel):
    """The audit before this one, if its threat or its cut-off was another."""

    run_id: str
    started: datetime
    differences: list[str]  # the names of the MLflow parameters


class Result(BaseModel):
    model_config = ConfigDict(arbitrary_types_allowed=True)

    format: int = FORMAT
    name: str
    verdict: Verdict
    metrics: dict[str, float | None]  # None if it cannot be computed; in the file, also if it is infinite
    infinite: list[str] = []
    counts: dict[str, int] = {}  # the rows behind each metric
    gates: list[Gate]
    run_id: str | None = None
    started: datetime
    attacked: int
    weight: WeightFacts | None = None
    goal: str
    budget: float
    norm: str
    form: Form = "importance"  # how the suite says what an edit costs
    confidence: float
    model: ModelFacts
    baseline: ModelFacts | None = None
    reading: list[ReadingCheck] = []
    inferred: list[str] = []  # what was read off the model's answers and the table's cells
    tables: dict[str, TableFacts]
    fields: list[FieldReach]
    attacks: dict[str, AttackFacts]
    trials: dict[str, list[TuningTrial]]  # by attack, or by `detector.NAME`
    curve: list[CurvePoint]
    remedies: list[Remedy]
    can_harden: bool = False  # the model is of a kind that `riskcheck harden` refits
    examples: list[Example]  # row values: empty with `tracking.samples: false`
    detectors: list[dict[str, Any]]
    data_checks: list[DataCheck]
    notes: list[str]  # anything else that a reader must know
    trend: list[EarlierRun] = []  # under the same resolved threat and cut-off, oldest first
    trend_break: TrendBreak | None = None
    seconds: dict[str, float]
    queries: dict[str, int]
    hashes: dict[str, str]
    versions: dict[str, str]
    suite_file: str | None = None

    suite: dict[str, Any] = Field(exclude=True, repr=False)  # with every default filled in
    rows: pd.DataFrame = Field(exclude=True, repr=False)
    samples: pd.DataFrame = Field(exclude=True, repr=False)
    originals: pd.DataFrame | None = Field(None, exclude=True, repr=False)  # the samples' rows before their edits
    folder: Path | None = Field(None, exclude=True)

    def model_post_init(self, context: Any) -> None:
        self.metrics |= dict.fromkeys(self.infinite, np.inf)
        self.infinite = [name for name, value in self.metrics.items() if value == np.inf]

    @property
    def passed(self) -> bool:
        return self.verdict == "pass"

    @property
    def is_early(self) -> bool:
        """Whether release 0.2.0 or earlier wrote it. Those took every row for an equal and independent draw."""
        return self.versions.get("riskcheck") in ("0.1.0", "0.2.0")

    @property
    def shares_rows(self) -> bool:
        """Whether row values may go to MLflow and into the report."""
        return bool(self.suite["tracking"]["samples"])

    @property
    def outcomes(self) -> dict[str, int]:
        """How many of the attacked rows are `flipped`, `safe` and `undecided`."""
        best = self.rows[self.rows["attack"] == "minimal"]
        flipped = int((best["perceptibility"] <= max_cost(self.budget)).sum())
        safe = int((best["lower_bound"] > max_cost(self.budget)).sum())
        return {"flipped": flipped, "safe": safe, "undecided": len(best) - flipped - safe}

    def as_shared(self) -> Self:
        """As MLflow and the report get it."""
        return self if self.shares_rows else self.without_row_values()

    def without_row_values(self) -> Self:
        """Samples and ids go, and so do bounds and levels, which were read off real rows."""
        features = {
            name: {key: value for key, value in spec.items() if key not in ("min", "max", "values", "levels")}
            for name, spec in self.suite["features"].items()
        }
        rows = self.rows.drop(columns=[name for name in self.rows if name == "id" or name.startswith(ROUNDING)])
        samples = self.samples[["_row", "_attack"]].head(0)
        suite = self.suite | {"features": features}
        return self.model_copy(update={"suite": suite, "rows": rows, "samples": samples, "originals": None})

    def __repr__(self) -> str:
        return f"<Result {self.name}: {self.verdict}, flip_rate {self.metrics['flip_rate']:.3f}>"

    __str__ = __repr__  # pydantic's would print the example edits


CURVE_PERCENTAGES = range(0, 401, 10)  # of the budget
