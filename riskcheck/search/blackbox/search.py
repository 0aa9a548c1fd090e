"""The plan of a black-box search: where it starts, and how it spends each row's queries."""

from dataclasses import replace

import numpy as np

from riskcheck.attacks import Problem, Proposal
from riskcheck.search.blackbox.climb import P, climb
from riskcheck.search.blackbox.evolve import evolve
from riskcheck.search.blackbox.ledger import Lead, Ledger, model_lead
from riskcheck.search.blackbox.moves import Moves

SCORE_QUERIES = 4800
LABEL_QUERIES = 11_800


def search_blackbox(problem: Problem) -> Proposal:
    return search_oracle(problem, model_lead(problem), graded=not problem.victim.model.labels_only)


def search_oracle(problem: Problem, lead: Lead, starts: np.ndarray | None = None, graded: bool = True) -> Proposal:
    allowance = int((SCORE_QUERIES if graded else LABEL_QUERIES) * problem.effort)
    numbered = replace(problem, positions=np.arange(len(problem)))

    def search(part: Problem) -> Proposal:
        ledger = Ledger(part, lambda edits, rows: lead(edits, part.positions[rows]), allowance)
        moves = Moves(part.space, part.rows, part.random())
        random = moves.random
        reference = part.victim.reference
        radii = np.minimum(
            part.budget * np.repeat([0.1, 0.3, 1, 1, 1, 3, 10, 100], 12)[:, None], moves.farthest[:, None, None]
        )
        edits = [
            moves.scatter(radii, random.random(radii.shape)),
            moves.snap(reference[random.integers(len(reference), size=(len(part), 32))]),
        ]
        if starts is not None:
            edits.insert(0, moves.snap(starts[part.positions]))
        edits = np.concatenate(edits, axis=1)
        leads = ledger.ask(edits, np.ones(edits.shape[:2], bool))
        if graded:
            climb(ledger, moves, 0.25, part.budget)
            climb(ledger, moves, 1)
        else:
            evolve(ledger, moves, edits, leads, 1)
        return Proposal(ledger.best, late=ledger.late)

    found = numbered.map(search, max(4000 // problem.rows.shape[1], 1))
    return replace(
        found,
        method=f"A search on the model's {'scores' if graded else 'labels'}, with up to {allowance:,} queries a row",
    )
