"""One row's story: its decision, the least edit that reverses it, and what is proved."""

from math import inf
from typing import Any

import pandas as pd

from riskcheck.results.edits import described
from riskcheck.results.figures import size
from riskcheck.results.reports import wording
from riskcheck.results.result import Result
from riskcheck.space import TOLERANCE, max_cost


class Story(str):
    """Text that a notebook shows with its line breaks."""

    def __repr__(self) -> str:
        return str(self)


def story_of(result: Result, row: int, edits: pd.DataFrame) -> Story:
    lines = result.rows[(result.rows["row"] == row) & (result.rows["attack"] == "minimal")]
    if lines.empty:
        causes = "it already has the decision that the attacker wants, or `data.where` or the sample left it out"
        return Story(f"Row {row} was not attacked: {causes}.")
    line = lines.iloc[0]
    who = f"Row {row}" + (f" (id {line['id']})" if "id" in line else "")
    told = [f"{who} gets {wording.decision(result, line['predicted'], line['score_before'])}."]
    if pd.notna(found := line["perceptibility"]):
        where = "within" if found <= max_cost(result.budget) else "beyond"
        after = wording.decision(result, line["predicted_after"], line["score_after"], line["predicted"])
        told += [
            f"This edit gets it {after}:",
            *(f"  {change}" for change in described(edits, result.suite["features"])),
            f"Its {wording.size(result)} is {size(found)}, {where} the budget of {size(result.budget)}.",
        ]
    else:
        told.append("No edit was found that changes this.")
    return Story("\n".join(wording.one_line(each, 1000) for each in [*told, _proof(result, line)]))


def _proof(result: Result, line: Any) -> str:
    found, bound = line["perceptibility"], line["lower_bound"]
    if found <= max_cost(result.budget):
        is_least = found == 0 or bound >= found * (1 - 1e-4) - TOLERANCE
        return (
            f"The row counts as flipped. {'No smaller edit would do it' if is_least else 'A smaller edit may exist'}."
        )
    if bound > max_cost(result.budget):
        return (
            f"The row is proved safe: no legal edit {'of any size' if bound == inf else 'within the budget'} would do."
        )
    return "The row is undecided: no edit within the budget was found, and none was ruled out."
