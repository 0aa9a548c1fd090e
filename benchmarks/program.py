"""The least flip of a tree ensemble as a mixed-integer program, solved by HiGHS.

The formulation is that of Kantchelian, Tygar and Joseph (2016). Each feature's legal values are listed, one for each
cell between its cuts. A binary variable says whether the feature is at or above each, and a variable for each leaf
whether it is reached. A leaf can be reached only if every split above it agrees.

It takes two classes, numbers without gaps, and the L1 or L2 norm. Values and leaves that cost more than a ceiling are
left out off the clock, so only the time in the solver counts.
"""

import time

import numpy as np
from scipy.optimize import Bounds, LinearConstraint, milp
from scipy.sparse import coo_array

from riskcheck.problem import Problem


class Program:
    """For one row. Variable 0 is fixed at 1, which gives the objective its constant."""

    def __init__(self, problem: Problem, ceiling: float) -> None:
        self.ensemble = ensemble = problem.victim.structure()
        (way,) = problem.goal.conditions(ensemble.link)
        self.objective = [0.0]
        self.conditions: list[tuple[dict[int, float], float]] = []  # each is Σ weight · variable ≥ least
        self.cells, self.firsts = [], []
        for index in range(len(problem.space.features)):
            self._add_feature(problem, index, ceiling)
        self.binaries = len(self.objective)
        score = {}
        for root in ensemble.roots:
            leaves = self._add_leaves(root)
            self.conditions += [(dict.fromkeys(leaves, 1), 1), (dict.fromkeys(leaves, -1), -1)]
            score |= {variable: way.weights[0, 0] * value for variable, value in leaves.items()}
        self.conditions.append((score, way.enough[0] - way.weights[0, 0] * ensemble.base[0]))

    def _add_feature(self, problem: Problem, index: int, ceiling: float) -> None:
        feature, own, edges = problem.space.features[index], problem.rows[0, index], self.ensemble.edges[index]
        values = np.concatenate([[own], feature.at_least(edges), feature.at_most(np.nextafter(edges, -np.inf))])
        values = values[feature.allows(own, values)]
        shares = np.abs(values - own) * problem.space.cost.units[index] / ceiling
        order = np.argsort(shares)[: (shares <= 1).sum()]
        cells, cheapest = np.unique(np.searchsorted(edges, values[order], side="right"), return_index=True)
        prices = shares[order][cheapest] ** problem.space.norm
        first = len(self.objective)
        self.objective[0] += prices[0]
        self.objective += np.diff(prices).tolist()
        self.conditions += [({above: 1, above + 1: -1}, 0) for above in range(first, len(self.objective) - 1)]
        self.cells.append(cells)
        self.firsts.append(first)

    def _add_leaves(self, node: int) -> dict[int, float]:
        """The variable and the value of each reachable leaf below a node."""
        trees = self.ensemble
        if (feature := trees.feature[node]) < 0:
            self.objective.append(0.0)
            return {len(self.objective) - 1: trees.values[node, 0]}
        below = np.searchsorted(self.cells[feature], trees.cut[node])
        if below in (0, len(self.cells[feature])):
            return self._add_leaves(trees.left[node] if below else trees.right[node])
        left, right = self._add_leaves(trees.left[node]), self._add_leaves(trees.right[node])
        goes_right = self.firsts[feature] + below - 1
        self.conditions.append((dict.fromkeys(left, -1) | {goes_right: -1}, -1))
        self.conditions.append((dict.fromkeys(right, -1) | {goes_right: 1}, 0))
        return left | right

    def solve(self) -> tuple[float, float, float]:
        """The least price found and a bound on it, as shares of the ceiling's, and the CPU seconds."""
        entries = [(row, *each) for row, (weights, _) in enumerate(self.conditions) for each in weights.items()]
        rows, variables, weights = zip(*entries, strict=True)
        numbers = np.arange(len(self.objective))
        matrix = coo_array((weights, (rows, variables)), shape=(len(self.conditions), len(numbers)))
        constraints = LinearConstraint(matrix, [least for _, least in self.conditions])
        start = time.process_time()
        found = milp(
            self.objective, integrality=numbers < self.binaries, bounds=Bounds(numbers == 0, 1), constraints=constraints
        )
        seconds = time.process_time() - start
        return (found.fun, found.mip_dual_bound, seconds) if found.success else (np.inf, 0, seconds)


def by_program(problem: Problem, ceilings: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """Each row's upper and lower bound, and the CPU milliseconds a row."""
    upper, lower, seconds = np.transpose([Program(problem[[row]], each).solve() for row, each in enumerate(ceilings)])
    root = 1 / problem.space.norm
    return upper**root * ceilings, lower**root * ceilings, 1000 * seconds.mean()
