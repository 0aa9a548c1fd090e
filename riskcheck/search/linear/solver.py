"""From a problem and a region to the compiled search, and back to rows.

Each way to flip is solved twice. The *hopeful* solve asks only for `needed` and adds each piece's error to its gain, so
every true flip is among its edits, and its bound is sound. If its edit may not really flip, a *sure* solve asks for
`enough` and takes the errors off.
"""

from dataclasses import dataclass, field
from functools import cache, partial

import numpy as np

from riskcheck.models import Victim
from riskcheck.models.conditions import Conditions
from riskcheck.models.structure import Additive, Term
from riskcheck.problem import Problem
from riskcheck.search.linear.blends import PRECISION, BlendSearch
from riskcheck.search.linear.branching import Found, Limits, search_rows
from riskcheck.search.linear.curves import CURVE_SHORTFALL, Hint, solve_curved
from riskcheck.search.linear.options import GAP, SHORTFALL, Rows, Terms
from riskcheck.search.linear.pieces import FARTHEST, straighten, unit
from riskcheck.search.linear.ranges import gains_at, most_gains
from riskcheck.search.region import Answer, Region, Solver
from riskcheck.space import TOLERANCE

# For strength and speed only.
WORTH_ASKING = 1e-6  # the share of an edit's cost that is worth a query
OPTIONS_A_ROW = 2_000_000  # visited, at effort 1


@dataclass(frozen=True)
class CutRegion(Region):
    """A region whose edits also have `slopes @ (edit - row) >= least`, where a gap counts as 0."""

    slopes: np.ndarray  # (rows, conditions, features)
    least: np.ndarray  # (rows, conditions)


def additive_solver(structure: Additive, victim: Victim) -> Solver:
    space = victim.space
    gap_gains = [
        term.function(np.array([np.nan]))[0] if feature.optional or feature.formula else np.nan * structure.base
        for term, feature in zip(structure.terms, space.features, strict=True)
    ]
    pieces = straighten(structure, space, np.concatenate([victim.reference, victim.audit]))
    whole = np.array([unit(feature) > 0 for feature in space.features])
    terms = Terms(pieces, np.array(gap_gains, float), whole)
    return partial(_solve, structure, terms, [_Remembered(term) for term in structure.terms])


@dataclass
class _Remembered:
    """A term at the rows' own values. A curved one calls the model's preprocessing, so it is asked only once."""

    term: Term
    gains: dict[bytes, np.ndarray] = field(default_factory=dict)

    def __call__(self, values: np.ndarray) -> np.ndarray:
        distinct, where = np.unique(values, return_inverse=True)
        if self.term.affine:
            return self.term.function(distinct)[where]
        if len(new := distinct[[value.tobytes() not in self.gains for value in distinct]]):
            self.gains |= zip((value.tobytes() for value in new), self.term.function(new), strict=True)
        return np.array([self.gains[value.tobytes()] for value in distinct])[where]


def _solve(structure: Additive, terms: Terms, own_terms: list[_Remembered], problem: Problem, region: Region) -> Answer:
    victim = problem.victim
    slopes, charges, least = _further_conditions(problem, region)
    own_gains = np.stack([term(values) for term, values in zip(own_terms, problem.rows.T, strict=True)], axis=1)
    rows = _in_positions(terms, own_gains, problem, region, slopes, charges)
    allowance = OPTIONS_A_ROW * float(problem.effort)
    limits = Limits(float(problem.space.cost.norm), problem.max_cost, allowance, problem.stop)
    sums = structure.base + own_gains.sum(axis=1)
    search = _Search(terms, problem, rows, least, sums, limits, asks=not isinstance(region, CutRegion))
    ceilings = np.minimum(region.ceiling, limits.budget + TOLERANCE if problem.budget_only else np.inf)
    positions = rows.own.copy()
    costs, bounds = np.full((2, len(problem)), np.inf)
    work = np.zeros(len(problem))
    to_budget = np.full(len(problem), np.nan)
    for which, goal in problem.goal.distinct():
        for way in victim.once(goal.key, partial(goal.conditions, structure.link, victim.model.margin)):
            found = search.flip(way, which, np.minimum(ceilings, costs)[which])
            better = found.costs < costs[which]
            positions[which[better]] = found.positions[better]
            costs[which[better]] = found.costs[better]
            bounds[which] = np.minimum(bounds[which], found.bounds)
            work[which] = np.maximum(work[which], found.work / allowance)
            to_budget[which] = np.fmin(to_budget[which], found.work_to_budget / allowance)
    edits = _in_values(problem, rows.own, positions)
    # Costs were counted in positions, which rounds differently. Nothing is known of edits above the ceiling.
    bounds = np.where(bounds < ceilings, bounds * (1 - 1e-12), ceilings)
    return Answer(edits, costs, np.maximum(bounds, region.floor), work, to_budget)


