"""A hardening for its readers: the console, and `report.html`."""

from collections.abc import Iterator
from functools import partial
from math import ceil, sqrt

from matplotlib.axes import Axes

from riskcheck.results.figures import share
from riskcheck.results.hardening import MOST_MISCALIBRATION, MOST_SHIFT, Hardening, Influence
from riskcheck.results.metric_kinds import kind_of
from riskcheck.results.reports import charts, console, wording
from riskcheck.results.reports.html import render_page
from riskcheck.results.result import Gate, Result
from riskcheck.text import counted, listed

MOST_FIELDS = 8  # that lost influence, and as many that gained it
NOTABLE = 0.005  # a change in a field's share of the influence


def render_hardening(hardening: Hardening) -> str:
    chart = charts.Chart("The flip rate and the loss of each trial", partial(_trade, hardening))
    lost, gained = _movers(hardening)
    return render_page(
        "hardening.html",
        hardening=hardening,
        headline=headline(hardening),
        warnings=warnings(hardening),
        loss=_loss(hardening),
        chart=chart,
        lost=lost,
        gained=gained,
    )


def print_hardening(hardening: Hardening) -> None:
    page = console.Page()
    before, after = hardening.before, hardening.after
    accuracy = hardening.accuracy
    page.line()
    page.line(f"{hardening.verdict.upper()}: {after.name}, hardened", console.COLOURS[hardening.verdict])
    page.line(headline(hardening))
    for warning in warnings(hardening):
        page.line(warning, "yellow")
    page.line()
    rows = [
        ["verdict", before.verdict, after.verdict],
        ["flip rate", _rate(before), _rate(after)],
        ["proved safe", *(share(each.metrics["proved_safe_rate"] or 0) for each in (before, after))],
        [accuracy.metric, f"{accuracy.before:.4f}", f"{accuracy.after:.4f}"],
    ]
    decisions = hardening.decisions
    if len(decisions.before) > 1:
        shares = zip(after.model.classes, decisions.before, decisions.after, strict=True)
        rows += [[f"decided {name}", share(old), share(new)] for name, old, new in shares]
    page.table(["", "before", "after"], rows)
    page.line(_loss(hardening), indent=2)
    page.heading("Gates after hardening")
    for gate in after.gates:
        page.line(f"{wording.status(gate)}  {gate.name}", console.COLOURS[gate.verdict], indent=2)
        page.line(gate.reason, indent=4)
    page.heading("What changed")
    if len(decisions.before) > 1:
        page.line(f"{decisions.changed:,} of {counted(decisions.rows, 'decision')}.", indent=2)
    for title, fields in zip(("Lost influence", "Gained influence"), _movers(hardening), strict=True):
        if fields:
            moves = (f"{field.name} {field.before:.0%} → {field.after:.0%}" for field in fields[:4])
            page.line(f"{title}: {', '.join(moves)}.", indent=2)
    page.line()
    if hardening.registered:
        page.line("Registered as {}, version {}.".format(*hardening.registered))
    page.line(f"Model: {hardening.path}. Report: {hardening.folder / 'report.html'}", "dim")


def headline(hardening: Hardening) -> str:
    accuracy = hardening.accuracy
    return (
        f"The flip rate went from {_rate(hardening.before)} to {_rate(hardening.after)}, and {accuracy.metric} from "
        f"{accuracy.before:.4f} to {accuracy.after:.4f}, on {counted(hardening.decisions.rows, 'row')} "
        "that played no part in hardening."
    )


def warnings(hardening: Hardening) -> list[str]:
    accuracy = hardening.accuracy
    limit = f"{hardening.max_loss:g}"
    found = []
    if not hardening.chosen:
        found.append(f"No refit did better within a loss of {limit}, so the new model equals the original.")
    if hardening.loss > hardening.max_loss:
        loss = f"The loss of {accuracy.metric} is {hardening.loss:.4f} ± {accuracy.margin:.4f}"
        clearly = hardening.lost_too_much
        found.append(f"{loss}, {'clearly' if clearly else 'which chance may have put'} above the limit of {limit}.")
    if hardening.after.metrics["flip_rate"] and any(map(_has_too_many_flips, hardening.after.gates)):
        found.append(_price(hardening))
    if hardening.divided and any(kind_of(gate.metric).is_total for gate in hardening.after.gates):
        found.append("These rows are a part of the audit table, so each limit on `exposure` is cut to their share.")
    found += _missed_promises(hardening)
    if locked := [field.name for field in _movers(hardening)[1] if field.locked]:
        found.append(f"Influence moved onto locked fields: {listed(locked)}. Check that the model may rely on them.")
    if hardening.unshuffled:
        found.append(f"The influence of {listed(hardening.unshuffled)} is unknown: shuffling them breaks the model.")
    return found


