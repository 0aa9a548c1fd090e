"""What `riskcheck init` works out for itself: class names, the cut-off and a budget."""

from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from riskcheck.data.labels import UNKNOWN, positions
from riskcheck.errors import InputError
from riskcheck.evaluation.class_order import likeliest_order, some_of_each, tells_apart
from riskcheck.evaluation.neighbours import neighbour_distances
from riskcheck.evaluation.reach import field_reach
from riskcheck.models import Decision
from riskcheck.models.base import Opaque
from riskcheck.problem import Problem
from riskcheck.problem.subject import Setup, Subject
from riskcheck.search.blackbox.checks import has_coarse_scores

MOST_ROWS = 5_000
SHARE_OF_GAP = 0.25  # an edited row stays far nearer to its original than to any other real row
LEAST_BUDGET = 0.001
GAIN = "5%"


def rounded(number: float, digits: int) -> float:
    number = float(f"{number:.{digits}g}")
    return int(number) if number.is_integer() and abs(number) < 1e15 else number


def class_names(setup: Setup) -> list[Any] | None:
    """The label's values in the order of a model's numbered outputs, if its scores leave no doubt of that order."""
    victim = setup.candidate.victim
    labels = setup.reference.frame[setup.suite.data.label]
    count, (codes, names) = len(victim.classes), pd.factorize(labels)
    numbered = (positions(victim.classes, range(count)) == np.arange(count)).all()
    if not numbered or len(names) != count or UNKNOWN not in positions(names, victim.classes):
        return None
    chosen = some_of_each(codes, MOST_ROWS // count)
    scores = victim.scores(victim.reference[chosen])
    order = likeliest_order(scores, codes[chosen])
    outputs = np.argsort(order)[codes[chosen]]
    return (
        list(names[order])
        if all(tells_apart(scores, outputs, *pair) for pair in combinations(range(count), 2))
        else None
    )


def cutoff(subject: Subject) -> tuple[int, float] | None:
    """The model's own decision as a class and a cut-off, unless stating it would change it or lose the proofs."""
    victim = subject.victim
    own = victim.decision
    if victim.model.labels_only or (own.cut_class is None and len(victim.classes) > 2):
        return None
    if victim.model.may_overrule or (own.inclusive and has_coarse_scores(victim)):  # an edit may land on the cut-off
        return None
    try:
        if victim.structure().link.kind == "ranks":
            return None
    except Opaque:
        pass
    index, cut = (1, 0.5) if own.cut_class is None else (own.cut_class, float(own.cut))
    agrees = 0 < cut < 1 and np.array_equal(Decision(index, cut).predict(subject.scores), subject.predicted)
    return (index, cut) if agrees else None


def budgeted(problem: Problem) -> tuple[Problem, float | None]:
    """The problem with a suggested budget, and the median distance from a real row to its nearest neighbour."""
    table = pd.DataFrame(problem.victim.reference, copy=False).drop_duplicates().to_numpy()
    distances = neighbour_distances(problem.space, table, np.arange(len(table)), problem.seed)[1]
    distances = distances[np.isfinite(distances)]
    gap = float(np.median(distances)) if len(distances) else None
    problem = replace(problem, budget=rounded(gap * SHARE_OF_GAP, 2) if gap else LEAST_BUDGET)
    if not _moves(replace(problem, budget=np.finfo(np.float32).max.item())):
        raise InputError("no input of the model can change: each holds one value in the tables. Use a larger table")
    while not _moves(problem):
        problem = replace(problem, budget=rounded(problem.budget * 1.25, 2))
    return problem, gap


def _moves(problem: Problem) -> bool:
    return any(field.status == "movable" for field in field_reach(problem))