def _further_conditions(problem: Problem, region: Region) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The region's planes and `max_fields`, each as `slopes @ (edit - row) - charges @ changed >= least`."""
    count, width = problem.rows.shape
    slopes, least = np.empty((count, 0, width)), np.empty((count, 0))
    if isinstance(region, CutRegion):
        slopes, least = region.slopes, region.least
    charges = np.zeros(slopes.shape[1:])
    if not problem.space.limits_fields:
        return slopes, charges, least
    return (
        np.concatenate([slopes, np.zeros((count, 1, width))], axis=1),
        np.vstack([charges, ~problem.space.is_derived]),
        np.column_stack([least, np.full(count, -problem.space.max_fields)]),
    )


def _in_positions(
    terms: Terms, own_gains: np.ndarray, problem: Problem, region: Region, slopes: np.ndarray, charges: np.ndarray
) -> Rows:
    old = problem.rows
    features = problem.space.features
    derived = problem.space.is_derived
    low, high = region.limits(problem)
    # Beyond its last piece, a derived feature counts as being there.
    low, high = (np.where(derived & (low <= high), end.clip(-FARTHEST, FARTHEST), end) for end in (low, high))
    own = old.copy()
    for index, feature in enumerate(features):
        if step := unit(feature):
            with np.errstate(invalid="ignore", over="ignore"):
                low[:, index] = np.rint(feature.at_least(low[:, index]) / step)
                high[:, index] = np.rint(feature.at_most(high[:, index]) / step)
            on_grid = feature.nearest(old[:, index]) == old[:, index]
            own[:, index] = np.where(on_grid, np.rint(old[:, index] / step), old[:, index] / step)
    gap = np.isnan(old)
    may_stay = np.where(gap, region.blank, (region.low <= old) & (old <= region.high))
    may_blank = region.blank & ~gap & (problem.space.may_blank | derived) & np.isfinite(terms.gap_gain).all(axis=1)
    strides = np.full(old.shape, [unit(feature) or 1.0 for feature in features])  # from one position to the next
    cost = problem.space.cost
    tolls = np.zeros(len(terms.pieces.start))
    for index, of_levels in cost.tolls.items():
        pieces = slice(*terms.pieces.first[index : index + 2])  # one for each level that has a toll
        tolls[pieces] = of_levels[terms.pieces.start[pieces].astype(int)]
    prices = cost.rates(old) * strides, cost.fixed, cost.jumps, tolls
    tilts = slopes * strides[:, None]
    own[gap] = GAP
    arrays = own, low, high, may_stay, may_blank, *prices, own_gains, tilts, charges
    return Rows(*map(np.ascontiguousarray, arrays))  # numba compiles afresh for any other layout


def _in_values(problem: Problem, own: np.ndarray, positions: np.ndarray) -> np.ndarray:
    values = np.where(positions == GAP, np.nan, positions)
    for index, feature in enumerate(problem.space.features):
        if step := unit(feature):
            values[:, index] = feature.nearest(values[:, index] * step)
    return np.where(positions == own, problem.rows, values)


