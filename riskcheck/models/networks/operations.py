"""What each of torch's operations does to the formulas of a traced tensor, and how often it rounds."""

from collections.abc import Callable
from functools import partial
from math import prod
from typing import Any

import numpy as np
import torch

from riskcheck.models.base import Opaque
from riskcheck.models.networks.activations import OWN_ROUNDINGS, PRODUCT, RELU, Activation, elu, inverse_root, smooth
from riskcheck.models.networks.layers import Layer
from riskcheck.models.networks.lookups import LARGEST_CODE, Lookup
from riskcheck.models.networks.tape import BATCH, Entry, Traced

ON_INTEGERS = {"_to_copy", "add", "embedding", "sub"}


def as_traced(value: Any, like: Traced, shape: Any) -> Traced:
    """A traced tensor or a constant, broadcast to the shape."""
    if isinstance(value, Traced):
        return value.arranged(value.serials.expand(shape))
    return like.but(Layer.constant(_per_row(value, shape)).rounded(1), shape)


def looked_up(table: torch.Tensor, codes: Traced, *_: Any) -> Traced:
    if isinstance(table, Traced) or codes.dtype.is_floating_point or not codes.raw:
        raise Opaque("it looks up something other than one of its inputs in a fixed table")
    tape = codes.tape
    layer = codes.layer
    values = _numbers(table).reshape(len(table), -1)
    offsets = layer.weights.get(0, np.zeros(len(layer))).ravel()
    found = []
    for weights, offset in zip(layer.weights[1], offsets, strict=True):
        tape.lookups.append(Lookup(int(weights.argmax()), int(offset), values))
        found.append(Layer.stage(-len(tape.lookups), values.shape[1]))
    return tape.record(Entry(Layer.stack(found)), (*codes.shape, *table.shape[1:]), table)


def _numbers(value: Any) -> np.ndarray:
    if isinstance(value, Traced):
        raise Opaque("it divides by a value that depends on its input, or uses one as a weight")
    return torch.as_tensor(value, dtype=torch.float64).cpu().numpy()


def _per_row(value: Any, shape: Any) -> np.ndarray:
    everywhere = np.broadcast_to(_numbers(value), shape)
    if everywhere.size % BATCH or ((rows := everywhere.reshape(BATCH, -1)) != rows[0]).any():
        raise Opaque("it treats the rows of a batch differently")
    return rows[0]


def _broadcast(a: Any, b: Any) -> tuple[Traced, Layer, Layer]:
    """A tensor of the result's shape and type, and the two operands."""
    like = a if isinstance(a, Traced) else b
    shape = torch.broadcast_shapes(*(getattr(each, "shape", ()) for each in (a, b)))
    first, second = (
        as_traced(each, like, shape).layer if isinstance(each, Traced) else Layer.constant(_per_row(each, shape))
        for each in (a, b)
    )
    floats = any(isinstance(each, float) or (torch.is_tensor(each) and each.dtype.is_floating_point) for each in (a, b))
    dtype = torch.float32 if floats and not like.dtype.is_floating_point else like.dtype
    return Traced(like.tape, like.serials.expand(shape), dtype), first, second


