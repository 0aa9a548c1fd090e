"""A network of two classes whose log-odds pass through a calibration that never falls."""

import numpy as np
import torch

from riskcheck.models.decision import Decision, as_logits
from riskcheck.models.networks.columns import Columns, Curve, Table
from riskcheck.models.networks.network import Network
from riskcheck.models.structure import Link

SUREST = 40  # log-odds beyond which a probability no longer changes


class Calibrated(Network):
    """Its layers end before the calibration, which is its `link`.

    An isotonic calibration is flat nearly everywhere, so a search is not given that. It gets the network's own
    log-odds, shifted to equal the calibrated ones wherever the decision changes.
    """

    def __init__(self, columns: Columns, core: torch.nn.Module, link: Link) -> None:
        super().__init__(columns, core)
        self.link = link
        self.shift = Table(_level(np.zeros(1), np.zeros(1)))

    def aim(self, decision: Decision) -> None:
        def decided(odds: np.ndarray) -> np.ndarray:
            return decision.predict(self.link.probabilities(odds[:, None]))

        grid = np.linspace(-SUREST, SUREST, 8001)
        changes = np.flatnonzero(np.diff(decided(grid)))
        if len(changes):
            low, high = grid[changes], grid[changes + 1]
            for _ in range(30):
                middle = (low + high) / 2
                same = decided(middle) == decided(low)
                low, high = np.where(same, middle, low), np.where(same, high, middle)
            calibrated = np.diff(as_logits(self.link.probabilities(high[:, None])))[:, 0]
            self.shift = Table(_level(high, calibrated - high))

    def forward(self, rows: torch.Tensor) -> torch.Tensor:
        odds = super().forward(rows)[:, 1:]
        return torch.cat([torch.zeros_like(odds), odds + self.shift.to(odds.device)(odds.double()).to(odds)], dim=1)


def _level(knots: np.ndarray, heights: np.ndarray) -> Curve:
    """A curve through these points that is flat beyond them."""
    knots = np.concatenate([knots[:1] - 1, knots, knots[-1:] + 1])
    return Curve(0, np.zeros(1, int), knots, np.pad(heights, 1, "edge")[:, None], np.zeros(1), bent=False)
