"""The forms in which a suite writes cut-offs, bands and gains."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

from riskcheck.suite.numbers import as_share, is_number, percent_of

DIRECTIONS = {"higher": 1, "lower": -1}
LARGEST = 1e30  # of a cut-off or a gain


def top_share(cut: Any) -> float | None:
    """0.01 for `top 1%`; None for any other kind of cut-off."""
    before, _, share = str(cut).partition("top")
    if before.strip() or (percent := percent_of(share)) is None:
        return None
    if not 0 < percent < 100:
        raise ValueError("expected a `top` share above 0% and below 100%")
    return percent / 100


def or_top(cut: Any, as_number: Callable[[Any], float]) -> float | str:
    return cut if top_share(cut) else as_number(cut)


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
    if 0 < (percent := percent_of(gain) or 0) < LARGEST:
        return f"{percent:.15g}%"
    if is_number(gain) and 0 < gain < LARGEST:
        return float(gain)
    raise ValueError("expected an amount above 0 such as 20, or a percentage such as 5%")


def gains_at(gain: float | str, sizes: Any) -> Any:
    """The gain in the score's own units, for scores of these absolute values."""
    return sizes * float(gain[:-1]) / 100 if isinstance(gain, str) else sizes * 0 + gain


def _cut_off(cut: Any) -> float:
    if not (is_number(number := as_share(cut)) and abs(number) < LARGEST):
        raise ValueError(f"expected a number, or a share such as `top 1%`, as a cut-off in place of `{cut}`")
    return number
