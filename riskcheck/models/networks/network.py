"""A model as one differentiable function from encoded rows to logits."""

from collections.abc import Callable
from copy import deepcopy
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import torch
from torch.overrides import TorchFunctionMode

from riskcheck.models.base import Opaque
from riskcheck.models.networks.columns import Columns
from riskcheck.models.networks.layers import Layer
from riskcheck.models.networks.lookups import with_lookups
from riskcheck.models.networks.tracing import trace
from riskcheck.space import Space

MOST_TRACED_INPUTS = 5_000  # tracing holds a square matrix of them
WORTH_A_GPU = 100_000  # weights; a smaller network is quicker on the CPU


class Network(torch.nn.Module):
    """It takes rows of any float type on any device, and answers in kind. A large one works on a GPU."""

    def __init__(self, columns: Columns, core: torch.nn.Module, probabilities: bool = False) -> None:
        """`core` maps the columns to a score for each class or for the second of two: logits, or `probabilities`."""
        super().__init__()
        self.probabilities = probabilities
        self.device, self.dtype = placement(core)
        # Proofs read the module where it is, since a move to the GPU changes the operations that it performs.
        self._trace = partial(trace, core, torch.empty(0, len(columns.sources), dtype=self.dtype, device=self.device))
        large = sum(weights.numel() for weights in core.parameters()) >= WORTH_A_GPU
        if large and self.device.type == "cpu" and torch.cuda.is_available():
            core, self.device = _on_gpu(core, columns, self.dtype)
        if self.device.type == "cuda":  # autograd's own thread warns if its first use of a GPU is a matrix product
            with torch.enable_grad():
                torch.ones((), device=self.device, requires_grad=True).square().backward()
        self.columns = columns.to(self.device if self.device.type == "cuda" else "cpu")
        self.core = core

    def forward(self, rows: torch.Tensor) -> torch.Tensor:
        return self.logits(self.inputs(rows)).to(rows)

    def inputs(self, rows: torch.Tensor) -> torch.Tensor:
        """What the core is given for these rows."""
        return self.columns(rows.to(self.columns.slopes)).to(self.device, self.dtype)

    def logits(self, columns: torch.Tensor) -> torch.Tensor:
        scores = _unsquashed(self.core, columns) if self.probabilities else self.core(columns)
        scores = scores.reshape(len(columns), -1) if scores.ndim != 2 else scores
        return torch.cat([torch.zeros_like(scores), scores], dim=1) if scores.shape[1] == 1 else scores

    def layers(self, space: Space, known: np.ndarray) -> tuple[Columns, list[Layer]]:
        """The core's layers, and the columns that they read. Raises `Opaque` unless both are known exactly."""
        if self.columns.doubt:
            raise Opaque(self.columns.doubt)
        if len(self.columns.sources) > MOST_TRACED_INPUTS:
            raise Opaque(f"it has more than {MOST_TRACED_INPUTS:,} inputs")
        layers, lookups = self._trace(self.probabilities)
        return with_lookups(self.columns, lookups, space, known), layers


def placement(module: torch.nn.Module) -> tuple[torch.device, torch.dtype]:
    """Where a module expects its input, and of which type."""
    tensors = (tensor for tensor in chain(module.parameters(), module.buffers()) if tensor.is_floating_point())
    first = next(tensors, torch.empty(0))
    return first.device, first.dtype


def _on_gpu(core: torch.nn.Module, columns: Columns, dtype: torch.dtype) -> tuple[torch.nn.Module, torch.device]:
    try:
        moved = deepcopy(core).cuda()
        moved(columns.gaps.nan_to_num().repeat(2, 1).to("cuda", dtype))
    except (RuntimeError, TypeError):  # it holds tensors that do not move with it
        return core, torch.device("cpu")
    return moved, torch.device("cuda")


def _unsquashed(core: torch.nn.Module, columns: torch.Tensor) -> torch.Tensor:
    """The logits behind a module's probabilities: from before its last step if possible, as that may saturate."""
    with _LastSquash() as last:
        scores = core(columns)
    if last.after is not None and last.after.data_ptr() == scores.data_ptr() and last.after.numel() == scores.numel():
        return last.before
    scores = scores.reshape(len(columns), -1)
    scores = torch.cat([1 - scores, scores], dim=1) if scores.shape[1] == 1 else scores
    return scores.clamp_min(torch.finfo(scores.dtype).tiny).log()


class _LastSquash(TorchFunctionMode):
    """Remembers the last softmax, or sigmoid of one score a row."""

    before: Any = None
    after: Any = None

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        name = getattr(func, "__name__", "").partition(".")[0]
        if args and (name == "softmax" or (name == "sigmoid" and result.numel() == len(result))):
            self.before, self.after = args[0], result
        return result
