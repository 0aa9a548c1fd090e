"""From a URI or a live object to a model."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from riskcheck.data.labels import UNKNOWN, position
from riskcheck.errors import AuditError, InputError
from riskcheck.models.base import Model, Origin
from riskcheck.models.kinds import as_model
from riskcheck.models.meter import Meter
from riskcheck.models.objects import qualified
from riskcheck.models.signature import Signature
from riskcheck.models.sources.copies import local_copy
from riskcheck.models.sources.digests import combined, digest_of_files, digest_of_object, digest_of_stored
from riskcheck.models.sources.earlier import earlier_digest_of, earlier_parts
from riskcheck.models.sources.factories import importable, locate_factory, run_factory
from riskcheck.models.sources.files import Packed, packed_program, parts_of, read_file
from riskcheck.models.sources.versions import OtherVersions, note_requirements
from riskcheck.suite import ModelSpec
from riskcheck.suite.uris import factory_uri, is_factory, is_remote, is_server
from riskcheck.text import brief, listed, without_credentials


def load_model(source: Any, spec: ModelSpec, folder: Path, columns: list[str], tracking_uri: str | None) -> Model:
    """`source` is a URI, relative to `folder`, or a live model. `columns` are the inputs if nothing else names them."""
    if isinstance(source, str) and is_server(source):
        from riskcheck.models.server import deployed_model

        return deployed_model(source, spec, columns)
    versions = OtherVersions()
    try:
        with versions.noted():
            thing, origin, signature = fetch(source, folder, spec.trust_pickle, tracking_uri)
            preprocess = None
            if spec.preprocess is not None:
                preprocess, its_origin, _ = fetch(spec.preprocess, folder, spec.trust_pickle, tracking_uri)
                _check_transformer(preprocess)
                origin = _behind(origin, its_origin)
        model = _build(thing, preprocess, spec, columns, signature, replace(origin, saved_with=versions.text))
    except AuditError:
        raise
    except InputError as error:
        if not versions.text:
            raise
        raise InputError(f"{str(error).rstrip('.')}. It was {versions.text}") from error
    except (Exception, SystemExit) as error:
        name = f"`{without_credentials(source)}`" if isinstance(source, str) else f"the {type(source).__name__}"
        advice = f". It was {versions.text}" if versions.text else _remedy(error)
        raise InputError(f"cannot load {name}: {brief(error)}{advice}") from error
    _check_classes(spec.classes, model.classes)
    return model


def fetch(source: Any, folder: Path, trusted: bool, tracking_uri: str | None) -> tuple[Any, Origin, Signature]:
    """The user's own object."""
    if not isinstance(source, str):
        live = _packed(source)
        return _served(live, Origin(digest=digest_of_object(source), earlier_digest=earlier_digest_of(live)))
    if is_factory(source):
        return _made(source, folder)
    if is_remote(source):
        path, origin = local_copy(source, tracking_uri)
    else:
        path = (folder / Path(source).expanduser()).resolve()
        origin = Origin(str(path))
    if path.is_dir():
        from riskcheck.models.sources.registry import read_folder

        note_requirements(path)
        return read_folder(path, origin, trusted)
    if not path.is_file():
        raise InputError(f"no such file or folder: {path}")
    thing = read_file(path, trusted)
    digest = digest_of_stored(parts_of(path), thing) if trusted else digest_of_files(parts_of(path))
    return thing, replace(origin, digest=digest, earlier_digest=digest_of_files(earlier_parts(path))), Signature()


def _made(uri: str, folder: Path) -> tuple[Any, Origin, Signature]:
    path, name = locate_factory(uri, folder)
    code = path.read_bytes()
    with importable(path.parent):
        made = run_factory(path, name)
        digest = digest_of_object((code, made), home=path.parent)
    if made is None or isinstance(made, str):
        found = without_credentials(repr(made))
        raise InputError(f"expected `{uri}` to return a model or a function; it returned {found}")
    live = _packed(made)
    earlier = earlier_digest_of((code, earlier_digest_of(live)))
    return _served(live, Origin(factory_uri(path, name), digest, earlier_digest=earlier))


def _packed(live: Any) -> Any:
    return packed_program(live) if qualified(live) == "torch.ExportedProgram" else live


def _served(live: Any, origin: Origin) -> tuple[Any, Origin, Signature]:
    if qualified(live) != "mlflow.PyFuncModel":
        return live, origin, Signature()
    from riskcheck.models.sources.registry import signature_of

    return live.predict, origin, signature_of(live.metadata)


def _check_transformer(preprocess: Any) -> None:
    if not hasattr(preprocess, "transform"):
        raise InputError(f"expected `preprocess` to be a fitted transformer; found {type(preprocess).__name__}")


def _behind(model: Origin, preprocess: Origin) -> Origin:
    earlier = earlier_digest_of((model.earlier_digest, preprocess.earlier_digest))
    return replace(model, digest=combined(model.digest, preprocess.digest), earlier_digest=earlier)


def _build(
    thing: Any, preprocess: Any, spec: ModelSpec, columns: list[str], signature: Signature, origin: Origin
) -> Model:
    live = thing.unpack(thing.content) if isinstance(thing, Packed) else thing
    model = as_model(live, preprocess, spec, columns, signature)
    model.origin = origin
    model.meter = Meter(spec.max_queries, spec.timeout)
    if isinstance(thing, Packed):
        model.rebuild = partial(_build, thing, preprocess, spec, columns, signature, origin)
    return model


def _check_classes(stated: list[Any] | None, own: list[Any] | None) -> None:
    """`classes` may name outputs that the model only numbers, but may not rename or reorder its own names."""
    if stated is None or own is None:
        return
    found = [position(name, own) for name in stated]
    in_order = list(range(len(own)))
    if UNKNOWN in found and [position(name, in_order) for name in own] == in_order:
        return  # such as 1 and 2, for a model fitted on `label == 2`
    numbered = all(position(name, in_order) != UNKNOWN or not isinstance(name, str) for name in own)
    if found != in_order and not (numbered and found == [UNKNOWN] * len(own)):
        raise InputError(f"`classes` lists {listed(stated)}, but the model's own order is {listed(own)}")


def _remedy(error: BaseException) -> str:
    if not isinstance(error, ModuleNotFoundError):
        return ""
    extras = {"catboost": "catboost", "lightgbm": "lightgbm", "onnx": "onnx", "onnxruntime": "onnx"}
    if extra := extras.get(error.name or ""):
        return f". Install riskcheck with its `{extra}` extra"
    return ". Install it or, if it is your own, load the model in a `python:FILE:FACTORY` that lies beside it"
