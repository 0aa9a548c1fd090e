"""A linear model or a scorecard as a network, for the attacks that need gradients."""

import numpy as np
import torch

from riskcheck.models.base import Opaque
from riskcheck.models.networks.columns import Columns, Curve, Table, knots_of
from riskcheck.models.networks.network import Network
from riskcheck.models.preprocessing.pieces import spans
from riskcheck.models.structure import Additive
from riskcheck.space import Space

SUREST = 1e-12  # probabilities nearer to 0 or 1 than this have lost their precision
LARGEST_SCORE = 1e30


def as_network(additive: Additive, space: Space, known: np.ndarray) -> Network:
    width = len(additive.base)
    curves = []
    for j, (feature, term, pieces) in enumerate(zip(space.features, additive.terms, spans(space, known), strict=True)):
        if not feature.levels:
            pieces = pieces.split(term.edges[(term.edges > pieces.lows[0]) & (term.edges <= pieces.highs[0])])
        knots = knots_of(pieces, known[:, j], not term.affine)
        table = term.function(knots)
        if not np.isfinite(table[~np.isnan(knots)]).all():
            raise Opaque(f"its score is undefined for some values of `{feature.name}`")
        curves.append(Curve.through(j, j * width + np.arange(width), knots, table, not term.affine))
    columns = Columns(curves, np.zeros(len(curves) * width), doubt="its terms were only sampled")
    return Network(columns, _Total(additive, additive.sums(known)))


class _Total(torch.nn.Module):
    """Adds up the terms and applies the link."""

    base: torch.Tensor

    def __init__(self, additive: Additive, sums: np.ndarray) -> None:
        super().__init__()
        self.register_buffer("base", torch.tensor(additive.base, dtype=torch.float64))
        self.kind = additive.link.kind
        reach = 1 + np.ptp(sums)
        if self.kind == "score":
            knots = np.linspace(sums.min() - reach, sums.max() + reach, 4096)
            with np.errstate(all="ignore"):
                scores = additive.link.probabilities(knots[:, None]).astype(float)
            kept = np.abs(scores[:, 0]) < LARGEST_SCORE
            self.link = Table(Curve(0, np.zeros(1, int), knots[kept], scores[kept], np.zeros(1), bent=True))
        if self.kind == "monotone":
            knots = np.union1d(np.linspace(sums.min() - reach, sums.max() + reach, 2048), np.linspace(-20, 20, 2048))
            scores = additive.link.probabilities(knots[:, None]).astype(float)
            if (unsure := scores.min(axis=1) > SUREST).sum() < 2:  # it gives labels, or nearly
                self.kind = "ranks"
                self.base -= knots[np.searchsorted(scores[:, 1], 0.5).clip(max=len(knots) - 1)].round(1)
                return
            logits = np.diff(np.log(scores[unsure]))
            self.link = Table(Curve(0, np.zeros(1, int), knots[unsure], logits, np.zeros(1), bent=True))

    def forward(self, terms: torch.Tensor) -> torch.Tensor:
        sums = terms.reshape(len(terms), -1, len(self.base)).sum(dim=1) + self.base
        if self.kind in ("monotone", "score"):
            return self.link(sums)
        return sums.clamp_min(SUREST).log() if self.kind == "shares" else sums
