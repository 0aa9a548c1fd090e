"""What keeps a pass from standing, although the measured flips allow it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np

from riskcheck.attacks.findings import Findings
from riskcheck.evaluation.coverage import Uncovered, frozen_blanks, frozen_flips, unstated_blanks
from riskcheck.evaluation.reading import Reading
from riskcheck.models.meter import CapReached
from riskcheck.problem.subject import Setup
from riskcheck.text import listed

MOST_NAMED = 6


@dataclass(frozen=True)
class Reservation:
    lost: np.ndarray  # (audit rows, models): the rows that it would flip, of the candidate and of the baseline
    reason: Callable[[str], str]  # given the metric's figure with those rows lost
    absolute: bool = False  # no pass stands, whatever it would lose


Reservations = Callable[[], list[Reservation]]


def find_reservations(setup: Setup, reading: Reading, findings: Findings, baseline: Findings | None) -> Reservations:
    """They cost a search, so they are found only when a gate is about to pass, and then once."""
    nothing = np.zeros((len(setup.audit.frame), 2), bool)

    def of(find: Callable[[Findings], Uncovered], reason: Callable[[str, str], str]) -> list[Reservation]:
        own = find(findings)
        lost = nothing.copy()
        if not len(own.positions):
            return []
        lost[own.positions, 0] = True
        if baseline:
            lost[find(baseline).positions, 1] = True
        return [Reservation(lost, lambda figure: reason(listed(own.fields, MOST_NAMED), figure))]

    @cache
    def reservations() -> list[Reservation]:
        if reading.goal_unseen:
            reason = _UNSEEN_SCORE if setup.candidate.victim.bands else _UNSEEN
            return [Reservation(nothing, lambda _: reason, absolute=True)]
        try:
            return of(frozen_flips, _frozen) + of(frozen_blanks, _frozen_blank) + of(unstated_blanks, _blank)
        except CapReached:
            return [Reservation(nothing, lambda _: _CAPPED, absolute=True)]

    return reservations


_CAPPED = "but `max_queries` ran out before blanks and fields out of the budget's reach were tried. Raise that cap."
_UNSEEN = (
    "but no row of either table gets the class that the attacker wants, so the model may be misread. "
    "Check `model.output` and `model.threshold`, or confirm the reading with `data.prediction`."
)
_UNSEEN_SCORE = (
    "but no row of either table has a score that the attacker wants, so the score may be on another scale. "
    "Check `model.bands` or `threat.gain`, or confirm the reading with `data.prediction`."
)


def _frozen(fields: str, figure: str) -> str:
    return (
        f"but only an inferred importance keeps {fields} out of the budget's reach, and their least changes would "
        f"make it {figure}. State an `importance` for each, or `change: never`."
    )


def _frozen_blank(fields: str, figure: str) -> str:
    return (
        f"but only an inferred importance keeps a blank in {fields} out of the budget's reach, and that would "
        f"make it {figure}. State an `importance` for each, or `optional: false`."
    )


def _blank(fields: str, figure: str) -> str:
    return (
        f"but some real rows leave {fields} blank, and doing so would make it {figure}. "
        "State `optional` for each, as true or false, or `change: never`."
    )
