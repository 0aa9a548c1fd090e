"""The life of an audit's MLflow run: opened as incomplete, then filled, and given its verdict last."""

import getpass
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any

from riskcheck.errors import AuditError
from riskcheck.process import supervision
from riskcheck.results import folders
from riskcheck.results.reports import advice
from riskcheck.results.result import EarlierRun, TrendBreak
from riskcheck.results.review import Result
from riskcheck.results.tracking import artifacts
from riskcheck.results.tracking.experiments import experiment_named
from riskcheck.results.tracking.parameters import differences, parameters_of, same_decision
from riskcheck.results.tracking.store import Store
from riskcheck.stores.hosts import Limits, limits_of
from riskcheck.stores.mlflow2 import is_mlflow2

INCOMPLETE = "incomplete"
MOST_EARLIER_RUNS = 30
STARTED = "riskcheck.started"  # to the microsecond, so that it names one audit in any store


@dataclass(frozen=True)
class Run:
    store: Store
    experiment: str
    id: str
    started: datetime

    @staticmethod
    def create(store: Store, name: str, started: datetime) -> "Run":
        tags = {"verdict": INCOMPLETE, "riskcheck.verdict": INCOMPLETE, "mlflow.source.name": "riskcheck"}
        tags[STARTED] = started.isoformat()
        with suppress(KeyError, OSError):  # a container's user may have no name
            tags["mlflow.user"] = getpass.getuser()
        with store.speaking():
            experiment = experiment_named(store, name)
            title = _title(INCOMPLETE.upper(), started)
            run = store.client.create_run(experiment.experiment_id, _milliseconds(started), tags, title).info
            artifacts.keep_beside_database(store, experiment, run.run_id)
        return Run(store, run.experiment_id, run.run_id, started)

    @staticmethod
    def find(store: Store, result: Result) -> "Run | None":
        """The run that the result's audit, or an earlier upload of it, began in this store."""
        with store.speaking():
            experiment = experiment_named(store, result.name)
            query = f"attributes.start_time = {_milliseconds(result.started)}"
            for run in store.client.search_runs([experiment.experiment_id], query):
                if run.info.run_id == result.run_id or run.data.tags.get(STARTED) == result.started.isoformat():
                    artifacts.keep_beside_database(store, experiment, run.info.run_id)
                    return Run(store, experiment.experiment_id, run.info.run_id, result.started)
        return None

    @property
    def limits(self) -> Limits:
        return limits_of(self.store.uri)

    def is_finished(self) -> bool:
        with self.store.speaking():
            return bool(self.store.client.get_run(self.id).info.status == "FINISHED")

    @contextmanager
    def guarded(self) -> Iterator["Run"]:
        """Marks the run killed or failed if it ends any other way than with a verdict."""
        with supervision.if_killed(partial(_mark_killed, self.store.uri, self.id)):
            try:
                yield self
            except BaseException as error:
                with suppress(AuditError), self.store.speaking(briefly=True):
                    _end(self.store, self.id, "FAILED" if isinstance(error, Exception) else "KILLED")
                raise

    def history(self, result: Result) -> tuple[list[EarlierRun], TrendBreak | None]:
        """The finished audits with the same threat and cut-off, and the last audit if it is not one of them.

        There are none if the store cannot say, as the result matters more.
        """
        now = parameters_of(result, self.limits)
        finished = "attributes.status = 'FINISHED' and tags.`riskcheck.threat_hash`"
        with suppress(AuditError), self.store.speaking():
            search = partial(self.store.client.search_runs, [self.experiment])
            found = search(f"{finished} = '{result.hashes['threat']}'", max_results=3 * MOST_EARLIER_RUNS)
            alike = [_earlier(run) for run in found if same_decision(run.data.params, now)][:MOST_EARLIER_RUNS]
            breaks = [
                TrendBreak(run_id=run.info.run_id, started=_started(run), differences=differences(run.data.params, now))
                for run in search(f"{finished} != ''", max_results=1)
                if run.info.run_id not in [each.run_id for each in alike]
            ]
            return alike[::-1], next(iter(breaks), None)
        return [], None

    def record(self, result: Result, folder: Path) -> None:
        """Logs a saved result whole, also into a run that holds a part of it."""
        from mlflow.entities import Param, RunTag
        from mlflow.exceptions import MlflowException

        from riskcheck.results.tracking import entries

        client = self.store.client
        result = result.as_shared()
        with self.store.speaking(), tempfile.TemporaryDirectory() as shared:
            _gather(result, folder, Path(shared))
            if entries.has_sample_table(result):  # as `log_table` writes it, which would append to an earlier copy
                table = entries.sample_table(result)
                table.to_json(Path(shared, entries.SAMPLE_TABLE), orient="split", index=False, date_format="iso")
            client.log_artifacts(self.id, shared)
            self.log_metrics(entries.metrics(result, self.limits))
            logged = client.get_run(self.id).data.params
            parameters = [Param(*each) for each in parameters_of(result, self.limits).items() if each[0] not in logged]
            client.log_batch(self.id, params=parameters, tags=entries.tags(result, self.limits), synchronous=True)
            self.log_tables(entries.datasets(result))
            if result.model.logged_id and not is_mlflow2():
                from mlflow.entities import LoggedModelInput

                with suppress(MlflowException):  # the model may be logged in another store
                    client.log_inputs(self.id, models=[LoggedModelInput(result.model.logged_id)])
            verdict = entries.verdict_tags(result) | {"verdict": result.verdict}
            tags = [RunTag(key, value) for key, value in verdict.items() if value]
            client.log_batch(self.id, tags=tags, synchronous=True)
            self.finish(advice.title(result))

    def finish(self, verdict: str) -> None:
        _end(self.store, self.id, "FINISHED", _title(verdict, self.started))

    def log_metrics(self, metrics: list[Any]) -> None:
        """The client would credit them to the caller's active model."""
        from mlflow.utils import chunk_list

        client = self.store.client
        keys = client.get_run(self.id).data.metrics
        logged = {(each.key, each.step) for key in keys for each in client.get_metric_history(self.id, key)}
        metrics = [each for each in metrics if (each.key, each.step) not in logged]  # MLflow 2 refuses a repeat
        for batch in chunk_list(metrics, self.limits.metrics_a_batch):
            self.store.backend.log_batch(self.id, metrics=batch, params=[], tags=[])

    def log_tables(self, datasets: list[Any]) -> None:
        """MLflow looks a table up and then adds it, so another audit may add it in between: once for each table."""
        from mlflow.exceptions import MlflowException

        for _ in datasets:
            with suppress(MlflowException):
                self.store.client.log_inputs(self.id, datasets)
                return
        self.store.client.log_inputs(self.id, datasets)


