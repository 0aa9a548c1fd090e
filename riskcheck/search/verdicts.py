"""Whether edits flip, told from a structure's sums. The model is slow, and is asked only what they leave open."""

from functools import partial

import numpy as np

from riskcheck.models.conditions import Conditions
from riskcheck.models.structure import Additive, Ensemble
from riskcheck.problem import Problem


def flips(problem: Problem, structure: Ensemble | Additive, edits: np.ndarray) -> np.ndarray:
    """For one edit of each row."""
    victim = problem.victim
    possible, sure = np.zeros((2, len(edits)), bool)
    if not len(edits):
        return sure
    if not all(term.affine for term in structure.terms):  # each of those would call the model's preprocessing
        return victim.grants(edits, problem.goal, victim.scores(edits))
    sums = structure.sums(edits)
    for which, goal in problem.goal.distinct():
        for way in victim.once(goal.key, partial(goal.conditions, structure.link, victim.model.margin)):
            may, must = _meets(way, sums[which] @ way.weights.T)
            possible[which] |= may
            sure[which] |= must
    if len(asked := np.flatnonzero(possible & ~sure)):
        sure[asked] = victim.grants(edits[asked], problem.goal[asked], victim.scores(edits[asked]))
    return sure


def _meets(way: Conditions, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Which rows of scores may flip this way, and which surely do."""
    may = (scores >= way.needed).all(axis=1)
    must = may & (scores > way.enough).all(axis=1)
    if curve := way.curve:
        height = curve.side * np.logaddexp.reduce(curve.side * scores[:, : curve.terms], axis=1)
        return may & (height >= curve.needed), must & (height > curve.enough)
    if stairs := way.stairs:
        most = _total(stairs.table, scores + stairs.error, "most")
        least = _total(stairs.table, scores - stairs.error, "least")
        return most >= stairs.needed, least > stairs.enough
    return np.asarray(may), np.asarray(must)


def _total(table: np.ndarray, scores: np.ndarray, side: str) -> np.ndarray:
    pairs = zip(table, scores.T, strict=True)
    return np.sum([stairs[side].take(np.searchsorted(stairs["end"], own), mode="clip") for stairs, own in pairs], 0)
