"""A model file with new values, in the format that it had."""

import io
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cloudpickle

from riskcheck.models.objects import qualified
from riskcheck.models.sources.files import Packed, read_file


def rewrite(source: Path, target: Path, write: Callable[[Any], None], trusted: bool) -> None:
    content = source.read_bytes()
    suffix = source.suffix.lower()
    thing = read_file(source, trusted)
    if isinstance(thing, Packed):
        _torch(thing, suffix, target, write)
        return
    write(thing)
    start = content.lstrip()
    if qualified(thing) == "xgboost.Booster" and start.startswith(b"{"):
        thing.set_attr(served_as=None)  # the reader's own note
        target.write_bytes(thing.save_raw("json" if start[1:].lstrip().startswith(b'"') else "ubj"))
    elif start.startswith(b"tree"):
        thing.save_model(target)
    elif qualified(thing).startswith("catboost.") and start.startswith((b"CBM1", b"{")):
        thing.save_model(str(target), format="json" if start.startswith(b"{") else "cbm")
    elif suffix == ".skops":
        import skops.io

        skops.io.dump(thing, target)
    else:
        _pickle(thing, content, target)


def _pickle(thing: Any, original: bytes, target: Path) -> None:
    """A plain pickle, which both `pickle` and `joblib` load, compressed as the original was."""
    from joblib.compressor import _COMPRESSORS

    compressor = next((each for each in _COMPRESSORS.values() if original.startswith(each.prefix)), None)
    with target.open("wb") as file, compressor.compressor_file(file) if compressor else file as stream:
        cloudpickle.dump(thing, stream)


def _torch(packed: Packed, suffix: str, target: Path, write: Callable[[Any], None]) -> None:
    import torch

    if suffix == ".pt2":
        write(program := torch.export.load(io.BytesIO(packed.content)))
        torch.export.save(program, target)
        return
    write(module := packed.unpack(packed.content))
    if isinstance(module, torch.jit.ScriptModule):
        torch.jit.save(module, target)
    else:
        torch.save(module, target, pickle_module=cloudpickle)
