"""The forms in which a suite writes cut-offs, bands and gains."""

import re
from collections.abc import Callable
from itertools import pairwise
from typing import Any

DIRECTIONS = {"higher": 1, "lower": -1}

_PERCENTAGE = r"\s*((?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)\s*%\s*"


def top_share(cut: Any) -> float | None:
    """0.01 for `top 1%`; None for any other kind of cut-off."""
    match = re.fullmatch(rf"\s*top{_PERCENTAGE}", cut) if isinstance(cut, str) else None
    if match and not 0 < float(match[1]) < 100:
        raise ValueError("expected a `top` share above 0% and below 100%")
    return float(match[1]) / 100 if match else None


def or_top(cut: Any, as_share: Callable[[Any], float]) -> float | str:
    return cut if top_share(cut) else as_share(cut)


def checked_bands(items: list[Any]) -> list[Any]:
    names = items[::2]
    if len(items) < 3 or len(items) % 2 == 0 or any(map(top_share, names)):
        raise ValueError("expected names with a cut-off between each two, as in [decline, 620, refer, 680, approve]")
    if len(set(map(str, names))) < len(names):
        raise ValueError("expected each band to have a name of its own")
    cuts = [or_top(cut, _cut_off) for cut in items[1::2]]
    numbers = [cut for cut in cuts if not isinstance(cut, str)]
    shares = [-share for cut in cuts if (share := top_share(cut))]
    if any(after <= before for each in (numbers, shares) for before, after in pairwise(each)):
        raise ValueError("expected rising cut-offs, from the lowest band to the highest")
    return [cuts[index // 2] if index % 2 else item for index, item in enumerate(items)]


def checked_gain(gain: Any) -> float | str:
    if percent := _percent(gain):
        return f"{percent:.15g}%"
    if _is_number(gain) and gain > 0:
        return float(gain)
    raise ValueError("expected an amount above 0 such as 20, or a percentage such as 5%")


def gains_at(gain: float | str, sizes: Any) -> Any:
    """The gain in the score's own units, for scores of these absolute values."""
    return sizes * float(gain[:-1]) / 100 if isinstance(gain, str) else sizes * 0 + gain


def _cut_off(cut: Any) -> float:
    if percent := _percent(cut):
        return percent / 100
    if not _is_number(cut):
        raise ValueError(f"expected a number, or a share such as `top 1%`, as a cut-off in place of `{cut}`")
    return cut


def _percent(value: Any) -> float | None:
    match = re.fullmatch(_PERCENTAGE, value) if isinstance(value, str) else None
    return float(match[1]) if match and _is_number(float(match[1])) else None


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and abs(value) < 1e30
