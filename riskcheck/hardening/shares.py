"""Keeping the share of rows that get each decision: on which rows, and how closely."""

import numpy as np

from riskcheck.hardening.examples import hybrids
from riskcheck.models import Victim
from riskcheck.problem.subject import Subject
from riskcheck.results.hardening import MOST_SHIFT

FEW_ROWS = 1000
HYBRID_ROWS = 4000
TOP_ROWS = 20_000


class Shares:
    """They are matched on the validation rows. A few of those are too noisy, so hybrids of them join in.

    Reference rows would not do, nor hybrids of them: a model decides its training rows unlike new ones.
    """

    def __init__(self, validation: Subject, reference: np.ndarray) -> None:
        victim = validation.victim
        random = np.random.default_rng(validation.suite.seed)
        self.rows = victim.audit
        if victim.shares_above:  # `top` is counted on the reference
            self.rows = reference[random.permutation(len(reference))[:TOP_ROWS]]
        elif len(victim.audit) < FEW_ROWS:
            self.rows = np.concatenate([victim.audit, hybrids(victim, victim.audit, HYBRID_ROWS, random)])
        self.validation = validation
        self.decided = None if self.rows is victim.audit else victim.predict(self.rows)

    def are_kept(self, victim: Victim, predicted: np.ndarray) -> bool:
        """`predicted` is for the validation rows. They may differ by chance too, if other rows were matched."""
        if self.decided is None:
            return _are_close(self.validation.predicted, predicted)
        matched = _are_close(self.decided, victim.predict(self.rows))
        return matched and _are_close(self.validation.predicted, predicted, errors=2)


def _are_close(old: np.ndarray, new: np.ndarray, errors: float = 0) -> bool:
    """The standard error of a net change is the root of the number of rows that changed, as in McNemar's test."""
    count = max(old.max(), new.max()) + 1
    moved = np.abs(np.bincount(new, minlength=count) - np.bincount(old, minlength=count)).max()
    return bool(moved <= max(MOST_SHIFT * len(old), 1) + errors * np.sqrt((old != new).sum()))
