"""A search of a model whose queries are dear: an estimate before it, progress during it, and a cap on it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from riskcheck.attacks.findings import Findings
from riskcheck.models.meter import CapReached
from riskcheck.problem import Problem, Proposal
from riskcheck.problem.incumbent import Incumbent
from riskcheck.problem.parallel import Attack, Executor, run_locally
from riskcheck.problem.subject import Subject
from riskcheck.process.progress import Advance, Progress
from riskcheck.search.blackbox import breadth
from riskcheck.search.blackbox.oracle import FRAIL, Lead
from riskcheck.text import counted

# What a row that resists the search takes, about, with the advice that follows.
QUERIES_ON_SCORES = 8_000
QUERIES_ON_LABELS = 16_000
KEPT_A_ROW = 2  # of a cap, to confirm each flip by its scores and its label
BATCH_SHARE = 0.25  # of the queries left: an edit may take several, and a batch that meets the cap is lost


def estimate(subject: Subject) -> str | None:
    """What the audit of a black box will ask of it, at the rate of its answers so far."""
    problem = subject.problem
    model = subject.victim.model
    if not subject.victim.is_black_box:
        return None
    each = QUERIES_ON_LABELS if model.labels_only else QUERIES_ON_SCORES
    queries = float(f"{len(problem) * each * problem.effort * breadth(problem.space):.2g}")
    allowed = min(queries, model.meter.left)
    text = f"Searching {counted(len(problem), 'row')} may take about {queries:,.0f} queries"
    if allowed < queries:
        text += f", of which `max_queries` allows {allowed:,.0f}"
    return f"{text}: about {_duration(allowed * model.meter.seconds_a_row)} of the model's time."


@contextmanager
def watched(subject: Subject, progress: Progress, name: str) -> Iterator[None]:
    """Gives a black box's estimate, and then its count of queries at steady intervals."""
    if (expected := estimate(subject)) is None:
        yield
        return
    victim = subject.victim
    victim.model.meter.paced = True
    progress.say(f"{name}: {expected}")
    with progress.ticking(lambda: f"{name}: {victim.all_queries:,} queries so far"):
        yield


def within_cap(execute: Executor) -> Executor:
    """Attacks that end at `max_queries` with what they have found, and leave enough to confirm it."""

    def run(attack: Attack, problem: Problem, advance: Advance) -> Proposal:
        meter = problem.victim.model.meter
        if meter.cap is None:
            return execute(attack, problem, advance)
        with meter.keeping(KEPT_A_ROW * len(problem)):
            return run_locally(partial(_until_cap, attack), problem, advance)  # a cluster shares no count

    return run


def with_cap_doubt(findings: Findings) -> Findings:
    meter = findings.problem.victim.model.meter
    if not meter.cut_short:
        return findings
    doubt = f"`max_queries` cut the search short at {meter.cap:,} queries. Raise that cap, or lower `data.max_rows`"
    return replace(findings, doubts=(doubt, *findings.doubts))


def _until_cap(attack: Attack, whole: Problem) -> Proposal:
    best = Incumbent(whole.rows)
    places = pd.Index(whole.positions)
    meter = whole.victim.model.meter

    def watch(problem: Problem, lead: Lead) -> Lead:
        def rationed(edits: np.ndarray, rows: np.ndarray) -> np.ndarray:
            """Asks ever smaller batches as the cap nears, spread over all rows, and keeps the flips of each."""
            leads = np.empty(len(edits))
            pending = problem.random().permutation(len(edits))
            while len(pending):
                batch, pending = np.split(pending, [max(int(meter.left * BATCH_SHARE), 1)])
                batch = np.sort(batch)
                leads[batch] = lead(edits[batch], rows[batch])
                flips = batch[leads[batch] >= FRAIL]
                own = problem[rows[flips]]
                best.offer(edits[flips], own.costs(edits[flips]), places.get_indexer(own.positions))
            return leads

        return rationed

    try:
        return attack(replace(whole, watch=watch))
    except CapReached:
        return Proposal(best.rows, method="A search that `max_queries` cut short. No proof is claimed")


def _duration(seconds: float) -> str:
    for unit, size in (("hour", 3600), ("minute", 60)):
        if seconds >= 2 * size:
            return counted(round(seconds / size), unit)
    return counted(max(round(seconds), 1), "second")
