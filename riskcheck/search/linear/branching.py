"""Best-first branch and bound for the cheapest edit that meets linear conditions.

A node is a table of options, and its bound is the Lagrangian bound of `relaxation`, or its parent's if that is higher.
It is split at a position of one feature, so its two children together hold all of its edits. Every edit is therefore in
a node that is closed or still queued, or uses an option that `_promising` has shown to cost more than the incumbent or
the ceiling. Whenever the search stops,

    the cheapest edit's price ≥ min(the incumbent, the least bound of a closed node, the least bound in the queue),

as far as the ceiling. A bound above the price of the dearest edit shows that no edit meets the conditions.

Under L∞ prices do not add up, so `_bisect` asks instead whether any edit lies within a radius. It gives the same
search the options within that radius, all free. A bound above 0 then shows that there is none, and the radius is a
lower bound.
"""

import heapq
from typing import NamedTuple

import numpy as np

from riskcheck.search.compiled import compiled, copy, entry_point, price_of, size_of
from riskcheck.search.linear.options import (
    END,
    FEATURE,
    GAP,
    SHORTFALL,
    START,
    Rows,
    Terms,
    list_options,
    measure,
    one_side,
    price,
    repair,
)
from riskcheck.search.linear.relaxation import choose_cut, minimise_lagrangian, relax, round_mixture
from riskcheck.space import TOLERANCE

# For strength and speed only.
NARROWING = 0.1  # the share of the allowance after which a row whose side of the budget is known is left
BISECTIONS = 60
REPAIRS = 2  # of each rounded mixture
NODE_WORK = 20  # what a node costs beside its options


class Limits(NamedTuple):
    norm: float
    budget: float
    allowance: float  # options visited
    stop: np.ndarray  # `Problem.stop`
    precision: float = 1e-5  # a search ends once its bound is within this share of its incumbent


class Found(NamedTuple):
    positions: np.ndarray  # (rows, features)
    surplus: np.ndarray  # (rows, conditions): by how much the edit exceeds each need
    costs: np.ndarray  # inf where there is no edit
    bounds: np.ndarray
    work: np.ndarray
    work_to_budget: np.ndarray


Edit = tuple[np.ndarray, np.ndarray]  # one row's positions and surplus, which a search fills in
Outcome = tuple[float, float, float, float]  # one row's cost, bound, work and work to the budget


@entry_point
def search_rows(
    terms: Terms,
    rows: Rows,
    which: np.ndarray,
    weights: np.ndarray,
    needs: np.ndarray,
    benefit: float,
    ceilings: np.ndarray,
    limits: Limits,
) -> Found:
    """For each of `which` rows, the cheapest edit below its ceiling whose `weights @ gains` reach its `needs`."""
    count = len(which)
    positions = np.zeros((count, len(terms.whole)))
    surplus = np.zeros(needs.shape)
    costs = np.full(count, np.inf)
    bounds = np.zeros(count)
    work = np.zeros(count)
    work_to_budget = np.zeros(count)
    for at, row in enumerate(which):
        if limits.stop[0]:
            break
        ceiling = ceilings[at]
        edit = positions[at], surplus[at]
        if limits.norm == np.inf:
            outcome = _bisect(terms, rows, row, weights, needs[at], benefit, ceiling, limits, edit)
        else:
            power = int(limits.norm)
            options = list_options(terms, rows, row, weights, benefit, ceiling, power)
            outcome = _search(options, needs[at], power, ceiling, limits, edit)
        costs[at], bounds[at], work[at], work_to_budget[at] = outcome
    return Found(positions, surplus, costs, bounds, work, work_to_budget)


@compiled
def _bisect(
    terms: Terms,
    rows: Rows,
    row: int,
    weights: np.ndarray,
    needs: np.ndarray,
    benefit: float,
    ceiling: float,
    limits: Limits,
    edit: Edit,
) -> Outcome:
    """Under L∞, all edits within a radius are as good: ask whether any flips, and vary the radius."""
    incumbent = np.inf
    bound = 0.0  # the largest radius that is proved to hold no edit
    fruitless = 0.0  # the largest at which none was found, with or without a proof
    work = 0.0
    work_to_budget = np.nan
    budget = limits.budget
    precision = limits.precision
    inside_budget = budget - TOLERANCE / 2
    radius = np.nextafter(ceiling, 0)
    for turn in range(BISECTIONS):
        # The first two turns, at the ceiling and at the budget, decide the row. The rest only narrow its interval.
        allowance = limits.allowance / 2 if turn < 2 else limits.allowance * NARROWING / 10
        options = list_options(terms, rows, row, weights, benefit, radius, np.int64(0))
        for_any = Limits(1.0, 0.0, allowance, limits.stop, precision)
        free_cost, free_bound, spent, _ = _search(options, needs, np.int64(1), np.inf, for_any, edit)
        work += spent
        proved_empty = free_bound > 0
        if free_cost < np.inf:
            incumbent = _largest_move(rows, row, edit[0])
        else:
            fruitless = radius
            if proved_empty:
                bound = radius
        if incumbent <= budget and np.isnan(work_to_budget):
            work_to_budget = work
        if turn == 0 and incumbent == np.inf and (proved_empty or ceiling <= budget):
            return incumbent, ceiling if proved_empty else 0.0, work, work_to_budget

        just_cheaper = incumbent * (1 - precision)
        if fruitless < inside_budget and budget < incumbent <= budget * (1 + 2 * precision):
            radius = inside_budget  # a coarse move may cost exactly the budget
        elif turn == 0 and incumbent > budget:
            radius = budget * (1 + precision)
        elif incumbent == np.inf or fruitless >= just_cheaper:
            break
        elif turn % 4 == 2:
            radius = just_cheaper  # settles a row of coarse features at once
        else:
            radius = (fruitless + incumbent) / 2
    return incumbent, min(bound, incumbent), work, work_to_budget


