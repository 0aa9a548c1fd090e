"""Numbers as a reader expects them."""

from math import floor, log10

from riskcheck.results.metric_kinds import kind_of


def share(value: float) -> str:
    """A percentage with two digits of its distance to none or to all, so that a few exceptions never round away."""
    gap = round(min(abs(value), abs(1 - value)), 12)
    return f"{value:.{1 - floor(log10(100 * gap)) if 0 < gap < 0.01 else 1}%}"


def figure(metric: str, value: float | None) -> str:
    """A metric's value as a reader expects it."""
    if value is None:
        return "not measured"
    if kind_of(metric).is_total or kind_of(metric).is_amount:
        return total(value)
    return share(value) if kind_of(metric).is_share else size(value)


def total(value: float) -> str:
    """A sum of money or the like, as in "4.1 million" or "52,300"."""
    for word, unit in (("billion", 1e9), ("million", 1e6)):
        if abs(value) >= 0.9995 * unit:
            return f"{value / unit:.3g} {word}" if abs(value) < 999e9 else f"{value:.4g}"
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"


def size(value: float) -> str:
    """The size of an edit, a budget or an error, with no exponent unless it is minute."""
    if 1e-6 <= value < 1e-4:
        return f"{value:.7f}".rstrip("0")
    return f"{value:,.0f}" if 1000 <= value < 1e15 else f"{value:.4g}"


def rounded(value: float) -> str:
    """To five digits, or else to the unit."""
    return amount(round(value) if 1e5 <= abs(value) < 1e15 else float(f"{value:.5g}"))


def amount(value: float) -> str:
    """A number as a person would write it."""
    return f"{value:,.0f}" if value == round(value) and abs(value) < 1e15 else f"{value:,.10g}"
