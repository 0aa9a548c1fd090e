"""The files of a SQLite store's runs. They lie beside the database and move with it, though MLflow notes full paths."""

from pathlib import Path
from typing import Any

from riskcheck.results.tracking.store import Store, is_file_store
from riskcheck.stores.databases import database_file
from riskcheck.stores.mlflow2 import writing_session

BESIDE_DATABASE = "riskcheck.artifacts_beside_database"  # an experiment's tag


def root(uri: str) -> Path | None:
    """None for any other kind of store."""
    if (file := database_file(uri)) is None:
        return None
    inside = file.parent / "artifacts"
    # A file store takes each folder in it for an experiment.
    if not inside.exists() and is_file_store(file.parent):
        return Path(f"{file.parent.resolve()}-artifacts")
    return inside


def folder_of(store: Store, run_id: str) -> Path | None:
    found = root(store.uri)
    return found / run_id / "artifacts" if found else None


def keep_beside_database(store: Store, experiment: Any, run_id: str) -> None:
    """In a store that was moved or copied, a new run must not follow its experiment to the old place."""
    here = root(store.uri)
    if here and experiment.artifact_location != here.as_uri() and _follows_database(store, experiment, here):
        _point_here(store, run_id)


def relink(store: Store) -> None:
    """Notes where the runs' files lie now, for MLflow's own interface."""
    if here := root(store.uri):
        for run in _runs(store):
            folder = here / run.run_uuid / "artifacts"
            if folder.is_dir() and run.artifact_uri not in (folder.as_uri(), str(folder)):
                _point_here(store, run.run_uuid)


def _follows_database(store: Store, experiment: Any, here: Path) -> bool:
    """A place that the user chose stays. Experiments from before the tag are known by their runs' files."""
    if BESIDE_DATABASE in experiment.tags:
        return True
    return any((here / run.run_uuid).is_dir() for run in _runs(store, experiment_id=int(experiment.experiment_id)))


def _runs(store: Store, **wanted: object) -> list[Any]:
    from mlflow.store.tracking.dbmodels.models import SqlRun

    with store.backend.ManagedSessionMaker() as session:
        return list(session.query(SqlRun.run_uuid, SqlRun.artifact_uri).filter_by(**wanted))


def _point_here(store: Store, run_id: str) -> None:
    """MLflow has no call that sets a run's place."""
    from mlflow.store.tracking.dbmodels.models import SqlRun

    if folder := folder_of(store, run_id):
        with writing_session(store.backend) as session:
            session.query(SqlRun).filter_by(run_uuid=run_id).update({"artifact_uri": folder.as_uri()})