def _earlier(run: Any) -> EarlierRun:
    return EarlierRun(
        run_id=run.info.run_id,
        started=_started(run),
        verdict=run.data.tags["riskcheck.verdict"],
        flip_rate=run.data.metrics["flip_rate"],
        attacked=run.data.metrics.get("attacked_rows"),
    )


def _started(run: Any) -> datetime:
    return datetime.fromtimestamp(run.info.start_time / 1000, UTC)


def _end(store: Store, run_id: str, status: str, title: str | None = None) -> None:
    """The client would also shut down the caller's asynchronous logging, and print a link with the credentials."""
    from mlflow.entities import RunStatus

    store.backend.update_run_info(run_id, RunStatus.from_string(status), int(time.time() * 1000), title)


def _mark_killed(uri: str, run_id: str) -> None:
    with suppress(AuditError), (store := Store.connect(uri)).speaking(briefly=True):
        if store.client.get_run(run_id).info.status == "RUNNING":
            _end(store, run_id, "KILLED")


def _milliseconds(moment: datetime) -> int:
    return int(moment.timestamp() * 1000)


def _title(verdict: str, started: datetime) -> str:
    """MLflow's list shows a green tick for any finished run, so the name carries the verdict."""
    return f"{verdict}, {started:%Y-%m-%d %H:%M}"


def _gather(result: Result, folder: Path, shared: Path) -> None:
    """Only a result's own files are uploaded, whatever else is in its folder."""
    if not result.shares_rows:
        folders.save(result, shared)
        return
    for name in folders.files_in(folder):
        shutil.copyfile(folder / name, shared / name)
    for model in folder.glob(f"{folders.DETECTORS}/*/MLmodel"):
        shutil.copytree(model.parent, shared / model.parent.relative_to(folder))
