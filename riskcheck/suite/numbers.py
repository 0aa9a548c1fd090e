"""Numbers and percentages, as a suite writes them."""

import re
from typing import Any

NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
PERCENTAGE = re.compile(rf"\s*({NUMBER})\s*%\s*")


def is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def percent_of(value: Any) -> float | None:
    """15 for `15%`; None for anything that is no percentage."""
    match = PERCENTAGE.fullmatch(value) if isinstance(value, str) else None
    return float(match[1]) if match else None


def as_share(value: Any) -> Any:
    """0.15 for `15%`. Anything else stays as it is."""
    return value if (percent := percent_of(value)) is None else percent / 100
