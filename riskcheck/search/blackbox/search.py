"""The plan of a black-box search: which tactics a model gets, and how many queries each may spend on a row."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from riskcheck.attacks import Problem, Proposal
from riskcheck.search.blackbox.checks import Coverage, has_coarse_scores
from riskcheck.search.blackbox.climb import climb
from riskcheck.search.blackbox.evolve import evolve
from riskcheck.search.blackbox.ledger import Lead, Ledger, model_lead
from riskcheck.search.blackbox.moves import Moves
from riskcheck.search.blackbox.starts import Starts
from riskcheck.space import TOLERANCE

FEW_FEATURES = 50  # the allowance grows in proportion beyond this many changeable features
FIRST_GUESSES = 128
ROWS_A_PART = 256
CELLS_A_PART = 12_000
CLEARANCE = 1e-5  # a label has no margin, so the edit is made this much larger instead


@dataclass(frozen=True)
class Tactic:
    run: Callable[[Ledger, Moves, Starts, int, int], None]
    queries: int  # a row
    rounds: int  # these run out first on a row with few legal edits

    def times(self, factor: float) -> "Tactic":
        return Tactic(self.run, int(self.queries * factor) + 1, int(self.rounds * factor) + 1)


ON_SCORES, ON_LABELS = Tactic(climb, 4799, 60), Tactic(evolve, 11_799, 160)


def search_blackbox(problem: Problem) -> Proposal:
    return search_oracle(problem, model_lead(problem), graded=not problem.victim.model.labels_only)


def search_oracle(problem: Problem, lead: Lead, starts: np.ndarray | None = None, graded: bool = True) -> Proposal:
    """The least perceptible legal edits whose `lead` is positive. If `graded`, a higher lead is nearer success.

    `starts` are edits to try first, of the shape (rows, edits, features).
    """
    tactics, what = _tactics(problem, graded)
    breadth = max(sum(feature.changeable for feature in problem.space.features) / FEW_FEATURES, 1)
    tactics = [tactic.times(problem.effort * breadth) for tactic in tactics]
    coverage = Coverage(problem)

    def search(part: Problem) -> Proposal:
        def own_lead(edits: np.ndarray, rows: np.ndarray) -> np.ndarray:
            coverage.note(edits, part.rows[rows])
            return lead(edits, part.positions[rows])

        return _search(part, own_lead, None if starts is None else starts[part.positions], tactics)

    numbered = replace(problem, positions=np.arange(len(problem)))
    found = numbered.map(search, min(CELLS_A_PART // problem.rows.shape[1] + 1, ROWS_A_PART))
    method = f"A search on the model's {what}, allowed {sum(tactic.queries for tactic in tactics):,} queries a row"
    return replace(found, method=method, doubts=coverage.doubts(found.rows))


def _tactics(problem: Problem, graded: bool) -> tuple[list[Tactic], str]:
    if not graded:
        return [ON_LABELS], "labels"
    if has_coarse_scores(problem.victim):
        return [ON_SCORES, ON_LABELS], "scores and, since they are coarse, on its labels"
    if problem.space.constraints:  # probes of one feature at a time cannot follow a rule that ties several
        return [ON_SCORES, ON_LABELS.times(0.5)], "scores and labels"
    return [ON_SCORES], "scores"


def _search(problem: Problem, lead: Lead, given: np.ndarray | None, tactics: Sequence[Tactic]) -> Proposal:
    ledger = Ledger(problem, lead, sum(tactic.queries for tactic in tactics))
    moves, every = Moves(problem.space, problem.rows, problem.random()), np.arange(len(problem))
    starts = Starts(problem, moves)
    if given is not None:
        ledger.ask(every, moves.snap(given))
    ledger.ask(every, starts.explore(every, moves, FIRST_GUESSES, ledger.costs))
    for tactic in tactics:
        tactic.run(ledger, moves, starts, tactic.queries, tactic.rounds)
    return Proposal(_cleared(ledger, moves) if tactics[-1].run is evolve else ledger.best, late=ledger.late)


def _cleared(ledger: Ledger, moves: Moves) -> np.ndarray:
    """The best flips, moved off the very boundary, where rounding in another batch size could undo them."""
    problem, best = ledger.problem, ledger.best.copy()
    larger = moves.snap(moves.scaled(best[:, None], np.array(1 + CLEARANCE)))[:, 0]
    costs = problem.space.perceptibility(problem.rows, larger)
    harmless = (costs <= problem.budget + TOLERANCE) == ledger.within_budget
    if len(rows := np.flatnonzero((costs > ledger.costs) & harmless & problem.space.obeys(problem.rows, larger))):
        rows = rows[ledger.lead(larger[rows], rows) > 0]
        best[rows] = larger[rows]
    return best
