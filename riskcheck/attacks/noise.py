"""The baseline: what random legal edits of the budget's size would have reported."""

from typing import Annotated

import numpy as np
from pydantic import Field

from riskcheck.problem import Problem, Proposal
from riskcheck.search.blackbox.moves import Moves

ROWS_A_PART = 256
CELLS_A_BATCH = 50_000  # so few stay in the processor's cache, and little is drawn for rows that flip early


def noise(problem: Problem, draws: Annotated[int, Field(ge=1)] = 100) -> Proposal:
    """Keeps the first flip among up to `draws` random edits of each row."""

    def attack(part: Problem) -> Proposal:
        space = part.space
        flips = part.rows.copy()
        rows = np.arange(len(part))
        left = draws
        moves = Moves(part)
        while left and len(rows) and not part.stop[0]:
            own = moves[rows]
            count = min(CELLS_A_BATCH // part.rows[rows].size + 1, left)
            edits = own.scatter(np.full((count, 1), part.budget))
            if space.constraints or space.formulas:
                edits = space.project(own.old, own.repair(edits))
            asked = own.edited(edits).any(axis=-1) & (own.costs(edits) <= part.max_cost) & ~own.repeats(edits)
            asked[asked] = part.victim.flips(edits[asked], part.goal[rows[np.nonzero(asked)[0]]])
            found = asked.any(axis=1)
            flips[rows[found]] = edits[found, asked[found].argmax(axis=1)]
            rows = rows[~found]
            left = left - count
        return Proposal(flips, method="random edits of the budget's size")

    return problem.map(attack, ROWS_A_PART, compiled=False)
