"""`riskcheck run`: audit each suite; one that breaks does not stop the rest."""

import json
import re
import sys
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from riskcheck.cli.commands import exit_status
from riskcheck.errors import InputError
from riskcheck.results import folders
from riskcheck.results.reports.console import print_result
from riskcheck.results.reports.overview import INDEX, clear_index, render_index
from riskcheck.results.result import Result
from riskcheck.results.tracking.versions import VersionTags
from riskcheck.runner.audit import audit_one
from riskcheck.suite import load_suite

# By exit status. The message itself may quote a cell, so it stays in the log.
_BROKEN = {
    2: "Bad input. The command's output names the cause.",
    3: "Could not complete. The command's output says why.",
}


def run(suites: list[Path], out: Path | None, tag_version: bool = False, **options: Any) -> int:
    if out:
        clear_index(out)
    places = _places(suites, out, options.get("audit")) if out and len(suites) > 1 else dict.fromkeys(suites, out)
    # The suites share their tags, so that a lenient one cannot overwrite a strict one's verdict.
    tags = VersionTags(options["tracking_uri"], several_suites=len(suites) > 1) if tag_version else None
    results: list[Result] = []
    statuses = {
        suite: exit_status(partial(_run_one, suite, place, tags, results, **options)) for suite, place in places.items()
    }
    status = max(statuses.values())
    if tags:
        tags.publish(all_completed=status <= 1)
    if out and len(suites) > 1:
        _write_index(out, results, {str(suite): _BROKEN[each] for suite, each in statuses.items() if each in _BROKEN})
    return status


def _run_one(path: Path, out: Path | None, tags: VersionTags | None, results: list[Result], **options: Any) -> int:
    given = {role: options.pop(role, None) for role in ("model", "audit", "baseline")}
    result = audit_one(path, given, out, tags, progress=True, **options)
    print_result(result)
    results.append(result)
    return 0 if result.passed else 1


def _write_index(out: Path, results: list[Result], broken: dict[str, str]) -> None:
    if (out / INDEX).exists():
        print(f"\n{out / INDEX} is not riskcheck's, so the suites are not set side by side there.", file=sys.stderr)
    elif results:
        (out / INDEX).write_text(render_index(results, broken), encoding="utf-8")
        print(f"\nAll the suites, side by side: {out / INDEX}")


def _places(suites: list[Path], out: Path, audit_table: str | None) -> dict[Path, Path | None]:
    """A folder for each suite, all cleared now: a suite that breaks or is never reached must show no old verdict."""
    _clear_earlier(suites, out, audit_table)
    places: dict[Path, Path | None] = dict.fromkeys(suites)
    for suite in places:
        with suppress(InputError):  # reported in its turn
            loaded = load_suite(suite)
            places[suite] = place = _place(out, loaded.name)
            folders.clear(place, [audit_table, *loaded.tables])
    taken: dict[str, Path] = {}
    for suite, found in places.items():
        if found and (other := taken.setdefault(found.name.casefold(), suite)) != suite:
            raise InputError(f"{other} and {suite} would share {found}; give each its own `name`")
    return places


def _clear_earlier(suites: list[Path], out: Path, audit_table: str | None) -> None:
    """What these suites wrote under the same `--out`, alone or under an old name. A copy kept beside it stays."""
    files = {str(suite.resolve()) for suite in suites}
    for file in (*out.glob("result.json"), *out.glob("*/result.json")):
        with suppress(ValueError, TypeError, KeyError, InputError):
            earlier = json.loads(file.read_bytes())
            if earlier["suite_file"] in files and file.parent in (out, _place(out, earlier["name"])):
                folders.clear(file.parent, [audit_table])


def _place(out: Path, name: str) -> Path:
    return out / re.sub(r"[^\w\-. ]|^\.", "_", name)
