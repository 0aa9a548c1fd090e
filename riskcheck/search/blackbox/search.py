"""The plan of a black-box search: which tactics a model gets, and how many queries each may spend on a row."""

from dataclasses import dataclass, replace

import numpy as np

from riskcheck.problem import Problem, Proposal
from riskcheck.search.blackbox.checks import Coverage, has_coarse_scores
from riskcheck.search.blackbox.finish import cleared, prune
from riskcheck.search.blackbox.genetic import genetic_search
from riskcheck.search.blackbox.local_search import local_search
from riskcheck.search.blackbox.moves import Moves, breadth
from riskcheck.search.blackbox.oracle import Lead, Oracle, Work, model_lead
from riskcheck.search.blackbox.starts import Starts
from riskcheck.search.blackbox.sweep import Sweep

# These affect only speed and strength.
ROWS_A_PART = 256
CELLS_A_PART = 12_000
FIRST_GUESSES = 128
SWEEP_QUERIES = 1000
LOCAL_WORK = Work(4800, 60)
GENETIC_WORK = Work(11_800, 160)
NEAR_MISS = 1.25  # times the budget: a local search that ends this near gets a second opinion

# A searched pass relies on these: the share by which a flip that is found may well exceed the least.
SUBOPTIMALITY_ON_SCORES = 0.1
SUBOPTIMALITY_ON_LABELS = 0.5
TIMES_IF_FREE = 4  # where a number can move anywhere for nothing: a narrow range of it may save most of the cost


@dataclass(frozen=True)
class Plan:
    evidence: str  # what the search goes by, in words
    local: Work
    genetic: Work
    genetic_for_all: bool = True  # or else only the rows on which the local search is in doubt
    suboptimality: float = SUBOPTIMALITY_ON_LABELS


def search_blackbox(problem: Problem, starts: np.ndarray | None = None) -> Proposal:
    return search_oracle(problem, model_lead(problem), starts, graded=not problem.victim.model.labels_only)


def search_oracle(problem: Problem, lead: Lead, starts: np.ndarray | None = None, graded: bool = True) -> Proposal:
    """The least perceptible legal edits whose `lead` is positive. If `graded`, a higher lead is nearer success.

    `starts` are edits to try first, of the shape (rows, edits, features).
    """
    factor = problem.effort * breadth(problem.space)
    plan = _plan(problem, graded)
    plan = replace(plan, local=plan.local.times(factor), genetic=plan.genetic.times(factor))
    sweep = Sweep(problem, int(SWEEP_QUERIES * factor))
    coverage = Coverage(problem)

    def search(part: Problem) -> Proposal:
        def own_lead(edits: np.ndarray, rows: np.ndarray) -> np.ndarray:
            coverage.note(edits, part.rows[rows])
            return lead(edits, part.positions[rows])

        return _search(part, own_lead, None if starts is None else starts[part.positions], sweep, plan)

    numbered = replace(problem, positions=np.arange(len(problem)))
    found = numbered.map(search, min(CELLS_A_PART // problem.rows.shape[1] + 1, ROWS_A_PART))
    allowance = FIRST_GUESSES + sweep.queries + plan.local.queries + plan.genetic.queries
    method = f"A search on the model's {plan.evidence}, allowed about {round(allowance, -2):,} queries a row"
    return replace(found, method=method, doubts=coverage.doubts(found.rows))


def _plan(problem: Problem, graded: bool) -> Plan:
    if not graded:
        return Plan("labels", Work(0, 0), GENETIC_WORK)
    if has_coarse_scores(problem.victim):
        return Plan("scores and, since they are coarse, on its labels", LOCAL_WORK, GENETIC_WORK)
    # Probes of one feature at a time cannot follow a constraint that ties several.
    return Plan("scores", LOCAL_WORK, GENETIC_WORK.times(0.5), bool(problem.space.constraints), SUBOPTIMALITY_ON_SCORES)


def _search(problem: Problem, lead: Lead, given: np.ndarray | None, sweep: Sweep, plan: Plan) -> Proposal:
    oracle = Oracle(problem, lead)
    moves = Moves(problem)
    starts = Starts(problem, moves)
    if given is not None:
        oracle.ask(np.arange(len(problem)), moves.snap(given))
    flat = _first_guesses(oracle, moves, starts)
    if len(rows := np.flatnonzero(~oracle.within_budget)):
        sweep.run(oracle, rows, moves[rows])
    local_search(oracle, moves, starts, plan.local)
    in_doubt = flat | ~oracle.within_budget & (oracle.best.costs <= NEAR_MISS * problem.budget)
    genetic_search(oracle, moves, starts, plan.genetic, in_doubt | plan.genetic_for_all)
    if not problem.budget_only:
        prune(oracle, moves)
    suboptimality = np.where(flat, SUBOPTIMALITY_ON_LABELS, plan.suboptimality)
    free = (moves.cost.flat & (moves.cost.fixed == 0)).any()
    suboptimality *= breadth(problem.space) ** 0.25 * (TIMES_IF_FREE if free else 1)
    return Proposal(cleared(oracle, moves), halfway=oracle.halfway, suboptimality=1 + suboptimality)


def _first_guesses(oracle: Oracle, moves: Moves, starts: Starts) -> np.ndarray:
    """Asks them, and tells for which rows the lead is flat: most edits within the budget leave it as it was."""
    every = np.arange(len(oracle.best.rows))
    edits = np.concatenate([moves.old, starts.explore(every, moves, FIRST_GUESSES, oracle.best.costs)], axis=1)
    leads = oracle.ask(every, edits, ~moves.repeats(edits))
    small = np.isfinite(leads) & moves.edited(edits).any(axis=-1) & (moves.costs(edits) <= oracle.problem.max_cost)
    return (small & (leads == leads[:, :1])).sum(axis=1) > small.sum(axis=1) * 3 / 4
