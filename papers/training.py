"""A ReLU classifier that takes raw feature values."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import torch


class Classifier(torch.nn.Module):
    """Returns logits. Each input is scaled to its range on the training rows."""

    def __init__(self, rows: torch.Tensor, hidden: Sequence[int], classes: int) -> None:
        super().__init__()
        low, high = rows.aminmax(dim=0)
        self.low, self.span = torch.nn.Buffer(low), torch.nn.Buffer(torch.where(high > low, high - low, 1))
        layers: list[torch.nn.Module] = []
        for inputs, outputs in pairwise([rows.shape[1], *hidden, classes]):
            layers += [torch.nn.Linear(inputs, outputs), torch.nn.ReLU()]
        self.layers = torch.nn.Sequential(*layers[:-1])

    def forward(self, rows: torch.Tensor) -> torch.Tensor:
        return self.layers((rows - self.low) / self.span)


def train_network(
    rows: np.ndarray,
    labels: np.ndarray,
    *,
    hidden: Sequence[int] = (64, 64),
    steps: int = 1000,
    batch: int = 100,
    rate: float = 1e-3,
    seed: int = 0,
) -> Classifier:
    """Adam on cross-entropy, for `steps` random batches. `labels` are class indices."""
    inputs, targets = torch.tensor(rows, dtype=torch.float32), torch.tensor(labels, dtype=torch.long)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        network = Classifier(inputs, hidden, int(targets.max()) + 1)
        optimiser = torch.optim.Adam(network.parameters(), rate, fused=True)
        for chosen in torch.randint(len(inputs), (steps, batch)):
            optimiser.zero_grad()
            torch.nn.functional.cross_entropy(network(inputs[chosen]), targets[chosen]).backward()
            optimiser.step()
    return network.eval()
