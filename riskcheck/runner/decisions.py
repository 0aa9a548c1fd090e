"""The suite's cut-offs, bands and goal, applied to one model."""

from dataclasses import replace
from typing import Any

import numpy as np

from riskcheck.data.labels import UNKNOWN, position
from riskcheck.models import Decision, Victim
from riskcheck.models.bands import SCORE, Bands, cut_below_top, unit_of
from riskcheck.suite import ModelSpec, Suite
from riskcheck.suite.scores import DIRECTIONS, top_share
from riskcheck.text import suggestion


def with_output(suite: Suite, key: str, spec: ModelSpec) -> ModelSpec:
    """Checks that the keys about a decision go together, and gives `output` its default."""
    threat = suite.threat
    is_cut = bool(spec.bands or threat.gain)
    if threat.gain and spec.bands:
        raise suite.error("threat", "gain", message="a flip is a change of band or a `gain`, not both. Leave one out")
    if threat.gain and threat.goal not in tuple(DIRECTIONS):
        raise suite.error("threat", "goal", message="with a `gain`, expected `higher` or `lower`")
    if spec.threshold and (is_cut or spec.output == "score"):
        problem = "this cuts a classifier in two. A score is cut by `bands`, or moved by `threat.gain`"
        raise suite.error(key, "threshold", message=problem)
    if spec.score is not None and spec.output in ("score", "labels"):
        problem = f"this names a class whose probability is the score, but `output` is `{spec.output}`"
        raise suite.error(key, "score", message=problem)
    if not is_cut and (spec.output == "score" or spec.score is not None):
        problem = "a score decides nothing by itself. State its `bands`, or `threat.gain` with `higher` or `lower`"
        raise suite.error(key, "output" if spec.score is None else "score", message=problem)
    if not is_cut or spec.score is not None:
        return spec
    if spec.classes or spec.output not in (None, "score"):
        problem = "for a classifier, name the class whose probability is the score. A regressor has no `classes`"
        raise suite.error(key, "score", message=problem)
    return spec.model_copy(update={"output": "score"})


def apply_cut_offs(suite: Suite, key: str, spec: ModelSpec, victim: Victim, scores: np.ndarray) -> None:
    """Gives the victim the suite's decision, if it has one. `scores` are those of the audit table."""
    if victim.model.labels_only and spec.cuts_probabilities:
        stated = "threshold" if spec.threshold else "score"
        raise suite.error(key, stated, message="the model gives only labels, so no cut-off can be applied")
    reference = victim.scores(victim.reference) if any(map(top_share, spec.cuts)) else scores[:0]

    def number(cut: float | str, column: int, *keys: str | int) -> float:
        if not (share := top_share(cut)):
            return float(cut)
        if (found := cut_below_top(reference[:, column], share)) is None:
            raise suite.error(key, *keys, message=f"every reference row has the same score, so there is no {cut}")
        victim.shares_above[found] = float(np.mean(reference[:, column] > found))
        return found

    for name, cut in (spec.threshold or {}).items():
        index = class_index(suite, name, victim.classes, key, "threshold")
        victim.cutoff = Decision(index, number(cut, index, "threshold"))
    if spec.output != "score" and spec.score is None:
        return
    if spec.score is None:
        bands = Bands(edges=(), unit=unit_of(scores))
    else:
        index = class_index(suite, spec.score, victim.classes, key, "score")
        bands = Bands(index, edges=(), outputs=tuple(victim.classes))
    edges = [number(cut, bands.cut_class or 0, "bands", 2 * place + 1) for place, cut in enumerate(spec.cuts)]
    for place, edge in enumerate(edges):
        if spec.score is not None and not 0 < edge < 1:
            problem = f"expected a probability between 0 and 1, since `score` names a class; found {edge:g}"
            raise suite.error(key, "bands", 2 * place + 1, message=problem)
        if place and edge <= edges[place - 1]:
            problem = f"expected rising cut-offs; on the reference they come to {edges[place - 1]:g} and {edge:g}"
            raise suite.error(key, "bands", 2 * place + 1, message=problem)
    victim.cutoff = replace(bands, edges=tuple(edges))
    victim.classes = spec.bands[::2] if spec.bands else [SCORE]


def wanted_classes(suite: Suite, victim: Victim) -> np.ndarray | None:
    """`Subject.goal`. A class's own name outranks `higher` and `lower`."""
    goal = suite.threat.goal
    classes = np.arange(len(victim.classes))
    if goal == "any":
        return None
    if suite.threat.gain:
        return np.ones((1, 1), bool)
    if goal in tuple(DIRECTIONS) and position(goal, victim.classes) == UNKNOWN:
        if not victim.bands:
            problem = f"`{goal}` needs `model.bands`, or `threat.gain`. Otherwise, name a class"
            raise suite.error("threat", "goal", message=problem)
        return DIRECTIONS[goal] * (classes - classes[:, None]) > 0
    names = goal if isinstance(goal, list) else [goal]
    key = "bands" if victim.bands else "classes"
    wanted = np.isin(classes, [class_index(suite, name, victim.classes, "threat", "goal", of=key) for name in names])
    return wanted & ~wanted[:, None]


def class_index(suite: Suite, name: Any, classes: list[Any], *keys: str, of: str = "classes") -> int:
    if (index := position(name, classes)) == UNKNOWN:
        named = "names the model's outputs, in order" if of == "classes" else "names the decisions"
        raise suite.error(*keys, message=f"unknown class `{name}`. {suggestion(name, classes)} `model.{of}` {named}.")
    return index
