"""The verdict on the console. Row values appear only on a terminal, never in a log."""

import sys
import textwrap
from collections.abc import Iterable, Sequence

from rich.console import Console
from rich.table import Table
from rich.text import Text

from riskcheck.analysis.limits import figure
from riskcheck.errors import printable
from riskcheck.reports import wording
from riskcheck.result import DataCheck, FieldReach, Gate, ModelFacts, Result

MOST_FIELDS = 25
MOST_EXAMPLES = 4
MOST_PARTS = 12

_COLOURS = {"pass": "bold green", "fail": "bold red", "inconclusive": "bold yellow"}


class _Page:
    def __init__(self) -> None:
        self.console = Console(width=None if sys.stdout.isatty() else 160, highlight=False)

    def line(self, text: str = "", style: str = "", indent: int = 0) -> None:
        text, margin = printable(text).replace("\n", " "), " " * indent
        if sys.stdout.isatty():
            text = f"\n{margin}".join(textwrap.wrap(text, self.console.width - indent, break_long_words=False))
        self.console.print(Text(margin + text, style), soft_wrap=True)

    def heading(self, text: str) -> None:
        self.line()
        self.line(text, "bold")

    def table(self, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
        table = Table(*header, box=None, header_style="dim", padding=(0, 0, 0, 2))
        for row in rows:
            table.add_row(*(Text(printable(cell).replace("\n", " ")) for cell in row))
        self.console.print(table)


def print_result(result: Result) -> None:
    page = _Page()
    page.line()
    page.line(f"{result.verdict.upper()}: {result.name}", _COLOURS[result.verdict])
    page.line(wording.headline(result))
    page.line(f"Model: {result.model.kind}. {wording.cutoff(result.model)}")
    page.line(f"Search: {result.attacks['minimal'].method}.")
    for note in result.notes:
        page.line(note, "yellow")
    page.heading("Gates")
    for gate in result.gates:
        _gate(page, gate)
    _fields(page, result.fields, with_use=True)
    if advice := wording.remedies(result):
        page.heading("What to do")
        page.line(advice, indent=2)
    if len(result.attacks) > 1:
        _metrics(page, result, "Attacks", {name: name for name in result.attacks}, _OF_ATTACKS)
    if result.detectors:
        _metrics(
            page, result, "Detectors", {d["name"]: f"detector.{d['name']}" for d in result.detectors}, _OF_DETECTORS
        )
    if result.examples and sys.stdout.isatty():
        page.heading("Example edits")
        for example in result.examples[:: -(-len(result.examples) // MOST_EXAMPLES)]:
            changes = "; ".join(f"{change.field} {change.old} → {change.new}" for change in example.changes)
            page.line(f"{example.id or f'row {example.row}'}: {changes}", indent=2)
    _data_checks(page, result.data_checks)
    page.line()
    report = f" Report: {result.folder / 'report.html'}" if result.folder else ""
    page.line(f"MLflow run {result.run_id}; see it with `riskcheck ui`.{report}", "dim")


def print_plan(
    name: str,
    model: ModelFacts,
    attacked: int,
    gates: list[tuple[str, str]],
    fields: list[FieldReach],
    checks: list[DataCheck],
) -> None:
    page = _Page()
    page.line(f"{name} is ready to run: {attacked:,} rows to attack.", _COLOURS["pass"])
    page.line(f"Model: {model.kind}. {wording.cutoff(model)}")
    page.heading("Gates")
    for gate, needs in gates:
        page.line(f"{gate}: {needs}.", indent=2)
    _fields(page, fields, with_use=False)
    _data_checks(page, checks)


_OF_ATTACKS = {
    "flip_rate": "flips in budget",
    "success_rate": "flips at any size",
    "mean_perceptibility": "mean perceptibility",
    "optimality": "optimality",
}
_OF_DETECTORS = {"minimal.fpr": "false alarms", "minimal.tpr": "edits caught", "undetected_flip_rate": "flips unseen"}


def _metrics(page: _Page, result: Result, title: str, prefixes: dict[str, str], columns: dict[str, str]) -> None:
    page.heading(title)
    rows = [
        [name, *(figure(f".{key}", result.metrics.get(f"{prefix}.{key}")) for key in columns)]
        for name, prefix in prefixes.items()
    ]
    page.table(["", *columns.values()], rows)


def _gate(page: _Page, gate: Gate) -> None:
    page.line(f"{wording.status(gate)}  {gate.name}", _COLOURS[gate.verdict], indent=2)
    page.line(gate.reason, indent=4)
    for part in sorted(gate.parts, key=lambda part: part.verdict == "pass")[:MOST_PARTS]:
        page.line(f"{part.verdict}: {part.name}, {figure(gate.metric, part.value)} of {part.rows:,} rows", "dim", 4)
    if len(gate.parts) > MOST_PARTS:
        page.line(f"and {len(gate.parts) - MOST_PARTS} more in the report", "dim", 4)


def _fields(page: _Page, fields: list[FieldReach], with_use: bool) -> None:
    movable = sorted((field for field in fields if field.status == "movable"), key=lambda field: -field.used)
    page.heading("What the budget allows, one field at a time")
    header = ["field", "change", "share of flips that use it"][: 2 + with_use]
    page.table(header, ([f.name, f.allows, f"{f.used:.0%}"][: len(header)] for f in movable[:MOST_FIELDS]))
    if len(movable) > MOST_FIELDS:
        page.line(f"and {len(movable) - MOST_FIELDS} more in the report", indent=2)
    if beyond := wording.out_of_reach(fields):
        share = ", with the share of rows that each flips alone" * with_use
        page.heading(f"Out of the budget's reach{share}")
        page.line(", ".join(beyond), indent=2)


def _data_checks(page: _Page, checks: list[DataCheck]) -> None:
    if failed := [check for check in checks if not check.passed]:
        page.heading("Data checks that real rows break")
        for check in failed:
            count = f" ({check.unexpected:,} of {check.rows:,} rows)" if check.unexpected else ""
            page.line(f"{check.table}: {check.rule}{count}", indent=2)
