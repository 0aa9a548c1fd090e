"""The folder that `harden` writes. It never shows a stale verdict, and no file of the user's is overwritten."""

import json
import shutil
from collections.abc import Iterable
from contextlib import suppress
from os import PathLike
from os.path import lexists
from pathlib import Path

from riskcheck.errors import InputError
from riskcheck.results import folders
from riskcheck.results.hardening import Hardening, Refitting

FACTS = "hardening.json"
REPORT = "report.html"
JUDGED = "audit.parquet"
AUDITS = ("before", "after")


def clear(folder: Path, inputs: Iterable[object]) -> None:
    """Removes what an earlier hardening wrote, unless it is among the `inputs` of this one."""
    earlier = []
    with suppress(OSError, ValueError, KeyError, TypeError):
        facts = json.loads((folder / FACTS).read_bytes())
        names = [REPORT, *[JUDGED] * facts["divided"], *facts["files"], FACTS]
        earlier = [each for each in folder.iterdir() if each.name in names]
    read = [Path(each).resolve() for each in inputs if isinstance(each, str | PathLike)]
    for path in read:
        if any(path.is_relative_to(each.resolve()) for each in earlier):
            raise InputError(f"{path}: hardening would overwrite its own input. Choose another folder with --out")
        if path.is_dir() and folder.resolve().is_relative_to(path):
            raise InputError(f"{folder}: this lies inside the original model. Choose another folder with --out")
    if not earlier:  # any results there are the user's own
        require_free(folder, [f"{name}/result.json" for name in AUDITS])
    for name in reversed(AUDITS):
        folders.clear(folder / name, read)
    for path in sorted(earlier, key=lambda path: path.name == FACTS):
        shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink()
    require_free(folder, [FACTS, REPORT, JUDGED])


def require_free(folder: Path, names: Iterable[str]) -> None:
    for name in names:
        if lexists(folder / name):
            raise InputError(f"{folder / name}: hardening would overwrite this. Choose another folder with --out")


def require_room(folder: Path, model_files: list[str]) -> None:
    for name in {*model_files} & {FACTS, REPORT, JUDGED, *AUDITS}:
        raise InputError(f"the new model would be named `{name}`, which hardening needs itself. Rename the original")
    require_free(folder, model_files)


def begin(facts: Refitting, staging: Path, folder: Path) -> None:
    """Moves the model in. The facts come first, since they tell a later run which files it may replace."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / FACTS).write_text(facts.model_dump_json(indent=2), encoding="utf-8")
    for name in facts.files:
        shutil.move(staging / name, folder / name)


def finish(hardening: Hardening) -> None:
    from riskcheck.results.reports.hardening import render_hardening

    (hardening.folder / REPORT).write_text(render_hardening(hardening), encoding="utf-8")
    (hardening.folder / FACTS).write_text(hardening.model_dump_json(indent=2), encoding="utf-8")
