"""Reading a module's layers from the operations that its `forward` really performs.

The module runs on a tensor that holds a formula in place of data. It therefore cannot branch on a value or hand
one to other code unseen, and any operation without a rule in `operations` ends the trace.
"""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch.utils._pytree import tree_map, tree_map_only

from riskcheck.models.base import Opaque
from riskcheck.models.networks.layers import Layer
from riskcheck.models.networks.lookups import Lookup
from riskcheck.models.networks.operations import ON_INTEGERS, RULES, as_traced, looked_up
from riskcheck.models.networks.tape import BATCH, Entry, Tape, Traced
from riskcheck.text import brief

COPIES = {"cat", "clone", "index", "index_select", "repeat", "stack"}
VIEWS = {"_unsafe_view", "alias", "detach", "expand", "permute", "select", "slice", "split", "split_with_sizes"}
VIEWS |= {"squeeze", "t", "transpose", "unbind", "unsqueeze", "view"}
WRITES = {"copy_": 1, "fill_": 1, "index_put": 2, "index_put_": 2}  # the place of the values among the arguments


def trace(module: torch.nn.Module, example: torch.Tensor, probabilities: bool) -> tuple[list[Layer], list[Lookup]]:
    """The input of each activation, then the logits. `example` gives the input's width, type and device.

    The layers read what each lookup gives as further inputs, after the module's own.
    """
    tape = Tape(_perform)
    width = example.shape[1]
    try:
        if torch.get_float32_matmul_precision() != "highest":
            raise Opaque("torch is set to multiply matrices at reduced precision")
        with torch.no_grad():
            result = module(tape.record(Entry(Layer.stage(1, width).rounded(1), raw=True), (BATCH, width), example))
    except Opaque:
        raise
    except Exception as error:
        raise Opaque(f"its layers cannot be traced ({brief(error)})") from error
    if not isinstance(result, Traced):
        raise Opaque("its output does not follow from its input by torch operations")
    logits = _logits(result, probabilities)
    widths = {1: width} | {-k: lookup.width for k, lookup in enumerate(tape.lookups, 1)}
    checks = [Lookup(column, 0, None) for column in sorted(tape.whole)]
    return [_with_one_input(layer, widths) for layer in (*tape.hidden, logits)], tape.lookups + checks


def _logits(result: Traced, probabilities: bool) -> Layer:
    squash = result.squash
    if probabilities and squash not in ("sigmoid", "softmax"):
        raise Opaque("its probabilities do not come from a final softmax or sigmoid")
    layer = result.unsquashed if probabilities or squash == "log-softmax" else result.layer
    second = layer[np.array([-1])]
    if not (probabilities and squash == "sigmoid"):
        return Layer.stack([second.scaled(0), second]) if len(layer) == 1 else layer
    if any(len(w) > 2 or (len(w) == 2 and w.sum(0).any()) for w in layer.weights.values()):
        raise Opaque("it gives each class a sigmoid of its own")
    return Layer.stack([second.scaled(0), second])


def _with_one_input(layer: Layer, widths: dict[int, int]) -> Layer:
    """The stages in `widths`, side by side as stage 1."""

    def joined(blocks: dict[int, np.ndarray]) -> dict[int, np.ndarray]:
        inputs = [blocks.get(stage, np.zeros((len(layer), width))) for stage, width in widths.items()]
        return {stage: block for stage, block in blocks.items() if stage not in widths} | {1: np.hstack(inputs)}

    if not widths.keys() & layer.weights.keys():
        return layer
    return replace(layer, weights=joined(layer.weights), errors=joined(layer.errors))


def _perform(func: Any, args: Any, kwargs: Any, traced: list[Traced]) -> Any:
    name = func.overloadpacket.__name__
    if name in ("index", "index_select") and not isinstance(args[0], Traced):
        return _indexed(name, *args)
    if name in COPIES | VIEWS:
        return _rearranged(func, args, kwargs, traced)
    if name in WRITES:
        return _written(func, list(args), kwargs, WRITES[name])
    if (rule := RULES.get(name.removesuffix("_"))) is None:
        raise Opaque(f"it uses `{name.strip('_')}`, for which there is no bound")
    if name.removesuffix("_") not in ON_INTEGERS and not all(each.dtype.is_floating_point for each in traced):
        raise Opaque(f"it uses `{name.strip('_')}` on integers")
    result = rule(*args, **kwargs)
    if not name.endswith("_"):
        return result
    return _written(torch.ops.aten.copy_.default, [args[0], result], {}, 1)


def _indexed(name: str, table: torch.Tensor, *where: Any) -> Traced:
    """`table[codes]`."""
    indices: Any = where[0] if name == "index" else [None] * where[0] + [where[1]]
    if len(indices) != 1:
        raise Opaque("it looks its inputs up by more than a table's first axis")
    return looked_up(table, indices[0])


def _rearranged(func: Any, args: Any, kwargs: Any, traced: list[Traced]) -> Any:
    """Runs an operation that only moves values about on their serial numbers."""
    if func.overloadpacket.__name__ in ("cat", "stack"):
        if len({each.dtype.is_floating_point for each in args[0]}) > 1:
            raise Opaque("it joins integers and floats")
        args = ([as_traced(each, traced[0], each.shape) for each in args[0]], *args[1:])
    elif len(traced) > 1:
        raise Opaque("it picks values by an index that depends on its input")
    elif any(isinstance(argument, torch.dtype) for argument in args):
        raise Opaque("it reads the bits of a value as another type")
    args, kwargs = tree_map_only(Traced, lambda each: each.serials, (args, kwargs))
    return tree_map(traced[0].arranged, func(*args, **kwargs))


def _written(func: Any, args: list[Any], kwargs: Any, place: int) -> Traced:
    """Runs an operation that writes values into a tensor, and so into all its views, on their serial numbers."""
    target, values = args[0], args[place]
    if not isinstance(target, Traced):
        raise Opaque("it writes in place to a tensor that does not follow from its input")
    indices = args[1] if place == 2 else []
    if any(isinstance(index, Traced) for index in indices) or any(args[place + 1 :]) or any(kwargs.values()):
        raise Opaque("it adds in place by an index, or the index depends on its input")
    shape = torch.ops.aten.index(target.serials, indices).shape if indices else target.shape
    values = as_traced(values, target, shape)
    if values.dtype != target.dtype:
        values = RULES["_to_copy"](values, target.dtype)
    if not indices:
        target.serials.copy_(values.serials.clone())
        return target
    serials = func(target.serials, indices, values.serials.clone())
    return target if serials is target.serials else target.arranged(serials)
