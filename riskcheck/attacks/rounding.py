"""From an optimum of the continuous relaxation to a legal edit that flips the real model.

The edit is rounded, and a line search stretches it until it flips. Where rounding changed it by much, its coarse
features are fixed and the others are optimised again. Where no flip is found, the result is the row itself.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial, reduce

import numpy as np

from riskcheck.attacks.relaxation import ContinuousRelaxation, over_relaxation
from riskcheck.models.decision import as_logits
from riskcheck.problem import Problem, Proposal
from riskcheck.problem.incumbent import Incumbent
from riskcheck.space.feature import changed

MOST_TARGETS = 3  # wanted classes that are tried for each row
COARSE_SHARE = 0.05  # a grid step, or a loss to rounding, is coarse if it is this share of the whole edit
ALIKE_SHARE = 0.5  # two roundings that differ by less than this share of the edit end about equally well
LONGER_STRETCHES = np.array([1.002, 1.02, 1.1, 1.3, 1.7, 2.5, 4, 8, 16, 64])
SHORTER_STRETCHES = np.geomspace(1 / 256, 1, 25)
LINEARISED_STRETCHES = (0.7, 8.0)  # the range in which the linearised model is searched
SURROGATE_CUSHIONS = (0, 1, 4)  # how far past a surrogate's boundary to go, in log-odds, while the model holds out

Optimiser = Callable[[ContinuousRelaxation], np.ndarray]  # returns offsets


def optimise_and_round(
    problem: Problem, optimise: Optimiser, *, weighted: bool, clearance: float = 0.0, quick: bool = False
) -> Proposal:
    """The shortest legal flips that `optimise` leads to, with a lead of at least `clearance`.

    A `quick` optimiser takes so few steps that running it again costs less than a line search on the model.
    """

    def attack(relaxation: ContinuousRelaxation) -> np.ndarray:
        # On a surrogate or under constraints, only the model itself can tell what flips.
        linearise = quick and relaxation.native and not problem.space.constraints
        attempt = partial(_on_grid, optimise=optimise, clearance=clearance, linearise=linearise)
        flips = (_with_retries(targeted, attempt) for targeted in _targets(relaxation.limited()))
        return reduce(partial(_shorter, relaxation), flips)

    return over_relaxation(problem, attack, weighted=weighted)


def _targets(relaxation: ContinuousRelaxation) -> Iterator[ContinuousRelaxation]:
    """The relaxation toward each of the likeliest wanted classes, since the likeliest need not be the nearest."""
    problem = relaxation.problem
    if problem.goal.choices == 1:
        yield relaxation
        return
    likeliest = problem.goal.ranked(problem.goal.decision.adjust(as_logits(problem.victim.scores(problem.rows))))
    for classes in likeliest.T[: min(problem.goal.choices, MOST_TARGETS)]:
        yield relaxation.toward(problem.goal.toward(classes))


def _with_retries(
    relaxation: ContinuousRelaxation, attempt: Callable[[ContinuousRelaxation], np.ndarray]
) -> np.ndarray:
    """On a surrogate, the attempt is repeated ever further past its boundary, for the rows that have not flipped."""
    if relaxation.native:
        return attempt(relaxation)
    relaxation = _calibrated(relaxation)
    flips = relaxation.rows.copy()
    for cushion in SURROGATE_CUSHIONS:
        if len(pending := _unflipped(relaxation, flips)):
            flips[pending] = attempt(replace(relaxation, bias=relaxation.bias - cushion)[pending])
    return flips


def _calibrated(relaxation: ContinuousRelaxation) -> ContinuousRelaxation:
    """Shifts a surrogate to agree with the model at each row. It might else take the row for flipped already."""
    victim = relaxation.problem.victim
    own, _ = relaxation.slope(relaxation.start)
    real = relaxation.goal.lead(as_logits(victim.scores(relaxation.rows)))
    graded = real > -10  # a bare label or a unanimous vote says nothing of distance
    return replace(relaxation, bias=relaxation.bias + np.minimum(np.where(graded, real, own), -0.05) - own)


def _on_grid(relaxation: ContinuousRelaxation, optimise: Optimiser, clearance: float, linearise: bool) -> np.ndarray:
    """Where rounding spoils an optimum, the coarse features are fixed and the fine ones are optimised again.

    With `linearise`, the line search on the model is put off until everything else has failed.
    """
    space = relaxation.space
    offsets = optimise(relaxation)
    if space.limits_fields:
        relaxation = _on_few_fields(relaxation, offsets)
        offsets = optimise(relaxation)
    if not (space.constraints or relaxation.spacings.any()):
        return _line_search(relaxation, offsets, clearance)
    best = relaxation.rows.copy() if linearise else _line_search(relaxation, offsets, clearance)
    rounded = relaxation.offsets(relaxation.legal(offsets))
    size = space.cost.total(offsets)
    share = COARSE_SHARE * size[:, None]
    spoilt = np.abs(rounded - offsets) > share
    fixed = spoilt | (relaxation.spacings > share)
    again = spoilt.any(axis=1) & (~fixed & (relaxation.low < relaxation.high)).any(axis=1)
    if again.any():
        # Stretching may carry a coarse feature to another value than plain rounding did. Both are tried, unless
        # they lie close together and the stretch has given a flip already.
        stretched = relaxation.offsets(_linearised_line_search(relaxation, offsets, clearance) if linearise else best)
        alike = ALIKE_SHARE * size * changed(relaxation.rows, best).any(axis=1)
        first = np.flatnonzero(again)
        second = np.flatnonzero(again & (space.cost.total(fixed * (stretched - rounded)) > alike))
        which = np.concatenate([first, second])
        anchors = np.concatenate([stretched[first], rounded[second]])
        part = relaxation[which]
        fixed = fixed[which]
        part = replace(part, low=np.where(fixed, anchors, part.low), high=np.where(fixed, anchors, part.high))
        flips = _line_search(part, optimise(part), clearance)
        for chosen, rows in (first, flips[: len(first)]), (second, flips[len(first) :]):
            best[chosen] = _shorter(relaxation[chosen], best[chosen], rows)
    if linearise and len(pending := _unflipped(relaxation, best)):
        best[pending] = _line_search(relaxation[pending], offsets[pending], clearance)
    return best


def _on_few_fields(relaxation: ContinuousRelaxation, offsets: np.ndarray) -> ContinuousRelaxation:
    """Locks all but the `max_fields` features that would serve best, were the edit stretched to do without the rest."""
    stretch = np.maximum(np.count_nonzero(offsets, axis=1, keepdims=True) / relaxation.space.max_fields, 1)
    _, gradient = relaxation.slope(offsets / 2)
    # Under the norm 1 an optimum has few fields, and rounding or limits may leave them short. Spare ones come next.
    nudge = 1e-3 * np.abs(offsets).max(axis=1, keepdims=True) * np.sign(gradient)
    kept = relaxation.most_useful(relaxation.clip(np.where(offsets == 0, nudge, stretch * offsets)), gradient)
    return replace(relaxation, low=relaxation.low * kept, high=relaxation.high * kept)


def _linearised_line_search(relaxation: ContinuousRelaxation, offsets: np.ndarray, clearance: float) -> np.ndarray:
    """The first legal row on the line through each edit that would flip, were the model linear around the edit."""
    lead, gradient = relaxation.slope(offsets)
    spacings = np.maximum(relaxation.spacings, 1e-9)
    needed = np.einsum("ij,ij->i", gradient, offsets) + clearance - lead
    counts = offsets / spacings
    worth = gradient * spacings
    low = relaxation.low / spacings
    high = relaxation.high / spacings
    fails_at, flips_at = (np.full(len(relaxation), end) for end in LINEARISED_STRETCHES)
    for _ in range(7):
        middle = np.sqrt(fails_at * flips_at)
        rounded = np.minimum(np.maximum(np.rint(middle[:, None] * counts), low), high)
        flips = np.einsum("ij,ij->i", worth, rounded) > needed
        fails_at = np.where(flips, fails_at, middle)
        flips_at = np.where(flips, middle, flips_at)
    return relaxation.legal(flips_at[:, None] * offsets)


def _line_search(relaxation: ContinuousRelaxation, offsets: np.ndarray, clearance: float) -> np.ndarray:
    """The first legal flip on the line through each edit, in at most four batches of queries.

    An edit is stretched if rounding or the real model undid it, and drawn in if it was found on a surrogate.
    """
    rows = relaxation.rows.copy()
    moved = offsets.any(axis=1)
    fails_at = np.full(len(rows), 1.0 if relaxation.native else 0.0)
    flips_at = np.full(len(rows), np.inf)

    def scan(chosen: np.ndarray, stretches: np.ndarray) -> None:
        if not len(which := np.flatnonzero(chosen & moved)):
            return
        part = relaxation[which]
        each = np.arange(len(which))
        stretches = np.broadcast_to(stretches, (len(stretches), len(relaxation)))[:, which]
        edits = part.legal(part.clip(stretches[..., None] * offsets[which]))
        flips = _confirmed(part.problem, edits, clearance)
        first = flips.argmax(axis=0)
        found = np.flatnonzero(flips.any(axis=0))
        rows[which[found]] = edits[first[found], found]
        flips_at[which[found]] = stretches[first[found], found]
        fails_at[which] = np.where(flips[0], fails_at[which], stretches[first - 1, each])

    scan(np.isinf(flips_at), np.ones((1, 1)) if relaxation.native else SHORTER_STRETCHES[:, None])
    scan(np.isinf(flips_at), LONGER_STRETCHES[:, None])
    for _ in range(2):
        brackets = np.where(np.isinf(flips_at), 0, flips_at - fails_at)
        scan(brackets > 0.005 * fails_at, fails_at + brackets * np.arange(1, 8)[:, None] / 8)
    return rows


def _confirmed(problem: Problem, edits: np.ndarray, clearance: float) -> np.ndarray:
    """Whether the real model flips, for edits of shape (alternatives, rows, features)."""
    victim = problem.victim
    rows = edits.reshape(-1, edits.shape[-1])
    goal = problem.goal[np.arange(len(rows)) % len(problem)]
    scores = victim.scores(rows)
    flips = victim.flips(rows, goal, scores)
    if clearance:
        flips &= goal.lead(as_logits(scores)) >= clearance
    return flips.reshape(edits.shape[:-1])


def _unflipped(relaxation: ContinuousRelaxation, flips: np.ndarray) -> np.ndarray:
    return np.flatnonzero(~changed(relaxation.rows, flips).any(axis=1))


def _shorter(relaxation: ContinuousRelaxation, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    cost = relaxation.space.cost
    rows = relaxation.rows
    if not changed(rows, first).any():
        return second
    best = Incumbent(rows)
    for flips in (first, second):
        lengths = cost.total(cost.moves(rows, flips) * relaxation.importances)
        best.offer(flips, np.where(lengths > 0, lengths, np.inf))
    return best.rows
