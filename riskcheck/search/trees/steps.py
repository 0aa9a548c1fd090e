"""A blend's linear members, as steps that the tree search can read.

Each feature is cut into cells, which hold one value each if it has few. A term is monotone within a cell, so there

    min(term(a), term(b)) ≤ term(x) ≤ max(term(a), term(b))

for the cell's least and greatest values a and b. Either side is a sum of stumps, one at each edge. A blend never falls
as a sum grows. So every true flip is one under the steps that favour it, which gives the bound, and every flip under
the other steps is a true one.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from riskcheck.models import Opaque, Victim
from riskcheck.models.joining import on_edges, together
from riskcheck.models.preprocessing.pieces import Pieces, spans
from riskcheck.models.structure import Ensemble, Link, Term
from riskcheck.problem import Problem
from riskcheck.search.region import Answer, Region, Solver
from riskcheck.search.trees.solver import tree_solver
from riskcheck.space import Feature

# For strength and speed only.
STEPS = 512  # over a feature's known values, and a quarter as many over its bounds
HIGHEST = 1e6  # a term beyond this would drown the trees in rounding


def stepped_solver(ensemble: Ensemble, victim: Victim) -> Solver:
    space = victim.space
    known = np.concatenate([victim.reference, victim.audit])
    edges = []
    heights = []
    for index, (feature, span) in enumerate(zip(space.features, spans(space, known), strict=True)):
        seen = np.unique(known[:, index][~np.isnan(known[:, index])])
        edges.append(np.union1d(ensemble.edges[index], _starts(feature, span, seen)))
        heights.append(_heights(ensemble.terms[index], feature, span, seen, edges[index]))
        if not (np.abs(heights[index]) < HIGHEST).all():
            raise Opaque(f"it blends trees with a linear model in which `{feature.name}` has no bounds")
    trees = replace(on_edges(ensemble, edges), terms=())
    lower, upper = (_with_stumps(trees, [extreme(own, axis=0) for own in heights]) for extreme in (np.min, np.max))
    if all(np.array_equal(*own) for own in heights):
        return tree_solver(upper)
    return partial(_solve, ensemble.link, [tree_solver(lower, faithful=False), tree_solver(upper, faithful=False)])


def _starts(feature: Feature, span: Pieces, seen: np.ndarray) -> np.ndarray:
    """Where the cells begin."""
    grid = feature.grid(STEPS) if feature.changeable else np.empty(0)
    if feature.levels:
        grid = span.lows
    elif grid is None or feature.formula:
        grid = np.linspace(span.lows[0], span.highs[-1], STEPS // 4)
    return np.union1d(grid, seen[:: len(seen) // STEPS + 1])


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


def _solve(link: Link, favouring: list[Solver], problem: Problem, region: Region) -> Answer:
    """`favouring` has a solver for falling sums, and one for rising ones."""
    count = len(problem)
    answer = Answer(problem.rows.copy(), *np.zeros((4, count)))
    for which, goal in problem.goal.distinct():
        [way] = problem.victim.once(goal.key, partial(goal.conditions, link, problem.victim.model.margin))
        rising = int(way.weights[0, 0] > 0)
        hopeful = favouring[rising](problem[which], _part(region, which))
        for name, values in vars(hopeful).items():
            getattr(answer, name)[which] = values
        found = which[np.isfinite(hopeful.costs)]
        if len(failed := found[~problem.victim.flips(answer.rows[found], goal)] if len(found) else found):
            sure = favouring[1 - rising](problem[failed], _part(replace(region, floor=answer.lower_bounds), failed))
            answer.rows[failed] = sure.rows
            answer.costs[failed] = sure.costs
            answer.work_to_budget[failed] = sure.work_to_budget
    return answer


def _part(region: Region, which: np.ndarray) -> Region:
    return Region(**{name: values[which] for name, values in vars(region).items()})
