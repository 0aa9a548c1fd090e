"""A result's samples before the judge again, and its rows held to what the judge says."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from riskcheck.attacks.campaign import LEAST_EFFORT
from riskcheck.attacks.findings import AttackRun, Findings
from riskcheck.attacks.minimal import minimal
from riskcheck.errors import InputError
from riskcheck.problem import Problem, Proposal
from riskcheck.problem.judge import judge
from riskcheck.problem.subject import Setup
from riskcheck.results.result import ROUNDING, Result
from riskcheck.runner.samples import original_values, raw_values
from riskcheck.space import TOLERANCE
from riskcheck.text import listed

SAFE_ROWS_SEARCHED = 200
SCORE_TOLERANCE = 1e-5  # float32 scores vary with the batch and the machine

_ROW_COLUMNS = ("row", "attack", "perceptibility", "lower_bound", "predicted", "score_before", "score_after")


def layout(result: Result, setup: Setup) -> Iterator[str]:
    """What must hold before anything can be compared."""
    problem = setup.candidate.problem
    attacks = dict.fromkeys(["minimal", *setup.suite.attacks])
    needed = {"rows": _ROW_COLUMNS, "samples": ("_row", "_attack", *problem.victim.model.inputs)}
    absent = {name: [c for c in columns if c not in getattr(result, name)] for name, columns in needed.items()}
    if any(absent.values()):
        yield from (f"{name}.parquet lacks {listed(columns)}" for name, columns in absent.items() if columns)
        return
    if not set(result.rows["attack"]) == set(result.attacks) == set(attacks):
        yield f"the suite's attacks are {listed(attacks)}; the result holds others"
    for name in attacks:
        if not np.array_equal(stored := _lines(result, name)["row"], problem.positions):
            yield f"{name}: the suite attacks {len(problem):,} rows; the {len(stored):,} listed are not those"
    keys = result.samples[["_row", "_attack"]]
    if (stray := keys.duplicated() | ~keys["_row"].isin(problem.positions) | ~keys["_attack"].isin(attacks)).any():
        yield f"samples.parquet repeats, or holds unattacked, {_named(keys['_row'][stray])}"


def rejudge(result: Result, setup: Setup) -> tuple[Findings, list[str]]:
    """The findings that the samples bear out, and the samples that the judge rejects. Bounds are taken as stored."""
    problem = setup.candidate.problem
    runs = {}
    rejected = []
    for name in result.attacks:
        samples = result.samples[result.samples["_attack"] == name]
        where = np.searchsorted(problem.positions, samples["_row"])
        proposed = problem.rows.copy()
        try:
            proposed[where] = _encoded(problem[where], samples, _lines(result, name).iloc[where])
        except InputError:  # its message quotes the value
            rejected.append(f"{name}: a sample holds a value that its field cannot take")
        edits = judge(problem, proposed)
        legal = problem.space.legal(problem.rows[where], proposed[where])
        for fault, found in {"is illegal": ~legal, "does not flip the model": legal & ~edits.found[where]}.items():
            if found.any():
                rejected.append(f"{name}: the edit {fault} in {_named(samples['_row'][found])}")
        runs[name] = AttackRun(edits, Proposal(proposed), {})
    bounds = _lines(result, "minimal")["lower_bound"].to_numpy(float, na_value=np.nan)
    doubts = ("too little effort",) * (problem.effort < LEAST_EFFORT)  # the search's own doubts leave no trace
    weights = np.ones(len(problem)) if result.is_early else setup.candidate.weights
    return Findings(problem, runs, bounds, np.zeros(len(problem), bool), doubts, weights), rejected


def rows(result: Result, setup: Setup, findings: Findings) -> Iterator[str]:
    where = findings.problem.positions
    subject = setup.candidate
    own = subject.predicted[where]
    told = partial(subject.victim.telling_scores, predicted=own)
    tolerance = SCORE_TOLERANCE * (np.abs(subject.scores).max() if subject.victim.model.gives_score else 1)
    for name, run in findings.runs.items():
        lines = _lines(result, name)
        size = run.edits.perceptibility
        agrees = {
            "perceptibility": _close(lines["perceptibility"], np.where(run.edits.found, size, np.nan), TOLERANCE),
            "predicted": lines["predicted"].to_numpy() == np.array([str(c) for c in subject.victim.classes])[own],
            "score_before": _close(lines["score_before"], told(subject.scores[where]), tolerance),
            "score_after": _close(lines["score_after"], told(run.edits.scores), tolerance),
        }
        if "predicted_after" in lines:  # 0.2.0 did not store it
            after = np.array([str(each) for each in subject.victim.classes])[run.edits.decided]
            agrees["predicted_after"] = ~run.edits.found | (lines["predicted_after"].fillna("").to_numpy() == after)
        for column, same in agrees.items():
            if not same.all():
                yield f"{name}: `{column}` differs in {_named(where[~same])}"
        if (lost := findings.best.perceptibility > size + TOLERANCE).any():
            yield f"minimal should hold the best of all attacks, but {name} does better in {_named(where[lost])}"
        if (disproved := findings.lower_bounds > size + TOLERANCE).any():
            yield f"{name}: a confirmed flip lies below `lower_bound` in {_named(where[disproved])}"


def originals(result: Result, findings: Findings) -> Iterator[str]:
    """Compared as text, since a file keeps the values but not every type."""
    if result.originals is not None and _as_text(result.originals) != _as_text(original_values(findings)):
        yield "originals.parquet does not hold the audit table's own rows for these samples"


def _as_text(frame: pd.DataFrame) -> str:
    return str(frame.to_csv(index=False))


def proofs(findings: Findings) -> Iterator[str]:
    """A proof leaves nothing to replay, but one flip refutes it."""
    chosen = np.sort(findings.problem.random().permutation(np.flatnonzero(findings.safe))[:SAFE_ROWS_SEARCHED])
    if len(chosen):
        problem = replace(findings.problem[chosen], budget_only=True, proofs=False)
        if (flipped := judge(problem, minimal(problem).rows).within(problem.budget)).any():
            yield f"stored as proved safe, but flipped within the budget: {_named(problem.positions[flipped])}"


def _encoded(problem: Problem, samples: pd.DataFrame, lines: pd.DataFrame) -> np.ndarray:
    """A column that only rules read is absent from the samples, and keeps the row's own value."""
    frame = problem.space.decode(problem.rows)
    samples = samples.reset_index(drop=True)
    stored = problem.space.encode(pd.DataFrame({name: samples.get(name, column) for name, column in frame.items()}))
    rounding = lines.reindex(columns=[ROUNDING + name for name in problem.space.names]).fillna(0).to_numpy(float)
    if not rounding.any():
        return stored
    # The rounding is believed only where it leads back to the very sample.
    values = raw_values(problem, stored + rounding)
    again = problem.space.encode(pd.DataFrame({name: values.get(name, column) for name, column in frame.items()}))
    return np.where(again == stored, stored + rounding, stored)


def _lines(result: Result, attack: str) -> pd.DataFrame:
    return result.rows[result.rows["attack"] == attack]


def _close(stored: pd.Series, found: np.ndarray, tolerance: float) -> np.ndarray:
    return np.isclose(stored.to_numpy(float, na_value=np.nan), found, rtol=1e-9, atol=tolerance, equal_nan=True)


def _named(positions: np.ndarray | pd.Series) -> str:
    shown = ", ".join(map(str, np.asarray(positions)[:5]))
    return f"row {shown}" if len(positions) == 1 else f"{len(positions):,} rows ({shown}{', …' * (len(positions) > 5)})"
