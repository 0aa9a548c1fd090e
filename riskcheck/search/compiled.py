"""Compiling a search with numba."""

from collections.abc import Callable
from hashlib import sha256
from pathlib import Path
from typing import Any

import numpy as np
from numba import njit

_INNER = {"nogil": True, "error_model": "numpy", "no_cpython_wrapper": True, "no_cfunc_wrapper": True}

compiled = njit(**_INNER)
kernel = njit(_nrt=False, **_INNER)  # may not allocate, so it keeps no reference counts, which slow small calls
inlined = njit(inline="always")


def entry_point(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compiles `function` with all that it calls, and keeps the result on disk if there is anywhere to write."""
    # numba notices edits to the function's own file only, so the name that it files under covers its folder and this.
    sources = [Path(__file__), *sorted(Path(function.__code__.co_filename).parent.glob("*.py"))]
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
