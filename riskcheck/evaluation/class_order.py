"""Whether a model's outputs stand in the order of its classes, as far as the labels can tell."""

from collections.abc import Iterable, Sequence
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment
from scipy.special import ndtr

from riskcheck.data.labels import UNKNOWN, positions
from riskcheck.problem.subject import Setup, Subject
from riskcheck.results.result import ReadingCheck
from riskcheck.text import listed

SIGNIFICANCE = 1e-3  # a model with no skill seems to have some about this often
LEAST_SKILL = 0.55  # as an AUC; on enough rows, any accident is significant
LEAST_GAIN = 0.05  # in accuracy, less two standard errors
AUDIT_ROWS = 100_000
REFERENCE_ROWS = 500  # fewer, as these cost queries
RARE_ROWS = 50


def check(setup: Setup, key: str, subject: Subject, settled: bool) -> ReadingCheck:
    """Raises `InputError` if another order explains the labels far better, unless it is `settled` by other evidence."""
    label = setup.suite.data.label
    victim = subject.victim
    if victim.model.gives_score:
        return ReadingCheck(name="labels", confirmed=False, finding="a score has no classes to hold to the labels")
    finding = "there are no labels to hold the order of the classes to"
    tables = [table.frame[label] for table in (setup.audit, setup.reference) if label in table.frame]
    if tables:
        finding = "the labels do not use the classes' names, so cannot confirm their order"
        _require_same_numbering(setup, key, victim.outputs, pd.concat(tables))
    for table, rows in ((setup.audit, victim.audit), (setup.reference, victim.reference)):
        if label not in table.frame:
            continue
        truth = class_indices(table.frame[label], subject)
        is_scored = table is setup.audit
        chosen = _sample(truth, AUDIT_ROWS if is_scored else REFERENCE_ROWS)
        if len(np.unique(truth := truth[chosen].astype(int))) < 2:
            continue
        scores = subject.scores[chosen] if is_scored else victim.scores(rows[chosen])
        if not settled and (order := _better_order(scores, truth)) is not None:
            raise setup.suite.error(key, "classes", message=_misordered(subject, order))
        if all(tells_apart(scores, truth, *pair) for pair in combinations(np.unique(truth), 2)):
            return ReadingCheck(name="labels", confirmed=True, finding="the labels confirm the order of the classes")
        finding = "the labels neither confirm nor contradict the order of the classes"
    return ReadingCheck(name="labels", confirmed=False, finding=finding)


def class_indices(labels: Any, subject: Subject) -> np.ndarray:
    """Each label's place among the model's own classes: NaN for a gap, `UNKNOWN` for a stranger."""
    classes = subject.victim.outputs
    if not ((found := positions(labels, classes)) >= 0).any():  # the suite may name what the table only numbers
        found = positions(labels, subject.victim.model.classes or range(len(classes)))
    return found


def some_of_each(truth: np.ndarray, most: int) -> np.ndarray:
    """The positions of up to `most` random rows of each known class."""
    shuffled = np.random.default_rng(0).permutation(np.flatnonzero(truth >= 0))
    return shuffled[pd.Series(shuffled).groupby(truth[shuffled]).cumcount().to_numpy() < most]


def _sample(truth: np.ndarray, count: int) -> np.ndarray:
    """Random labelled rows, with enough of each rare class to judge it."""
    shuffled = np.random.default_rng(0).permutation(np.flatnonzero(truth >= 0))
    return np.union1d(shuffled[:count], some_of_each(truth, RARE_ROWS))


def likeliest_order(scores: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """For each output, the label whose rows it favours. Where the rows do not say, that is its own."""
    means = 1e-9 * np.eye(scores.shape[1])
    for label in np.unique(truth):
        means[label] += scores[truth == label].mean(axis=0) - scores.mean(axis=0)
    return linear_sum_assignment(means.T, maximize=True)[1]


def tells_apart(scores: np.ndarray, truth: np.ndarray, one: int, other: int) -> bool:
    """Whether output `one` leads `other` by more in rows labelled `one`, by the Mann-Whitney test."""
    lead = scores[:, one] - scores[:, other]
    own = lead[truth == one]
    rest = np.sort(lead[truth == other])
    below = np.searchsorted(rest, own, "left") + np.searchsorted(rest, own, "right")
    auc = below.mean() / 2 / len(rest)
    spread = np.sqrt((len(own) + len(rest) + 1) / (12 * len(own) * len(rest)))
    return bool(auc >= LEAST_SKILL and ndtr((0.5 - auc) / spread) < SIGNIFICANCE)


def _better_order(scores: np.ndarray, truth: np.ndarray) -> np.ndarray | None:
    """An order in which the scores rank the labels better beyond doubt, and many more decisions are right."""
    order = likeliest_order(scores, truth)
    likeliest = scores.argmax(axis=1)
    gains = pd.Series(1.0 * (order[likeliest] == truth) - (likeliest == truth))
    gain = gains.mean() - 2 * gains.sem()
    # Two classes may also count equally. Among more, that would let a rare class that was never learnt swap with any.
    if len(order) == 2:
        by_class = gains.groupby(truth)
        gain = max(gain, by_class.mean().mean() - np.hypot(*by_class.sem()))
    moved = np.intersect1d(np.flatnonzero(order != np.arange(len(order))), truth)
    reversed_pair = any(tells_apart(-scores, truth, *pair) for pair in combinations(moved, 2))
    return order if gain >= LEAST_GAIN and reversed_pair else None


def _misordered(subject: Subject, order: Iterable[int]) -> str:
    classes = subject.victim.outputs
    found = f"the model's outputs are taken for {listed(classes)}, but the labels follow them far better as "
    found += listed(classes[index] for index in order)
    if subject.victim.model.classes is None or subject.spec.classes:
        return f"{found}. List `classes` in the model's output order"
    return f"{found}. These `classes` are the model's own: check that `data.label` and `inputs` are as in training"


def _require_same_numbering(setup: Setup, key: str, classes: Sequence[Any], labels: pd.Series) -> None:
    """Beside labels 1 and 2, the goal 1 could mean the first of outputs 0 and 1, or the second."""
    numbers = np.sort(pd.to_numeric(labels.drop_duplicates(), errors="coerce").dropna().unique())
    places = positions(numbers, classes)
    numbered = (positions(classes, range(len(classes))) == np.arange(len(classes))).all()
    if not numbered or len(numbers) > len(classes) or UNKNOWN not in places:
        return
    if ((places != UNKNOWN) & (places != np.arange(len(numbers)))).any():
        found = f"the outputs are numbered {listed(classes)}, but the labels are {listed(f'{n:g}' for n in numbers)}"
        raise setup.suite.error(key, "classes", message=f"{found}. List the labels as `classes`, in the output order")