def _each_group(layer: Layer, matrix: np.ndarray) -> Layer:
    """The matrix, applied to each run of as many values as it reads."""
    if len(layer) % matrix.shape[1]:
        raise Opaque("it mixes the rows of a batch")
    return layer.mapped(np.kron(np.eye(len(layer) // matrix.shape[1]), matrix))


def _sum(a: Any, b: Any, alpha: float = 1) -> Traced:
    like, first, second = _broadcast(a, b)
    shift = np.nan if isinstance(b, Traced) else alpha * _numbers(b)
    total = first.rounded(1) + second.scaled(alpha).rounded(4)
    raw = isinstance(a, Traced) and a.raw and bool(np.all(shift % 1 == 0)) and alpha in (1, -1)
    raw = raw and bool(np.abs(total.weights[0]).max() < LARGEST_CODE)
    return like.but(total, raw=raw)


def _reversed_difference(a: Traced, b: Any, alpha: float = 1) -> Traced:
    if a.squash == "sigmoid" and alpha == 1 and not isinstance(b, Traced) and (_numbers(b) == 1).all():
        return a.but(a.unsquashed.scaled(-1), squash="sigmoid")
    return _sum(b, a, -alpha)


def _product(a: Any, b: Any) -> Traced:
    a, b = (a, b) if isinstance(a, Traced) else (b, a)
    like, first, second = _broadcast(a, b)
    if not isinstance(b, Traced):
        return like.but(first.scaled(second.weights[0]).rounded(3))
    return like.but(a.tape.activated(Layer.stack([first, second]), PRODUCT, 1))


def _square(a: Traced, exponent: Any) -> Traced:
    if isinstance(exponent, torch.Tensor) or exponent != 2:
        raise Opaque("it uses a power other than 2")
    return _product(a, a)


def _linear(a: Traced, matrix: torch.Tensor, bias: Any = 0.0) -> Traced:
    weights = _numbers(matrix).reshape(len(matrix), -1).T
    shape = (len(a), *matrix.shape[1:])
    products = _each_group(a.layer.rounded(len(matrix) + 1), weights)
    return a.but(products + Layer.constant(_per_row(bias, shape)).rounded(len(matrix) + 1), shape)


def _total(a: Traced, dims: Any = None, keepdim: bool = False, mean: bool = False) -> Traced:
    dims = sorted(dim % a.ndim for dim in dims or range(a.ndim))
    if 0 in dims:
        raise Opaque("it mixes the rows of a batch")
    count = prod(a.shape[dim] for dim in dims)
    last = a.arranged(a.serials.movedim(dims, list(range(-len(dims), 0))))
    total = _each_group(last.layer.rounded(count + 2), np.full((1, count), 1 / count if mean else 1.0))
    return a.but(total, a.serials.sum(dims, keepdim).shape)


def _batch_norm(a: Traced, weight: Any, bias: Any, mean: Any, variance: Any, *settings: Any) -> Any:
    if a.ndim != 2 or mean is None or (len(settings) == 3 and settings[0]):
        raise Opaque("it normalises by the statistics of each batch")
    factors = (1 if weight is None else _numbers(weight)) / np.sqrt(_numbers(variance) + settings[-1])
    centred = a.layer.rounded(8) + Layer.constant(-_numbers(mean)).rounded(8)
    shift = Layer.constant(_per_row(0.0 if bias is None else bias, a.shape)).rounded(2)
    return a.but(centred.scaled(factors) + shift), torch.empty(0), torch.empty(0)


def _layer_norm(a: Traced, shape: Any, weight: Any, bias: Any, eps: float) -> Any:
    """torch finds the mean and the variance of n values by a running update. Each of its n steps rounds a few times."""
    if not eps > 1e-30:
        raise Opaque("its layer norm may divide by zero")
    n = prod(shape)
    tape = a.tape
    means = _each_group(a.layer.rounded(4 * n), np.full((n, n), 1 / n))
    centred = a.layer.rounded(8) + means.scaled(-1)
    variance = _each_group(tape.activated(Layer.stack([centred, centred]), PRODUCT, 4 * n), np.full((1, n), 1 / n))
    padded = (variance + Layer.constant(np.full(len(variance), eps))).rounded(2)
    factors = _each_group(tape.activated(padded, inverse_root(0.999 * eps), OWN_ROUNDINGS), np.ones((n, 1)))
    result = a.but(tape.activated(Layer.stack([centred, factors]), PRODUCT, 4))
    result = result if weight is None else _product(result, weight)
    return result if bias is None else _sum(result, bias), torch.empty(0), torch.empty(0)


def _relu(a: Traced, corner: Any = 0.0, sign: float = 1) -> Layer:
    """relu(sign × (a − corner))."""
    shifted = a.layer + Layer.constant(-_per_row(corner, a.shape)).rounded(1) if np.any(_numbers(corner)) else a.layer
    return a.tape.activated(shifted.scaled(sign), RELU)


def _leaky_relu(a: Traced, slope: Any = 0.01) -> Traced:
    slopes = _per_row(slope, a.shape)
    return a.but(_relu(a).scaled(1 - slopes).rounded(1) + a.layer.scaled(slopes).rounded(3))


def _clamp(a: Traced, low: Any = None, high: Any = None) -> Traced:
    """max(a, low) = low + relu(a − low), and min(a, high) = high − relu(high − a)."""
    for limit, sign in ((low, 1), (high, -1)):
        if limit is not None and np.any(sign * _numbers(limit) > -np.inf):
            a = a.but(Layer.constant(_per_row(limit, a.shape)).rounded(1) + _relu(a, limit, sign).scaled(sign))
    return a.but(a.layer)


def _smooth(a: Traced, activation: Activation, inner: float = 1, outer: float = 1) -> Traced:
    """outer × activation(inner × a)."""
    given = a.layer if inner == 1 else a.layer.scaled(inner).rounded(3)
    return a.but(a.tape.activated(given, activation, OWN_ROUNDINGS).scaled(outer))


def _elu(a: Traced, alpha: float = 1, scale: float = 1, input_scale: float = 1) -> Traced:
    if input_scale <= 0:
        raise Opaque("its ELU is not bounded below")
    return _smooth(a, elu(alpha * input_scale), input_scale, scale / input_scale)


def _softplus(a: Traced, beta: float = 1, threshold: float = 20) -> Traced:
    if threshold < 20 or beta <= 0:
        raise Opaque("its softplus jumps at its threshold")
    return _smooth(a, smooth("softplus"), beta, 1 / beta)


def _glu(a: Traced, dim: int = -1) -> Traced:
    values, gates = map(a.arranged, a.serials.chunk(2, dim))
    return _product(values, _smooth(gates, smooth("sigmoid")))


def _softmax(a: Traced, dim: int, _: bool, squash: str = "softmax") -> Traced:
    if a.ndim != 2 or dim % 2 != 1 or len(a) != BATCH or a.shape[1] == 1:
        raise Opaque("its softmax is not over the classes")
    if a.shape[1] == 2 and squash == "softmax":  # as two sigmoids, so that it may go on to pick one
        return a.but(a.layer.rounded(2).mapped(np.array([[1.0, -1.0], [-1.0, 1.0]])), squash="sigmoid")
    return a.but(a.layer.rounded(4), squash=squash)


def _whole(a: Traced) -> Traced:
    """Rounding leaves an input as it is, provided that it is whole. `lookups` sees to that."""
    if not a.raw:
        raise Opaque("it rounds a value that it has computed")
    a.tape.whole.update(a.layer.weights[1].argmax(axis=1).tolist())
    return a.but(a.layer, raw=True)


def _cast(a: Traced, dtype: torch.dtype | None = None, device: Any = None, **_: Any) -> Traced:
    like = torch.empty(0, dtype=dtype or a.dtype, device=device or a.device)
    a = a if like.dtype.is_floating_point else _whole(a)
    layer = a.unsquashed if a.squash else a.layer
    return a.tape.record(Entry(layer.rounded(1), a.squash, a.raw), a.shape, like)


def _filled(value: float, a: Traced, shape: Any = None, dtype: torch.dtype | None = None, **_: Any) -> Traced:
    """A new tensor, which may go on to be written to."""
    return as_traced(value, Traced(a.tape, a.serials, dtype or a.dtype), shape or a.shape)


RULES: dict[str, Callable[..., Any]] = {
    "add": _sum,
    "sub": lambda a, b, alpha=1: _sum(a, b, -alpha),
    "rsub": _reversed_difference,
    "neg": lambda a: _product(a, -1.0),
    "mul": _product,
    "div": lambda a, b: _product(a, 1 / _numbers(b)),
    "pow": _square,
    "mm": _linear,
    "mv": _linear,
    "addmm": lambda bias, a, matrix: _linear(a, matrix, bias),
    "sum": _total,
    "mean": partial(_total, mean=True),
    "native_batch_norm": _batch_norm,
    "_native_batch_norm_legit_no_training": _batch_norm,
    "native_layer_norm": _layer_norm,
    "relu": lambda a: a.but(_relu(a)),
    "leaky_relu": _leaky_relu,
    "_prelu_kernel": _leaky_relu,
    "abs": lambda a: _leaky_relu(a, -1.0),
    "clamp": _clamp,
    "clamp_min": _clamp,
    "clamp_max": lambda a, high: _clamp(a, None, high),
    "hardtanh": lambda a, low=-1, high=1: _clamp(a, low, high),
    "tanh": lambda a: _smooth(a, smooth("tanh")),
    "gelu": lambda a, approximate="none": _smooth(a, smooth("tanh gelu" if approximate == "tanh" else "gelu")),
    "silu": lambda a: _smooth(a, smooth("silu")),
    "mish": lambda a: _smooth(a, smooth("mish")),
    "elu": _elu,
    "celu": lambda a, alpha=1: _elu(a, alpha, 1, 1 / alpha),
    "softplus": _softplus,
    "glu": _glu,
    "sigmoid": lambda a: a.but(a.layer, squash="sigmoid"),
    "_softmax": _softmax,
    "_log_softmax": partial(_softmax, squash="log-softmax"),
    "embedding": looked_up,
    "round": _whole,
    "_to_copy": _cast,
    "zeros_like": partial(_filled, 0.0),
    "new_zeros": partial(_filled, 0.0),
    "ones_like": partial(_filled, 1.0),
    "empty_like": partial(_filled, np.nan),
    "new_empty": partial(_filled, np.nan),
}
