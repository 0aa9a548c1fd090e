"""`data.prediction`: the model must reproduce what production recorded."""

import numpy as np
import pandas as pd
from scipy.special import expit

from riskcheck.data.cells import GAP_WORDS
from riskcheck.data.labels import UNKNOWN, positions
from riskcheck.evaluation.class_order import class_indices
from riskcheck.models.bands import Bands
from riskcheck.models.function import Function
from riskcheck.problem.subject import Setup, Subject
from riskcheck.results.result import ReadingCheck
from riskcheck.space.defaults import decimals, own_floats
from riskcheck.text import counted, listed

LEAST_TOLERANCE = 1e-5


def reproduce(setup: Setup) -> tuple[ReadingCheck, bool]:
    """The check, and whether it confirms the rows' classes. Raises `InputError` if the model answers otherwise."""
    column = _column(setup)
    if column.empty:
        cause = "is blank in every row" if setup.suite.data.prediction else "is not set"
        finding = f"`data.prediction` {cause}, so the model was not held to what production recorded"
        return ReadingCheck(name="production", confirmed=False, finding=finding), False
    subject = setup.candidate
    agreement = _agreement(column, subject)
    if not agreement:
        problem = f"expected `{column.name}` to hold the classes {listed(subject.victim.classes)}"
        problem += ", scores or probabilities" if subject.victim.bands or len(subject.victim.classes) == 2 else ""
        raise setup.suite.error("data", "prediction", message=problem)
    reading = max(agreement, key=lambda each: agreement[each].sum())
    if len(wrong := column.index[~agreement[reading]]):
        problem = (
            f"read as {reading}, `{column.name}` differs from the model's answer in {len(wrong):,} of "
            f"{counted(len(column), 'row')}, first in row {wrong[0]}. Check that this is the deployed model, "
            "and its `inputs`, `classes`, `output` and `threshold`"
        )
        raise setup.suite.error("data", "prediction", message=problem)
    finding = f"the model reproduces the {reading} that production recorded for {counted(len(column), 'row')}"
    # A raw score shows nothing of where it is cut, if its scale was only inferred.
    model = subject.victim.model
    guessed = reading == "scores" and isinstance(model, Function) and not model.output_stated
    too_coarse = reading == "classes" and bool(subject.victim.bands)  # they show nothing of the bands
    return ReadingCheck(name="production", confirmed=True, finding=finding), not (guessed or too_coarse)


def holds_classes(setup: Setup) -> bool:
    column = _column(setup)
    return not column.empty and UNKNOWN not in positions(column, setup.candidate.victim.outputs)


def _column(setup: Setup) -> pd.Series:
    """Without its blanks."""
    name = setup.suite.data.prediction
    column = setup.audit.frame[name].dropna() if name else pd.Series()
    gaps = {"", *GAP_WORDS}.difference(map(str, setup.candidate.victim.classes))
    return column if column.dtype.kind in "biuf" else column[~column.isin(gaps)]


def _agreement(column: pd.Series, subject: Subject) -> dict[str, np.ndarray]:
    """For each thing that the column may hold, the rows in which the model agrees with it."""
    victim = subject.victim
    rows = column.index.to_numpy()
    if victim.bands:
        return _agreement_of_bands(column, subject, victim.bands)
    for names in (victim.classes, victim.model.classes or range(len(victim.classes))):
        if UNKNOWN not in (found := positions(column, names)):
            return {"classes": found == subject.predicted[rows]}
    if len(victim.classes) != 2 or pd.to_numeric(column, errors="coerce").isna().any():
        return {}
    recorded, (first, second) = own_floats(column), subject.scores[rows].T
    tolerance = _tolerance(recorded)
    odds = recorded.astype(float) - (victim.model.raw_cut or 0)
    # A probability near 1 has lost the digits of its score, so scores are compared as the probabilities that they give.
    smaller = np.minimum(first, second)
    toward = np.where(second < first, odds, -odds)
    rounding = 2.0**-22 if (second.astype(np.float32) == second).all() else 0
    as_scores = (smaller >= expit(toward - tolerance) - rounding) & (smaller <= expit(toward + tolerance) + rounding)
    as_probabilities = np.abs(second - recorded) <= tolerance
    if recorded.min() < 0 or recorded.max() > 1:
        return {"scores": as_scores}
    return {"probabilities": as_probabilities, "scores": as_scores}


def _agreement_of_bands(column: pd.Series, subject: Subject, bands: Bands) -> dict[str, np.ndarray]:
    rows = column.index.to_numpy()
    scores = subject.scores[rows]
    model = subject.victim.model
    agreement = {}
    if bands.edges and UNKNOWN not in (found := positions(column, subject.victim.classes)):
        agreement["bands"] = found == subject.predicted[rows]
    if not model.gives_score and UNKNOWN not in (found := class_indices(column, subject)):
        agreement["classes"] = found == model.decision.predict(scores)
    if pd.to_numeric(column, errors="coerce").notna().all():
        recorded = own_floats(column)
        own = bands.score(scores)
        rounding = 2.0**-22 * np.abs(own) if (own.astype(np.float32) == own).all() else 0
        # Numbers that name bands or classes are not rounded scores: any probability is within 1 of them.
        tolerance = LEAST_TOLERANCE if agreement else _tolerance(recorded)
        agreement["scores"] = np.abs(own - recorded) <= tolerance + rounding
        if len(bands.outputs) == 2:
            agreement["probabilities"] = np.abs(scores[:, 1] - recorded) <= tolerance
    return agreement


def _tolerance(recorded: np.ndarray) -> float:
    places = decimals(recorded)
    return max(0.0 if places is None else 10.0**-places, LEAST_TOLERANCE) * (1 + 1e-6)
