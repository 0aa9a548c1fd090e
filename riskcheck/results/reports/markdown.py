"""`summary.md`: the verdict for a pull request and for the MLflow run's description, with no row values."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from itertools import accumulate

from riskcheck.results.figures import share
from riskcheck.results.reports import advice, wording
from riskcheck.results.reports.wording import one_line
from riskcheck.results.result import Result
from riskcheck.text import counted

MOST_CHARACTERS = 60_000  # a GitHub comment holds 65,536
MOST_FIELDS = 12

_CUT = "\n\nThe rest is in `report.html`.\n"
# Words that no Markdown dialect acts on. Escaping the others would not do: a mention or a link survives a backslash.
_INERT = re.compile(r"(?!.*www\.)[(“]?(?:[-+−±]?[^\W_]+(?:[-_'.,][^\W_]+)*%?|`[\w.]+`|[=→])[)”]?[.,;:]?", re.IGNORECASE)


def render_summary(result: Result, most: int = MOST_CHARACTERS) -> str:
    """The most important lines come first, and only whole lines are dropped to keep within `most` characters."""
    lines = [f"{line}\n" for line in _lines(result)]
    kept = bisect_right(list(accumulate(map(len, lines))), most - len(_CUT))
    return "".join(lines[:kept]) + _CUT * (kept < len(lines))


def _lines(result: Result) -> Iterator[str]:
    yield f"### {result.verdict.upper()}: {_code(result.name)}\n"
    yield f"**{wording.tally(result)}**\n"
    for gate in wording.gates_worst_first(result):
        yield f"- **{wording.status(gate)}** {_code(gate.name)}: {_prose(gate.reason)}"
    yield f"\n**What to do.** {' '.join(advice.next_steps(result, _code, _prose))}"
    yield f"\n{_prose(wording.headline(result))}"
    yield f"\nModel: {_prose(result.model.kind)}. {_prose(wording.cutoff(result.model, result.tables['audit'].rows))}"
    yield from (f"\n> {_prose(note)}" for note in result.notes)
    if result.trend_break:
        yield f"\n{_prose(wording.trend_break(result))}"
    if beyond := wording.out_of_reach(result.fields, _code):
        yield f"\n**{wording.out_of_reach_title(result.fields)}:** {', '.join(wording.first_few(beyond, 50))}."
    for heading, names in ((wording.blanks_title(result.fields), wording.blanks), (wording.LOCKED, wording.locked)):
        if found := names(result.fields, _code):
            yield f"\n**{heading}:** {', '.join(wording.first_few(found, 50))}."
    if result.reading:
        yield f"\n**{wording.READING}**\n"
        yield from (f"- {_prose(line)}" for line in [*wording.reading(result.reading), *result.inferred])
    yield f"\n**{wording.ALLOWED}:**\n"
    flips = counted(result.outcomes["flipped"], "flip")
    allowed = [
        f"{_code(field.name)}: {_prose(field.allows)}"
        + f" (used by {share(field.used)} of the {flips})" * (field.used > 0)
        for field in wording.movable(result.fields)
    ]
    yield from (f"- {line}" for line in wording.first_few(allowed, MOST_FIELDS))
    yield "\nThe evidence is in `report.html`" + (f", in MLflow run {_code(result.run_id)}." if result.run_id else ".")


def _prose(text: str) -> str:
    """A sentence that may quote users' names."""
    return " ".join(word if _INERT.fullmatch(word) else _code(word, 600) for word in one_line(text, 600).split())


def _code(text: str, most: int = 200) -> str:
    line = one_line(text, most)
    if not (runs := re.findall("`+", line)):
        return f"`{line}`"
    fence = f"{max(runs)}`"
    return f"{fence} {line} {fence}"
