"""A result as a folder of files, which never shows a stale or partial verdict."""

import json
import os
import shutil
import tempfile
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

import pandas as pd
from pydantic import ValidationError
from ruamel.yaml import YAML, YAMLError

from riskcheck.data.parquet import read_parquet, write_parquet
from riskcheck.errors import InputError
from riskcheck.results.result import FORMAT
from riskcheck.results.review import Result

DETECTORS = "detectors"
# In the order in which they appear: those that state the verdict come after the evidence.
FILES = ("suite.yaml", "rows.parquet", "samples.parquet", "report.html", "summary.md", "junit.xml", "result.json")
ORIGINALS = "originals.parquet"  # results of 0.2.0 lack it, and so do copies without row values
ALL_FILES = (FILES[0], ORIGINALS, *FILES[1:])

_HEADING = "# Resolved by riskcheck: the suite with every default filled in.\n"
_STAGING = ".incomplete-"


def clear(folder: Path, inputs: Iterable[object] = ()) -> None:
    """Removes an earlier result, verdict first, and never a file of the user's or one of this audit's `inputs`.

    Its suite stays until replaced, as it may be the one being run. A folder that cannot be written is bad input.
    """
    try:
        existing = next(path for path in (folder.absolute(), *folder.absolute().parents) if os.path.lexists(path))
        if not existing.is_dir():
            raise InputError(f"{existing}: expected a folder for the results; found a file")
        _remove_result(folder, inputs)
        _try_writing(existing, folder.absolute().relative_to(existing))
    except OSError as error:
        raise InputError(f"{folder}: cannot write the results there: {error.strerror}. Choose another folder") from None


def _try_writing(existing: Path, rest: Path) -> None:
    """Permissions do not tell of a full disk or a name too long. The trial is made aside, so it leaves nothing."""
    with tempfile.TemporaryDirectory(prefix=".trial-", dir=existing) as trial:
        folder = Path(trial, *(part for part in rest.parts if part != ".."))
        folder.mkdir(parents=True, exist_ok=True)
        (folder / FILES[0]).write_text(_HEADING)


def _remove_result(folder: Path, inputs: Iterable[object]) -> None:
    read = {Path(path).resolve() for path in inputs if isinstance(path, str | os.PathLike)}
    ours = holds_result(folder)
    for file in (folder / name for name in ALL_FILES):
        if file.exists() and (file.resolve() in read or not ours):
            raise InputError(f"{file}: the results would overwrite this file. Choose another folder for them")
    for name in reversed(ALL_FILES[1:]):
        (folder / name).unlink(missing_ok=True)
    detectors = [file.parent for file in folder.glob(f"{DETECTORS}/*/MLmodel") if ours]
    for stale in (*folder.glob(f"{_STAGING}*"), *detectors):
        shutil.rmtree(stale)


def save(result: Result, folder: Path, save_detectors: Callable[[Path], object] | None = None) -> None:
    """Writes every file aside first, then moves them in."""
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=_STAGING, dir=folder) as name:
        staging = Path(name)
        _write(result, staging)
        if save_detectors:
            save_detectors(staging / DETECTORS)
        for detector in staging.glob(f"{DETECTORS}/*"):
            (folder / DETECTORS).mkdir(exist_ok=True)
            os.replace(detector, folder / DETECTORS / detector.name)
        for file in files_in(staging):
            os.replace(staging / file, folder / file)


def files_in(folder: Path) -> list[str]:
    """The names of the files of a whole result."""
    return [name for name in ALL_FILES if name in FILES or (folder / name).exists()]


def load_result(folder: str | os.PathLike[str]) -> Result:
    """Opens a result folder, as `riskcheck run --out` wrote it."""
    folder = Path(folder)
    try:
        content = json.loads((folder / "result.json").read_bytes())
        if content["format"] > FORMAT:
            raise InputError(f"{folder}: this result has format {content['format']}; upgrade riskcheck to open it")
        tables = {"rows": pd.read_parquet(folder / "rows.parquet"), "samples": read_parquet(folder / "samples.parquet")}
        if (folder / ORIGINALS).exists():
            tables["originals"] = read_parquet(folder / ORIGINALS)
        suite = YAML(typ="safe", pure=True).load(folder / "suite.yaml")
        return Result.model_validate({**content, **tables, "suite": suite, "folder": folder})
    except (OSError, KeyError, TypeError, ValueError, ValidationError, YAMLError) as error:
        raise InputError(f"{folder}: expected a complete result folder: {error}") from None


def holds_result(folder: Path) -> bool:
    """A result's suite is the first of its files to appear, and vouches for the rest."""
    with suppress(OSError):
        return (folder / "suite.yaml").read_bytes().startswith(_HEADING.encode())
    with suppress(OSError, ValueError, TypeError):
        return "verdict" in json.loads((folder / "result.json").read_bytes())
    return False


def _write(result: Result, folder: Path) -> None:
    from riskcheck.results.reports.html import render_report
    from riskcheck.results.reports.junit import render_junit
    from riskcheck.results.reports.markdown import render_summary

    yaml = YAML(typ="safe", pure=True)
    yaml.representer.sort_base_mapping_type_on_output = False
    yaml.width = 200
    yaml.representer.ignore_aliases = lambda _: True
    with (folder / "suite.yaml").open("w", encoding="utf-8") as file:
        file.write(_HEADING)
        yaml.dump(result.suite, file)
    result.rows.to_parquet(folder / "rows.parquet", index=False)
    write_parquet(result.samples, folder / "samples.parquet")
    if result.originals is not None:
        write_parquet(result.originals, folder / ORIGINALS)
    texts = {
        "report.html": render_report(result.as_shared()),
        "summary.md": render_summary(result),
        "junit.xml": render_junit(result),
        "result.json": result.model_dump_json(indent=2),
    }
    for name, text in texts.items():
        (folder / name).write_text(text, encoding="utf-8")
