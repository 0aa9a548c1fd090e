"""The user's model as it is stored, and the same format for its replacement."""

import shutil
import uuid
from collections.abc import Callable
from copy import deepcopy
from pathlib import Path
from typing import Any

import cloudpickle

from riskcheck.hardening.formats import rewrite
from riskcheck.models import Model
from riskcheck.models.kinds import as_model
from riskcheck.models.loading import fetch
from riskcheck.models.sources.copies import local_copy
from riskcheck.models.sources.files import Packed
from riskcheck.problem.subject import Subject
from riskcheck.suite.uris import anchored, factory_uri, is_factory, is_remote, split_factory

Write = Callable[[Any], None]  # puts the new values into an object like the user's

_FACTORY = '''"""A hardened model, written by riskcheck. It loads the file beside it."""

import pickle
from pathlib import Path


def {name}():
    return pickle.loads(Path(__file__).with_suffix(".pkl").read_bytes())
'''


class Stored:
    def __init__(self, subject: Subject, source: Any, tracking_uri: str | None) -> None:
        """`source` is a live model, or a URI that means the same from any folder."""
        self.victim = subject.victim
        self.spec = subject.spec
        self.source = source
        self.path = None
        if isinstance(source, str) and not is_factory(source):
            self.path = local_copy(source, tracking_uri)[0] if is_remote(source) else Path(source)
        trusted = self.spec.trust_pickle
        found = fetch(str(self.path) if self.path else source, Path(), trusted, tracking_uri)[0]
        self.packed = found if isinstance(found, Packed) else None
        # A copy to write on. A factory, too, may hand out an object that someone keeps.
        self.thing = found.unpack(found.content) if self.packed else found if self.path else _copy(found)
        self.preprocess = None
        if self.spec.preprocess:
            uri = anchored(self.spec.preprocess, subject.suite.folder)
            self.preprocess = fetch(uri, Path(), trusted, tracking_uri)[0]

    @property
    def names(self) -> list[str]:
        """Of the files to write, or of the folder. The first is the one to load."""
        if self.path:
            return ["model" if self.path.is_dir() and is_remote(self.source) else self.path.name]
        if isinstance(self.source, str):
            code = Path(split_factory(self.source)[0])
            return [code.name, code.with_suffix(".pkl").name]
        return ["model.pt2" if self.packed else "model.pkl"]

    def model(self) -> Model:
        """`thing` as it is now, read as the original was."""
        original = self.victim.model
        model = as_model(self.thing, self.preprocess, self.spec, original.inputs, original.signature)
        model.signature = original.signature
        for settled in {"output", "settled"} & vars(original).keys():
            setattr(model, settled, getattr(original, settled))
        return model

    def save(self, write: Write, folder: Path) -> None:
        """The original is read again for this, as loading it for an audit may have changed it."""
        target = folder / self.names[0]
        trusted = self.spec.trust_pickle
        if self.path and self.path.is_dir():
            _copy_mlflow_model(self.path, target, write, trusted)
        elif self.path:
            rewrite(self.path, target, write, trusted)
        elif self.packed and not isinstance(self.source, str):
            target.write_bytes(self.packed.content)
            rewrite(target, target, write, trusted=True)
        else:
            write(self.thing)
            target.with_suffix(".pkl").write_bytes(cloudpickle.dumps(self.thing))
            if isinstance(self.source, str):
                target.write_text(_FACTORY.format(name=split_factory(self.source)[1]), encoding="utf-8")


def reopened(path: Path, source: Any) -> Any:
    """What to audit for the model that was saved there in place of `source`: a URI, or an object loaded afresh."""
    if isinstance(source, str):
        return factory_uri(path.absolute(), split_factory(source)[1]) if is_factory(source) else str(path.absolute())
    if path.suffix == ".pt2":
        import torch

        return torch.export.load(path)
    return cloudpickle.loads(path.read_bytes())


def _copy(thing: Any) -> Any:
    try:
        return deepcopy(thing)
    except RuntimeError:  # torch will not copy a tensor computed from parameters, but it will pickle one
        return cloudpickle.loads(cloudpickle.dumps(thing))


def _copy_mlflow_model(source: Path, target: Path, write: Write, trusted: bool) -> None:
    """It keeps its signature, requirements and code, and loses what ties it to the original's run."""
    import mlflow

    from riskcheck.models.sources.registry import model_file, own_code

    ignored = shutil.ignore_patterns("__pycache__", "registered_model_meta", "metadata")
    shutil.copytree(source, target, ignore=ignored, copy_function=shutil.copyfile)
    for folder in (target, *(each for each in target.rglob("*") if each.is_dir())):
        folder.chmod(0o755)  # the original may be read-only
    meta = mlflow.models.Model.load(str(target))
    with own_code(target, meta, trusted):
        rewrite(model_file(target, meta), model_file(target, meta), write, trusted)
    meta.model_uuid = uuid.uuid4().hex
    meta.run_id = meta.artifact_path = meta.model_id = meta.model_size_bytes = None
    meta.save(str(target / "MLmodel"))
