"""The whole audit, from a suite to a stored verdict."""

import os
import shlex
import tempfile
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from joblib import cpu_count

from riskcheck.errors import AuditError, InputError
from riskcheck.process.progress import Progress
from riskcheck.process.surroundings import mlflow_set_aside, settings_kept
from riskcheck.results import folders
from riskcheck.results.review import Result
from riskcheck.results.tracking import runs
from riskcheck.results.tracking.store import Store, public_address
from riskcheck.results.tracking.versions import VersionTags
from riskcheck.runner.inputs import TableSource
from riskcheck.runner.job import Job, made_ready
from riskcheck.suite import Suite, load_suite
from riskcheck.suite.loading import SuiteSource


def audit(
    suite: SuiteSource,
    *,
    model: Any = None,
    audit: TableSource = None,
    reference: TableSource = None,
    baseline: Any = None,
    out: str | os.PathLike[str] | None = None,
    tracking_uri: str | None = None,
    tag_version: bool = False,
    workers: int | None = None,
    scheduler: str | None = None,
    progress: bool = False,
) -> Result:
    """Audits a model against a suite, logs the result to MLflow and returns it.

    `suite` is a path or a mapping. `model` and `baseline` (URIs or live models), and `audit` and `reference`
    (paths or frames), replace the suite's own. Raises `InputError` for bad input, and `AuditError` if the
    audit cannot complete; a failed gate is a result, not an error.
    """
    tags = VersionTags(tracking_uri) if tag_version else None
    with settings_kept():
        result = audit_one(
            suite,
            {"model": model, "audit": audit, "reference": reference, "baseline": baseline},
            None if out is None else Path(out),
            tags,
            tracking_uri=tracking_uri,
            workers=workers,
            scheduler=scheduler,
            progress=progress,
        )
        if tags:
            tags.publish()
    return result


def audit_one(
    source: SuiteSource,
    given: dict[str, Any],
    folder: Path | None,
    tags: VersionTags | None,
    *,
    tracking_uri: str | None,
    workers: int | None = None,
    scheduler: str | None = None,
    progress: bool = False,
) -> Result:
    """`given` replaces the suite's models and tables. The `tags` get the result, for their owner to publish."""
    started = datetime.now(UTC)
    stages = Progress(progress)
    tables = [given.get("audit"), given.get("reference")]
    suite, model = withdraw_verdicts(source, given.get("model"), tables, folder, tags)
    given = given | {"model": model}
    if workers is not None and workers < 1:
        raise InputError(f"expected at least 1 worker; found {workers}")
    with stages.stage("tracking"):
        store = Store.connect(tracking_uri)
    job = Job(suite, given, store.uri, workers or cpu_count(), scheduler, stages, started)
    with (
        mlflow_set_aside(),
        made_ready(job) as work,
        runs.Run.create(store, suite.name, started).guarded() as run,
    ):
        result, save_detectors = work()
        result.run_id = run.id
        result.trend, result.trend_break = run.history(result)
        _store(result, folder, run, save_detectors, tags)
    if tags:
        tags.add(result)
    return result


def withdraw_verdicts(
    source: SuiteSource, model: Any, tables: list[TableSource], folder: Path | None, tags: VersionTags | None
) -> tuple[Suite, Any]:
    """Takes down the verdicts that an audit will replace, even if its suite cannot be read.

    Returns the suite, and the model pinned to the registry version that was tagged.
    """

    def withdraw(stated: list[Path], uri: Any) -> Any:
        if folder:
            folders.clear(folder, [*tables, *stated])
        return tags.begin(uri) if tags and uri is not None else model

    try:
        suite = load_suite(source)
    except BaseException:
        withdraw([], model)
        raise
    return suite, withdraw(suite.tables, suite.model.uri if model is None else model)


def _store(
    result: Result,
    folder: Path | None,
    run: runs.Run,
    detectors: Callable[[Path], object] | None,
    tags: VersionTags | None,
) -> None:
    """The disk comes before the tracking store, so that a dead server loses nothing."""
    with tempfile.TemporaryDirectory() as scratch:
        folders.save(result, folder or Path(scratch), detectors)
        result.folder = folder
        try:
            run.record(result, folder or Path(scratch))
        except AuditError as error:
            if not folder:
                folders.save(result, folder := Path(f"riskcheck-{run.id}"), detectors)
            raise AuditError(f"{error}\n{_upload_advice(folder, run.store.uri, tags)}") from None


def _upload_advice(folder: Path, uri: str, tags: VersionTags | None) -> str:
    command = ["riskcheck", "upload", str(folder), "--tracking-uri", public_address(uri)]
    if tags and not tags.several_suites:  # one suite's pass must not stand for all
        command.append("--tag-version")
    advice = f"The results are in {folder}; log them with `{shlex.join(command)}`"
    if public_address(uri) != uri:
        return f"{advice}, with the whole URI, credentials included, in MLFLOW_TRACKING_URI"
    return advice
