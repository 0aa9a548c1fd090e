"""What goes into a model's environment: the model's own requirements, and riskcheck's."""

import re
import sys
from importlib.metadata import requires
from pathlib import Path

from packaging.requirements import Requirement
from packaging.version import Version
from ruamel.yaml import YAML

from riskcheck.errors import InputError

# These are hundreds of megabytes, or extras, so each is installed only once an audit imports it.
ON_DEMAND = ("torch", "xgboost", "lightgbm")
OLDEST_MLFLOW = "2.22"
FOR_NUMPY_1 = ["pyarrow<26"]  # later ones need NumPy 2, and do not tell the resolver
OLDEST_PYTHON = Version("3.11")

_INCLUDE = re.compile(r"(?P<option>-[rc]|--requirement|--constraint)[\s=]*(?P<file>[^\s:]+)(?:\s+#.*)?")
_MLFLOW_PIN = re.compile(r"mlflow(?:-skinny)?(?:\[.*\])?==(\d+\.\d+)\S*")


def own() -> tuple[list[str], list[str]]:
    """What riskcheck always needs, and its floors for the libraries that it may need."""
    needed, floors = [], []
    for each in map(Requirement, requires("riskcheck") or ()):
        if each.name in ON_DEMAND:
            floors.append(f"{each.name}{each.specifier}")
        elif each.name != "uv" and (each.marker is None or each.marker.evaluate({"extra": ""})):
            needed.append(f"{each.name}{each.specifier}")
    return needed, floors


def of_mlflow_model(place: str | Path) -> tuple[Path, str]:
    """Its requirements file, and the Python to run it with."""
    folder = Path(place).expanduser()
    if not (folder / "MLmodel").is_file():
        raise InputError("`auto` needs an MLflow model. For any other, name a requirements file")
    return in_file(folder / "requirements.txt"), _python(folder / "python_env.yaml")


def in_file(file: Path) -> Path:
    if not file.is_file():
        raise InputError(f"expected `auto` or a requirements file; there is no {file}")
    return file.absolute()


def lines_of(file: Path) -> list[str]:
    """With those of the files that it includes, so that a change to any of them is noticed."""
    lines: list[str] = []
    files = [file.resolve()]
    for each in files:
        text = each.read_bytes().decode(errors="replace") if each.is_file() else ""
        lines += map(str.strip, text.splitlines())
        included = (_INCLUDE.fullmatch(line.strip()) for line in text.splitlines())
        files += sorted({(each.parent / match["file"]).resolve() for match in included if match} - set(files))
    return lines


def overrides(lines: list[str]) -> list[str]:
    """MLflow pins itself in every model that it logs, though a later MLflow reads the model just as well."""
    pins = (Version(match[1]) for line in lines if (match := _MLFLOW_PIN.fullmatch(line)))
    if any(pin < Version(OLDEST_MLFLOW) for pin in pins):
        return [f"{name}=={OLDEST_MLFLOW}.*" for name in ("mlflow", "mlflow-skinny")]
    return []


def _python(file: Path) -> str:
    """The release that saved the model, as far as riskcheck runs on it: a pickled function is tied to its release."""
    stated = YAML(typ="safe", pure=True).load(file).get("python") if file.is_file() else None
    if stated is None:
        return sys.executable
    release = max(Version(str(stated)), OLDEST_PYTHON).release[:2]
    return sys.executable if release == sys.version_info[:2] else ".".join(map(str, release))
