"""A model's lead and its gradient at encoded rows, by the quickest way that the model allows."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial

import numpy as np
import torch

from riskcheck.attacks.problem import Problem
from riskcheck.models import Opaque, Victim
from riskcheck.models.networks.chain import Backward, Chain
from riskcheck.models.networks.network import Network
from riskcheck.models.surrogate import Surrogate, differentiable
from riskcheck.search.networks.bounds import read_layers
from riskcheck.search.networks.planes import pull_back


class Gradients:
    def __init__(self, problem: Problem) -> None:
        victim, network = problem.victim, differentiable(problem.victim)
        self.space, self.decision = problem.space, victim.decision
        self.native = not isinstance(network, Surrogate)  # they are the model's own
        self.forward: Callable[[np.ndarray], tuple[np.ndarray, Backward]] = partial(_autograd, network)
        if isinstance(network, Network) and network.device.type == "cpu" and not np.isnan(problem.rows).any():
            with suppress(Opaque):
                self.forward = victim.once("chain", partial(_chain, victim, network))

    @np.errstate(all="ignore")
    def gains(self, rows: np.ndarray, edits: np.ndarray, aim: np.ndarray) -> np.ndarray:
        """What each edit adds to its row's lead toward the classes in `aim`. The first axis holds alternatives."""
        leads = self.decision.lead(np.array([self.forward(each)[0] for each in (rows, *edits)]), aim)
        return _finite(leads[1:] - leads[0])

    @np.errstate(all="ignore")
    def slope(self, rows: np.ndarray, aim: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The lead, and its gradient with what derived features contribute passed on to their inputs."""
        logits, backward = self.forward(rows)
        if aim.shape[1] == 2:  # the lead is a difference of the two logits
            weights = 2.0 * aim - 1
            lead = np.einsum("ij,ij->i", weights, self.decision.adjust(logits))
        else:
            lead, to_logits = _autograd(partial(self.decision.lead, wanted=torch.from_numpy(aim), xp=torch), logits)
            weights = to_logits(np.ones(len(lead)))
        return _finite(lead), pull_back(self.space, rows, _finite(backward(weights)))


def _chain(victim: Victim, network: Network) -> Chain:
    centre = np.ma.median(np.ma.masked_invalid(victim.audit[:256]), axis=0).filled(0)
    return Chain(*read_layers(victim, network), centre)


@torch.enable_grad()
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
