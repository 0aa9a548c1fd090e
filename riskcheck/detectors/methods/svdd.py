"""Support vector data description with negative examples: a sphere, in kernel space, around the edits."""

from typing import Annotated

import numpy as np

from riskcheck.detectors.examples import FEWEST_EDITS, Examples
from riskcheck.detectors.methods.llm import ERROR_CAP, vote
from riskcheck.detectors.methods.rule_learning import learn_rules
from riskcheck.detectors.scorers import Kernel, Vote, gaussians
from riskcheck.plugins import Range

MOST_ROWS = 800  # of each kind in one fit, whose kernel matrix is quadratic in them
MOST_CHECKED = 5_000  # legitimate rows on which false alarms are counted
ROUNDS = 4
SYNTHETIC_ROWS = 3_000
# the paper's bounds on the share of each kind that a fit may misplace
EDITS_OUT = 0.01
OTHERS_IN = 0.05

Width = Annotated[float, Range(0.1, 3, log=True)]  # σ over the root of the number of columns


def zero_fpr_svdd(examples: Examples, width: Width = 0.7) -> Kernel:
    """Flags a row inside a boundary drawn around the known edits, and shrunk until it holds few real rows."""
    return _shrunk_sphere(examples, width)[0]


def explainable_svdd(examples: Examples, width: Width = 0.7) -> Vote:
    """If-then rules that imitate a boundary drawn around the known edits.

    They are learnt from synthetic rows that `zero_fpr_svdd` has labelled.
    """
    sphere, surface = _shrunk_sphere(examples, width)
    random = np.random.default_rng(examples.seed)
    kinds = examples.both(MOST_CHECKED)
    known = np.concatenate(kinds)
    two_valued = ((known == known.min(axis=0)) | (known == known.max(axis=0))).all(axis=0)
    uniform = random.uniform(known.min(axis=0), known.max(axis=0), (SYNTHETIC_ROWS // 3, known.shape[1]))
    uniform = np.where(two_valued, random.choice(known, len(uniform)), uniform)
    offsets = np.abs(sphere(uniform) - surface)
    near_surface = uniform[offsets < (offsets.min() + offsets.max()) / 2]
    # Uniform points miss the data in many dimensions, so jittered rows join them.
    drawn = np.concatenate([random.choice(rows, SYNTHETIC_ROWS // 2) for rows in kinds])
    rows = np.concatenate([near_surface, drawn + random.normal(0, 0.1, drawn.shape) * ~two_valued])
    scores = sphere(rows)
    within = scores >= np.clip(surface, *np.quantile(scores, [0.01, 0.99]))
    within[scores.argmin()] = False  # each class needs a row, even if all scores tie
    rules = learn_rules(rows[~within], rows[within], ERROR_CAP)
    return vote(rules, agreement_with_svdd=float(np.mean((vote(rules)(known) > 0) == (sphere(known) >= surface))))


def fit_sphere(
    targets: np.ndarray, negatives: np.ndarray, sigma: float, tolerance: float = 1e-3
) -> tuple[Kernel, float]:
    """The sphere's score, which falls as the distance from its centre grows, and that score at its surface."""
    from riskcheck.detectors.compiled import solve_sphere

    rows = np.concatenate([targets, negatives])
    sizes = [len(targets), len(negatives)]
    lows = np.repeat([0, -1 / (OTHERS_IN * len(negatives))], sizes)
    highs = np.repeat([1 / (EDITS_OUT * len(targets)), 0], sizes)
    kernel = np.concatenate([*gaussians(rows, rows, sigma)])
    beta = solve_sphere(kernel, lows, highs, tolerance * kernel[: len(targets), : len(targets)].mean())
    scores = kernel @ beta
    support = beta != 0
    # Rows whose coefficient could fall lie on or outside the surface; those whose could rise, on or inside it.
    surface = (scores[beta > lows + 1e-12].max() + scores[beta < highs - 1e-12].min()) / 2
    return Kernel(rows[support], beta[support], sigma), float(surface)


def _shrunk_sphere(examples: Examples, width: float) -> tuple[Kernel, float]:
    """Refits on the deepest edits alone while too many legitimate rows lie inside, and keeps the best round."""
    legitimate, edits = examples.both(MOST_CHECKED)
    sigma = width * edits.shape[1] ** 0.5
    rate = examples.false_positive_rate
    targets = edits[:MOST_ROWS]
    negatives = legitimate[:MOST_ROWS]
    rounds = []
    for _ in range(ROUNDS):
        sphere, surface = fit_sphere(targets, negatives, sigma)
        usual = sphere(legitimate)
        caught = np.mean(sphere(edits) > np.quantile(usual, 1 - rate))
        rounds.append((caught, sphere, surface))
        alarms = np.mean(usual >= surface)
        deepest = sphere(targets) > np.quantile(usual, 1 - alarms / 2)
        if alarms <= rate or not FEWEST_EDITS <= deepest.sum() < len(targets):
            break
        targets = targets[deepest]
    return max(rounds, key=lambda each: each[0])[1:]
