"""A hardening as an MLflow run beside those of its two audits, and its model as a registry version."""

import time
from datetime import datetime
from pathlib import Path

from riskcheck.errors import InputError
from riskcheck.results.figures import share
from riskcheck.results.hardening import Hardening
from riskcheck.results.hardening_folders import FACTS, REPORT
from riskcheck.results.tracking.runs import Run
from riskcheck.results.tracking.store import Store
from riskcheck.stores.connection import registry_client_for

MODEL = "model"  # the folder among the run's files


def require_registrable(name: str, store: Store) -> None:
    if not name.strip() or set(name) & set("/:@"):
        raise InputError(f"expected a name to register, without `/`, `:` or `@`; found `{name}`")
    with store.speaking():
        registry_client_for(store.uri).search_registered_models(max_results=1)


def record(hardening: Hardening, store: Store, started: datetime, register: str | None, served: Path) -> None:
    """`served` is the model as an MLflow folder, if it is to be registered."""
    from mlflow.entities import Metric, Param, RunTag

    client = store.client
    before, after = hardening.before, hardening.after
    with Run.create(store, after.name, started).guarded() as run, store.speaking():
        hardening.run_id = run.id
        for name in (FACTS, REPORT):
            client.log_artifact(run.id, str(hardening.folder / name))
        # Some models keep the rows that they were trained on.
        for path in (hardening.folder / name for name in hardening.files if after.shares_rows or register):
            client.log_artifacts(run.id, str(path), MODEL) if path.is_dir() else client.log_artifact(run.id, str(path))
        now = int(time.time() * 1000)
        run.log_metrics([Metric(name, value, now, step) for name, value, step in _metrics(hardening)])
        settings = {"max_loss": hardening.max_loss, **hardening.trials[hardening.chosen].settings}
        tags = {"verdict": hardening.verdict, "riskcheck.verdict": hardening.verdict, "riskcheck.kind": "hardening"}
        tags |= {"riskcheck.before": str(before.run_id), "riskcheck.after": str(after.run_id)}
        client.log_batch(
            run.id,
            params=[Param(f"hardening.{key}", str(value)) for key, value in settings.items()],
            tags=[RunTag(*each) for each in tags.items()],
            synchronous=True,
        )
        if register:
            if served != hardening.path:
                client.log_artifacts(run.id, str(served), MODEL)
            hardening.registered = _register(hardening, store, register)
        rates = " to ".join(share(each.metrics["flip_rate"] or 0) for each in (before, after))
        run.finish(f"{hardening.verdict.upper()} hardened from {rates} flipped")


def _metrics(hardening: Hardening) -> list[tuple[str, float, int]]:
    accuracy = hardening.accuracy
    metric = "auc" if accuracy.metric == "AUC" else "r2"
    found = {
        "before.flip_rate": hardening.before.metrics["flip_rate"] or 0,
        "after.flip_rate": hardening.after.metrics["flip_rate"] or 0,
        f"before.{metric}": accuracy.before,
        f"after.{metric}": accuracy.after,
        "loss": hardening.loss,
        "changed_decision_rate": hardening.decisions.changed / hardening.decisions.rows,
    }
    metrics = [(name, value, 0) for name, value in found.items()]
    for step, trial in enumerate(hardening.trials):
        own = {"flip_rate": trial.flip_rate, "loss": trial.loss, **trial.settings}
        metrics += [(f"tuning.{name}", value, step) for name, value in own.items()]
    return metrics


def _register(hardening: Hardening, store: Store, name: str) -> tuple[str, str]:
    """The version carries the verdict as `--tag-version` would write it. No alias moves."""
    from mlflow.exceptions import MlflowException

    client = registry_client_for(store.uri)
    try:
        client.create_registered_model(name)
    except MlflowException as error:
        if error.error_code != "RESOURCE_ALREADY_EXISTS":
            raise
    after = hardening.after
    tags = {"verdict": hardening.verdict, "run_id": after.run_id, "suite_hash": after.hashes["suite"]}
    source = f"{client.get_run(hardening.run_id).info.artifact_uri}/{MODEL}"
    tags = {f"riskcheck.{key}": value for key, value in tags.items()}
    return name, str(client.create_model_version(name, source, hardening.run_id, tags).version)
