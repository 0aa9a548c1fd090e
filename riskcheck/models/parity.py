"""Holding what was read from a model to the model's own answers. No proof rests on anything that has not passed."""

from collections.abc import Callable
from typing import Any

import numpy as np

from riskcheck.models.base import Opaque
from riskcheck.models.links import logistic
from riskcheck.models.preprocessing.pieces import UNBOUNDED, Pieces, spans
from riskcheck.models.structure import Additive, Ensemble
from riskcheck.space import Feature, Space

ROWS = 1000  # known rows, and as many probes
MOST_VISITS = 500_000  # rows times trees
ROUNDING = {"monotone": 1e-12, "softmax": 1e-6, "shares": 1e-12, "ranks": 1e-6, "blend": 1e-6}  # of probabilities
ROUNDING["score"] = 1e-12  # as a share of the score
NETWORK_ROUNDING = 1e-3
TWIN_ROUNDING = 1e-6

Scores = Callable[[np.ndarray], np.ndarray]


def check_structure(
    structure: Ensemble | Additive,
    scores: Scores,
    space: Space,
    known: np.ndarray,
    single: bool,
) -> None:
    """Raises `Opaque` unless the model's own `scores` agree, on known rows and on both sides of the cuts.

    `single`: the scores may be rounded to float32 where the structure's link is not.
    """
    random = np.random.default_rng(0)
    if isinstance(structure, Ensemble):
        edges = structure.edges
        size = min(ROWS, max(MOST_VISITS // (2 * len(structure.roots)), 200))
    else:
        edges = [term.edges for term in structure.terms]
        size = ROWS
    rows = known[random.permutation(len(known))[:size]]
    probes = known[random.integers(len(known), size=size)]
    for index, (feature, span) in enumerate(zip(space.features, spans(space, known), strict=True)):
        if len(values := _beside(edges[index], feature, span)):
            moved = random.random(size) < 0.5
            probes[moved, index] = np.resize(random.permutation(values), moved.sum())
    rows = np.concatenate([rows, probes])
    link = structure.link
    sums = structure.sums(rows)
    native = scores(rows)
    # Each probability is at its extremes when its own sum errs one way and all the others the opposite way.
    # A blend's is when they all err the same way.
    signs = np.ones((1, 1)) if link.blend else 2 * np.eye(sums.shape[1]) - 1
    extremes = np.stack([link.probabilities(sums + link.error * sign) for sign in (*signs, *-signs)])
    gaps = np.maximum(extremes.min(axis=0) - native, native - extremes.max(axis=0))
    if link.kind == "score":
        gaps = gaps / _sizes(native)
    _require_within(gaps, ROUNDING[link.kind] + single * 2.0**-22)


def check_twin(twin: Scores, scores: Scores, rows: np.ndarray, strip: Callable[[np.ndarray], np.ndarray]) -> None:
    """A lifted structure is held to a twin of the model. This holds that twin to the model itself, on lifted rows."""
    native = scores(strip(rows[:ROWS]))
    _require_within(np.abs(twin(rows[:ROWS]) - native) / _sizes(native), TWIN_ROUNDING)


def checked_layers(network: Any, scores: Scores, space: Space, known: np.ndarray) -> tuple[Any, list[Any]]:
    """A network's columns and layers. Raises `Opaque` unless they agree with `scores`, on known rows and on edits."""
    import torch

    from riskcheck.models.networks.calibration import Calibrated
    from riskcheck.models.networks.layers import run_layers
    from riskcheck.models.networks.network import Network

    if not isinstance(network, Network):
        raise Opaque("its layers cannot be read")
    columns, layers = network.layers(space, known)
    random = np.random.default_rng(0)
    old, other = (known[random.integers(len(known), size=ROWS // 2)] for _ in range(2))
    taken = random.random(old.shape) < 0.5
    rows = np.concatenate([old, space.project(old, np.where(taken, other, old))])
    for curve in columns.curves:
        if curve.discrete and space.changeable[curve.feature]:  # every line of a table that an edit can reach
            rows[len(old) :, curve.feature] = np.resize(random.permutation(curve.knots), len(old))
        if curve.bent:  # it is exact only at its knots, and the bounds allow for that
            own = rows[:, curve.feature]
            own[~np.isnan(own)] = curve.knots[np.searchsorted(curve.knots[:-1], own[~np.isnan(own)])]
    logits = run_layers(layers, columns(torch.tensor(rows).to(columns.slopes)).cpu().numpy())
    native = scores(rows)
    read = logits[:, 1:] if native.shape[1] == 1 else logistic(logits)
    if isinstance(network, Calibrated):
        read = network.link.probabilities(logits[:, 1:])
    _require_within(np.abs(read - native) / _sizes(native), NETWORK_ROUNDING)
    return columns, layers


def _sizes(scores: np.ndarray) -> np.ndarray | float:
    """What a difference is measured against: 1 for probabilities, and for a lone score its own size or the usual."""
    return np.maximum(np.abs(scores), np.abs(scores).mean() or 1) if scores.shape[1] == 1 else 1.0


def _require_within(gaps: np.ndarray, most: float) -> None:
    if not (gaps <= most).all():
        raise Opaque(f"what was read from it differs from its own predictions, by up to {gaps.max():.2g}")


def _beside(edges: np.ndarray, feature: Feature, span: Pieces) -> np.ndarray:
    """The values on both sides of each edge that an edit may give the feature, its extremes and its gap."""
    if feature.levels:
        return span.ends
    if not (feature.changeable or feature.formula):
        return np.empty(0)
    beside = np.concatenate([feature.at_least(edges), feature.at_most(np.nextafter(edges, -np.inf))])
    values = np.append(beside[(beside >= span.lows[0]) & (beside <= span.highs[0])], span.ends)
    return values[~(np.abs(values) >= UNBOUNDED / 2)]
