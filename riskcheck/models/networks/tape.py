"""Tensors that hold formulas in place of data.

Each value of a traced tensor is a serial number on a tape, where its formula stands as one line of a `Layer`. The
serial numbers are a real tensor. So an operation that only moves values about is simply run on them, and a view shares
them with its base, as it would share data.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch

from riskcheck.models.base import Opaque
from riskcheck.models.networks.activations import PRODUCT, RELU, Activation, smooth
from riskcheck.models.networks.layers import Layer
from riskcheck.models.networks.lookups import Lookup

BATCH = 11
ROW = 2**32  # a serial number also tells the row of the batch, in multiples of this
MOST_UNITS = 8192
SMOOTH_UNIT = 4  # counts as this many, since none is ever folded away


@dataclass
class Entry:
    """Values that are `layer`, or else `squash` of it."""

    layer: Layer
    squash: str = ""
    raw: bool = False  # each is an input plus a whole number: exact, if that input is whole
    computed: Layer | None = None  # a sigmoid as hidden units, once something has read it


@dataclass
class Tape:
    dispatch: Callable[..., Any]  # performs an operation on traced tensors
    entries: list[Entry] = field(default_factory=list)
    starts: list[int] = field(default_factory=lambda: [0])
    hidden: list[Layer] = field(default_factory=list)
    lookups: list[Lookup] = field(default_factory=list)  # the k-th is stage −k, until the trace ends
    whole: set[int] = field(default_factory=set)  # the inputs that were rounded, or made integers

    def record(self, entry: Entry, shape: Any, like: torch.Tensor) -> "Traced":
        serials = torch.arange(self.starts[-1], self.starts[-1] + len(entry.layer))
        self.entries.append(entry)
        self.starts.append(self.starts[-1] + len(entry.layer))
        return Traced(self, (ROW * torch.arange(BATCH)[:, None] + serials).reshape(shape).to(like.device), like.dtype)

    def activated(self, layer: Layer, activation: Activation, roundings: int = 0) -> Layer:
        """The activation's results, as a new stage."""
        self.hidden.append(replace(layer, activation=activation))
        if sum(len(each) * (1 if each.activation == RELU else SMOOTH_UNIT) for each in self.hidden) > MOST_UNITS:
            raise Opaque(f"it has more than {MOST_UNITS:,} ReLU units, or {MOST_UNITS // SMOOTH_UNIT:,} smooth ones")
        return Layer.stage(1 + len(self.hidden), len(layer) // (2 if activation == PRODUCT else 1)).rounded(roundings)

    def computed(self, entry: Entry) -> Layer:
        if not entry.squash:
            return entry.layer
        if entry.squash != "sigmoid":
            raise Opaque(f"it computes further after a {entry.squash}")
        entry.computed = entry.computed or self.activated(entry.layer, smooth("sigmoid"))
        return entry.computed


class Traced(torch.Tensor):
    """A batch in which every row has the same formulas."""

    __torch_function__ = torch._C._disabled_torch_function_impl  # type: ignore[assignment]

    def __new__(cls, tape: Tape, serials: torch.Tensor, dtype: torch.dtype) -> "Traced":
        if dtype not in (torch.float32, torch.float64, torch.int32, torch.int64):
            raise Opaque(f"it computes in {dtype}")
        layout = serials.shape, serials.stride(), serials.storage_offset()
        return torch.Tensor._make_wrapper_subclass(cls, *layout, dtype=dtype, device=serials.device)

    def __init__(self, tape: Tape, serials: torch.Tensor, dtype: torch.dtype) -> None:
        self.tape = tape
        self.serials = serials

    @classmethod
    def __torch_dispatch__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:  # type: ignore[override]
        leaves = torch.utils._pytree.tree_leaves((args, kwargs))
        traced = [leaf for leaf in leaves if isinstance(leaf, Traced)]
        return traced[0].tape.dispatch(func, args, kwargs or {}, traced)

    def but(self, layer: Layer, shape: Any = None, squash: str = "", raw: bool = False) -> "Traced":
        return self.tape.record(Entry(layer, squash, raw), self.shape if shape is None else shape, self)

    def arranged(self, serials: torch.Tensor) -> "Traced":
        return Traced(self.tape, serials, self.dtype)

    @property
    def layer(self) -> Layer:
        """One row's values, flattened."""
        return self._gathered(self.tape.computed)

    @property
    def squash(self) -> str:
        """The squash that all its values come from, if there is one."""
        squashes = {entry.squash for entry in self._entries()}
        return squashes.pop() if len(squashes) == 1 else ""

    @property
    def unsquashed(self) -> Layer:
        """What `squash` was applied to."""
        first = self._entries()[0]
        if "softmax" in first.squash and (
            len(self._entries()) > 1 or self._places()[1].tolist() != list(range(len(first.layer)))
        ):
            raise Opaque("it rearranges the output of a softmax")
        return self._gathered(lambda entry: entry.layer)

    @property
    def raw(self) -> bool:
        return all(entry.raw for entry in self._entries())

    def _places(self) -> tuple[np.ndarray, np.ndarray]:
        """The entry of each value of a row, and its line there."""
        serials = self.serials.cpu().numpy()
        if (
            serials.size % BATCH
            or ((rows := serials.reshape(BATCH, -1) - ROW * np.arange(BATCH)[:, None]) != rows[0]).any()
        ):
            raise Opaque("it mixes the rows of a batch")
        entries = np.searchsorted(self.tape.starts, rows[0], side="right") - 1
        return entries, rows[0] - np.array(self.tape.starts)[entries]

    def _entries(self) -> list[Entry]:
        return [self.tape.entries[index] for index in np.unique(self._places()[0])]

    def _gathered(self, read: Callable[[Entry], Layer]) -> Layer:
        entries, lines = self._places()
        parts = [read(self.tape.entries[index])[lines[entries == index]] for index in np.unique(entries)]
        return Layer.stack(parts)[np.argsort(np.argsort(entries, kind="stable"))]
