"""Each chart, drawn once: as a matplotlib figure for Python, and from that as SVG for the pages."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from io import BytesIO, StringIO
from itertools import accumulate
from threading import RLock
from typing import Any

from markupsafe import Markup
from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from riskcheck.results.figures import share, size
from riskcheck.results.reports import wording
from riskcheck.results.result import EarlierRun, Result, TuningTrial

MOST_TRIALS = 200
MOST_DATES = 5
TUNING = "tuning."

INK = "#1c2430"
SOFT = "#566173"
RULE = "#dde2e9"
HOT = "#b42318"
OPEN = "#e0a82e"
COOL = "#34608f"

# In points. A page shows a point as at least a pixel, even in MLflow's preview, so text is never below its size here.
WIDE = (480, 235)
SMALL = (340, 180)
LEFT, RIGHT, TOP, BOTTOM = 66, 26, 24, 50  # fixed, since measuring the labels takes longer than all the drawing

_STYLE = {
    "font.size": 12,
    "svg.fonttype": "none",  # text stays text
    "svg.hashsalt": "riskcheck",  # the same result gives the same page
    "text.parse_math": False,
    "axes.grid": True,
    "axes.grid.axis": "y",
    "axes.axisbelow": True,
    **{f"axes.spines.{side}": False for side in ("top", "right", "left")},
    **dict.fromkeys(("axes.edgecolor", "grid.color"), RULE),
    **dict.fromkeys(("axes.labelcolor", "xtick.color", "ytick.color"), SOFT),
    "ytick.major.size": 0,
    "text.color": INK,
}
GUIDE: dict[str, Any] = {"color": INK, "linewidth": 0.8, "linestyle": (0, (4, 4))}
_METADATA = ("Creator", "Date", "Format", "Type")
_styling = RLock()


class NotebookFigure(Figure):
    """A notebook shows it without `pyplot`, which would keep every figure alive."""

    def _repr_png_(self) -> bytes:
        self.savefig(image := BytesIO(), format="png", dpi=100)
        return image.getvalue()


@dataclass(frozen=True)
class Chart:
    title: str
    draw: Callable[[Axes], None]
    points: tuple[int, int] = WIDE

    def figure(self) -> Figure:
        width, height = self.points
        with _styled():
            figure = NotebookFigure((width / 72, height / 72))
            figure.subplots_adjust(LEFT / width, BOTTOM / height, 1 - RIGHT / width, 1 - TOP / height)
            self.draw(figure.subplots())
        return figure

    def svg(self) -> Markup:
        """To stand inside a page, so without its own size, its groups' ids or its style sheet."""
        with _styled():
            self.figure().savefig(file := StringIO(), format="svg", metadata=dict.fromkeys(_METADATA))
        inside = re.sub(r'(?s)^.*?<svg[^>]*>|<style.*?</style>|(?<=<g) id="[^"]*"', "", file.getvalue())
        opening = Markup('<svg class="chart" viewBox="0 0 {} {}" role="img" aria-label="{}">')
        return opening.format(*self.points, self.title) + Markup(re.sub(r"\s+", " ", inside).strip())


@contextmanager
def _styled() -> Iterator[None]:
    """matplotlib's settings belong to the whole process, so audits take turns, and the caller gets its own back."""
    with _styling, style.context(["default", _STYLE]):
        yield


def charts_of(result: Result) -> dict[str, Chart]:
    charts = {"curve": Chart("The share of rows flipped at each budget", partial(_curve, result))}
    if result.trend:
        charts["trend"] = Chart("The flip rate of each audit", partial(_trend, result))
    for name, trials in result.trials.items():
        charts[TUNING + name] = Chart("The objective of each trial", partial(_tuning, trials), SMALL)
    return charts


