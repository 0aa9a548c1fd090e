"""Where to split a box. Any split is sound, so this affects only the speed."""

from typing import Any

from numpy import inf

from riskcheck.search.compiled import kernel, merged
from riskcheck.search.trees.boxes import side_of
from riskcheck.search.trees.layout import Workspace, open_choices

CENTRALITY = 3  # how strongly a cut in the middle is preferred
CERTAINTY = 0.9  # a test whose far side the bound always takes loses this share of its merit
DEARNESS = 5  # one whose far side fills the room has this much more, as that side is then soon closed


@merged
def choose_branch(work: Workspace, depth: int, room: float) -> None:
    """Splits the feature that the bound expects most from, where it expects most, and tries the picked side first."""
    box = work.boxes[depth]
    options = work.options
    choice = work.choices[0]
    best = -inf
    for other in open_choices(work, depth):
        merit = _expected(work, other, room)
        if other.flat and other.options_end - other.options > 2:  # its many tests cannot all be gained at once
            merit = options[other.picked].gain + 1e-6 * merit
        if merit > best and other.tests < other.tests_end:
            choice = other
            best = merit
    picked = options[choice.picked]
    cheapest = options[choice.cheapest]
    # `side` is turned over before it is tried, so it is set to the side that comes second.
    box.feature = choice.feature
    box.test = -1
    rationed = choice.untouched and box.spare < box.choices_end - box.choices
    if (choice.flat or rationed) and picked.price > cheapest.price:  # first whether it changes at all
        box.cell = cheapest.cell
        box.side = 0
    elif choice.flat and work.tests[work.live[choice.tests_end - 1]].subset >= 0:
        box.cell = picked.cell
        box.side = 1
    else:
        box.test = _central_test(work, choice, room)
        box.side = 1 - side_of(work.tests[box.test], picked.cell, work.members)


@merged
def _expected(work: Workspace, choice: Any, room: float) -> float:
    total = 0.0
    for number in work.live[choice.tests : choice.tests_end]:
        total += _merit(work.tests[number], room)
    return total


@merged
def _central_test(work: Workspace, choice: Any, room: float) -> int:
    """One that the bound expects much from. Of cuts, one with as much expected below it as above is preferred."""
    total = _expected(work, choice, room)
    chosen = work.live[choice.tests]
    best = passed = 0.0
    for number in work.live[choice.tests : choice.tests_end]:
        test = work.tests[number]
        merit = _merit(test, room)
        below = (passed + merit / 2) / total
        passed += merit
        if test.subset < 0:
            merit *= (4 * below * (1 - below)) ** CENTRALITY
        if merit > best:
            chosen = number
            best = merit
    return chosen


@kernel
def _merit(test: Any, room: float) -> float:
    doubt = test.chance * (1 - CERTAINTY * test.chance)
    return doubt * test.stake * (1 + DEARNESS * test.extra / room)
