"""How well a model's scores fit the labels, and how sure the difference between two models is."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import ndtri
from scipy.stats import rankdata

from riskcheck.data.labels import UNKNOWN, as_amounts
from riskcheck.errors import InputError
from riskcheck.evaluation.accuracy import placements
from riskcheck.evaluation.class_order import class_indices
from riskcheck.problem.subject import Setup, Subject

LEAST_ROWS = 10  # of each of two classes
BINS = 10
AUC = "AUC"
R2 = "R²"


@dataclass(frozen=True)
class Quality:
    value: float
    influence: np.ndarray  # of each labelled row; to first order, the value's error is their sum
    calibration: float | None  # the mean distance between probability and frequency, over deciles


@dataclass(frozen=True)
class Labels:
    rows: np.ndarray  # the labelled ones, in the audit table
    truth: np.ndarray  # amounts, or else the index of each class
    groups: np.ndarray
    metric: str
    confidence: float

    @staticmethod
    def of(setup: Setup, role: str) -> "Labels":
        name = setup.suite.data.label
        if name not in setup.audit.frame:
            raise InputError(
                f"hardening must measure the accuracy that it gives up, so the {role} table needs labels. "
                + (f"It has no column `{name}`" if name else "Name their column as `data.label`")
            )
        with setup.suite.blamed("data", "label"):
            truth, metric = _read(setup.audit.frame[name], setup.candidate)
        rows = np.flatnonzero(np.isfinite(truth))
        counts = np.unique(truth[rows], return_counts=True)[1]
        if len(counts) < 2 or (np.sort(counts)[-2] if metric == AUC else len(rows)) < LEAST_ROWS:
            raise InputError(
                f"to measure the accuracy that it gives up, hardening needs at least {LEAST_ROWS} labelled {role} rows"
                + (" of each of two classes" if metric == AUC else ", whose labels differ")
            )
        groups = rows if setup.groups is None else setup.groups[rows]
        return Labels(rows, truth[rows], groups, metric, setup.suite.confidence)

    def quality(self, scores: np.ndarray) -> Quality:
        """Of several classes, the mean of each one's AUC against the rest."""
        scores = scores[self.rows]
        if self.metric == R2:
            errors = (scores[:, 0] - self.truth) ** 2 / self.truth.var()
            return Quality(1 - errors.mean(), (errors.mean() - errors) / len(errors), None)
        if scores.shape[1] == 1:
            return Quality(*_auc(scores[:, 0], self.truth == 1), None)
        classes = [1] if scores.shape[1] == 2 else np.unique(self.truth).astype(int).tolist()
        values, influences = zip(*(_auc(scores[:, own], self.truth == own) for own in classes), strict=True)
        calibration = np.mean([calibration_error(scores[:, own], self.truth == own) for own in classes])
        return Quality(float(np.mean(values)), np.mean(influences, axis=0), float(calibration))

    def margin(self, first: Quality, second: Quality) -> float:
        """By how much chance may have moved the difference between two models, one way, at the suite's confidence."""
        return float(
            ndtri(self.confidence) * np.linalg.norm(np.bincount(self.groups, first.influence - second.influence))
        )


def _read(labels: pd.Series, original: Subject) -> tuple[np.ndarray, str]:
    if not original.victim.model.gives_score:
        if UNKNOWN in (truth := class_indices(labels, original)):
            raise InputError("some labels are not among `model.classes`")
        return truth, AUC
    codes, names = pd.factorize(labels)
    if len(names) == 2:  # class 1 is the one to which the original gives the higher scores
        higher = placements(*(original.scores[codes == code, 0] for code in (1, 0))).mean() >= 0.5
        return np.where(codes < 0, np.nan, codes == higher), AUC
    if (amounts := as_amounts(labels)) is None:
        raise InputError("a score's accuracy needs labels that are numbers, or that have two values")
    return amounts, R2


def _auc(scores: np.ndarray, positive: np.ndarray) -> tuple[float, np.ndarray]:
    """With each row's influence, from the share of the other class that it is ranked rightly against (DeLong)."""
    right = np.empty(len(scores))
    right[positive] = placements(scores[positive], scores[~positive])
    right[~positive] = 1 - placements(scores[~positive], scores[positive])
    value = float(right[positive].mean())
    return value, (right - value) / np.where(positive, positive.sum(), (~positive).sum())


def calibration_error(scores: np.ndarray, truth: np.ndarray) -> float:
    """The mean distance between the two, over deciles of the scores."""
    bins = (BINS * (rankdata(scores) - 1) / len(truth)).astype(int)
    return float(np.abs(np.bincount(bins, scores - truth)).sum() / len(truth))
