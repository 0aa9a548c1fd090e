"""`report.html`: one self-contained page for the validator, with no scripts, that also prints."""

from functools import cache
from itertools import accumulate
from math import isfinite
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from riskcheck.results.figures import amount, figure, share
from riskcheck.results.reports import wording
from riskcheck.results.reports.charts import Chart, round_ticks, share_ticks
from riskcheck.results.result import EarlierRun, FieldReach, GatePart, Result
from riskcheck.text import counted

MOST_LEVELS = 6
MOST_TUNINGS = 24
MOST_TRIALS = 200
MOST_DATES = 6

_STATUSES = ("movable", "out of reach", "derived", "locked")


def render_report(result: Result) -> str:
    limits = [gate.limit for gate in result.gates if gate.metric == "flip_rate" and not gate.by]
    fields = sorted(result.fields, key=lambda f: (_STATUSES.index(f.status), -f.used, -(f.flips_alone or 0)))
    return render_page(
        "report.html",
        result=result,
        fields=fields,
        limit=min(limits, default=None),
        curve=_curve(result, limits),
        trend=_trend(result, limits),
        tunings=_tunings(result),
    )


def render_page(template: str, **content: Any) -> str:
    return _environment().get_template(template).render(**content)


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("riskcheck.results.reports"),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=lambda value: value if isinstance(value, Markup) else wording.one_line(value, 20_000),
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.globals |= {"wording": wording, "figure": _figure, "measured": _measured, "values": _values}
    environment.filters |= {"share": share, "whole": "{:,}".format, "short": wording.one_line}
    environment.filters |= {"digits": "{:.3g}".format, "settings": _settings, "counted": counted}
    return environment


def _figure(metric: str, value: float | None) -> str:
    return "–" if value is None or not isfinite(value) else figure(metric, value)


def _measured(metric: str, part: GatePart) -> str:
    """A reopened result holds None for an infinite value, and must read as the original did."""
    return "∞" if part.rows and part.value in (None, float("inf")) else _figure(metric, part.value)


def _values(result: Result, field: FieldReach) -> str:
    """The values that a field may be given; nothing if the result may not show them."""
    spec = result.suite["features"].get(field.name, {})
    if options := spec.get("levels") or [_value(each) for each in spec.get("values", ())]:
        return ", ".join(wording.first_few([wording.one_line(each, 40) for each in options], MOST_LEVELS))
    return f"{_value(spec['min'])} to {_value(spec['max'])}" if "min" in spec else ""


def _value(value: float | str) -> str:
    return value if isinstance(value, str) else amount(value)  # a date is text already


def _settings(settings: dict[str, Any]) -> str:
    return ", ".join(
        f"{key} {f'{value:.3g}' if isinstance(value, float) else value}" for key, value in settings.items()
    )


def _curve(result: Result, limits: list[float]) -> dict[str, Any]:
    budgets, flipped, possible = zip(
        *((each.budget, each.flipped, each.possible) for each in result.curve), strict=True
    )
    multiples = [result.budget * index for index in range(round(budgets[-1] / result.budget) + 1)]
    chart = Chart({value: f"{value:.4g}" for value in multiples}, share_ticks([*possible, *limits]))
    return {"chart": chart, "line": chart.points(budgets, flipped), "band": chart.band(budgets, flipped, possible)}


def _trend(result: Result, limits: list[float]) -> dict[str, Any] | None:
    if not result.trend:
        return None
    rate = result.metrics["flip_rate"] or 0
    runs = [*result.trend, EarlierRun(run_id="", started=result.started, verdict=result.verdict, flip_rate=rate)]
    last = len(runs) - 1
    rates = [run.flip_rate for run in runs]
    form = "%H:%M" if runs[0].started.date() == result.started.date() else "%Y-%m-%d"
    ticks = {float(index): f"{runs[index].started:{form}}" for index in range(last, -1, -(last // MOST_DATES + 1))}
    chart = Chart({-0.3: ""} | ticks | {last + 0.3: ""}, share_ticks([*rates, *limits], 4), height=200)
    return {"chart": chart, "runs": runs, "line": chart.points(range(len(runs)), rates)}


def _tunings(result: Result) -> list[dict[str, Any]]:
    tunings = []
    for name, trials in list(result.trials.items())[:MOST_TUNINGS]:
        values = [trial.value for trial in trials]
        best = list(accumulate(values, max))
        every = -(-len(values) // MOST_TRIALS)
        chart = Chart(round_ticks(len(values), "g", 1), round_ticks(best[-1], "g", 0.01, 4), 360, 160)
        numbers = range(1, len(values) + 1)[::every]
        dots = list(zip(numbers, values[::every], strict=True))
        line = chart.points(numbers, best[::every])
        tunings.append(
            {"name": name, "trials": len(values), "best": best[-1], "chart": chart, "dots": dots, "line": line}
        )
    return tunings
