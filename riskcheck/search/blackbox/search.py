"""The plan of a black-box search: which tactics a model gets, and how many queries each may spend on a row."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from riskcheck.attacks import Problem, Proposal
from riskcheck.search.blackbox.checks import has_coarse_scores
from riskcheck.search.blackbox.climb import climb
from riskcheck.search.blackbox.evolve import evolve, explore
from riskcheck.search.blackbox.ledger import Lead, Ledger, model_lead
from riskcheck.search.blackbox.moves import Moves
from riskcheck.search.blackbox.starts import Starts

FEW_FEATURES = 50  # the allowance grows in proportion beyond this many changeable features
FIRST_GUESSES = 128
ROW_CELLS_A_PART = 4000
LEAST_LEGAL = 0.02  # a row whose edits obey the rules less often than this has hardly been searched


@dataclass(frozen=True)
class Tactic:
    run: Callable[[Ledger, Moves, Starts, int, int], None]
    queries: int  # a row, at an effort of 1
    rounds: int


ON_SCORES, ON_LABELS = Tactic(climb, 4800, 80), Tactic(evolve, 11_800, 200)


def search_blackbox(problem: Problem) -> Proposal:
    return search_oracle(problem, model_lead(problem), graded=not problem.victim.model.labels_only)


def search_oracle(problem: Problem, lead: Lead, starts: np.ndarray | None = None, graded: bool = True) -> Proposal:
    """The least perceptible legal edits whose `lead` is positive. If `graded`, a higher lead is nearer success.

    `starts` are edits to try first, of the shape (rows, edits, features).
    """
    if not graded:
        tactics, what = [ON_LABELS], "labels"
    elif has_coarse_scores(problem.victim):
        tactics, what = [ON_SCORES, ON_LABELS], "scores and, since they are coarse, its labels"
    elif problem.space.constraints:  # probes of one feature at a time cannot follow a rule that ties several
        tactics, what = [ON_SCORES, ON_LABELS], "scores and labels"
    else:
        tactics, what = [ON_SCORES], "scores"
    breadth = max(sum(feature.changeable for feature in problem.space.features) / FEW_FEATURES, 1)
    tactics = [Tactic(t.run, int(t.queries * problem.effort * breadth), int(t.rounds * problem.effort * breadth) + 1) for t in tactics]

    def search(part: Problem) -> Proposal:
        own = part.positions
        return _search(part, lambda edits, rows: lead(edits, own[rows]), None if starts is None else starts[own], tactics)

    numbered = replace(problem, positions=np.arange(len(problem)))
    found = numbered.map(search, max(ROW_CELLS_A_PART // problem.rows.shape[1], 1))
    allowance = sum(tactic.queries for tactic in tactics)
    return replace(found, method=f"A search on the model's {what}, with up to {allowance:,} queries a row")


def _search(problem: Problem, lead: Lead, given: np.ndarray | None, tactics: Sequence[Tactic]) -> Proposal:
    ledger = Ledger(problem, lead, sum(tactic.queries for tactic in tactics))
    moves, every = Moves(problem.space, problem.rows, problem.random()), np.arange(len(problem))
    starts = Starts(problem.victim, problem.wanted, moves)
    if given is not None:
        ledger.ask(every, moves.snap(given))
    ledger.ask(every, explore(ledger, moves, starts, every, FIRST_GUESSES))
    for tactic in tactics:
        tactic.run(ledger, moves, starts, tactic.queries, tactic.rounds)
    return Proposal(ledger.best, late=ledger.late)
