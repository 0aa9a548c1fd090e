"""The method: new values for a model, which give nearly its old scores and leave an attacker little to gain.

With s for a row's sums, g for the most that an edit can move them toward a boundary, and q for where the boundary lies,

    loss = misfit(s, the original's s) + strength · mean( F((s + g − q) / width) − F((s − q) / width) ).

F is the arctangent, a smooth step, so the second term counts the rows that an edit carries across. It falls where g is
small, which fuses the leaves that a cheap edit passes between, and also where few rows lie near the boundary. Far from
the boundary it asks for little, and the model keeps its skill there.

Under `threat.gain` there is no boundary. The second term then counts a row as its g passes the gain, and grows with
the logarithm of g beyond.

The misfit is the link's matching loss, such as cross-entropy, against the original's own scores, and for a share
against the labels. They win accuracy back if the original is underfitted, and otherwise teach only their noise.

q is a quantile of the held-out rows' sums, so no row escapes by being decided otherwise. A multiplier draws q to the
model's cut-off, and a last shift closes what is left. The optimiser is Adam (Kingma and Ba, 2015).
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.stats import rankdata

from riskcheck.hardening.adjustable import Adjustable, Swing, Unhardenable
from riskcheck.hardening.boundaries import Boundary, find_boundaries, needed_gains
from riskcheck.hardening.examples import Examples, as_scores
from riskcheck.models.score_goals import GainGoal
from riskcheck.problem.subject import Subject

STEPS = 1000
WARM_UP = 10
STEPS_A_LEVEL = 5  # between looks at the held-out rows
MOMENTUM = 0.9
MEMORY = 0.99  # of the gradient's size
EVERYWHERE = 0.02  # the price of g far from a boundary, so that new rows there are not left bare
PULL = 0.5  # of the cut-off on q
PULL_GROWTH = 0.02

# These set how many rows are used.
MOST_CANDIDATES = 200_000
PILOT_ROWS = 128
WORK_A_STEP = 4e6
BATCH_ROWS = (64, 1024)
MOST_BATCHES = 40
MOST_ROWS = 20_000
FAR_ROWS = 0.15  # the chance that a row far from every boundary is drawn, beside one that lies on it


@dataclass(frozen=True)
class Settings:
    strength: float
    labels: float = 0.0  # their share of the misfit
    width: float = 0.08  # in standard deviations of the sums
    pace: float = 1.0  # multiplies the optimiser's steps


@dataclass(frozen=True)
class _Part:
    swing: Callable[[np.ndarray], Swing]
    scores: np.ndarray  # the original's
    asked: np.ndarray  # the labels, as scores
    asked_weights: np.ndarray
    gains: np.ndarray  # under `threat.gain`: the change in each sum that makes a flip
    weights: np.ndarray  # they add up to 1


class Refit:
    """All that the trials share. It fits the `examples`, and keeps each decision's share of the `held_out` rows."""

    def __init__(self, model: Adjustable, subject: Subject, examples: Examples, held_out: np.ndarray) -> None:
        self.model = model
        victim = subject.victim
        random = np.random.default_rng(subject.suite.seed)
        real = len(examples.rows)
        examples = examples.filled(victim, random)
        order = random.permutation(len(examples.rows))[:MOST_CANDIDATES]
        rows = examples.rows[order]
        self.held_out = model.sums(held_out)
        sums = model.sums(rows)(model.start)
        scores = model.link.probabilities(sums)
        posed = subject.pose(rows, victim.decision.predict(scores), np.ones(len(rows), bool), len(rows), scores)
        wanted = np.zeros((len(rows), len(victim.classes)), bool)
        wanted[posed.positions] = posed.goal.wanted
        self.boundaries = find_boundaries(model.link, victim.decision, sums, wanted, self.held_out(model.start))
        self.by_gain = isinstance(posed.goal, GainGoal)
        if isinstance(posed.goal, GainGoal):
            gains = needed_gains(model.link, posed.goal, sums)
        elif any(boundary.attacks for boundary in self.boundaries):
            gains = np.zeros_like(sums)
        else:
            raise Unhardenable("no reference rows lie on both sides of the decision that the attacker wants to reverse")
        fitted = self._fitted(scores)
        self.fit_scale = float(((fitted - fitted.mean(axis=0)) * sums).mean()) or 1.0  # negative if the link falls

        pilot = model.batch(rows[:PILOT_ROWS], posed.max_cost)
        size = int(np.clip(WORK_A_STEP * len(rows[:PILOT_ROWS]) / pilot.work, *BATCH_ROWS))
        chosen, weights = _draw(_nearness(self.boundaries, sums), min(MOST_BATCHES * size, MOST_ROWS), random)
        self.rows = int((order[chosen] < real).sum())  # of the reference
        asked, asked_weights = as_scores(examples.labels[order], scores)
        self.parts = [
            _Part(
                swing=model.batch(rows[own], posed.max_cost).swing,
                scores=scores[own],
                asked=asked[own],
                asked_weights=asked_weights[own, None],
                gains=gains[own],
                weights=weights[own] / weights[own].sum(),
            )
            for own in np.array_split(chosen, max(len(chosen) // size, 1))
        ]

    def __call__(self, settings: Settings) -> np.ndarray:
        model = self.model
        values = model.start.copy()
        momentum = np.zeros_like(values)
        size = np.zeros_like(values)
        multipliers = np.zeros(len(self.boundaries))
        for step in range(1, STEPS + 1):
            if step % STEPS_A_LEVEL == 1:
                levels, errors = self._levels(self.held_out(values))
            multipliers += PULL_GROWTH * errors
            part = self.parts[step % len(self.parts)]
            gradient = self._gradient(part, values, settings, levels, multipliers + PULL * errors)
            momentum += (1 - MOMENTUM) * (gradient - momentum)
            size += (1 - MEMORY) * (gradient**2 - size)
            rate = settings.pace * min(step / WARM_UP, 1) * (1 - step / (STEPS + 1)) ** 2
            rate *= np.sqrt(1 - MEMORY**step) / (1 - MOMENTUM**step)
            values = model.confined(values - rate * model.strides * momentum / (np.sqrt(size) + 1e-12))
        return self._aligned(values)

    def _levels(self, held_out: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each boundary's q, and how far that is from its cut, in standard deviations."""
        levels = np.array([boundary.level(held_out) for boundary in self.boundaries])
        return levels, np.array([(q - each.cut) / each.spread for q, each in zip(levels, self.boundaries, strict=True)])

    def _fitted(self, scores: np.ndarray) -> np.ndarray:
        """The scores that the sums stand for: of two classes and one sum, the second."""
        return scores[:, -self.model.width :]

    def _gradient(
        self, part: _Part, values: np.ndarray, settings: Settings, levels: np.ndarray, pulls: np.ndarray
    ) -> np.ndarray:
        swing = part.swing(values)
        scores = self.model.link.probabilities(swing.sums)
        errors = (1 - settings.labels) * (scores - part.scores)
        errors += settings.labels * part.asked_weights * (scores - part.asked)
        by_sums = part.weights[:, None] * self._fitted(errors) / self.fit_scale
        by_rises = np.zeros_like(by_sums)
        by_falls = np.zeros_like(by_sums)
        for boundary, level, pull in zip(self.boundaries, levels, pulls, strict=True):
            places, slopes = boundary.axis(swing.sums)
            width = settings.width * boundary.spread
            weights = settings.strength * part.weights / width
            by_places = np.zeros(len(places))
            for direction in boundary.attacks:
                up, down = np.maximum(direction * slopes, 0), np.maximum(-direction * slopes, 0)
                before = direction * (places - level) / width
                after = before + (up * swing.rises + down * swing.falls).sum(axis=1) / width
                by_gains = weights * (_step_slope(after) + EVERYWHERE * settings.width)
                by_rises += by_gains[:, None] * up
                by_falls += by_gains[:, None] * down
                by_places += direction * weights * (_step_slope(after) - _step_slope(before))
            on_level = part.weights * _step_slope((places - level) / width) ** 2  # q moves as these rows do
            by_places += on_level / on_level.sum() * (pull / boundary.spread - by_places.sum())
            by_sums += by_places[:, None] * slopes
        if self.by_gain:
            sizes = np.abs(part.gains).sum(axis=1)
            up, down = (np.maximum(sign * part.gains, 0) / sizes[:, None] for sign in (1, -1))
            reached = (up * swing.rises + down * swing.falls).sum(axis=1) / sizes
            by_gains = settings.strength * part.weights / sizes * reached**2 / (1 + reached**2) / (1 + reached)
            by_rises += by_gains[:, None] * up
            by_falls += by_gains[:, None] * down
        return swing.gradient(by_sums, by_rises, by_falls) + self.model.own_gradient(values)

    def _aligned(self, values: np.ndarray) -> np.ndarray:
        """Shifted so that each q lies on its cut, by Gauss-Newton steps."""
        for _ in range(8 * bool(self.boundaries)):
            sums = self.held_out(values)
            levels, errors = self._levels(sums)
            slopes = []
            for boundary, level in zip(self.boundaries, levels, strict=True):
                places, own = boundary.axis(sums)
                near = _step_slope(10 * (places - level) / boundary.spread) ** 2
                slopes.append(np.average(own, axis=0, weights=near) / boundary.spread)
            values = self.model.confined(self.model.shifted(values, -np.linalg.lstsq(slopes, errors, rcond=1e-3)[0]))
        return values


def _step_slope(x: np.ndarray) -> np.ndarray:
    return 1 / (1 + x * x)


def _nearness(boundaries: list[Boundary], sums: np.ndarray) -> np.ndarray:
    """From 1 on a boundary down to 0. Distance is counted in rows, as a share of those on the smaller side."""
    nearness = np.zeros(len(sums))
    for boundary in boundaries:
        places = boundary.axis(sums)[0]
        below = (places <= boundary.cut).sum()
        distance = (rankdata(places) - below) / max(min(below, len(sums) - below), 1)
        nearness = np.maximum(nearness, _step_slope(distance))
    return nearness


def _draw(nearness: np.ndarray, count: int, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Some rows in random order, and the weight that makes any row stand for those like it.

    This is priority sampling (Duffield, Lund and Thorup, 2007).
    """
    chances = FAR_ROWS + (1 - FAR_ROWS) * nearness
    priorities = chances / (1 - random.random(len(chances)))
    order = np.argsort(-priorities)
    bar = priorities[order[count]] if count < len(order) else 0.0
    return random.permutation(order[:count]), np.maximum(bar / chances, 1)
