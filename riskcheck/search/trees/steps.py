"""A blend's linear members, as steps that the tree search can read.

Each feature is cut into cells, which hold one value each if it has few. A term is monotone within a cell, so there

    min(term(a), term(b)) ≤ term(x) ≤ max(term(a), term(b))

for the cell's least and greatest values a and b. Either side is a sum of stumps, one at each edge. A blend never falls
as a sum grows. So every true flip is one under the steps that favour it, which gives the bound, and every flip under
the other steps is a true one.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial

import numpy as np

from riskcheck.models import Opaque, Victim
from riskcheck.models.joining import on_edges, together
from riskcheck.models.preprocessing.pieces import Pieces, spans
from riskcheck.models.structure import Ensemble, Term
from riskcheck.problem import Problem
from riskcheck.search.region import Answer, Region, Solver
from riskcheck.search.trees.solver import tree_solver
from riskcheck.search.verdicts import flips
from riskcheck.space import Feature, Space

# For strength and speed only.
COARSE = 96  # steps over a feature's known values, and a quarter as many over its bounds
FINE = 512
PRECISION = 1e-4  # a row whose bound is within this share of its flip needs no finer steps
EFFORT_ONCE_DECIDED = 0.1  # on the fine steps, for a row whose side of the budget is known
HIGHEST = 1e6  # a term beyond this would drown the trees in rounding


def stepped_solver(ensemble: Ensemble, victim: Victim) -> Solver:
    cut_into = cache(partial(_cut_into, ensemble, victim))

    @cache
    def stepped(steps: int, upper: bool) -> Solver:
        trees, heights = cut_into(steps)
        return tree_solver(_with_stumps(trees, [own.max(0) if upper else own.min(0) for own in heights]), False)

    trees, heights = cut_into(COARSE)
    if all(np.array_equal(*own) for own in heights):
        return tree_solver(_with_stumps(trees, [own[0] for own in heights]))
    return partial(_solve, ensemble, stepped)


def _cut_into(ensemble: Ensemble, victim: Victim, steps: int) -> tuple[Ensemble, list[np.ndarray]]:
    """The trees alone, over cells that are fine enough for the terms, and the terms' `_heights`."""
    space = victim.space
    known = np.concatenate([victim.reference, victim.audit])
    edges = []
    heights = []
    for index, (feature, span) in enumerate(zip(space.features, spans(space, known), strict=True)):
        seen = np.unique(known[:, index][~np.isnan(known[:, index])])
        edges.append(np.union1d(ensemble.edges[index], _starts(feature, span, seen, steps)))
        heights.append(_heights(ensemble.terms[index], feature, span, seen, edges[index]))
        if not (np.abs(heights[index]) < HIGHEST).all():
            raise Opaque(_unbounded(feature, space))
    return replace(on_edges(ensemble, edges), terms=()), heights


def _unbounded(feature: Feature, space: Space) -> str:
    subject = f"`{feature.name}`"
    if feature.formula:
        subject = "a formula of " + " and ".join(f"`{space.names[index]}`" for index in feature.formula.inputs)
    return f"it blends trees with a linear model in which {subject} has no bounds. A `min` and a `max` can give it some"


