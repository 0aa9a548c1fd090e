"""A torch module as a model."""

import warnings
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch

from riskcheck.errors import InputError
from riskcheck.models.base import Opaque
from riskcheck.models.function import Function
from riskcheck.models.networks.arguments import require_one_argument
from riskcheck.models.networks.columns import read_columns
from riskcheck.models.networks.network import Network, placement
from riskcheck.models.outputs import as_scores, infer_output
from riskcheck.models.preprocessing.column_map import dense
from riskcheck.space import Space

ROWS_A_CALL = 8192


@dataclass(eq=False, kw_only=True)
class TorchModel(Function):
    function: torch.nn.Module
    settled: bool = False

    @property
    def reads_indices(self) -> bool:
        return self.preprocess is None

    @property
    def returns_probabilities(self) -> bool:
        """Whether the module itself does."""
        return self.output == "probabilities"

    def numbered(self, space: Space) -> list[str]:
        indexed = set(self.inputs) if self.reads_indices else set()
        return [feature.name for feature in space.features if feature.levels and feature.name in indexed]

    def raw(self, rows: np.ndarray, space: Space) -> Any:
        return space.matrix(rows, self.inputs) if self.reads_indices else super().raw(rows, space)

    def scores(self, rows: np.ndarray, space: Space) -> np.ndarray:
        columns = dense(self.given(rows, space))
        returned = self._call(columns)
        if np.isnan(returned).any() and np.isnan(columns).any():
            raise InputError(
                "the network gives NaN for a missing value. Add an imputer as `preprocess`, or fill the gaps"
            )
        if not self.settled:
            self._probe(columns, returned)
        return as_scores(returned, str(self.output), self.labels)

    def structure(self, space: Space, known: np.ndarray) -> Any:
        raise Opaque("the network gives only labels" if self.labels_only else "it is a network")

    def network(self, space: Space, known: np.ndarray) -> torch.nn.Module:
        if self.labels_only:
            raise Opaque("the network gives only labels")
        columns = read_columns(self.preprocess, partial(self.raw, space=space), space, known)
        return Network(columns, self.function, probabilities=self.returns_probabilities)

    @cached_property
    def _placement(self) -> tuple[torch.device, torch.dtype]:
        return placement(self.function)

    def _call(self, columns: np.ndarray) -> np.ndarray:
        device, dtype = self._placement
        with torch.no_grad():
            batches = torch.from_numpy(np.array(columns, float, order="C")).to(dtype).split(ROWS_A_CALL)
            parts = [self.function(batch.to(device)) for batch in batches]
        if not isinstance(parts[0], torch.Tensor):
            raise InputError(f"expected the network to return one tensor; found a {type(parts[0]).__name__}")
        returned = torch.cat([torch.atleast_1d(part) for part in parts]).cpu()
        if len(columns) == 1 and returned.ndim == 1:  # it squeezed the batch away
            returned = returned[None]
        return (returned.double() if returned.is_floating_point() else returned).numpy()

    def _probe(self, columns: np.ndarray, returned: np.ndarray) -> None:
        """Finds out what the module returns. Small logits look like probabilities until the inputs are extreme."""
        if returned.dtype.kind == "f" and self._placement[0].type == "cpu":  # a GPU dies of a bad index
            noise = np.random.default_rng(0).standard_normal((64, columns.shape[1]))
            try:
                extreme = self._call(1000 * noise * (1 + np.abs(np.nan_to_num(columns)).max(axis=0)))
            except (IndexError, RuntimeError, ValueError, AssertionError):  # it looks its inputs up, or checks them
                extreme = returned
            extreme = extreme.reshape(-1, *returned.shape[1:])  # a lone row's lone score came back as a matrix
            returned = np.concatenate([returned, extreme[np.isfinite(extreme.reshape(len(extreme), -1)).all(axis=1)]])
        if self.output in (None, "logits") and returned.size == len(returned) > 64 and np.ptp(returned) > 0.5:
            if self.output and infer_output(returned) == "probabilities":
                raise InputError("`output` is `logits`, but the network's stays within 0 and 1. Set `probabilities`")
            if not self.output and returned.max() <= 0:
                raise InputError("the network's one output is never positive. Return a probability, or state `output`")
        if self.output is None:
            self.settle(returned)
        self.settled = True


def from_module(module: torch.nn.Module, kind: type[TorchModel] = TorchModel, **settings: Any) -> TorchModel:
    """`settings` are those of a `Function`."""
    require_one_argument(module)
    module = _for_evaluation(module)
    margin = max(1e-4, 16 * torch.finfo(placement(module)[1]).eps)
    return kind(kind="torch network", margin=margin, function=module, **settings)


def _for_evaluation(module: torch.nn.Module) -> torch.nn.Module:
    """A frozen copy in evaluation mode."""
    # A tensor computed from parameters, as weight normalisation keeps, refuses to be copied.
    held = [value for part in module.modules() for value in vars(part).values() if isinstance(value, torch.Tensor)]
    with torch.no_grad(), warnings.catch_warnings(action="ignore", category=FutureWarning):
        module = deepcopy(module, {id(tensor): tensor.detach().clone() for tensor in held if not tensor.is_leaf})
    with suppress(NotImplementedError):  # an exported program refuses: its mode is written into its graph
        module.eval()
    for part in module.modules():
        if isinstance(part, torch.fx.GraphModule):
            _stop_training(part)
    for parameter in module.parameters():
        parameter.requires_grad_(False)
    return module


def _stop_training(program: torch.fx.GraphModule) -> None:
    for node in program.graph.nodes:
        names = [argument.name for argument in node.target._schema.arguments] if hasattr(node.target, "_schema") else []
        given = dict(zip(names, node.args, strict=False))
        for flag in {"train", "training"} & set(given):
            if given.get("running_mean", True) is not None:
                node.update_arg(names.index(flag), False)
    program.recompile()
