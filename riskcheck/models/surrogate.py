"""Gradients for any model: its own, or those of a small network distilled from its answers."""

from itertools import pairwise

import numpy as np
import torch

from riskcheck.models.base import Opaque
from riskcheck.models.decision import as_logits
from riskcheck.models.victim import Victim
from riskcheck.space import Space

EXAMPLES = 16_384
WIDTH = 96
STEPS = 1000
BATCH = 256
SUREST = 8.0  # log-odds beyond this say little about the boundary, and would swamp the loss


def differentiable(victim: Victim) -> torch.nn.Module:
    """A function from encoded rows to one logit for each class, before any cut-off."""
    try:
        return victim.network()
    except Opaque:
        return victim.once("surrogate", lambda: _distil(victim))


class Surrogate(torch.nn.Module):
    """A smooth network on standardised amounts, flags for gaps and an embedding of each category."""

    centre: torch.Tensor
    spread: torch.Tensor
    offsets: torch.Tensor
    unit = 1.0  # a lone score is learnt in these, from its `origin`
    origin = 0.0

    def __init__(self, space: Space, examples: np.ndarray, classes: int, random: np.random.Generator) -> None:
        super().__init__()
        self.categories = [index for index, feature in enumerate(space.features) if feature.kind == "category"]
        self.amounts = [index for index in range(len(space.features)) if index not in self.categories]
        present = np.ma.masked_invalid(examples[:, self.amounts])
        centre = np.ma.median(present, axis=0).filled(0.0) if self.amounts else np.zeros(0)
        spread = np.abs(present - centre).mean(axis=0).filled(0.0)
        slots = np.cumsum([0, *(len(space.features[index].levels) + 1 for index in self.categories)])
        self.register_buffer("centre", torch.tensor(centre))
        self.register_buffer("spread", torch.tensor(np.where(spread > 0, spread, 1.0)))
        self.register_buffer("offsets", torch.tensor(slots[:-1] + 1))

        # Torch's own layers would draw their first weights from the caller's global generator.
        def drawn(inputs: int, outputs: int) -> torch.Tensor:
            return torch.tensor(random.normal(0, (inputs + 1) ** -0.5, (inputs, outputs)), dtype=torch.float32)

        widths = [2 * len(self.amounts), WIDTH, WIDTH, classes]
        self.embedding = torch.nn.Parameter(drawn(slots[-1], WIDTH))
        self.weights = torch.nn.ParameterList(drawn(*shape) for shape in pairwise(widths))
        self.biases = torch.nn.ParameterList(torch.zeros(width) for width in widths[1:])

    def forward(self, rows: torch.Tensor) -> torch.Tensor:
        amounts = rows[..., self.amounts]
        gaps = amounts.isnan()
        standard = (torch.where(gaps, self.centre, amounts) - self.centre) / self.spread
        inputs = torch.cat([standard.asinh(), gaps], dim=-1).to(self.embedding.dtype)  # asinh tames long tails
        slots = rows[..., self.categories].nan_to_num(-1).round().long() + self.offsets
        hidden = inputs @ self.weights[0] + self.biases[0]
        hidden = hidden + torch.nn.functional.embedding(slots, self.embedding).sum(dim=-2)
        for layer in (1, 2):
            hidden = torch.nn.functional.silu(hidden) @ self.weights[layer] + self.biases[layer]
        return hidden.to(rows.dtype) * self.unit + self.origin * torch.arange(hidden.shape[-1])


@torch.enable_grad()
def _distil(victim: Victim) -> Surrogate:
    random = np.random.default_rng(0)
    examples = _examples(victim, random)
    scores = victim.scores(examples)
    origin = float(scores.mean()) if victim.model.gives_score else 0.0
    logits = as_logits((scores - origin) / victim.unit)
    logits = np.maximum(logits - logits.max(axis=1, keepdims=True), -SUREST)
    rows = torch.tensor(examples)
    targets = torch.tensor(scores if victim.model.labels_only else logits)

    network = Surrogate(victim.space, examples, logits.shape[1], random)
    optimiser = torch.optim.AdamW(network.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 0.02, total_steps=STEPS, pct_start=0.1)
    for batch in torch.tensor(random.integers(len(rows), size=(STEPS, BATCH))):
        predicted = network(rows[batch])
        if victim.model.labels_only:
            loss = torch.nn.functional.cross_entropy(predicted, targets[batch])
        else:
            error = predicted - targets[batch]
            loss = (error - error.mean(dim=1, keepdim=True)).square().mean()  # a shift of all logits means nothing
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        schedule.step()
    network.unit = victim.unit
    network.origin = origin
    return network.eval().requires_grad_(False)


def _examples(victim: Victim, random: np.random.Generator) -> np.ndarray:
    """Reference rows, and legal edits of them part of the way toward other reference rows."""
    reference = victim.reference
    space = victim.space
    real = reference[random.permutation(len(reference))[: EXAMPLES // 2]]
    old, other = reference[random.integers(len(reference), size=(2, EXAMPLES - len(real)))]
    between = old + random.uniform(-0.3, 1, old.shape) * (other - old)
    whole = np.isnan(between) | space.is_category
    chosen = random.random(old.shape) < random.random((len(old), 1))
    return np.concatenate([real, space.project(old, np.where(chosen, np.where(whole, other, between), old))])
