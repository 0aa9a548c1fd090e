"""A model's environment, built by uv and kept for the next audit."""

import json
import os
import subprocess
import sys
from hashlib import sha256
from importlib.metadata import distribution
from pathlib import Path

from filelock import FileLock

from riskcheck.errors import AuditError
from riskcheck.runner.environments import requirements
from riskcheck.text import without_credentials

PACKAGE = Path(__file__).resolve().parents[2]
LONGEST_REASON = 3000


def cache() -> Path:
    usual = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "riskcheck")
    return Path(os.environ.get("RISKCHECK_CACHE") or usual).absolute() / "environments"


class Environment:
    def __init__(self, wanted: Path, base: str) -> None:
        """`wanted` is a requirements file. `base` is a Python's path, or a release for uv to find."""
        self.wanted = wanted
        self.base = base
        self.lines = requirements.lines_of(wanted)
        own = distribution("riskcheck")
        self.metadata = {name: own.read_text(name) or "" for name in ("METADATA", "entry_points.txt")}
        # A model's requirements may name files that lie beside them.
        local = any(line.startswith(("-e", ".", "/")) or line.endswith(".whl") for line in self.lines)
        recipe = json.dumps([self.lines, local and str(wanted), base, str(PACKAGE), self.metadata])
        self.folder = cache() / sha256(recipe.encode()).hexdigest()[:16]
        self.python = self.folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python")

    def install(self, *libraries: str) -> None:
        """Builds the environment unless it is whole already, and adds `libraries` to it."""
        whole = self.folder / "whole"
        try:
            cache().mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise AuditError(f"cannot write to {cache()}: {error.strerror}. Set RISKCHECK_CACHE") from None
        with FileLock(f"{self.folder}.lock"):
            exists = whole.exists() and self.python.exists()
            if exists and not libraries:
                return
            what = " and ".join(libraries) or "the model's requirements"
            print(f"environment: installing {what} in {self.folder}", file=sys.stderr, flush=True)
            whole.unlink(missing_ok=True)  # so that an install that is cut short is not taken for a whole one
            if not exists:
                self._create()
            self._install(libraries)
            if any(self._packages.glob("numpy-1.*.dist-info")):
                self._install((*libraries, *requirements.FOR_NUMPY_1))
            whole.touch()

    @property
    def _packages(self) -> Path:
        return next(self.folder.glob("[Ll]ib/**/site-packages"))

    def _create(self) -> None:
        """riskcheck is on no index, so the environment gets a link to this very copy."""
        self._uv("venv", "--no-project", "--clear", "--python", self.base, self.folder)
        (self._packages / "riskcheck").symlink_to(PACKAGE, target_is_directory=True)
        record = self._packages / f"riskcheck-{distribution('riskcheck').version}.dist-info"
        record.mkdir()
        for name, text in self.metadata.items():
            (record / name).write_text(text, encoding="utf-8")

    def _install(self, libraries: tuple[str, ...]) -> None:
        needed, floors = requirements.own()
        lists = {
            "requirements": [*needed, *libraries],
            "constraints": floors,
            "overrides": requirements.overrides(self.lines),
            "excludes": ["riskcheck"],  # a package of that name on an index would be a stranger's
        }
        options: list[str | Path] = ["--python", self.python, "--requirements", self.wanted]
        for option, lines in lists.items():
            file = self.folder / f"{option}.txt"
            file.write_text("\n".join(lines), encoding="utf-8")
            options += [f"--{option}", file]
        self._uv("pip", "install", *options)

    def _uv(self, *arguments: str | Path) -> None:
        from uv import find_uv_bin

        command = [find_uv_bin(), "--quiet", "--color", "never", *map(str, arguments)]
        done = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, encoding="utf-8", errors="replace"
        )
        if done.returncode:
            reason = without_credentials(done.stderr).strip()[-LONGEST_REASON:]
            advice = "To choose other versions, name a requirements file in `model.environment`."
            raise AuditError(f"cannot install the model's environment.\n{reason}\n{advice}")