def _curve(result: Result, axes: Axes) -> None:
    budgets, flipped, possible = zip(*((p.budget, p.flipped, p.possible) for p in result.curve), strict=True)
    rate = result.metrics["flip_rate"] or 0
    axes.fill_between(budgets, flipped, possible, color=OPEN, alpha=0.3, linewidth=0)
    axes.plot(budgets, flipped, color=HOT, linewidth=1.8, clip_on=False)
    axes.axvline(result.budget, **GUIDE)
    axes.plot(result.budget, rate, "o", color=HOT, clip_on=False)
    axes.text(result.budget, 1.04, f"this audit: {share(rate)}", transform=axes.get_xaxis_transform(), ha="center")
    multiples = [result.budget * index for index in range(round(budgets[-1] / result.budget) + 1)]
    axes.set_xticks(multiples, [size(each) for each in multiples])
    axes.set(xlim=(0, budgets[-1]), xlabel=f"Budget ({wording.size(result)})")
    flip_rate_axis(result, axes, max(possible), f"Flipped, of {result.attacked:,} rows")


def _trend(result: Result, axes: Axes) -> None:
    rate = result.metrics["flip_rate"] or 0
    runs = [*result.trend, EarlierRun(run_id="", started=result.started, verdict=result.verdict, flip_rate=rate)]
    numbers = range(1, len(runs) + 1)
    rates = [run.flip_rate for run in runs]
    axes.plot(numbers, rates, color=COOL, linewidth=1.4)
    fills = [COOL if run.verdict == "pass" else "white" for run in runs]
    edges = [COOL if run.verdict == "pass" else HOT for run in runs]
    axes.scatter(numbers, rates, facecolors=fills, edgecolors=edges, linewidths=1.6, zorder=3, clip_on=False)
    form = "%H:%M" if runs[0].started.date() == result.started.date() else "%Y-%m-%d"
    # Audits of the same minute or day share one tick, under the last of them.
    last_of = {f"{run.started:{form}}": number for number, run in zip(numbers, runs, strict=True)}
    ticks: dict[int, str] = {}
    for label, number in reversed(last_of.items()):
        if min(ticks, default=number + len(runs)) - number >= len(runs) / MOST_DATES:
            ticks[number] = label
    axes.set_xticks(list(ticks), list(ticks.values()))
    axes.set(xlim=(0.5, len(runs) + 0.5), xlabel="Audits, in order (times in UTC)")
    flip_rate_axis(result, axes, max(rates), "Flip rate")


def flip_rate_axis(result: Result, axes: Axes, highest: float, title: str) -> None:
    limits = [gate.limit for gate in result.gates if gate.metric == "flip_rate" and not gate.by]
    if limits:
        axes.axhline(min(limits), **GUIDE, clip_on=False)
        beside: dict[str, Any] = {
            "xycoords": axes.get_yaxis_transform(),
            "xytext": (0, 4),
            "textcoords": "offset points",
        }
        axes.annotate(f"limit {share(min(limits))}", (1, min(limits)), ha="right", annotation_clip=False, **beside)
    _round_axis(axes, max(highest, min(limits, default=0), 0.05), title)
    axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))


def _tuning(trials: list[TuningTrial], axes: Axes) -> None:
    values = [trial.value for trial in trials]
    every = -(-len(values) // MOST_TRIALS)
    numbers = range(1, len(values) + 1)[::every]
    axes.plot(numbers, list(accumulate(values, max))[::every], color=COOL, linewidth=1.4, clip_on=False)
    axes.plot(numbers, values[::every], "o", color=COOL, markersize=4, clip_on=False)
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))
    axes.set(xlim=(0.5, len(values) + 0.5), xlabel="Trial")
    _round_axis(axes, max(*values, 0.05), "Objective")


def _round_axis(axes: Axes, highest: float, title: str) -> None:
    ticks = MaxNLocator(5, steps=[1, 2, 5, 10]).tick_values(0, highest)
    axes.set(yticks=ticks, ylim=(0, ticks[-1]), ylabel=title)
