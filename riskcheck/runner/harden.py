"""Hardening, from a suite to a new model and a full audit of both."""

import atexit
import os
import shutil
import tempfile
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from joblib import cpu_count

from riskcheck.data.parquet import write_parquet
from riskcheck.errors import InputError
from riskcheck.hardening.storage import reopened
from riskcheck.process.progress import Progress
from riskcheck.process.surroundings import mlflow_set_aside, settings_kept
from riskcheck.process.threads import stoppable
from riskcheck.results import hardening_folders
from riskcheck.results.hardening import Hardening
from riskcheck.results.tracking import hardening as tracking
from riskcheck.results.tracking.store import Store
from riskcheck.runner.audit import audit_one
from riskcheck.runner.environments import caller_for
from riskcheck.runner.inputs import TableSource
from riskcheck.runner.refitting import Order, refit_model
from riskcheck.suite import Suite, load_suite
from riskcheck.suite.loading import SuiteSource
from riskcheck.suite.uris import anchored, is_factory, is_server, split_factory, version_uri

MAX_LOSS = 0.005


def harden(
    suite: SuiteSource,
    *,
    out: str | os.PathLike[str] | None = None,
    max_loss: float = MAX_LOSS,
    register: str | None = None,
    model: Any = None,
    audit: TableSource = None,
    reference: TableSource = None,
    validation: TableSource = None,
    baseline: Any = None,
    tracking_uri: str | None = None,
    workers: int | None = None,
    progress: bool = False,
) -> Hardening:
    """Refits a model so that fewer of its decisions can be reversed, and audits it beside the original.

    It gives up at most `max_loss` of AUC, or of R² for a regressor. `out` gets the model, both audits and a report;
    without it they last as long as this process. `register` adds the model to MLflow's registry under that name.
    The other arguments, and the errors, are those of `audit`.
    """
    started = datetime.now(UTC)
    if not 0 <= max_loss <= 1:
        raise InputError(f"expected a loss between 0 and 1, such as {MAX_LOSS}; found {max_loss}")
    if workers is not None and workers < 1:
        raise InputError(f"expected at least 1 worker; found {workers}")
    folder = _temporary_folder() if out is None else Path(out)
    stages = Progress(progress)
    given = {"audit": audit, "reference": reference, "baseline": baseline}
    with settings_kept(), tempfile.TemporaryDirectory() as scratch:
        suite = load_suite(suite)
        source = _source(suite, model)
        store = Store.connect(tracking_uri)
        source = _pinned(source, store)
        if register is not None:
            tracking.require_registrable(register, store)
        models = _model_files(suite, store, source, baseline)
        hardening_folders.clear(folder, [*models, *given.values(), validation, *suite.tables])
        staging, wrapped = Path(scratch, "model"), Path(scratch, "wrapped")
        staging.mkdir()
        order = Order(
            suite=suite,
            model=source,
            given=given | {"validation": validation},
            max_loss=max_loss,
            out=folder.absolute(),
            staging=staging,
            wrapped=wrapped if register else None,
            tracking_uri=store.uri,
            workers=workers or cpu_count(),
            stages=stages,
        )
        with stoppable() as call:
            refitted = call(caller_for(suite, given | {"model": source}, store.uri), refit_model, order)
        hardening_folders.begin(refitted.facts, staging, folder)
        if refitted.judged is not None:
            given["audit"] = _judged_table(refitted.judged, folder)
        path = folder / refitted.facts.files[0]
        audits: dict[str, Any] = {}
        for name, each in (("before", source), ("after", reopened(path, source))):
            stages.say(f"Auditing the model {name} hardening")
            options: dict[str, Any] = {"tracking_uri": store.uri, "workers": workers, "progress": progress}
            audits[name] = audit_one(refitted.suites[name], given | {"model": each}, folder / name, None, **options)
        hardening = Hardening(**dict(refitted.facts), **audits, folder=folder, model=reopened(path, source))
        hardening_folders.finish(hardening)  # the disk comes first, so that a dead server loses nothing
        with mlflow_set_aside():
            tracking.record(hardening, store, started, register, wrapped if wrapped.exists() else path)
        hardening_folders.finish(hardening)
    return hardening


def _source(suite: Suite, given: Any) -> Any:
    """A live model, or a URI that means the same from any folder."""
    if given is not None and not isinstance(given, str | os.PathLike):
        return given
    if (uri := suite.model.uri if given is None else str(given)) is None:
        raise suite.error("model", "uri", message="this key is required")
    if is_server(uri):
        raise suite.error("model", message="a deployed model cannot be hardened. Give its file, or its MLflow URI")
    return anchored(os.path.expanduser(uri), suite.folder if given is None else Path())


def _model_files(suite: Suite, store: Store, model: Any, baseline: Any) -> list[str | None]:
    from riskcheck.models.sources.registry import local_location

    stated = [suite.model.preprocess, suite.baseline.uri if suite.baseline and baseline is None else None]
    uris = [
        *(anchored(each, Path()) for each in (model, baseline) if isinstance(each, str)),
        *(anchored(each, suite.folder) for each in stated if each),
    ]
    return [split_factory(uri)[0] if is_factory(uri) else local_location(uri, store.uri) for uri in uris]


def _pinned(source: Any, store: Store) -> Any:
    """An alias may move while the work goes on."""
    from riskcheck.models.sources.registry import registered_version

    version = registered_version(source, store.uri) if isinstance(source, str) else None
    return version_uri(*version) if version else source


def _judged_table(rows: Any, folder: Path) -> TableSource:
    """As a file, so that `verify` finds it. Parquet takes no column of mixed types, nor a name that is no text."""
    from pyarrow import ArrowException

    if not all(isinstance(name, str) for name in rows):
        return rows
    try:
        write_parquet(rows, folder / hardening_folders.JUDGED)
    except ArrowException:
        return rows
    return folder / hardening_folders.JUDGED


def _temporary_folder() -> Path:
    folder = tempfile.mkdtemp(prefix="riskcheck-hardened-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Path(folder)
