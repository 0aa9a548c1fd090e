"""Holding riskcheck's reading of a model to the evidence: the labels, and what production recorded."""

from dataclasses import dataclass

import numpy as np

from riskcheck.evaluation import class_order, recorded
from riskcheck.models.function import Function
from riskcheck.problem.subject import Setup, Subject
from riskcheck.results.result import ReadingCheck
from riskcheck.text import counted, listed

FIRST_BLOCK = 256


@dataclass(frozen=True)
class Reading:
    checks: list[ReadingCheck]
    goal_unseen: bool  # no real row gets the class that the attacker wants, and nothing confirms that


def check_reading(setup: Setup) -> Reading:
    """Raises `InputError` where the evidence contradicts the reading."""
    subject = setup.candidate
    production, settles_classes = recorded.reproduce(setup)
    labels = class_order.check(setup, "model", subject, settled=recorded.holds_classes(setup))
    if setup.baseline:
        class_order.check(setup, "baseline", setup.baseline, settled=False)
    seen = _goal_is_seen(subject)
    what = "score" if setup.suite.threat.gain else "band" if subject.victim.bands else "class"
    if seen:
        finding = f"real rows get the {what} that the attacker wants"
    elif settles_classes:
        finding = f"no real row gets the {what} that the attacker wants, as production recorded"
    else:
        finding = f"no real row gets the {what} that the attacker wants, and nothing confirms that"
    goal = ReadingCheck(name="goal", confirmed=seen or settles_classes, finding=finding)
    return Reading([labels, production, goal], goal_unseen=not goal.confirmed)


def inferences(setup: Setup) -> list[str]:
    """What was read off the model's answers or the table's cells, because nothing stated it."""
    model = setup.candidate.victim.model
    found = []
    if isinstance(model, Function) and not (setup.suite.model.output if model.gives_score else model.output_stated):
        found.append(f"The model's output was read as {'labels' if model.labels_only else model.output}.")
    inferred = [feature for feature in setup.space.features if not feature.stated & {"type", "levels", "one_hot"}]
    for kind, plural in (("category", "categories"), ("date", "dates")):
        if names := [feature.name for feature in inferred if feature.kind == kind]:
            found.append(f"{counted(len(names), 'field')} read as {plural}: {listed(names)}.")
    return found


def _goal_is_seen(subject: Subject) -> bool:
    """Whether some real row gets what some attacked row wants. The reference is scored only as far as needed."""
    victim = subject.victim
    goal = subject.problem.goal

    def shows_goal(predicted: np.ndarray, scores: np.ndarray) -> bool:
        order = np.lexsort((victim.telling_scores(scores, predicted), predicted))
        firsts = np.unique(predicted[order], return_index=True)[1]
        telling = order[np.append(firsts, -1)]  # a row of each class, and the two extremes of a score
        return bool(goal.admits(predicted[telling], scores[telling]).any())

    def answers(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        scores = victim.scores(rows)
        return victim.predict(rows, scores), scores

    if shows_goal(subject.predicted, subject.scores):
        return True
    order = np.random.default_rng(0).permutation(len(victim.reference))
    ends = FIRST_BLOCK * 2 ** np.arange(int(np.log2(len(order) / FIRST_BLOCK + 1)) + 1)
    return any(shows_goal(*answers(victim.reference[block])) for block in np.split(order, ends) if len(block))
