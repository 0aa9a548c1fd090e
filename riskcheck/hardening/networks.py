"""A torch network, or scikit-learn's perceptron, as values that can be refitted."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch

from riskcheck.hardening.adjustable import Adjustable, Batch, Swing, Unhardenable
from riskcheck.hardening.probes import BENT, STRAIGHT, probe
from riskcheck.hardening.smooth import Combiner
from riskcheck.models import Victim
from riskcheck.models.links import logistic_link, score_link
from riskcheck.models.networks.arguments import Arguments
from riskcheck.models.networks.network import Network
from riskcheck.models.readers import targets
from riskcheck.models.readers.wrappers import Parts

STRIDE = 0.03  # of the usual size of a tensor's weights
WEIGHTS_A_MULTIPLICATION = 8  # matrix products are this much quicker than the loops that `Batch.work` counts
SPARSITY = 0.05  # the price of a matrix's whole L1 norm
ROWS_A_CALL = 8192
LEAST_SIGNED = 4  # fewer weights often share a sign by chance


class Connections(Adjustable):
    trial_rows = 500
    trial_effort = 0.25

    def __init__(self, victim: Victim, network: Network) -> None:
        """`network` is a copy that may be written on."""
        self.network = network
        self.space = victim.space
        known = np.concatenate([victim.reference, victim.audit])
        self.extremes = np.array([np.fmin.reduce(known), np.fmax.reduce(known)])
        self.shares = STRAIGHT if all(curve.straight for curve in network.columns.curves) else BENT
        core = network.core.module if isinstance(network.core, Arguments) else network.core
        self.named = {name: each for name, each in core.named_parameters() if each.is_floating_point()}
        if not self.named:
            raise Unhardenable("the network has no parameters")
        self.tensors = [each.requires_grad_() for each in self.named.values()]
        self.start = _flat(self.tensors)
        self.what = f"{len(self.start):,} weights"
        self.signs = _flat(torch.full(each.shape, _common_sign(each)) for each in self.tensors)
        sizes = [float(each.detach().double().square().mean().sqrt()) for each in self.tensors]
        self.strides = STRIDE * np.repeat(sizes, [each.numel() for each in self.tensors])
        norms = [float(each.detach().abs().sum()) if each.ndim > 1 else 0 for each in self.tensors]
        self.prices = np.repeat([norm and SPARSITY / norm for norm in norms], [each.numel() for each in self.tensors])
        sums = self.sums(known[:64])
        self.width = sums(self.start).shape[1]
        self.link = (score_link if victim.model.gives_score else logistic_link)(self.width, 0.0)
        self.biases, self.effects = self._biases(sums)

    def sums(self, rows: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
        parts = [self._columns(rows[start : start + ROWS_A_CALL]) for start in range(0, len(rows), ROWS_A_CALL)]

        @torch.no_grad()
        def of(values: np.ndarray) -> np.ndarray:
            _fill(self.tensors, values)
            return torch.cat([self._forward(part) for part in parts]).numpy()

        return of

    def batch(self, rows: np.ndarray, budget: float) -> Batch:
        probes = probe(self.space, rows, budget, self.extremes, self.shares)
        columns = torch.cat([self._columns(rows), *(self._columns(edits) for _, edits in probes.edits())])
        work = len(columns) * (len(self.start) / WEIGHTS_A_MULTIPLICATION + columns.shape[1])
        return Batch(partial(self._swing, columns, probes.owners, Combiner(probes)), work)

    def own_gradient(self, values: np.ndarray) -> np.ndarray:
        """Paths that cancel each other keep an edit harmless, but no bound can see that. An L1 penalty removes them.

        Xiao et al. (2019), "Training for Faster Adversarial Robustness Verification via Inducing ReLU Stability".
        """
        return self.prices * np.sign(values)

    def shifted(self, values: np.ndarray, shift: np.ndarray) -> np.ndarray:
        values = values.copy()
        values[self.biases] += shift @ np.linalg.pinv(self.effects)
        return values

    def confined(self, values: np.ndarray) -> np.ndarray:
        return np.where(values * self.signs < 0, 0.0, values)

    def write(self, values: np.ndarray, thing: Any) -> None:
        parts = Parts.of(thing, None)
        last = parts.last
        if not hasattr(last, "coefs_"):
            own = dict(getattr(last, "module_", last).named_parameters())
            _fill([own[name] for name in self.named], values)
            return
        layers = zip(last.coefs_, last.intercepts_, strict=True)
        _fill([torch.from_numpy(each) for weights, biases in layers for each in (weights.T, biases)], values)
        slope, intercept = targets.line(parts.targets)  # the network that was refitted includes this
        last.coefs_[-1] /= slope
        last.intercepts_[-1] = (last.intercepts_[-1] - intercept) / slope

    def _columns(self, rows: np.ndarray) -> torch.Tensor:
        with torch.no_grad():
            return self.network.inputs(torch.tensor(rows))

    def _forward(self, columns: torch.Tensor) -> torch.Tensor:
        logits = self.network.logits(columns).to("cpu", torch.float64)
        return logits[:, 1:] - logits[:, :1] if logits.shape[1] == 2 else logits

    @torch.enable_grad()
    def _swing(self, columns: torch.Tensor, owners: np.ndarray, combine: Combiner, values: np.ndarray) -> Swing:
        """`columns` are the rows' and then their probes'."""
        _fill(self.tensors, values)
        outputs = self._forward(columns)
        sums, probed = np.split(outputs.detach().numpy(), [combine.rows])
        rises, falls, backward = combine(probed - sums[owners])

        def gradient(by_sums: np.ndarray, by_rises: np.ndarray, by_falls: np.ndarray) -> np.ndarray:
            by_probed = backward(by_rises, by_falls)
            by_sums = by_sums - np.column_stack([np.bincount(owners, each, len(sums)) for each in by_probed.T])
            slopes = torch.from_numpy(np.concatenate([by_sums, by_probed]))
            return _flat(torch.autograd.grad(outputs, self.tensors, slopes, materialize_grads=True))

        return Swing(sums, rises, falls, gradient)

    def _biases(self, sums: Callable[[np.ndarray], np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        """The values that move every row's sums alike, and by how much each does. A network may have none."""
        ends = np.cumsum([each.numel() for each in self.tensors])
        small = [(end, each.numel()) for end, each in zip(ends, self.tensors, strict=True)]
        places = np.array([end - 1 - n for end, size in small if size <= self.width + 1 for n in range(size)], int)
        before = sums(self.start)
        nudge = 1 + before.std()
        nudged = [sums(self.start + nudge * (np.arange(len(self.start)) == place)) for place in places]
        moves = (np.reshape(nudged, (len(places), *before.shape)) - before) / nudge
        alike = moves.std(axis=1).max(axis=1) < 1e-3 * np.abs(moves.mean(axis=1)).max(axis=1)
        return places[alike], moves[alike].mean(axis=1)


def _common_sign(tensor: torch.Tensor) -> float:
    """Of a matrix whose weights all have one sign, which is how a network is made monotone; else 0."""
    if tensor.ndim < 2 or tensor.numel() < LEAST_SIGNED:
        return 0.0
    return float(bool((tensor >= 0).all()) - bool((tensor <= 0).all()))


def _flat(tensors: Any) -> np.ndarray:
    return torch.cat([each.detach().reshape(-1).to("cpu", torch.float64) for each in tensors]).numpy()


@torch.no_grad()
def _fill(tensors: list[Any], values: np.ndarray) -> None:
    for tensor, own in zip(tensors, torch.from_numpy(values).split([each.numel() for each in tensors]), strict=True):
        tensor.copy_(own.reshape(tensor.shape))
