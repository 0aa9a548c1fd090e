"""The part of an audit that logs nothing, done in this process or in the model's own environment."""

import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any

from riskcheck.problem.parallel import executor
from riskcheck.process.progress import Progress
from riskcheck.process.surroundings import mlflow_set_aside, one_blas_thread
from riskcheck.process.threads import stoppable
from riskcheck.results.review import Result
from riskcheck.runner.core import examine
from riskcheck.runner.environments import caller_for
from riskcheck.runner.inputs import prepare
from riskcheck.runner.plan import make_plan
from riskcheck.suite import Suite

# A result, and the way to write its detectors into a folder, if any may be shared.
Outcome = tuple[Result, Callable[[Path], object] | None]


@dataclass(frozen=True)
class Job:
    suite: Suite
    given: dict[str, Any]  # what replaces the suite's models and tables
    tracking_uri: str
    workers: int
    scheduler: str | None
    stages: Progress
    started: datetime


def made_ready(job: Job) -> AbstractContextManager[Callable[[], Outcome]]:
    """Refuses what can be refused before the work begins, and gives the function that does the work."""
    if job.suite.model.environment and job.scheduler:
        problem = "a cluster's workers have libraries of their own. Install the model's there, and leave this key out"
        raise job.suite.error("model", "environment", message=problem)
    call = caller_for(job.suite, job.given, job.tracking_uri)
    return _elsewhere(job, call) if job.suite.model.environment else _here(job)


@contextmanager
def _here(job: Job) -> Iterator[Callable[[], Outcome]]:
    def work() -> Outcome:
        with one_blas_thread():
            result, detection = call(examine, plan, execute, job.stages, job.started)
        return result, detection.save_models if detection and result.shares_rows else None

    with stoppable() as call:
        with job.stages.stage("loading"):
            setup = call(prepare, job.suite, **job.given, tracking_uri=job.tracking_uri, workers=job.workers)
        with job.stages.stage("checks"):
            plan = call(make_plan, setup)
        with executor(job.scheduler) as execute:
            yield work


@contextmanager
def _elsewhere(job: Job, call: Callable[..., Any]) -> Iterator[Callable[[], Outcome]]:
    def work() -> Outcome:
        detectors = Path(scratch, "detectors")
        result = call(_whole, job, detectors)
        return result, partial(shutil.copytree, detectors) if detectors.exists() else None

    with tempfile.TemporaryDirectory() as scratch:
        yield work


def _whole(job: Job, detectors: Path) -> Result:
    """Runs in the model's environment."""
    with mlflow_set_aside(), _here(job) as work:
        result, save_detectors = work()
        if save_detectors:
            save_detectors(detectors)
    return result
