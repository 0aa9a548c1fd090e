"""`minimal` for differentiable models."""

from dataclasses import replace

import torch

from riskcheck.attacks import Problem, Proposal
from riskcheck.search.networks.flips import find_flips, search_flips

__all__ = ["find_flips", "search_network"]


def search_network(problem: Problem, network: torch.nn.Module) -> Proposal:
    return replace(search_flips(problem, network, problem.victim.flips), method="gradient search")
