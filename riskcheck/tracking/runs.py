"""The life of an audit's MLflow run: opened as incomplete, then filled, and given its verdict last."""

import getpass
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from riskcheck import folders
from riskcheck.analysis.limits import figure
from riskcheck.errors import AuditError
from riskcheck.result import EarlierRun, Result
from riskcheck.tracking.store import Store

INCOMPLETE = "incomplete"
MOST_EARLIER_RUNS = 30


@dataclass(frozen=True)
class Run:
    store: Store
    experiment: str
    id: str
    started: datetime

    @staticmethod
    def create(store: Store, name: str, started: datetime) -> "Run":
        tags = {"verdict": INCOMPLETE, "riskcheck.verdict": INCOMPLETE, "mlflow.source.name": "riskcheck"}
        with suppress(KeyError, OSError):  # a container's user may have no name
            tags["mlflow.user"] = getpass.getuser()
        with store.speaking():
            experiment = store.experiment(name)
            run = store.client.create_run(
                experiment, int(started.timestamp() * 1000), tags, _title(INCOMPLETE, started)
            )
        return Run(store, experiment, run.info.run_id, started)

    @contextmanager
    def guarded(self) -> Iterator["Run"]:
        """Marks the run killed or failed if it ends any other way than with a verdict."""
        try:
            yield self
        except BaseException as error:
            with suppress(AuditError), self.store.speaking(briefly=True):
                self.store.client.set_terminated(self.id, "FAILED" if isinstance(error, Exception) else "KILLED")
            raise

    def earlier(self, threat_hash: str) -> list[EarlierRun]:
        """The finished audits under the same threat; none if the store cannot say, as the result matters more."""
        query = f"tags.`riskcheck.threat_hash` = '{threat_hash}' and attributes.status = 'FINISHED'"
        with suppress(AuditError), self.store.speaking():
            runs = self.store.client.search_runs([self.experiment], query, max_results=MOST_EARLIER_RUNS)
            return [
                EarlierRun(
                    run_id=run.info.run_id,
                    started=datetime.fromtimestamp(run.info.start_time / 1000, UTC),
                    verdict=run.data.tags["riskcheck.verdict"],
                    flip_rate=run.data.metrics["flip_rate"],
                )
                for run in reversed(runs)
            ]
        return []

    def record(self, result: Result, folder: Path) -> None:
        """Logs a saved result whole."""
        from mlflow.entities import LoggedModelInput, RunTag
        from mlflow.exceptions import MlflowException

        from riskcheck.tracking import entries

        client = self.store.client
        result = result if result.shares_rows else result.without_row_values()
        with self.store.speaking(), tempfile.TemporaryDirectory() as shared:
            _gather(result, folder, Path(shared))
            client.log_artifacts(self.id, shared)
            client.log_batch(self.id, entries.metrics(result), entries.parameters(result), entries.tags(result))
            self.log_tables(entries.datasets(result))
            if len(result.samples):
                client.log_table(self.id, entries.sample_table(result), "samples.json")
            if result.model.logged_id:
                with suppress(MlflowException):  # the model may be logged in another store
                    client.log_inputs(self.id, models=[LoggedModelInput(result.model.logged_id)])
            verdict = entries.verdict_tags(result) | {"verdict": result.verdict}
            client.log_batch(self.id, tags=[RunTag(key, value) for key, value in verdict.items() if value])
            title = _title(result.verdict, self.started, f" {figure('flip_rate', result.metrics['flip_rate'])} flipped")
            client.update_run(self.id, name=title)
            client.set_terminated(self.id, "FINISHED")

    def log_tables(self, datasets: list[Any]) -> None:
        """MLflow looks a table up and then adds it, so another audit may add it in between: once for each table."""
        from mlflow.exceptions import MlflowException

        for _ in datasets:
            with suppress(MlflowException):
                self.store.client.log_inputs(self.id, datasets)
                return
        self.store.client.log_inputs(self.id, datasets)


def _title(verdict: str, started: datetime, figure: str = "") -> str:
    """MLflow's list shows a green tick for any finished run, so the name carries the verdict."""
    return f"{verdict.upper()}{figure}, {started:%Y-%m-%d %H:%M}"


def _gather(result: Result, folder: Path, shared: Path) -> None:
    """Only a result's own files are uploaded, whatever else is in its folder."""
    if not result.shares_rows:
        folders.save(result, shared)
        return
    for name in folders.FILES:
        shutil.copyfile(folder / name, shared / name)
    for model in folder.glob(f"{folders.DETECTORS}/*/MLmodel"):
        shutil.copytree(model.parent, shared / model.parent.relative_to(folder))
