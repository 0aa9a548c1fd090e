"""A torch module as a model."""

from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from riskcheck.models.base import Model
from riskcheck.space import Space


def from_module(module: torch.nn.Module, inputs: list[str], output: str | None, preprocess: Any) -> Model:
    return Network(
        kind="torch network", inputs=inputs, margin=1e-4, module=deepcopy(module).eval().requires_grad_(False)
    )


@dataclass(eq=False, kw_only=True)
class Network(Model):
    module: torch.nn.Module

    def scores(self, rows: np.ndarray, space: Space) -> np.ndarray:
        return (
            self.module(torch.tensor(space.matrix(rows, self.inputs), dtype=torch.float32)).double().softmax(1).numpy()
        )

    def network(self, space: Space, known: np.ndarray) -> torch.nn.Module:
        return Cast(self.module)


class Cast(torch.nn.Module):
    def __init__(self, module: torch.nn.Module) -> None:
        super().__init__()
        self.module = module

    def forward(self, rows: torch.Tensor) -> torch.Tensor:
        return self.module(rows.float())
