"""The pages: `report.html` for the validator, and a notebook's output. They have no scripts, and ask for nothing."""

import re
from functools import cache
from math import isfinite
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from riskcheck.results.figures import figure, rounded, share, size
from riskcheck.results.reports import advice, wording
from riskcheck.results.reports.charts import charts_of
from riskcheck.results.result import FieldReach, GatePart, Result
from riskcheck.text import counted

MOST_LEVELS = 10

_STATUSES = ("movable", "out of reach", "derived", "locked")


def render_report(result: Result) -> str:
    fields = sorted(result.fields, key=lambda f: (_STATUSES.index(f.status), -f.used, -(f.flips_alone or 0)))
    charts = charts_of(result)
    return render_page("report.html", result=result, fields=fields, charts=charts, outcomes=result.outcomes)


def render_notebook(result: Result) -> str:
    """The verdict, the gates and the curve. It holds no row value, since a notebook is saved with its outputs."""
    return render_page("notebook.html", result=result, curve=charts_of(result)["curve"])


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
    environment.globals |= {"wording": wording, "advice": advice}
    environment.globals |= {"figure": _figure, "measured": _measured, "values": _values}
    environment.filters |= {"share": share, "whole": "{:,}".format, "short": wording.one_line}
    environment.filters |= {"digits": "{:.3g}".format, "settings": _settings, "counted": counted}
    environment.filters |= {"prose": _prose, "size": size}
    return environment


def _figure(metric: str, value: float | None) -> str:
    return "–" if value is None or not isfinite(value) else figure(metric, value)


def _measured(metric: str, part: GatePart) -> str:
    """A reopened result holds None for an infinite value, and must read as the original did."""
    return "∞" if part.rows and part.value in (None, float("inf")) else _figure(metric, part.value)


def _values(result: Result, field: FieldReach) -> tuple[str, str]:
    """The range, or else the list, of the values that a field may be given; neither if the result may not show them."""
    spec = result.suite["features"].get(field.name, {})
    if options := spec.get("levels") or [_value(each) for each in spec.get("values", ())]:
        return "", " · ".join(wording.first_few([wording.one_line(each, 80) for each in options], MOST_LEVELS))
    return f"{_value(spec['min'])} to {_value(spec['max'])}" if "min" in spec else "", ""


def _value(value: float | str) -> str:
    return value if isinstance(value, str) else rounded(value)  # a date is text already


def _settings(settings: dict[str, Any]) -> str:
    return ", ".join(
        f"{key} {f'{value:.3g}' if isinstance(value, float) else value}" for key, value in settings.items()
    )


def _prose(text: str, most: int = 600) -> Markup:
    """A sentence, with what it sets in backticks as code."""
    return Markup(re.sub("`([^`]+)`", r"<code>\1</code>", str(escape(wording.one_line(text, most)))))
