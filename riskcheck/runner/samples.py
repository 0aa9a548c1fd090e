"""An audit's evidence as tables: a line for each attacked row, each confirmed edit, and the row before it."""

from typing import Any

import numpy as np
import pandas as pd

from riskcheck.attacks.findings import Findings
from riskcheck.data.pandas2 import TEXT, as_text
from riskcheck.problem import Problem
from riskcheck.problem.judge import Edits
from riskcheck.problem.subject import Setup
from riskcheck.results.result import ROUNDING
from riskcheck.space import encoding


def evidence_tables(setup: Setup, findings: Findings) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
    """The `rows`, the `samples` and the `originals` of a result."""
    problem = findings.problem
    edits = {name: run.edits for name, run in findings.runs.items()}
    rows = pd.concat([_lines(setup, findings, name, each) for name, each in edits.items()], ignore_index=True)
    found = np.concatenate([each.found for each in edits.values()])
    edited = np.concatenate([each.rows for each in edits.values()])[found]
    values = raw_values(problem, edited)
    for name, lost in _rounding(problem, edited, values).items():
        rows.loc[found, ROUNDING + name] = lost
    keys = pd.DataFrame({"_row": rows["row"][found].array, "_attack": pd.array(rows["attack"][found], TEXT)})
    if (identifier := setup.suite.data.id) and identifier not in values:
        values[identifier] = rows["id"][found].array
    return rows, pd.concat([keys, values], axis=1), original_values(findings)


def original_values(findings: Findings) -> pd.DataFrame:
    """Each row that has a confirmed edit, as it was before."""
    problem = findings.problem
    edited = np.logical_or.reduce([run.edits.found for run in findings.runs.values()])
    return pd.concat(
        [pd.DataFrame({"_row": problem.positions[edited]}), raw_values(problem, problem.rows[edited])], axis=1
    )


def raw_values(problem: Problem, edits: np.ndarray) -> pd.DataFrame:
    """The model's inputs exactly as it was given them, then any field that only a rule reads and an edit can change."""
    space = problem.space
    model = problem.victim.model
    movable = (
        feature for feature, moves in zip(space.features, space.following(space.changeable), strict=True) if moves
    )
    others = [column for feature in movable for column in feature.columns if column not in model.inputs]
    inputs = model.frame(edits, space)
    return pd.concat([inputs, space.decode(edits, others)], axis=1) if others else inputs


def _rounding(problem: Problem, edits: np.ndarray, values: pd.DataFrame) -> dict[str, np.ndarray]:
    """What each field's edits lose as float32 or as a date. `verify` adds it back, to measure the very same edit."""
    amounts = {j: f for j, f in enumerate(problem.space.features) if not f.levels and f.name in values}
    lost = {feature.name: edits[:, j] - encoding.encode(feature, values) for j, feature in amounts.items()}
    return {name: each for name, each in lost.items() if np.nan_to_num(each).any()}


def _lines(setup: Setup, findings: Findings, attack: str, edits: Edits) -> pd.DataFrame:
    """Scores are those that the bands cut, or the probability of the class that the row had before its edit."""
    where = findings.problem.positions
    victim = findings.problem.victim
    own_class = setup.candidate.predicted[where]
    names = np.array([str(each) for each in victim.classes])
    columns = {
        "row": where,
        "attack": attack,
        "perceptibility": np.where(edits.found, edits.perceptibility, np.nan),
        "lower_bound": findings.lower_bounds if attack == "minimal" else np.nan,
        "predicted": names[own_class],
        "predicted_after": pd.Series(names[edits.decided], dtype=TEXT).where(edits.found).array,
        "score_before": victim.telling_scores(setup.candidate.scores[where], own_class),
        "score_after": victim.telling_scores(edits.scores, own_class),
    }
    if identifier := setup.suite.data.id:
        columns["id"] = _ids(setup.audit.frame[identifier], where)
    return pd.DataFrame(columns)


def _ids(column: pd.Series, where: np.ndarray) -> Any:
    """Parquet cannot hold arbitrary objects, such as a mix of words and numbers."""
    chosen = column.iloc[where]
    return (as_text(chosen) if chosen.dtype == object else chosen).array