@dataclass(frozen=True)
class _Search:
    terms: Terms
    problem: Problem
    rows: Rows
    least: np.ndarray  # what the rows' further conditions need
    sums: np.ndarray  # of the unedited rows
    limits: Limits
    asks: bool  # the model, about an edit on the cut-off; not where edits only guide a search

    def flip(self, way: Conditions, which: np.ndarray, ceilings: np.ndarray) -> Found:
        """The bound comes from giving the attacker the benefit of every doubt, and the edit from giving none."""
        if way.stairs:
            return self._flip_blend(way, which, ceilings)
        hopeful = self._meet(way, which, ceilings)
        doubtful = np.isfinite(hopeful.costs)
        if not (way.curve or self.terms.pieces.error.any()):
            with np.errstate(invalid="ignore"):
                narrow = hopeful.surplus[:, : len(way.needed)] <= way.enough - way.needed + 3 * SHORTFALL
            doubtful &= narrow.any(axis=1)
        sure = self._meet(way, which[doubtful], ceilings[doubtful], Found(*(each[doubtful] for each in hopeful)))
        # Where being sure costs a whole step, the doubtful edit may lie exactly on the cut-off: the model decides.
        replaced = np.flatnonzero(doubtful)
        granted = (sure.costs > hopeful.costs[replaced] * (1 + WORTH_ASKING)) & self.asks
        if granted.any():
            asked = replaced[granted]
            edits = self._edits(which[asked], hopeful.positions[asked])
            granted[granted] = self.problem.victim.flips(edits, self.problem.goal[which[asked]])
        replaced = replaced[~granted]
        hopeful.positions[replaced] = sure.positions[~granted]
        hopeful.costs[replaced] = sure.costs[~granted]
        hopeful.work_to_budget[replaced] = sure.work_to_budget[~granted]
        return hopeful

    def _flip_blend(self, way: Conditions, which: np.ndarray, ceilings: np.ndarray) -> Found:
        searches = [self._blend(way, row) for row in which]
        budget = self.limits.budget
        found = _joined([search.run(ceiling, budget) for search, ceiling in zip(searches, ceilings, strict=True)])
        doubts = _joined([search.doubt for search in searches])
        decides = (doubts.costs <= budget) & (found.costs > budget)
        asked = np.flatnonzero(((doubts.costs < found.costs * (1 - 10 * PRECISION)) | decides) & self.asks)
        if len(asked):
            edits = self._edits(which[asked], doubts.positions[asked])
            granted = asked[self.problem.victim.flips(edits, self.problem.goal[which[asked]])]
            found.positions[granted] = doubts.positions[granted]
            found.costs[granted] = doubts.costs[granted]
            found.work_to_budget[granted[decides[granted]]] = 0.0
        return found

    def _blend(self, way: Conditions, row: int) -> BlendSearch:
        assert way.stairs
        which = np.array([row])
        own = way.weights @ self.sums[row]
        limits = self.limits._replace(precision=PRECISION / 4)

        def solve(mix: np.ndarray, least: np.ndarray, benefit: float, ceiling: float) -> Found:
            needs = np.append(least - mix @ own, self.least[row])[None]
            found = search_rows(
                self.terms, self.rows, which, mix @ way.weights, needs, benefit, np.array([ceiling]), limits
            )
            return found._replace(surplus=found.surplus[:, :0])

        def scores_at(found: Found) -> tuple[np.ndarray, float]:
            gains, error = gains_at(self.terms, self.rows, row, found.positions[0])
            return own + way.weights @ gains, error

        def box_within(limit: float) -> np.ndarray:
            both_ways = np.vstack([-way.weights, way.weights])
            gains = most_gains(self.terms, self.rows, row, both_ways, limit, self.limits.norm).reshape(2, -1)
            return (own + [[-1], [1]] * (gains + SHORTFALL)).clip(-FARTHEST, FARTHEST)

        return BlendSearch(way.stairs, own, solve, scores_at, cache(box_within))

    def _edits(self, which: np.ndarray, positions: np.ndarray) -> np.ndarray:
        return _in_values(self.problem[which], self.rows.own[which], positions)

    def _meet(self, way: Conditions, which: np.ndarray, ceilings: np.ndarray, hopeful: Found | None = None) -> Found:
        """The hopeful solve or, given its answers, the sure one."""
        sure = hopeful is not None
        # Of a curve's lines only `needed` is stated, and a sure flip meets that as well.
        levels = np.maximum(way.enough, way.needed) + 3 * SHORTFALL if sure else way.needed
        own_scores = self.sums[which] @ way.weights.T
        unlimited = np.isneginf(levels)  # such a line becomes 0 >= -1, since no finite limit could stand in
        weights = np.where(unlimited[:, None], 0.0, way.weights)
        needs = np.where(unlimited, -1.0, np.minimum(levels - own_scores, FARTHEST**2))
        benefit = -1.0 if sure else 1.0
        run = partial(search_rows, self.terms, self.rows, benefit=benefit, limits=self.limits)
        if way.curve is None or not len(which):
            return run(which, weights, np.hstack([needs, self.least[which]]), ceilings=ceilings)
        curve = way.curve
        lines = way.weights[: way.curve.terms]

        def terms_at(index: int, positions: np.ndarray) -> np.ndarray:
            """As the solves count them."""
            gains, error = gains_at(self.terms, self.rows, which[index], positions)
            return own_scores[index, : curve.terms] + lines @ gains + benefit * error * np.abs(lines).sum(axis=1)

        def solve(index: int, mix: np.ndarray, least: np.ndarray, ceiling: float) -> tuple[Found, np.ndarray]:
            own = own_scores[index, : curve.terms]
            one = slice(index, index + 1)
            all_needs = np.concatenate([needs[index], least - mix @ own, self.least[which[index]]])
            all_weights = np.vstack([weights, mix @ lines])
            found = run(which[one], all_weights, all_needs[None], ceilings=np.minimum(ceilings[one], ceiling))
            return found._replace(surplus=found.surplus[:, : len(way.weights)]), terms_at(index, found.positions[0])

        def search(index: int) -> Found:
            if hopeful is None:
                return solve_curved(partial(solve, index), curve.terms, curve.side, curve.needed)
            hint = Hint(terms_at(index, hopeful.positions[index]), hopeful.costs[index])
            return solve_curved(partial(solve, index), curve.terms, curve.side, curve.enough + CURVE_SHORTFALL, hint)

        return _joined([search(index) for index in range(len(which))])


def _joined(each: list[Found]) -> Found:
    return Found(*(np.concatenate(column) for column in zip(*each, strict=True)))
