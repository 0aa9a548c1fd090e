"""Holding one metric, on one set of rows, to a limit."""

import operator
from bisect import bisect_left
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from riskcheck.evaluation.exposure import WeightedRate
from riskcheck.evaluation.measures import Measure, RateDifference, clopper_pearson
from riskcheck.results.figures import figure
from riskcheck.results.metric_kinds import MetricKind, kind_of
from riskcheck.results.result import GatePart, Verdict
from riskcheck.space import TOLERANCE
from riskcheck.text import counted

MOST_UNCONVERGED = 0.01  # a search that finds more than this share of rows in its second half has not stopped
CROWDED = 1.5  # a candidate that leaves this many times the baseline's rows open to attack dilutes its rate
MOST_ROWS = 100_000_000

_COMPARISONS = {"<=": operator.le, "<": operator.lt, ">=": operator.ge, ">": operator.gt}


@dataclass(frozen=True)
class Limit:
    metric: str
    comparison: str
    limit: float
    confidence: float

    @property
    def is_ceiling(self) -> bool:
        return self.comparison.startswith("<")

    @property
    def kind(self) -> MetricKind:
        return kind_of(self.metric)

    @property
    def asks_for_good(self) -> bool:
        return self.kind.good == ("low" if self.is_ceiling else "high")

    @property
    def holds_flips(self) -> bool:
        """Whether a model that any edit flips would break it."""
        least, most = (0, 1) if self.kind.is_share else (TOLERANCE, np.inf)
        worst = most if self.is_ceiling else least
        return self.kind.holds_flips and self.asks_for_good and not self.admits(worst)

    def admits(self, value: float) -> bool:
        # Rounding keeps 0.3 - 0.25 from breaking a limit of 0.05.
        return bool(_COMPARISONS[self.comparison](round(value, 12), round(self.limit, 12)))

    def rows_needed(self, rate: float | None = None) -> int | None:
        """The fewest rows on which this rate, by default a spotless one, would pass; None if no number would."""
        kept = float(not self.is_ceiling) if rate is None else rate

        def passes(count: int) -> bool:
            return self.admits(clopper_pearson(kept * count, count, self.confidence)[self.is_ceiling])

        counts = range(1, MOST_ROWS)
        return counts[bisect_left(counts, True, key=passes)] if passes(counts[-1]) else None

    def judge(self, name: str, measure: Measure, segments: int = 0) -> GatePart:
        """One of several `segments` fails only if its bound, adjusted for their number, breaks the limit."""
        value = measure.value
        if value is None:
            reason = f"Cannot be computed: {measure.absent}."
            return GatePart(name=name, verdict="inconclusive", value=None, bound=None, rows=0, reason=reason)
        bound = self._bound(measure)
        measured = f"{self._text(value)} on {counted(len(measure), 'row')}"
        if measure.groups is not None and measure.draws < len(measure):
            measured += f" (worth {measure.draws:,.0f} independent, by `data.group`)"
        limit = self._text(self.limit)
        sure = f"{self.confidence * 100:g}% confidence"

        def part(verdict: Verdict, reason: str, **more: Any) -> GatePart:
            facts: dict[str, Any] = {"value": value, "bound": bound, "rows": len(measure)} | more
            return GatePart(name=name, verdict=verdict, reason=reason, **facts)

        if self.admits(certified := measure.certified[self.is_ceiling]) and not measure.doubts:
            reason = f"Calibrated to hold {self._text(certified)} at {sure}; measured {measured}."
            return part("pass", reason, bound=certified)
        if not self.admits(value):
            if segments and self.admits(measure.bounds(1 - (1 - self.confidence) / segments)[not self.is_ceiling]):
                reason = f"{measured} breaks the limit of {limit}, but among {segments} segments that may be chance."
                return part("inconclusive", f"{reason} More rows would settle it.")
            return part("fail", f"{measured} breaks the limit of {limit}.")
        if not self.admits(bound):
            reason = f"{measured} keeps to the limit of {limit}, but at {sure} it could be {self._text(bound)}."
            return part("inconclusive", f"{reason} {self._more_rows(measure, value)}")
        reason = f"{measured}, and no worse than {self._text(bound)} at {sure}, keeps to the limit of {limit}."
        if dilution := self._dilution(measure):
            return part("inconclusive", f"{measured} keeps to the limit of {limit}, but {dilution}.")
        searched = self.kind.searched and self.asks_for_good
        if not (searched or measure.doubts):
            return part("pass", reason)
        if (
            searched
            and measure.proved is not None
            and self.admits(self._bound(replace(measure, values=measure.proved)))
        ):
            return part("pass", f"{reason} Proved: no stronger attack could change this.", evidence="proved")
        if doubt := self._doubt(measure):
            return part("inconclusive", f"{measured} keeps to the limit of {limit}, but is not proved, and {doubt}.")
        return part("pass", f"{reason} Searched, not proved: a stronger attack may find more.", evidence="searched")

    def _text(self, value: float) -> str:
        return figure(self.metric, value)

    def _bound(self, measure: Measure) -> float:
        return measure.bounds(self.confidence)[self.is_ceiling]

    def _more_rows(self, measure: Measure, value: float) -> str:
        if measure.capped:
            return "Raise `threat.effort` to measure more rows."
        if isinstance(measure, WeightedRate):
            sampled = measure.weights is not None and (measure.weights > 1).any()
            more = "The limit needs more room" if self.kind.is_total else "More rows would settle it"
            remedy = "Raise `data.max_rows`" if sampled else more
            return f"The bound allows for a few more flips as heavy as the heaviest row. {remedy}."
        if measure.statistic != "rate":
            return "More rows would settle it."
        if (needed := self.rows_needed(value)) is None:
            return "No number of rows would settle it at this rate; the limit needs some room."
        unit = "more row" if measure.groups is None else "more group"
        return f"About {counted(max(needed - int(measure.draws), 1), unit)} at this rate would settle it."

    def _dilution(self, measure: Measure) -> str | None:
        """A rate falls if a model refuses many more rows, even while more of its refusals can be reversed."""
        if not (isinstance(measure, RateDifference) and self.asks_for_good):
            return None
        (flips, flips_before), (rows, rows_before) = measure.totals
        if rows <= CROWDED * rows_before or self.admits((flips - flips_before) / rows_before):
            return None
        return (
            f"only because the model leaves {rows:,.0f} rows to attack and the baseline {rows_before:,.0f}: "
            f"{flips:,.0f} of them flip, against {flips_before:,.0f}. "
            "Compare them at like cut-offs, or gate on `flip_rate`"
        )

    def _doubt(self, measure: Measure) -> str | None:
        if measure.doubts:
            return "; ".join(measure.doubts)
        unconverged = 0 if measure.unconverged is None else int(measure.unconverged.sum())
        if unconverged > max(MOST_UNCONVERGED * len(measure), 1) or not self._survives(measure, unconverged):
            return "the search was still finding flips. Raise `threat.effort` to settle it"
        if measure.pessimistic is not None and not self._survives(
            replace(measure, values=measure.pessimistic), unconverged
        ):
            return (
                "slightly smaller edits, which this search often misses, would break it. "
                "A proof would settle it: raise `threat.effort` or, for a black box, audit the model itself"
            )
        return None

    def _survives(self, measure: Measure, flips: int) -> bool:
        """Whether it would still pass with this many more flips."""
        more = flips if self.is_ceiling else -flips
        if isinstance(measure, RateDifference):
            return self.admits(self._bound(measure) + more / np.isfinite(measure.values[:, 0]).sum())
        if isinstance(measure, WeightedRate):
            return self.admits(self._bound(measure.losing_heaviest(flips)))
        if measure.statistic != "rate":
            return self.admits(self._bound(measure))
        rate = np.clip((measure.value or 0) + more / len(measure), 0, 1)
        return self.admits(clopper_pearson(rate * measure.draws, measure.draws, self.confidence)[self.is_ceiling])
