"""The rows that a model is refitted on, and their labels. A small reference is filled up with rows like its own."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from sklearn.neighbors import NearestNeighbors

from riskcheck.data.labels import as_amounts
from riskcheck.errors import AuditError
from riskcheck.evaluation.class_order import class_indices
from riskcheck.hardening.held_out import reference_rows, related_rows
from riskcheck.models import Victim
from riskcheck.problem.subject import Setup, Subject

LEAST_ROWS = 10_000  # fewer leave pairs of leaves that no row passes between, and new rows then flip there
NEIGHBOURS = 50


@dataclass(frozen=True)
class Examples:
    rows: np.ndarray
    labels: np.ndarray  # amounts, or else the index of each class; NaN where there is none

    @staticmethod
    def of(whole: Setup, is_judged: np.ndarray, validation: Setup) -> "Examples":
        """Of the reference. A row related to one that measures the loss gives no label, which would hide some loss."""
        labels = _read(whole.reference.frame[whole.suite.data.label], whole.candidate)
        labels[related_rows(whole) | related_rows(validation)] = np.nan
        kept = reference_rows(whole, is_judged)
        return Examples(validation.candidate.victim.reference[kept], labels[kept])

    def filled(self, victim: Victim, random: np.random.Generator) -> "Examples":
        if len(self.rows) >= LEAST_ROWS:
            return self
        more = hybrids(victim, self.rows, LEAST_ROWS - len(self.rows), random)
        return Examples(np.concatenate([self.rows, more]), np.append(self.labels, np.full(len(more), np.nan)))


def hybrids(victim: Victim, rows: np.ndarray, count: int, random: np.random.Generator) -> np.ndarray:
    """Up to `count` rows that take each field from a real row or from one near it, and keep to the constraints.

    This is MUNGE (Buciluă, Caruana and Niculescu-Mizil, 2006), without its noise.
    """
    ranks = pd.DataFrame(rows).rank(pct=True).fillna(-1).to_numpy()
    parents = random.permutation(len(rows))[:count]
    search = NearestNeighbors(n_neighbors=min(NEIGHBOURS, len(rows))).fit(ranks)
    neighbours = search.kneighbors(ranks[parents], return_distance=False)
    turns = np.arange(count) % len(parents)
    own = rows[parents[turns]]
    other = rows[neighbours[turns, random.integers(neighbours.shape[1], size=count)]]
    new = victim.space.derive(own, np.where(random.random(own.shape) < 0.5, own, other))
    new = new[~victim.space.broken(own, new).any(axis=1) & ~np.isinf(new).any(axis=1)]
    try:
        victim.scores(new)
    except AuditError:  # it relies on a rule that the suite need not state, such as one between locked fields
        return new[:0]
    return new


def as_scores(labels: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """What each row's label asks of the model, and with what weight. A row without one asks for its own score.

    They are set so that the original already fits them on average. So a refit learns only what the original left out,
    and a model that was trained with class weights, or on another scale, keeps its scale.
    """
    asked, weights = scores.copy(), np.ones(len(scores))
    if not (known := np.isfinite(labels)).any():
        return asked, weights
    labels, scores = labels[known], scores[known]
    if scores.shape[1] == 1:
        slope = np.mean((labels - labels.mean()) * (scores[:, 0] - scores.mean()))
        if slope:
            asked[known, 0] = scores.mean() + (labels - labels.mean()) * scores.var() / slope
        return asked, weights
    asked[known] = one_hot = np.eye(scores.shape[1])[labels.astype(int)]
    # The class weights 1 + δ under which the errors add up to nothing, and whose mean is 1.
    errors = (scores - one_hot).T @ one_hot
    equations = np.vstack([errors, one_hot.sum(axis=0)])
    changes = np.linalg.lstsq(equations, np.append(-errors.sum(axis=1), 0), rcond=None)[0]
    weights[known] = one_hot @ np.maximum(1 + changes, 0)
    return asked, weights


def _read(labels: pd.Series, original: Subject) -> np.ndarray:
    if not original.victim.model.gives_score:
        indices = class_indices(labels, original)
        return np.where(indices >= 0, indices, np.nan)
    if (amounts := as_amounts(labels)) is not None:
        return amounts.copy()
    codes, names = pd.factorize(labels)
    return np.where((codes >= 0) & (len(names) == 2), codes, np.nan)
