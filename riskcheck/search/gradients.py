"""A model's lead and its gradient at encoded rows, by the quickest way that the model allows."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial

import numpy as np
import torch

from riskcheck.models import Goal, Opaque, Victim
from riskcheck.models.bands import Bands
from riskcheck.models.networks.chain import Backward, Chain
from riskcheck.models.networks.network import Network
from riskcheck.models.surrogate import Surrogate
from riskcheck.problem import Problem
from riskcheck.space.constraints.tangents import pull_back

FLOAT32_TOLERANCE = 1e-4  # in log-odds
LARGEST_LEAD = 1e6  # it stands for any larger one


class Gradients:
    """What the search for minimal flips and the published attacks share. No proof rests on it."""

    def __init__(self, problem: Problem, network: torch.nn.Module) -> None:
        victim = problem.victim
        self.network = network
        self.space = problem.space
        self.native = not isinstance(network, Surrogate)  # they are the model's own
        self.chain: Chain | None = None
        on_cpu = not isinstance(network, Network) or network.device.type == "cpu"
        self.rows_a_pass = 1024 if on_cpu else 32_768  # on a CPU, a pass then stays in the cache
        if type(network) is Network and on_cpu:  # a calibrated one is more than its layers
            with suppress(Opaque):
                self.chain = victim.once("chain", partial(_chain, victim, network))

    @np.errstate(all="ignore")
    @torch.no_grad()
    def leads(self, rows: np.ndarray, goal: Goal) -> np.ndarray:
        """By how much each row is past the boundary."""
        logits = [self._forward(rows[part])[0] for part in self._passes(rows)]
        return _bounded(goal.lead(np.concatenate(logits))) if logits else np.empty(0)

    @np.errstate(all="ignore")
    @torch.enable_grad()
    def slope(self, rows: np.ndarray, goal: Goal) -> tuple[np.ndarray, np.ndarray]:
        """The lead, and its gradient with what derived features contribute passed on to their inputs."""
        leads = np.empty(len(rows))
        gradients = np.empty(rows.shape)
        for part in self._passes(rows):
            logits, backward = self._forward(rows[part])
            leads[part], weights = self._lead_and_weights(logits, goal[part])
            gradients[part] = _finite(backward(weights))
        return _bounded(leads), pull_back(self.space, rows, gradients)

    def _passes(self, rows: np.ndarray) -> list[slice]:
        return [slice(start, start + self.rows_a_pass) for start in range(0, len(rows), self.rows_a_pass)]

    def _forward(self, rows: np.ndarray) -> tuple[np.ndarray, Backward]:
        return self.chain(rows) if self.chain and not np.isnan(rows).any() else _autograd(self.network, rows)

    def _lead_and_weights(self, logits: np.ndarray, goal: Goal) -> tuple[np.ndarray, np.ndarray]:
        """The lead, and its gradient in the logits."""
        if logits.shape[1] == 2 and not isinstance(goal.decision, Bands):  # it is a difference of the two
            weights = 2.0 * goal.wanted - 1
            return np.einsum("ij,ij->i", weights, goal.decision.adjust(logits)), weights
        lead, backward = _autograd(partial(goal.lead, xp=torch), logits)
        return lead, backward(np.ones(len(lead)))


def _chain(victim: Victim, network: Network) -> Chain:
    """In float32, unless that blurs the logits of the table's first rows or its most extreme ones."""
    centre = np.ma.median(np.ma.masked_invalid(victim.audit[:256]), axis=0).filled(0)
    quick, exact = (Chain(*victim.layers(), centre, dtype) for dtype in map(np.dtype, ("float32", "float64")))
    offsets = np.nan_to_num(victim.audit - centre, copy=False)
    rows = centre + np.concatenate([offsets[:256], offsets[offsets.argmin(axis=0)], offsets[offsets.argmax(axis=0)]])
    with np.errstate(all="ignore"):
        return quick if np.abs(quick(rows)[0] - exact(rows)[0]).max() < FLOAT32_TOLERANCE * victim.unit else exact


def _autograd(function: Callable[[torch.Tensor], torch.Tensor], values: np.ndarray) -> tuple[np.ndarray, Backward]:
    given = torch.from_numpy(values).requires_grad_()
    result = function(given)

    def backward(weights: np.ndarray) -> np.ndarray:
        if not result.requires_grad:  # as when every input is looked up in a table
            return np.zeros_like(values)
        return torch.autograd.grad(result, given, torch.from_numpy(weights), materialize_grads=True)[0].numpy()

    return result.detach().numpy(), backward


def _finite(values: np.ndarray) -> np.ndarray:
    finite = np.isfinite(values)
    return values if finite.all() else np.where(finite, values, 0)


def _bounded(leads: np.ndarray) -> np.ndarray:
    """An undefined lead is no flip."""
    return np.minimum(np.fmax(leads, -LARGEST_LEAD), LARGEST_LEAD)
