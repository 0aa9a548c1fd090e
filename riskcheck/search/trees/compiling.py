"""How the search is compiled."""

from collections.abc import Callable
from hashlib import sha256
from pathlib import Path
from typing import Any

from numba import njit

# The kernels allocate nothing, so they can do without reference counts, which would dominate their time.
_OPTIONS = {"nogil": True, "_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}

kernel = njit(no_cpython_wrapper=True, **_OPTIONS)


def entry_point(function: Callable[..., None]) -> Callable[..., None]:
    """Compiles `function` with the kernels that it calls, and keeps the result on disk if there is anywhere to write."""
    try:
        return njit(cache=True, **_OPTIONS)(function)
    except RuntimeError:
        return njit(**_OPTIONS)(function)


def source_digest() -> Any:
    """numba notices changes to an entry point's own file and closure only, so the closure holds this."""
    return sha256(b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))).hexdigest()
