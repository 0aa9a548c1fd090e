"""`index.html`: the suites of one command, side by side."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from riskcheck.results.reports.html import render_page
from riskcheck.results.result import SEVERITY, Result

INDEX = "index.html"
_MARK = '<meta name="generator" content="riskcheck index">'


def render_index(results: list[Result], broken: Mapping[str, str]) -> str:
    """`broken` holds, for each suite file without a result, why there is none."""
    worst = max((result.verdict for result in results), key=SEVERITY.index, default="pass")
    verdict = "incomplete" if broken and worst != "fail" else worst
    return render_page(INDEX, results=results, broken=broken, verdict=verdict)


def clear_index(folder: Path) -> None:
    """Removes an earlier command's, and never a page of the user's."""
    with suppress(OSError):
        if _MARK.encode() in (folder / INDEX).read_bytes():
            (folder / INDEX).unlink()
