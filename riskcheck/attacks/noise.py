"""The baseline: what random legal edits of the budget's size would have reported."""

from typing import Annotated

import numpy as np
from pydantic import Field

from riskcheck.attacks.problem import Problem, Proposal
from riskcheck.search.blackbox.ledger import Ledger, model_lead
from riskcheck.search.blackbox.mending import mend
from riskcheck.search.blackbox.moves import Moves
from riskcheck.space import TOLERANCE

DRAWS_A_BATCH = 50
CELLS_A_BATCH = 1_000_000


def noise(problem: Problem, draws: Annotated[int, Field(ge=1)] = 100) -> Proposal:
    """Keeps the least perceptible flip among `draws` random edits of each row."""

    def attack(part: Problem) -> Proposal:
        ledger, moves = Ledger(part, model_lead(part), draws), Moves(part.space, part.rows, part.random())
        for done in range(0, draws, DRAWS_A_BATCH):
            radii = np.full((min(DRAWS_A_BATCH, draws - done), 1), part.budget)
            edits = part.space.project(moves.old, mend(part.space, moves.old, moves.scatter(radii), moves.random))
            costs = moves.costs(edits)
            ledger.ask(np.arange(len(part)), edits, (costs > 0) & (costs <= part.budget + TOLERANCE))
        return Proposal(ledger.best, method=f"The best of {draws:,} random edits a row")

    return problem.map(attack, max(CELLS_A_BATCH // (DRAWS_A_BATCH * problem.rows.shape[1]), 1))
