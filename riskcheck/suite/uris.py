"""The ways to name a model: a path, an MLflow URI, a scoring server, and `python:FILE:FACTORY`."""

import re
from pathlib import Path

FACTORY = "python:"
REGISTERED = re.compile(r"models:/+(?P<name>[^/@]+)(?:@(?P<alias>[^/]+)|/(?P<version>[^/]+))/?")


def is_factory(uri: str) -> bool:
    return uri.startswith(FACTORY)


def is_server(uri: str) -> bool:
    return bool(re.fullmatch(r"(?is)https?://.*/invocations/?(\?.*)?", uri))


def is_remote(uri: str) -> bool:
    """Whether MLflow must fetch it. A scheme has two letters or more, so that a Windows drive is none."""
    return bool(re.match(r"[A-Za-z][\w+.-]+:/", uri)) and not is_factory(uri)


def split_factory(uri: str) -> tuple[str, str]:
    """The file and the function's name."""
    file, _, name = uri.removeprefix(FACTORY).rpartition(":")
    return file, name


def factory_uri(file: str | Path, name: str) -> str:
    return f"{FACTORY}{file}:{name}"


def version_uri(name: str, version: str) -> str:
    return f"models:/{name}/{version}"


def anchored(uri: str, folder: Path) -> str:
    """A URI that means the same from any folder."""
    if is_factory(uri):
        file, name = split_factory(uri)
        return factory_uri(anchored(file, folder), name)
    return uri if is_remote(uri) else direct(folder / Path(uri).expanduser())


def direct(path: Path) -> str:
    """Absolute, and by no detour through a folder that may not last. Links stay links otherwise."""
    return str(path.parent.resolve() / path.name if ".." in path.parts else path.absolute())


def rebased(uri: str, folder: Path) -> str:
    """The URI with `folder` before any relative path in it."""
    if is_factory(uri):
        file, name = split_factory(uri)
        return factory_uri(rebased(file, folder), name)
    return uri if is_remote(uri) or uri.startswith("~/") else str(folder / uri)
