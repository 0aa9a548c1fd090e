"""Descent along a network's decision boundary, with the ordered features relaxed to be continuous.

An *edit* here is in weighted coordinates: each feature's change times its `search_units`. Its cost is then its norm,
plus any fixed parts.
"""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
import torch

from riskcheck.models import Goal
from riskcheck.problem import Problem
from riskcheck.problem.incumbent import firsts
from riskcheck.search.gradients import Gradients
from riskcheck.search.networks.attack.step import Rules, proximal_steps
from riskcheck.search.networks.grids import least_step
from riskcheck.search.units import search_units
from riskcheck.space import TOLERANCE, Feature
from riskcheck.space.constraints.tangents import OUT_OF_REACH
from riskcheck.space.cost import length

HOPELESS = 1e9  # ranks from here up mark candidates whose free features cannot reach the boundary


@dataclass(frozen=True)
class Candidates:
    """Edited rows, any number for each row of a problem."""

    problem: Problem
    goal: Goal  # each one's row's goal, or one class of it
    owners: np.ndarray  # the row that each one edits
    points: np.ndarray  # encoded
    pinned: np.ndarray  # the features that a descent must leave where they are
    ranks: np.ndarray  # the cost that each is expected to end with

    def __len__(self) -> int:
        return len(self.owners)

    def __getitem__(self, which: Any) -> "Candidates":
        return Candidates(self.problem, self.goal[which], *(array[which] for array in self._arrays))

    def __add__(self, other: "Candidates") -> "Candidates":
        pairs = zip(self._arrays, other._arrays, strict=True)
        return Candidates(self.problem, self.goal + other.goal, *map(np.concatenate, pairs))

    @property
    def _arrays(self) -> tuple[np.ndarray, ...]:
        return self.owners, self.points, self.pinned, self.ranks

    @property
    def old(self) -> np.ndarray:
        return self.problem.rows[self.owners]

    @property
    def costs(self) -> np.ndarray:
        return self.problem.space.cost(self.old, self.points)

    def best(self, count: int) -> "Candidates":
        """The `count` candidates of least rank for each row."""
        return self[firsts(self.owners, self.ranks, count)]


