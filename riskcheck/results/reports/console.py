"""The verdict on the console. Row values appear only on a terminal, never in a log."""

import sys
import textwrap
from collections.abc import Iterable, Sequence, Sized

from rich.console import Console
from rich.table import Table
from rich.text import Text

from riskcheck.results.figures import figure, share
from riskcheck.results.reports import advice, wording
from riskcheck.results.result import DataCheck, FieldReach, Gate, ModelFacts, ReadingCheck, Result
from riskcheck.text import counted

MOST_EXAMPLES = 4
MOST_PARTS = 12

COLOURS = {"pass": "bold green", "fail": "bold red", "inconclusive": "bold yellow"}


class Page:
    def __init__(self) -> None:
        self.console = Console(width=None if sys.stdout.isatty() else 160, highlight=False)

    def line(self, text: str = "", style: str = "", indent: int = 0) -> None:
        text = _flat(text)
        margin = " " * indent
        if sys.stdout.isatty():
            text = f"\n{margin}".join(textwrap.wrap(text, self.console.width - indent, break_long_words=False))
        self.console.print(Text(margin + text, style), soft_wrap=True)

    def heading(self, text: str) -> None:
        self.line()
        self.line(text, "bold")

    def table(self, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
        table = Table(*header, box=None, header_style="dim", padding=(0, 0, 0, 2))
        for row in rows:
            table.add_row(*(Text(_flat(cell)) for cell in row))
        self.console.print(table)


def _flat(text: str) -> str:
    return wording.one_line(text, len(text))


def print_result(result: Result) -> None:
    page = Page()
    page.line()
    page.line(f"{result.verdict.upper()}: {result.name}", COLOURS[result.verdict])
    page.line(" ".join([wording.tally(result), *(" ".join(cause) for cause in advice.causes(result))]))
    page.line(wording.headline(result))
    page.line(f"Model: {result.model.kind}. {wording.cutoff(result.model, result.tables['audit'].rows)}")
    page.line(f"Search: {result.attacks['minimal'].method}.")
    for note in filter(None, [*result.notes, wording.trend_break(result)]):
        page.line(note, "yellow")
    page.heading("Gates")
    for gate in result.gates:
        _gate(page, gate)
    movable = wording.movable(result.fields)
    page.heading(wording.ALLOWED)
    rows = ([field.name, field.allows, share(field.used)] for field in movable[: wording.MOST_FIELDS])
    page.table(["field", "change", f"share of the {counted(result.outcomes['flipped'], 'flip')} that use it"], rows)
    _more(page, movable, wording.MOST_FIELDS, indent=2)
    _out_of_reach(page, wording.out_of_reach_title(result.fields), result.fields)
    if blanks := wording.blanks(result.fields):
        page.heading(wording.blanks_title(result.fields))
        page.line(", ".join(blanks), indent=2)
    _reading(page, [*wording.reading(result.reading), *result.inferred])
    if len(result.attacks) > 1:
        page.heading(f"Attacks, each on {counted(result.attacked, 'row')}")
        titles = _OF_ATTACKS | {"mean_perceptibility": f"mean {wording.size(result)}"}
        page.table(["", *titles.values()], ([name, *_figures(result, name, titles)] for name in result.attacks))
    if result.detectors:
        _detectors(page, result)
    if result.examples and sys.stdout.isatty():
        page.heading("Example edits, all within the budget")
        for example in result.examples[:: -(-len(result.examples) // MOST_EXAMPLES)]:
            changes = "; ".join(f"{change.field} {change.old} → {change.new}" for change in example.changes)
            page.line(f"{example.id or f'row {example.row}'}: {changes} ({example.before} → {example.after})", indent=2)
    _data_checks(page, result.data_checks)
    page.heading("What to do")
    for step in advice.next_steps(result):
        page.line(step, indent=2)
    page.line()
    report = f" Report: {result.folder / 'report.html'}" if result.folder else ""
    page.line(f"MLflow run {result.run_id}; see it with `riskcheck ui`.{report}", "dim")


def print_plan(
    name: str,
    model: ModelFacts,
    attacked: int,
    rows: int,
    gates: list[tuple[str, str]],
    fields: list[FieldReach],
    checks: list[DataCheck],
    reading: list[ReadingCheck],
) -> None:
    page = Page()
    page.line(f"{name} is ready to run: {counted(attacked, 'row')} to attack.", COLOURS["pass"])
    page.line(f"Model: {model.kind}. {wording.cutoff(model, rows)}")
    page.heading("Gates")
    for gate, needs in gates:
        page.line(f"{gate}: {needs}.", indent=2)
    page.heading(wording.ALLOWED)
    page.table(["field", "change"], ([field.name, field.allows] for field in wording.movable(fields)))
    _out_of_reach(page, "Out of the budget's reach", fields)
    _reading(page, wording.reading(reading))
    _data_checks(page, checks)


_OF_ATTACKS = {
    "flip_rate": "flips in budget",
    "success_rate": "flips at any size",
    "mean_perceptibility": "mean size",
    "optimality": "optimality",
}
_OF_DETECTORS = {"minimal.fpr": "false alarms", "minimal.tpr": "edits caught", "undetected_flip_rate": "flips unseen"}


def _figures(result: Result, prefix: str, keys: Iterable[str]) -> list[str]:
    return [figure(f"{prefix}.{key}", result.metrics.get(f"{prefix}.{key}")) for key in keys]


def _detectors(page: Page, result: Result) -> None:
    page.heading("Detectors, on the rows set aside to test them")
    for detector in result.detectors:
        prefix = f"detector.{detector['name']}."
        rates = (f"{title} {wording.rate(result, prefix + key)}" for key, title in _OF_DETECTORS.items())
        page.line(f"{detector['name']}: {'; '.join(rates)}. {wording.benefit(result, detector)}", indent=2)


def _gate(page: Page, gate: Gate) -> None:
    page.line(f"{wording.status(gate)}  {gate.name}", COLOURS[gate.verdict], indent=2)
    page.line(gate.reason, indent=4)
    for part in wording.worst_first(gate)[:MOST_PARTS]:
        measured = f"{figure(gate.metric, part.value)} of {counted(part.rows, 'row')}"
        page.line(f"{part.verdict}: {part.name}, {measured}", "dim", 4)
    _more(page, gate.parts, MOST_PARTS, indent=4)


def _more(page: Page, items: Sized, most: int, indent: int) -> None:
    if len(items) > most:
        page.line(f"and {len(items) - most:,} more in the report", "dim", indent)


def _out_of_reach(page: Page, heading: str, fields: list[FieldReach]) -> None:
    if beyond := wording.out_of_reach(fields):
        page.heading(heading)
        page.line(", ".join(beyond), indent=2)


def _reading(page: Page, lines: list[str]) -> None:
    page.heading(wording.READING)
    for line in lines:
        page.line(line, indent=2)


def _data_checks(page: Page, checks: list[DataCheck]) -> None:
    if failed := [check for check in checks if not check.passed]:
        page.heading("Data checks that real rows break")
        for check in failed:
            count = f" ({check.unexpected:,} of {check.rows:,} rows)" if check.unexpected else ""
            page.line(f"{check.table}: {check.rule}{count}", indent=2)
