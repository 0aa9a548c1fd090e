"""`minimal` for differentiable models."""

from contextlib import suppress
from dataclasses import replace

import numpy as np
import torch

from riskcheck.models import Opaque
from riskcheck.problem import Problem, Proposal
from riskcheck.problem.judge import judge
from riskcheck.search.blackbox.checks import has_coarse_scores
from riskcheck.search.networks.attack.diagnosis import flat_rows, misleading_features
from riskcheck.search.networks.attack.flips import improve_flips, search_flips
from riskcheck.search.networks.attack.sampling import has_few_numbers, sample_flips
from riskcheck.search.networks.verify.bounds import lower_bounds
from riskcheck.space.feature import changed
from riskcheck.text import listed

ROWS_A_PROOF = 32
SUBOPTIMALITY = 1.25  # the search is local, so a smaller edit may lie in a region that it never enters


def search_network(problem: Problem, network: torch.nn.Module) -> Proposal:
    found = replace(search_flips(problem, network), method="A search along the gradients")
    if has_few_numbers(problem):
        found = _with_sampling(problem, network, found)
    if problem.proofs:
        found = with_bounds(problem, network, found)
    found = _with_blackbox_search(problem, network, found)
    return found.suboptimal_by(SUBOPTIMALITY)


def with_bounds(problem: Problem, network: torch.nn.Module, found: Proposal) -> Proposal:
    """Adds the lower bounds that can be proved, and any better flips that the failed proofs point to."""
    try:
        columns, layers = problem.victim.layers()
    except Opaque as reason:
        return replace(found, method=f"{found.method}. No proof is claimed, because {reason}")
    costs = problem.costs(found.rows)

    def prove(part: Problem) -> Proposal:
        bounded = lower_bounds(part, columns, layers, costs[part.positions])
        rows = found.rows[part.positions]
        if (hinted := changed(part.rows, bounded.rows).any(axis=1)).any():
            rows[hinted] = improve_flips(
                part[hinted], network, rows[hinted], costs[part.positions[hinted]], bounded.rows[hinted]
            )
        # A flip too narrow for a search to settle on still counts, where there is no other.
        if (unflipped := hinted & (part.costs(rows) > part.max_cost)).any():
            narrow = judge(part, np.where(unflipped[:, None], bounded.rows, part.rows)).within(part.budget)
            rows[narrow] = bounded.rows[narrow]
        return replace(bounded, rows=rows)

    proved = replace(problem, positions=np.arange(len(problem))).map(prove, ROWS_A_PROOF)
    return replace(proved, halfway=found.halfway, method=f"{found.method}, with bounds by branch and bound")


def _with_sampling(problem: Problem, network: torch.nn.Module, found: Proposal) -> Proposal:
    """Samples the rows that could still gain, and follows the gradients again from any better flip."""
    costs = problem.costs(found.rows)
    rows = found.rows.copy()
    if (which := costs > (problem.max_cost if problem.budget_only else 0)).any():
        rows[which] = sample_flips(problem[which], network, rows[which])
    sampled = problem.costs(rows)
    if (better := sampled < costs).any():
        rows[better] = improve_flips(problem[better], network, rows[better], sampled[better], rows[better])
    return replace(found, rows=rows, method=f"{found.method} and by dense sampling")


def _with_blackbox_search(problem: Problem, network: torch.nn.Module, found: Proposal) -> Proposal:
    """Searches without gradients too, for the rows that they may have failed."""
    costs = problem.costs(found.rows)
    safe = np.zeros(len(problem), bool) if found.lower_bounds is None else found.lower_bounds > problem.max_cost
    undecided = ~safe & (costs > problem.max_cost)
    trusted = []  # a traced network's gradient is exact along a straight curve
    with suppress(Opaque):
        trusted = [curve.feature for curve in problem.victim.layers()[0].curves if curve.straight]
    misleading = misleading_features(problem, network, trusted)
    again = (np.isinf(costs) | flat_rows(problem, network)) & ~safe | bool(misleading)
    if undecided.any() and has_coarse_scores(problem.victim):
        again |= undecided  # points may lie exactly on the cut-off, which gradients step over
    far_reaching = bool(problem.space.cost.flat.any())  # a gradient says little of a feature's whole range
    again |= undecided & far_reaching
    if problem.budget_only:
        again &= undecided
    if not again.any():
        return found
    from riskcheck.search.blackbox import search_blackbox

    merged = problem.merged(found, np.flatnonzero(again), search_blackbox(problem[again]))
    why = "some fields can move any distance" if far_reaching else "gradients led nowhere for some rows"
    why = f"its gradients mislead for {listed(misleading)}" if misleading else why
    return replace(merged, method=f"{found.method}. A search without gradients followed, because {why}")