def _missed_promises(hardening: Hardening) -> Iterator[str]:
    """The tuning held to them on the validation rows, and the audit's rows may show otherwise."""
    decisions = hardening.decisions
    shares = zip(hardening.after.model.classes, decisions.before, decisions.after, strict=True)
    name, old, new = max(shares, key=lambda each: round(abs(each[2] - each[1]), 9))
    if (moved := round(abs(new - old), 9)) > MOST_SHIFT:
        chance = 2 * sqrt(decisions.changed) / decisions.rows  # two standard errors of a net change
        matched_on = counted(hardening.validation_rows, "validation row")
        yield (
            f"The share decided “{name}” went from {share(old)} to {share(new)}. That is {100 * moved:.1f} ± "
            f"{100 * chance:.1f} points, where hardening aims for {100 * MOST_SHIFT:g} at most. "
            f"It was matched on {'the reference' if hardening.after.model.top else matched_on}."
        )
    before, after = hardening.accuracy.calibration_before or 0, hardening.accuracy.calibration_after or 0
    if after > before + MOST_MISCALIBRATION:
        yield (
            f"The calibration error went from {before:.3f} to {after:.3f} on {counted(decisions.rows, 'row')}, "
            f"where hardening aims to add {MOST_MISCALIBRATION:g} at most."
        )


def _has_too_many_flips(gate: Gate) -> bool:
    """A gate may also be inconclusive for a reason that no refit removes, such as a field that nobody ruled on."""
    kind = kind_of(gate.metric)
    if gate.level != "fail" or gate.verdict == "pass" or not kind.holds_flips:
        return False
    bounds = [part.bound for part in gate.parts or [gate] if part.bound is not None]
    return any(bound > gate.limit if kind.good == "low" else bound < gate.limit for bound in bounds)


def _price(hardening: Hardening) -> str:
    start = f"The gate is not met within a loss of {hardening.max_loss:g}."
    if needed := hardening.needed:
        enough = ceil(1000 * (needed.loss + min(needed.margin, needed.loss))) / 1000
        return f"{start} On the validation rows, a loss of {needed.loss:.4f} met it. Try `--max-loss {enough:g}`."
    if hardening.trials[hardening.chosen].meets_gates:
        return f"{start} This model met it on the validation rows, so a little more loss, or more audit rows, may do."
    least = min((trial for trial in hardening.trials if not trial.fault), key=lambda t: (t.flip_rate, t.loss))
    fewest = (
        f"Of those that could replace the model, the best flipped {share(least.flip_rate)} and lost {least.loss:.4f}."
    )
    if unfit := min((t for t in hardening.trials if t.meets_gates and t.fault), key=lambda t: t.loss, default=None):
        return f"{start} A refit met it at a loss of {unfit.loss:.4f}, but {unfit.fault}, so it is no replacement."
    return f"{start} No trial met it at any loss. {fewest}"


def _loss(hardening: Hardening) -> str:
    accuracy = hardening.accuracy
    return (
        f"The loss of {accuracy.metric} is {accuracy.loss:.4f}, give or take {accuracy.margin:.4f}. "
        f"The limit is {hardening.max_loss:g}."
    )


def _rate(result: Result) -> str:
    return share(result.metrics["flip_rate"] or 0)


def _movers(hardening: Hardening) -> tuple[list[Influence], list[Influence]]:
    """The fields that lost most influence, and those that gained most."""
    fields = sorted(hardening.influence, key=lambda field: field.after - field.before)
    lost = [field for field in fields if field.before - field.after > NOTABLE]
    gained = [field for field in reversed(fields) if field.after - field.before > NOTABLE]
    return lost[:MOST_FIELDS], gained[:MOST_FIELDS]


def _trade(hardening: Hardening, axes: Axes) -> None:
    trials = [trial for trial in hardening.trials if not trial.fault]
    chosen = hardening.trials[hardening.chosen]
    axes.plot([t.loss for t in trials], [t.flip_rate for t in trials], "o", color=charts.COOL, ms=4, clip_on=False)
    axes.annotate("original", (0, trials[0].flip_rate), xytext=(7, -4), textcoords="offset points")
    axes.plot(chosen.loss, chosen.flip_rate, "o", color=charts.HOT, clip_on=False)
    if hardening.max_loss < 2 * max(trial.loss for trial in trials) + 0.01:
        axes.axvline(hardening.max_loss, **charts.GUIDE)
        axes.text(hardening.max_loss, 1.04, "allowed loss", transform=axes.get_xaxis_transform(), ha="center")
    left, right = axes.get_xlim()
    axes.set_xlim(left, right + (right - left) / 4)  # room for the name of the gate's limit
    axes.locator_params("x", nbins=5)
    axes.set(xlabel=f"{hardening.accuracy.metric} given up")
    charts.flip_rate_axis(hardening.after, axes, max(trial.flip_rate for trial in trials), "Flip rate")
