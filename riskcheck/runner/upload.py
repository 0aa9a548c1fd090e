"""Logging a result folder that the tracking store missed."""

import os
from pathlib import Path

from riskcheck.results import folders
from riskcheck.results.review import Result
from riskcheck.results.tracking import runs
from riskcheck.results.tracking.store import Store
from riskcheck.results.tracking.versions import VersionTags


def upload_result(folder: str | os.PathLike[str], tracking_uri: str | None = None, tag_version: bool = False) -> Result:
    """Logs a result folder that the store missed, into the audit's own run if the store has it, and only once."""
    result = folders.load_result(folder)
    store = Store.connect(tracking_uri)
    if tags := tag_version and VersionTags(store.uri):
        tags.begin(result.model.uri)
    run = runs.Run.find(store, result) or runs.Run.create(store, result.name, result.started)
    renumbered = result.run_id != run.id
    result.run_id = run.id
    if not run.is_finished():
        with run.guarded():
            if renumbered:
                folders.save(result, Path(folder))
            run.record(result, Path(folder))
    if tags:
        tags.add(result)
        tags.publish()
    return result
