"""The least perceptible flip, by the strongest search that the model allows."""

from dataclasses import replace

from riskcheck.models import Opaque
from riskcheck.problem import Problem, Proposal
from riskcheck.search.blackbox import search_blackbox
from riskcheck.search.blackbox.checks import unsteady_answers


def minimal(problem: Problem) -> Proposal:
    try:
        return _exact(problem)
    except Opaque as reason:
        proposal = _inexact(problem, reason)
    return replace(proposal, doubts=proposal.doubts + unsteady_answers(problem, proposal.rows))


def _exact(problem: Problem) -> Proposal:
    # The exact and gradient searches are imported only when used: numba and torch are slow to load.
    try:
        structure = problem.victim.structure()
    except Opaque:
        lifted = problem.victim.lifted()
        from riskcheck.search.lifted import search_lifted

        return search_lifted(problem, lifted)
    from riskcheck.search.exact import search_exactly

    return search_exactly(problem, structure)


def _inexact(problem: Problem, reason: Opaque) -> Proposal:
    try:
        network = problem.victim.network()
    except Opaque as no_gradients:
        proposal = search_blackbox(problem)
        # The longer reason is the one that may end with a way out.
        reasons = " and ".join(sorted(dict.fromkeys(map(str, (reason, no_gradients))), key=len))
        return replace(proposal, method=f"{proposal.method}. No proof is claimed, because {reasons}")
    from riskcheck.search.networks.search import search_network

    return search_network(problem, network)
