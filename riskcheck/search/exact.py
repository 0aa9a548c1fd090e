"""The exact search, for a model whose trees or terms can be read."""

from functools import partial

import numpy as np

from riskcheck.models.score_goals import BandGoal
from riskcheck.models.structure import Additive, Ensemble
from riskcheck.problem import Problem, Proposal
from riskcheck.search.blackbox import search_blackbox
from riskcheck.search.constrained import search_under_constraints
from riskcheck.search.linear import additive_solver
from riskcheck.search.region import Region
from riskcheck.search.sides import search_each_side
from riskcheck.search.trees import ROWS_A_CALL, stepped_solver, tree_solver

# For speed only.
ROWS_A_BATCH = 256  # where NumPy does much of the work, and needs many rows to pay for a call
CELLS_A_BATCH = 16_384  # under constraints, each row is repeated for each of its boxes

# A searched pass relies on this.
SUBOPTIMALITY = 1.25  # of an edit on a deep forest, where the bound is too far below it to tell


def search_exactly(problem: Problem, structure: Ensemble | Additive) -> Proposal:
    victim = problem.victim
    constrained = bool(problem.space.constraints or problem.space.formulas)
    batch = min(ROWS_A_BATCH, max(CELLS_A_BATCH // problem.rows.shape[1], 16))
    if isinstance(structure, Ensemble):
        solver = victim.once(
            "solver", lambda: stepped_solver(structure, victim) if structure.terms else tree_solver(structure)
        )
        subject = "trees"
        size = batch if constrained else ROWS_A_CALL
    else:
        solver = victim.once("solver", lambda: additive_solver(structure, victim))
        subject = "terms"
        size = batch
    method = f"exact branch and bound over the model's {subject}"
    if constrained:
        method += " and the suite's constraints"

    def search(part: Problem) -> Proposal:
        answer = search_under_constraints(part, solver, structure) if constrained else solver(part, Region.whole(part))
        halfway = np.where(answer.work_to_budget > 0.5, np.inf, answer.costs)
        return Proposal(answer.rows, answer.lower_bounds, halfway, method)

    by_side = isinstance(problem.goal, BandGoal) and structure.link.kind in ("softmax", "blend")
    proposal = problem.map(partial(search_each_side, search=search) if by_side else search, size)
    # The tree solver has a local search of its own, but one that knows no constraints, and terms only as steps.
    if constrained or by_side or isinstance(structure, Additive) or structure.terms:
        proposal = _with_queries(problem, proposal)
    return proposal.suboptimal_by(SUBOPTIMALITY)


def _with_queries(problem: Problem, proposal: Proposal) -> Proposal:
    """Where the bounds did not close, a cheap flip may have been missed: the black-box search gets those rows."""
    assert proposal.lower_bounds is not None
    budget = problem.max_cost
    bounds = proposal.lower_bounds
    costs = problem.costs(proposal.rows)
    undecided = (bounds <= budget) & (costs > budget)
    unexplained = np.isinf(costs) & np.isfinite(bounds) & (not problem.budget_only)
    which = np.flatnonzero(undecided | unexplained)
    if not len(which):
        return proposal
    return problem.merged(proposal, which, search_blackbox(problem[which], proposal.rows[which, None]))
