"""What kind of number each metric is, and which way is good. Nothing else reads that from a metric's name."""

from dataclasses import dataclass, replace
from typing import Literal


@dataclass(frozen=True)
class MetricKind:
    meaning: str  # in a report's words; a detector's name fills `{0}`, and an attack's `{1}`
    good: Literal["low", "high"] | None
    rows: Literal["attacked", "edited", "legitimate", "table"]  # those that it is measured on
    is_share: bool = True
    searched: bool = False  # a weak search would move it the good way
    holds_flips: bool = False  # a gate on it holds down the flips of all attacks together
    is_total: bool = False  # it adds up over rows, in the units of `data.weight`
    is_amount: bool = False  # in the label's own units


def _of_flips(meaning: str, good: Literal["low", "high"], is_share: bool = True) -> MetricKind:
    return MetricKind(meaning, good, "attacked", is_share, searched=True, holds_flips=True)


OF_AUDIT = {
    "flip_rate": _of_flips("The share of decisions that an edit within the budget changes", "low"),
    "weighted_flip_rate": _of_flips(
        "The share of the exposure whose decision an edit within the budget changes", "low"
    ),
    "exposure": replace(
        _of_flips("The exposure whose decision an edit within the budget changes", "low", is_share=False), is_total=True
    ),
    "proved_safe_rate": _of_flips("The share of decisions proved safe", "high"),
    "undecided_rate": MetricKind("The share of decisions neither flipped nor proved safe", "low", "attacked"),
    "median_perceptibility": _of_flips("The size of the edit that flips the median row", "high", is_share=False),
    "flip_rate_increase": _of_flips("The rise in the flip rate over the baseline's", "low"),
    "accuracy": MetricKind("Accuracy on the unedited rows", "high", "table"),
    "balanced_accuracy": MetricKind("Balanced accuracy on the unedited rows", "high", "table"),
    "auc": MetricKind("The area under the ROC curve on the unedited rows", "high", "table"),
    "mae": MetricKind("The mean absolute error on the unedited rows", "low", "table", is_share=False, is_amount=True),
    "rmse": MetricKind(
        "The root mean squared error on the unedited rows", "low", "table", is_share=False, is_amount=True
    ),
    "invalid_row_rate": MetricKind("The share of real rows that break the suite's rules", "low", "table"),
    "unexpected_row_rate": MetricKind("The share of real rows that break the stated expectations", "low", "table"),
}

_RATE = MetricKind("", "low", "attacked", searched=True)
_SIZE = MetricKind("", "high", "edited", is_share=False, searched=True)
_DISTANCE = MetricKind("", None, "edited", is_share=False)
OF_ATTACK = {
    "flip_rate": _RATE,
    "success_rate": _RATE,
    "mean_norm": _SIZE,
    "mean_perceptibility": _SIZE,
    "neighbour_distance": _DISTANCE,
    "weighted_neighbour_distance": _DISTANCE,
    "optimality": MetricKind("", None, "attacked", is_share=False),
}

OF_DETECTOR = {"undetected_flip_rate": _of_flips("The share of decisions changed without an alarm from “{0}”", "low")}

# A weak attack makes large edits, which are the easiest to catch.
OF_DETECTOR_AND_ATTACK = {
    "tpr": MetricKind("The share of the edits by “{1}” that “{0}” flags", "high", "edited", searched=True),
    "fpr": MetricKind("The share of real rows that “{0}” flags", "low", "legitimate"),
    "tnr": MetricKind("The share of real rows that “{0}” lets through", "high", "legitimate"),
    "fnr": MetricKind("The share of the edits by “{1}” that “{0}” misses", "low", "edited", searched=True),
}


def kind_of(metric: str) -> MetricKind:
    """The kind of a metric by its whole name or, where its owner does not matter, by its last part."""
    *owners, ending = metric.split(".")
    if not owners:
        return (OF_DETECTOR_AND_ATTACK | OF_DETECTOR | OF_ATTACK | OF_AUDIT)[ending]
    if owners[0] != "detector":
        return replace(OF_ATTACK[ending], meaning=metric)
    kind = (OF_DETECTOR | OF_DETECTOR_AND_ATTACK)[ending]
    return replace(kind, meaning=kind.meaning.format(*owners[1:]))
