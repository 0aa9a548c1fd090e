"""Compiling a search with numba, and the arithmetic that compiled searches share.

That includes the compiled form of `space/cost.py`. A *size* is what one feature's move costs by itself. A *price* is
a cost raised to a `power`, 2 under L2 and else 1, so that the prices of separate features add up; under L∞ the largest
counts. An edit to this file renews every cached kernel.
"""

from collections.abc import Callable
from hashlib import sha256
from pathlib import Path
from typing import Any

import numpy as np
from numba import njit

_INNER = {"nogil": True, "error_model": "numpy", "no_cpython_wrapper": True, "no_cfunc_wrapper": True}

compiled = njit(**_INNER)
kernel = njit(_nrt=False, **_INNER)  # may not allocate, so it keeps no reference counts, which slow small calls
# A call copies every array of a workspace, so a kernel that takes one is best merged into its caller.
merged = njit(_nrt=False, forceinline=True, **_INNER)
inlined = njit(inline="always")


def entry_point(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compiles `function` with all that it calls, and keeps the result on disk if there is anywhere to write."""
    # numba notices edits to the function's own file only, so the name that it files under covers all that it may call.
    search = Path(__file__).parent
    own = Path(function.__code__.co_filename).parent
    folders = [own, *(above for above in own.parents if search in above.parents)]
    shared = [Path(__file__), search / "stairs.py"]
    sources = [*shared, *(path for folder in folders for path in sorted(folder.glob("*.py")))]
    function.__qualname__ += "_" + sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:12]
    try:
        return njit(nogil=True, error_model="numpy", cache=True)(function)
    except RuntimeError:
        return njit(nogil=True, error_model="numpy")(function)


@kernel
def dot(a: np.ndarray, b: np.ndarray) -> float:
    """For a few numbers, where numba's own would call BLAS."""
    total = 0.0
    for at in range(len(a)):
        total += a[at] * b[at]
    return total


@kernel
def copy(source: np.ndarray, into: np.ndarray) -> None:
    """numba's assignment to a slice may allocate, and is slow to compile."""
    for at in range(len(source)):
        into[at] = source[at]


@kernel
def add(source: np.ndarray, into: np.ndarray) -> None:
    if len(source) == 1:  # as most models have one sum, for which the loop is slow to start
        into[0] += source[0]
        return
    for at in range(len(source)):
        into[at] += source[at]


@kernel
def size_of(old: float, new: float, fixed: float, rate: float, jump: float) -> float:
    """`Cost.sizes_before_tolls` for one move."""
    if np.isnan(old) != np.isnan(new):
        return jump
    return 0.0 if np.isnan(old) or old == new else fixed + rate * abs(new - old)


@kernel
def price_of(size: float, power: float) -> float:
    return size * size if power == 2 else size


@kernel
def combined(additive: bool, price: float, other: float) -> float:
    """The price of two moves of different features."""
    return price + other if additive else max(price, other)
