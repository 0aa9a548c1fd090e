"""The sentences that every report shares. None holds a row value."""

from riskcheck.result import FieldReach, Gate, ModelFacts, Result


def headline(result: Result) -> str:
    flipped, safe, undecided = (result.metrics[key] for key in ("flip_rate", "proved_safe_rate", "undecided_rate"))
    outcome = "reversed" if result.goal == "any" else f"turned into {result.goal}"
    return (
        f"{flipped:.1%} of {result.attacked:,} decisions can be {outcome} by an edit that an expert would not notice "
        f"(perceptibility up to {result.budget:g}). {safe:.1%} are proved safe, and {undecided:.1%} are undecided."
    )


def cutoff(model: ModelFacts) -> str:
    shares = ", ".join(f"{share:.1%} {name}" for name, share in zip(model.classes, model.shares, strict=True))
    return f"Cut-off: {model.cutoff}. It predicts {shares}."


def status(gate: Gate) -> str:
    """A gate's verdict, as in "PASS (proved)"."""
    if gate.level == "warn" and gate.verdict != "pass":
        return f"WARN ({gate.verdict})"
    return gate.verdict.upper() + (f" ({gate.evidence})" if gate.evidence else "")


def remedies(result: Result) -> str:
    """As in "Verify income: 47% → 12%; also duration: → 3%."; empty if there is none."""
    if not result.remedies:
        return ""
    first, *rest = result.remedies
    steps = [f"Verify {first.field}: {result.metrics['flip_rate']:.0%} → {first.flip_rate:.0%}"]
    return "; ".join(steps + [f"also {each.field}: → {each.flip_rate:.0%}" for each in rest]) + "."


def out_of_reach(fields: list[FieldReach]) -> list[str]:
    """Each field that the budget cannot move, the most dangerous first, with the share of rows it flips alone."""
    beyond = sorted((f for f in fields if f.status == "out of reach"), key=lambda field: -(field.flips_alone or 0))
    return [f.name + ("" if f.flips_alone is None else f" {f.flips_alone:.1%}") for f in beyond]