def _starts(feature: Feature, span: Pieces, seen: np.ndarray, steps: int) -> np.ndarray:
    """Where the cells begin."""
    grid = feature.grid(steps) if feature.changeable else np.empty(0)
    if feature.levels:
        grid = span.lows
    elif grid is None or feature.formula:
        grid = np.linspace(span.lows[0], span.highs[-1], steps // 4)
    return np.union1d(grid, seen[:: len(seen) // steps + 1])


def _heights(term: Term, feature: Feature, span: Pieces, seen: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """(2, cells + 1, sums): the term at the least and the greatest value of each cell, and last at the gap."""
    starts = np.append(-np.inf, edges).clip(span.lows[0], span.highs[-1])
    ends = np.append(np.nextafter(edges, -np.inf), np.inf).clip(span.lows[0], span.highs[-1])
    least, greatest = starts.copy(), ends.copy()
    if not feature.formula:
        # A row may keep a value that is off the grid.
        values = np.concatenate(
            [seen, feature.at_least(starts), feature.at_most(ends)] if feature.changeable else [seen]
        )
        values = values[(values >= span.lows[0]) & (values <= span.highs[-1])]
        cells = np.searchsorted(edges, values, side="right")
        least[cells] = ends[cells]
        greatest[:] = starts
        np.minimum.at(least, cells, values)
        np.maximum.at(greatest, cells, values)
    gap = np.nan if span.gap else span.lows[0]
    return np.stack([term.function(np.append(extremes, gap)) for extremes in (least, greatest)])


def _with_stumps(trees: Ensemble, heights: list[np.ndarray]) -> Ensemble:
    """A stump adds the rise at its edge, and one beyond a feature's last cell adds the rise to its gap."""
    rises = np.concatenate([np.vstack([np.diff(own[:-1], axis=0), own[-1] - own[0]]) for own in heights])
    feature = np.concatenate([np.full(len(own) - 1, index) for index, own in enumerate(heights)])
    cut = np.concatenate([np.arange(1, len(own)) for own in heights])
    at_edge = np.concatenate([np.arange(1, len(own)) < len(own) - 1 for own in heights])
    kept = rises.any(axis=1)
    roots = np.arange(kept.sum(), dtype=np.int32)

    def nodes(splits: np.ndarray, leaves: int) -> np.ndarray:
        """The splits come first, then their left leaves, then their right ones."""
        return np.append(splits, np.full(2 * len(roots), leaves)).astype(np.int32)

    stumps = replace(
        trees,
        roots=roots,
        members=np.empty(0, bool),
        feature=nodes(feature[kept], -1),
        left=nodes(roots + len(roots), -1),
        right=nodes(roots + 2 * len(roots), -1),
        cut=nodes(cut[kept], 0),
        subset=nodes(np.full(len(roots), -1), -1),
        missing_left=nodes(at_edge[kept], 0).astype(bool),
        values=np.vstack([np.zeros((2 * len(roots), rises.shape[1])), rises[kept]]),
    )
    return replace(together([trees, stumps]), base=trees.base + sum(own[0] for own in heights))


def _solve(ensemble: Ensemble, stepped: Callable[[int, bool], Solver], problem: Problem, region: Region) -> Answer:
    """Coarse steps are quick, and settle most rows. Finer ones then narrow the intervals that are left."""
    count = len(problem)
    answer = Answer(problem.rows.copy(), np.full(count, np.inf), region.floor.copy(), *np.zeros((2, count)))
    answer.work_to_budget[:] = np.nan
    for which, goal in problem.goal.distinct():
        [way] = problem.victim.once(goal.key, partial(goal.conditions, ensemble.link, problem.victim.model.margin))
        rising = bool(way.weights[0, 0] > 0)
        which = _hope(stepped(COARSE, rising), ensemble, problem, region, which, answer)
        _make_sure(stepped(COARSE, not rising), problem, region, which, answer)
        which = which[answer.lower_bounds[which] < np.minimum(answer.costs, region.ceiling)[which] * (1 - PRECISION)]
        undecided = (answer.lower_bounds <= problem.max_cost) & (answer.costs > problem.max_cost)
        which = which[undecided[which]] if problem.budget_only else which
        brief = replace(problem, effort=problem.effort * EFFORT_ONCE_DECIDED)
        for these, asked in ((which[undecided[which]], problem), (which[~undecided[which]], brief)):
            if len(these) and len(these := _hope(stepped(FINE, rising), ensemble, asked, region, these, answer)):
                _make_sure(stepped(FINE, not rising), asked, region, these, answer)
    return answer


def _hope(
    solver: Solver, ensemble: Ensemble, problem: Problem, region: Region, which: np.ndarray, answer: Answer
) -> np.ndarray:
    """Raises bounds by the steps that favour a flip. Returns the rows whose flip there is not a true one."""
    hopeful = solver(problem[which], _left(region, answer, which))
    answer.lower_bounds[which] = np.maximum(answer.lower_bounds[which], hopeful.lower_bounds)
    answer.work[which] = np.maximum(answer.work[which], hopeful.work)
    found = np.isfinite(hopeful.costs)
    true = found.copy()
    true[found] = flips(problem[which[found]], ensemble, hopeful.rows[found])
    _keep(answer, which, hopeful, true)
    return which[found & ~true]


def _make_sure(solver: Solver, problem: Problem, region: Region, which: np.ndarray, answer: Answer) -> None:
    """Looks for flips under the steps that favour none."""
    if len(which):
        sure = solver(problem[which], _left(region, answer, which))
        _keep(answer, which, sure, np.isfinite(sure.costs))


def _keep(answer: Answer, which: np.ndarray, found: Answer, kept: np.ndarray) -> None:
    rows = which[kept]
    answer.rows[rows] = found.rows[kept]
    answer.costs[rows] = found.costs[kept]
    answer.work_to_budget[rows] = np.fmin(answer.work_to_budget[rows], found.work_to_budget[kept])


def _left(region: Region, answer: Answer, which: np.ndarray) -> Region:
    """What is still to be searched for some rows."""
    left = replace(region, floor=answer.lower_bounds, ceiling=np.minimum(region.ceiling, answer.costs))
    return Region(**{name: values[which] for name, values in vars(left).items()})
