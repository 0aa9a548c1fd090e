"""Telling when a network's gradients cannot be trusted to lead to its flips."""

from collections.abc import Collection

import numpy as np
import torch

from riskcheck.models.decision import as_logits
from riskcheck.problem import Problem
from riskcheck.search.networks.attack.descent import PartialRelaxation
from riskcheck.space import Feature

ROWS = 16
MOST_ALONE = 1000  # features tried one by one; more are moved in this many groups:
GROUPS = 16
SLICES = 8  # of each trial move
WORST_MISS = 0.25  # the share of a feature's effect that its gradient may fail to explain


def misleading_features(problem: Problem, network: torch.nn.Module, trusted: Collection[int]) -> list[str]:
    """The ordered features whose gradient, summed along legal moves, does not give the model's own change.

    Rounding, binning, a table lookup or a saturated output inside the model all show up this way.
    The `trusted` features are not tried.
    """
    problem = problem[np.linspace(0, len(problem) - 1, min(ROWS, len(problem))).astype(int)]
    relaxation = PartialRelaxation(problem, network)
    victim = problem.victim
    random = problem.random()
    owners = np.repeat(np.arange(len(problem)), 4)
    old = problem.rows[owners]
    goal = problem.goal[owners]
    before = victim.scores(old)
    found = []
    tried = np.setdiff1d(np.flatnonzero(relaxation.ordered), list(trusted))
    for group in np.array_split(tried, len(tried) if len(tried) <= MOST_ALONE else GROUPS) if len(tried) else ():
        moved = old.copy()
        shares = np.tile([0.02, 0.1, 0.3, 1], len(problem))[:, None] / np.sqrt(len(group))
        sizes = np.maximum(problem.space.scales[group] * shares, relaxation.steps[group])
        wanted = old[:, group] + sizes * random.choice([-1, 1], sizes.shape)
        moved[:, group] = problem.space.blocks.of(group).apply(Feature.snap, old[:, group], wanted)
        move = np.nan_to_num(moved - old)
        after = victim.scores(relaxation.derived(old, moved))
        explained = np.zeros(len(old))
        for share in (np.arange(SLICES) + 0.5) / SLICES:
            _, slopes = relaxation.gradients.slope(relaxation.derived(old, old + share * move), goal)
            explained += (slopes[:, group] * move[:, group]).sum(axis=1)
        real = goal.lead(as_logits(after)) - goal.lead(as_logits(before))
        # The model's own probabilities lose their precision near 0 and 1.
        readable = (np.minimum(before, after).min(axis=1) > 1e-5) | victim.model.gives_score
        missed = np.abs(real - explained / SLICES)[readable].sum()
        if missed > WORST_MISS * np.abs(real[readable]).sum() + len(old) * victim.model.margin:
            found += [problem.space.names[j] for j in group]
    return found


def flat_rows(problem: Problem, network: torch.nn.Module) -> np.ndarray:
    """The rows at which the gradient vanishes in every ordered feature."""
    relaxation = PartialRelaxation(problem, network)
    _, slopes = relaxation.gradients.slope(problem.rows, problem.goal)
    return ~slopes[:, relaxation.ordered].any(axis=1) & relaxation.ordered.any()
