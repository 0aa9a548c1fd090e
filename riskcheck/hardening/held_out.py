"""Dividing the rows that the original never saw: some choose the settings, and the others judge the result."""

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from riskcheck.data.tables import Table
from riskcheck.errors import InputError
from riskcheck.problem.subject import Setup
from riskcheck.space.selection import fingerprints

MOST_VALIDATION_ROWS = 20_000
MOST_COPIES = 0.1  # of a table, beyond the repeats that it shows within itself
COINCIDENCE = 1e-3  # equal rows are copies if fewer than this many would be expected by chance
LEAST_KEPT = 0.25  # of the reference


def validation_rows(setup: Setup, share: float) -> np.ndarray:
    """A seeded mask over the audit table, which keeps together each `data.group`, and the copies of each row."""
    count = len(setup.audit.frame)
    groups = identities(setup.candidate.victim.audit)
    if setup.groups is not None:
        links = coo_array((np.ones(count), (setup.groups, count + groups)), (2 * count, 2 * count))
        groups = connected_components(links, directed=False)[1][setup.groups]
    order = np.random.default_rng([setup.suite.seed, 1]).permutation(groups.max() + 1)
    taken = np.searchsorted(np.cumsum(np.bincount(groups)[order]), min(share * count, MOST_VALIDATION_ROWS))
    return np.isin(groups, order[: taken + 1])


def identities(rows: np.ndarray) -> np.ndarray:
    """A number for each row, which its copies share. Rows of common values are equal by chance, and are no copies."""
    log_chance = np.zeros(len(rows))
    for column in rows.T:
        codes = pd.factorize(column, use_na_sentinel=False)[0]
        log_chance += np.log(np.bincount(codes)[codes] / len(rows))
    is_common = len(rows) * np.exp(log_chance) > COINCIDENCE
    return pd.factorize(np.where(is_common, -1 - np.arange(len(rows)), pd.factorize(fingerprints(rows))[0]))[0]


def are_copies(rows: np.ndarray, others: np.ndarray) -> np.ndarray:
    own, theirs = np.split(identities(np.concatenate([rows, others])), [len(rows)])
    return np.isin(own, theirs)


def reference_rows(setup: Setup, judged: np.ndarray) -> np.ndarray:
    """A mask over the reference, without the copies and the groups of the `judged` audit rows.

    Where nearly every group comes back, as when customers are followed over time, the groups stay.
    """
    victim = setup.candidate.victim
    apart = ~are_copies(victim.reference, victim.audit[judged])
    if apart.mean() < LEAST_KEPT:
        problem = f"{1 - apart.mean():.0%} of its rows are also in the audit table, which leaves too few to refit on"
        raise setup.suite.error("data", "reference", message=f"{problem}. Give the table that the model learnt from")
    strangers = apart & ~_in_groups_of(setup, judged)
    return strangers if strangers.mean() >= LEAST_KEPT else apart


def related_rows(setup: Setup) -> np.ndarray:
    """A mask of the reference rows that equal an audit row, if only by chance, or that share its group."""
    victim = setup.candidate.victim
    equal = np.isin(fingerprints(victim.reference), fingerprints(victim.audit))
    return equal | _in_groups_of(setup, np.ones(len(victim.audit), bool))


def _in_groups_of(setup: Setup, audited: np.ndarray) -> np.ndarray:
    if (name := setup.suite.data.group) not in setup.reference.frame:
        return np.zeros(len(setup.reference.frame), bool)
    return setup.reference.frame[name].isin(setup.audit.frame[name][audited].dropna()).to_numpy(bool)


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
