"""The exact search, for a model whose trees or terms can be read."""

from riskcheck.attacks import Problem, Proposal
from riskcheck.models.structure import Additive, Ensemble
from riskcheck.search.region import Region
from riskcheck.search.trees import ROWS_A_CALL, tree_solver


def search_exactly(problem: Problem, structure: Ensemble | Additive) -> Proposal:
    solver = problem.victim.once("solver", lambda: tree_solver(structure))

    def search(part: Problem) -> Proposal:
        answer = solver(part, Region.whole(part))
        rows = part.space.project(part.rows, answer.rows)
        return Proposal(rows, answer.lower_bounds, answer.work_to_budget > 0.5, "exact branch and bound over the trees")

    return problem.map(search, ROWS_A_CALL)
