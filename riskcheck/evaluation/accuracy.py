"""How well the model fits the labels of the unedited rows."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from scipy.special import gammaincinv

from riskcheck.data.labels import UNKNOWN, as_amounts, positions
from riskcheck.evaluation.class_order import class_indices
from riskcheck.evaluation.measures import BalancedRate, Measure, clopper_pearson
from riskcheck.problem.subject import Setup, Subject

NO_LABELS = "the audit table has no labels"
MOST_WORTH = 3  # times the rarer side's rows; about what Hanley and McNeil's variance gives when the other is vast


def accuracy_measures(setup: Setup) -> dict[str, Measure]:
    subject = setup.candidate
    labels = setup.audit.frame.get(setup.suite.data.label, pd.Series(dtype=float))
    measures = _of_decisions(subject, labels) | {"auc": _auc(subject, labels)}
    return measures | _errors(subject.scores[:, 0], labels) if subject.victim.model.gives_score else measures


@dataclass(frozen=True)
class Area(Measure):
    """The mean AUC of some scores, each for one class against the rest. `values` has those scores, then the labels."""

    classes: tuple[int, ...] = field(kw_only=True)  # that each score stands for
    absent: str = "some class has no labelled row"

    @property
    def value(self) -> float | None:
        sides = self._sides()
        if not all(own.any() and not own.all() for _, own in sides):
            return None
        return float(np.mean([placements(scores[own], scores[~own]).mean() for scores, own in sides]))

    def bounds(self, confidence: float) -> tuple[float, float]:
        """With Bonferroni's correction, so that every class's bound holds at once."""
        each = 1 - (1 - confidence) / len(self.classes)
        low, high = np.mean([self._bounds(scores, own, each) for scores, own in self._sides()], axis=0)
        return float(low), float(high)

    def _sides(self) -> list[tuple[np.ndarray, np.ndarray]]:
        return [(self.values[:, column], self.values[:, -1] == own) for column, own in enumerate(self.classes)]

    def _bounds(self, scores: np.ndarray, own: np.ndarray, confidence: float) -> tuple[float, float]:
        """Clopper-Pearson's, on as many rows as would give a rate the variance of DeLong et al. (1988).

        That variance is Σ over both sides of var(placements) / rows. It vanishes where a small sample happens to be
        ranked perfectly, so the rarer side's rows stand in then: no AUC's variance exceeds A (1 − A) / those.
        """
        groups = self.positions if self.groups is None else self.groups
        counts = [Measure(self.positions[side], scores[side], groups=groups[side]).draws for side in (own, ~own)]
        places = [placements(scores[side], scores[~side]) for side in (own, ~own)]
        area = places[0].mean()
        variance = sum(each.var() / max(count - 1, 1e-9) for each, count in zip(places, counts, strict=True))
        worth = min(area * (1 - area) / variance, MOST_WORTH * min(counts)) if variance else 0
        worth = max(worth, min(counts))
        return clopper_pearson(area * worth, worth, confidence)


@dataclass(frozen=True)
class Error(Measure):
    """The root of the mean of `values`, which are absolute errors to a `power`."""

    power: int = field(kw_only=True)

    @property
    def value(self) -> float | None:
        return float(self.values.mean() ** (1 / self.power)) if len(self) else None

    def bounds(self, confidence: float) -> tuple[float, float]:
        """Quantiles of gamma laws with the mean's own moments, since errors are skewed.

        The upper bound adds one more row as bad as the worst, as Clopper-Pearson adds one adverse row.
        """
        if (draws := self.draws) < 2:
            return 0.0, np.inf
        found = []
        for added, quantile in ((0.0, 1 - confidence), (self.values.max() / draws, confidence)):
            mean = self.values.mean() + added
            variance = self.values.var() / (draws - 1) + added**2
            bound = gammaincinv(mean**2 / variance, quantile) * variance / mean if variance else mean
            found.append(float(bound ** (1 / self.power)))
        return found[0], found[1]


def _of_decisions(subject: Subject, labels: pd.Series) -> dict[str, Measure]:
    victim = subject.victim
    truth = positions(labels, victim.classes) if victim.bands else class_indices(labels, subject)
    known = np.flatnonzero(~np.isnan(truth))
    if not len(known) or (truth == UNKNOWN).any():
        reason = NO_LABELS
        for row in np.flatnonzero(truth == UNKNOWN)[:1]:
            key = "bands" if victim.bands else "classes"
            label = f"label `{labels.iloc[row]}`" if subject.suite.tracking.samples else "label"
            reason = f"the {label} in row {row} is not among `model.{key}`"
        return dict.fromkeys(("accuracy", "balanced_accuracy"), Measure.unavailable(reason))
    right = subject.predicted[known] == truth[known]
    balanced = BalancedRate(known, np.column_stack([right, truth[known]]), "mean", classes=len(victim.classes))
    return {"accuracy": Measure(known, right), "balanced_accuracy": balanced}


def _auc(subject: Subject, labels: pd.Series) -> Measure:
    victim = subject.victim
    if not len(known := np.flatnonzero(labels.notna())):
        return Measure.unavailable(NO_LABELS)
    scores = subject.scores[known]
    if victim.model.gives_score:
        truth, names = pd.factorize(labels.iloc[known])
        if len(names) != 2:
            return Measure.unavailable(f"a score's AUC needs a label with two values, and this has {len(names):,}")
        higher = int(placements(scores[truth == 1, 0], scores[truth == 0, 0]).mean() >= 0.5)
        return Area(known, np.column_stack([scores, truth]), "mean", classes=(higher,))
    if UNKNOWN in (truth := class_indices(labels, subject)[known]):
        return Measure.unavailable("some labels are not among `model.classes`")
    classes = [1] if scores.shape[1] == 2 else list(range(scores.shape[1]))
    if victim.bands:
        classes = [victim.bands.cut_class or 0]
    return Area(known, np.column_stack([scores[:, classes], truth]), "mean", classes=tuple(classes))


def _errors(scores: np.ndarray, labels: pd.Series) -> dict[str, Measure]:
    amounts = as_amounts(labels)
    if amounts is None or not len(known := np.flatnonzero(np.isfinite(amounts))):
        reason = "some labels are not numbers" if amounts is None else NO_LABELS
        return dict.fromkeys(("mae", "rmse"), Measure.unavailable(reason))
    errors = np.abs(scores[known] - amounts[known])
    return {name: Error(known, errors**power, "mean", power=power) for name, power in (("mae", 1), ("rmse", 2))}


def placements(scores: np.ndarray, others: np.ndarray) -> np.ndarray:
    """The share of the `others` that each score exceeds, with a tie as a half."""
    others = np.sort(others)
    return (np.searchsorted(others, scores, "left") + np.searchsorted(others, scores, "right")) / (2 * len(others))