@compiled
def _largest_move(rows: Rows, row: int, positions: np.ndarray) -> float:
    largest = 0.0
    for feature, new in enumerate(positions):
        old = rows.own[row, feature]
        old, new = np.nan if old == GAP else old, np.nan if new == GAP else new
        largest = max(largest, size_of(old, new, rows.fixed[feature], rows.rates[row, feature], rows.jumps[feature]))
    return largest


@compiled
def _search(root: np.ndarray, needs: np.ndarray, power: int, ceiling: float, limits: Limits, edit: Edit) -> Outcome:
    """Takes and returns costs, and works in prices."""
    best_positions, best_surplus = edit
    features = len(best_positions)
    dearest = _dearest(root, features, power)
    if dearest < 0:
        return np.inf, np.inf, 0.0, np.nan
    impossible = dearest * 1.001 + 1e-6  # clearly more than any edit's price
    budget_price = price_of(limits.budget, power)
    ceiling_price = price_of(ceiling, power)
    limit = min(ceiling_price, impossible)  # a node whose bound reaches this is closed
    incumbent = np.inf
    least_closed = np.inf
    work = 0.0
    work_to_budget = np.nan
    lines = np.zeros(features, np.int64)
    positions = np.zeros(features)
    surplus = np.zeros(len(needs))
    # A queued node is its bound, minus its parent's index (so that of equals the newest comes first), and its cut.
    parents = [root]
    queue = [(0.0, 0, -1, 0.0, False)]
    while queue and queue[0][0] < limit:
        decided = incumbent <= budget_price or queue[0][0] > budget_price
        if work >= limits.allowance * (NARROWING if decided else 1):
            break

        # Bound the most promising node.
        bound, parent, feature, cut, above = heapq.heappop(queue)
        options = one_side(parents[-parent], feature, cut, above)
        work += len(options) + NODE_WORK
        if _dearest(options, features, power) < 0:
            continue
        mixture = relax(options, features, needs - SHORTFALL, power, limit)
        bound = max(bound, mixture.bound)
        if bound >= limit:
            least_closed = min(least_closed, bound)
            continue

        # Round its mixture to one edit, and repair that, in the hope of a new incumbent.
        misfits = round_mixture(options, mixture, power, lines, positions)
        for repairs in range(REPAIRS + 1):
            if repairs:
                repair(options, lines, positions, surplus, power)
            spent = measure(options, lines, positions, needs, power, surplus)
            if spent < min(incumbent, ceiling_price) and surplus.min() >= -2 * SHORTFALL:
                incumbent = spent
                settled = spent * (1 - limits.precision)
                if spent > budget_price:  # however near it is, the side of the budget must be known
                    settled = max(settled, min(spent, budget_price * (1 + TOLERANCE)))
                limit = min(limit, settled)
                copy(positions, best_positions)
                copy(surplus, best_surplus)
        if incumbent <= budget_price and np.isnan(work_to_budget):
            work_to_budget = work

        # Split it where the mixture's edits disagree.
        feature, cut = choose_cut(options, mixture, misfits)
        if feature < 0 or bound >= limit:
            least_closed = min(least_closed, bound)
            continue
        values = np.empty(len(options))
        minimise_lagrangian(options, mixture.multipliers, power, lines, positions, values)
        parents.append(_promising(options, lines, values, min(incumbent, ceiling_price) - mixture.bound))
        for above in (False, True):
            heapq.heappush(queue, (bound, 1 - len(parents), feature, cut, above))

    bound = min(incumbent, least_closed, queue[0][0] if queue else np.inf)
    if bound >= impossible:
        least_cost = np.inf
    elif bound >= ceiling_price:
        least_cost = ceiling
    else:
        least_cost = bound ** (1 / power)
    return incumbent ** (1 / power), least_cost, work, work_to_budget


@compiled
def _promising(options: np.ndarray, lines: np.ndarray, values: np.ndarray, room: float) -> np.ndarray:
    """The options that raise the Lagrangian bound by no more than `room`.

    To force a line raises L(λ) by as much as its value lies above that of its feature's best line, in `lines`.
    """
    keep = np.empty(len(options), np.bool_)
    for line in range(len(options)):
        rise = values[line] - values[lines[int(options[line, FEATURE])]]
        keep[line] = not rise > room  # a NaN proves nothing
    return options[keep]


@compiled
def _dearest(options: np.ndarray, features: int, power: int) -> float:
    """The highest price of any edit; negative if some feature has no option."""
    most = np.full(features, -np.inf)
    for line in range(len(options)):
        feature = int(options[line, FEATURE])
        start = options[line, START]
        end = options[line, END]
        most[feature] = max(most[feature], price(options, line, start, power), price(options, line, end, power))
    return most.sum()
