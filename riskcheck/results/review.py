"""A result as Python users get it: the stored facts, and ways to look at them."""

from typing import TYPE_CHECKING

import pandas as pd

from riskcheck.errors import InputError
from riskcheck.results import result as stored
from riskcheck.results.edits import changed_fields
from riskcheck.results.reports.story import Story, story_of
from riskcheck.text import suggestion

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Result(stored.Result):
    @property
    def edits(self) -> pd.DataFrame:
        """A line for each changed field of each confirmed edit: `row`, `attack`, `field`, `old` and `new`."""
        return self._edits(self.samples)

    def explain(self, row: int) -> Story:
        """What the audit found for one row of the audit table, counted from 0, in words."""
        if not 0 <= row < (count := self.tables["audit"].rows):
            raise InputError(f"expected a row of the audit table, from 0 to {count - 1:,}; found {row}")
        own = self.samples[(self.samples["_row"] == row) & (self.samples["_attack"] == "minimal")]
        return story_of(self, row, self._edits(own))

    def plot(self, chart: str = "curve") -> "Figure":
        """One of the report's charts: `curve`, `trend`, or `tuning.NAME` for a tuned attack or detector."""
        from riskcheck.results.reports.charts import charts_of

        charts = charts_of(self)
        if chart not in charts:
            raise InputError(f"this result has no chart `{chart}`. {suggestion(chart, charts)}")
        return charts[chart].figure()

    def _repr_html_(self) -> str:
        from riskcheck.results.reports.html import render_notebook

        return render_notebook(self)

    def _edits(self, samples: pd.DataFrame) -> pd.DataFrame:
        if self.originals is None:
            raise InputError(
                "this copy of the result has no `originals.parquet`, with the rows before their edits. "
                "Open the folder that `riskcheck run --out` wrote or, if an earlier release wrote it, audit again"
            )
        return changed_fields(samples, self.originals, self.suite["features"])