class PartialRelaxation:
    """A problem in which ordered features are continuous until they are pinned. Categories and gaps always are pinned.

    The published attacks use `attacks.relaxation.ContinuousRelaxation`, which has one point for each row and relaxes
    categories too. What the two have in common is `Gradients`.
    """

    def __init__(self, problem: Problem, network: torch.nn.Module) -> None:
        self.problem = problem
        self.space = problem.space
        self.gradients = Gradients(problem, network)
        cost = self.space.cost
        self.ordered = self.space.changeable & ~self.space.is_category
        self.ordered[list(cost.tolls)] = False  # each level has its own price, as a category's may
        # A descent moves these only once they are opened; see `fields`.
        self.counted = self.ordered & (self.space.limits_fields | (cost.fixed > 0))
        self.sparse = self.space.limits_fields or bool(self.counted.any())
        self.units = search_units(problem)
        self.steps = np.array([least_step(feature) for feature in self.space.features])
        self.least, self.most = self.space.limits(problem.rows)
        self.binding = self.space.binding(problem.rows)[:, self.space.tangents.constraints]  # for each plane
        self.confine(np.full(len(problem), np.inf))
        leads = self.gradients.leads(problem.rows, problem.goal)
        # A flip must still clear the margin in another batch, whose rounding grows with the size of the logits.
        self.required_lead = 1.2 * problem.victim.model.margin + 1e-5 * np.clip(np.median(np.abs(leads)), 1e-4, 1e4)
        self.deficit = np.maximum(self.required_lead - leads, 1e-9)

    def at(self, points: np.ndarray, owners: np.ndarray | None = None) -> Candidates:
        owners = np.arange(len(points)) if owners is None else owners
        old = self.problem.rows[owners]
        pinned = ~self.ordered | np.isnan(points) | np.isnan(old) | self.counted & (points == old)
        return Candidates(self.problem, self.problem.goal[owners], owners, points, pinned, np.zeros(len(points)))

    def confine(self, radius: np.ndarray) -> None:
        """Keeps each feature to the legal values that it can reach within `radius` on its own."""
        old = self.problem.rows
        reach = np.minimum(self.space.cost.reach(old, radius[:, None] + TOLERANCE), 1e6 * self.space.scales)
        low = np.maximum(self.least, old - reach)
        high = np.minimum(self.most, old + reach)
        with np.errstate(invalid="ignore"):
            low = self.space.blocks.apply(Feature.at_least, low)
            high = self.space.blocks.apply(Feature.at_most, high)
            moves = self.ordered & (low <= high)
        self.low = np.where(moves, np.minimum(low - old, 0) * self.units, 0)
        self.high = np.where(moves, np.maximum(high - old, 0) * self.units, 0)

    def crosses(self, candidates: Candidates) -> np.ndarray:
        """Which candidates are far enough past the network's boundary."""
        return self.gradients.leads(candidates.points, candidates.goal) >= self.required_lead

    def moved(self, candidates: Candidates, edits: np.ndarray) -> Candidates:
        """The candidates with their free features at the weighted `edits`."""
        old = candidates.old
        points = np.where(candidates.pinned, candidates.points, old + edits / self.units[candidates.owners])
        return replace(candidates, points=self.derived(old, points))

    def derived(self, old: np.ndarray, points: np.ndarray) -> np.ndarray:
        """The points with their derived features following, where those are defined."""
        if not self.space.formulas:
            return points
        points = self.space.derive(old, points)
        return np.where(np.isinf(points), old, points)

    def descend(self, candidates: Candidates, rates: Any, cushion: float = 0.0) -> Candidates:
        """A step for each rate, toward the least perceptible point of the linearised boundary; then a rank.

        `cushion` aims past the boundary by that share of the whole way.
        """
        if not len(candidates):
            return candidates
        space = self.space
        owners = candidates.owners
        free = ~candidates.pinned
        old = candidates.old
        norm = space.norm
        low, high = self.low[owners] * free, self.high[owners] * free
        units = self.units[owners]
        steps = self.steps * space.cost.units  # only the norm 2 uses them, and there all rows have the same units
        edits = np.clip(np.where(free, (candidates.points - old) * units, 0), low, high)
        target_leads = 1.2 * self.required_lead + cushion * self.deficit[owners]
        least_trust_radius = 0.1 * length(np.minimum(high - low, space.scales * units), 2)
        free_units = np.where(low < high, units, np.inf)
        binding = self.binding[owners]
        multipliers = np.zeros(binding.shape)
        for earlier, rate in pairwise([0, *rates]):
            multipliers *= rate / (earlier or 1)  # near the end of a descent they are in proportion to the pull
            candidates = self.moved(candidates, edits)
            leads, slopes = self.gradients.slope(candidates.points, candidates.goal)
            rules = self._rules(candidates.points, binding, free_units, multipliers)
            target, slacks, misses = proximal_steps(
                edits, low, high, steps, slopes / units, leads - target_leads, rules, float(rate), float(norm)
            )
            step = target - edits
            # Where the network is nearly flat, its linearisation would throw the point far away.
            trust_radius = np.maximum(least_trust_radius, length(edits, 2))
            share = np.minimum(1, trust_radius / np.maximum(length(step, 2), 1e-300))
            edits = edits + share[:, None] * step
        candidates = self.moved(candidates, edits)
        costs = candidates.costs
        # A long last step rests on a linearisation that nothing has checked.
        ranks = costs + 0.25 * length(step, norm)
        lacking = np.maximum(-slacks / self.deficit[owners], 0)
        broken = misses > 0.05 * costs + 1e-12
        ranks = np.where((lacking > 1e-5) | broken, _hopeless_ranks(costs, lacking + broken, norm), ranks)
        return replace(candidates, ranks=ranks)

    def _rules(self, points: np.ndarray, binding: np.ndarray, units: np.ndarray, multipliers: np.ndarray) -> Rules:
        """The tangents of the constraints, with unit normals in weighted coordinates."""
        tangents = self.space.tangents
        owners, features, starts = tangents.entries
        normals = np.empty((len(points), 0))
        slacks = np.empty(binding.shape)
        if binding.size:
            planes = tangents.at(points, units)
            normals = (planes.normals / np.maximum(planes.lengths, 1e-300)[owners]).T
            distances = planes.distances.T
            unmet = tangents.equations & (np.abs(planes.rooms.T) > TOLERANCE)
            slacks[:] = np.where(binding & planes.followed.T & ((distances < OUT_OF_REACH) | unmet), distances, np.inf)
        return Rules(starts, features, tangents.equations, np.ascontiguousarray(normals), slacks, multipliers)


def _hopeless_ranks(costs: np.ndarray, lacking: np.ndarray, norm: float) -> np.ndarray:
    """The rank of edits that lack a share of the lead they need: what the rest would cost at the rate paid so far."""
    gained = np.maximum(1 - lacking, 0) + 1e-3 / (1 + lacking)
    return HOPELESS * (1 + (costs + 1e-3 * lacking * (costs == 0)) / gained ** (1 / min(norm, 2)))
