"""Dividing the rows that the original never saw: some choose the settings, and the others judge the result."""

import numpy as np
import pandas as pd

from riskcheck.data.tables import Table
from riskcheck.errors import InputError
from riskcheck.problem.subject import Setup
from riskcheck.space.selection import fingerprints

MOST_VALIDATION_ROWS = 20_000
MOST_COPIES = 0.1  # of a table, beyond the repeats that it shows within itself


def validation_rows(setup: Setup, share: float) -> np.ndarray:
    """A seeded mask over the audit table, which keeps each `data.group` whole."""
    count = len(setup.audit.frame)
    groups = np.arange(count) if setup.groups is None else setup.groups
    order = np.random.default_rng([setup.suite.seed, 1]).permutation(groups.max() + 1)
    taken = np.searchsorted(np.cumsum(np.bincount(groups)[order]), min(share * count, MOST_VALIDATION_ROWS))
    return np.isin(groups, order[: taken + 1])


def part_of(table: Table, rows: np.ndarray) -> pd.DataFrame:
    """As the user would have given it."""
    return table.frame[rows].reset_index(drop=True).rename(columns=table.own_names)


def require_apart(rows: np.ndarray, others: np.ndarray, problem: str) -> None:
    """Where fields have few values, rows repeat by chance, and as often within one table as between two."""
    own, theirs = fingerprints(rows), fingerprints(others)
    copies = np.isin(own, theirs).mean()
    if copies - max(pd.Series(each).duplicated(keep=False).mean() for each in (own, theirs)) > MOST_COPIES:
        raise InputError(problem.format(share=f"{copies:.0%}"))


def require_own_groups(validation: Setup, judged: Setup) -> None:
    name = judged.suite.data.group
    if name and validation.audit.frame[name].dropna().isin(judged.audit.frame[name]).any():
        problem = f"it shares a `{name}` with the audit table, so the audit would not be independent of the tuning"
        raise judged.suite.error("data", "validation", message=problem)
