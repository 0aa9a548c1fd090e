"""The copies of a result that people read, in its folder and in MLflow, held to `result.json`."""

import re
import shutil
from collections.abc import Iterator
from functools import partial
from math import isfinite
from pathlib import Path
from typing import Any

from riskcheck.errors import InputError
from riskcheck.results.folders import ALL_FILES, FILES
from riskcheck.results.reports.html import render_report
from riskcheck.results.reports.junit import render_junit
from riskcheck.results.reports.markdown import render_summary
from riskcheck.results.result import Result
from riskcheck.results.tracking import artifacts
from riskcheck.results.tracking.store import Store
from riskcheck.runner.verification.figures import comparable, same

# Each report, and the marks by which every edition of it states the verdicts.
_REPORTS = {
    "report.html": (render_report, r'<title>\w+|class="(?:verdict|word|badge)[^>]*>\w*'),
    "summary.md": (render_summary, r"(?m)^### \w+|^- \*\*[^*]+"),
    "junit.xml": (render_junit, r'(?:"verdict" value|failures|errors)="\w+|<(?:testcase|failure|error|skipped)'),
}
_CHARTS = re.compile('<svg class="chart".*?</svg>')  # each release of matplotlib draws them its own way


def reports(result: Result) -> Iterator[str]:
    shown = result.as_shared()
    for name, (render, verdicts) in _REPORTS.items():
        file = Path(result.folder or "", name)
        compared = partial(_CHARTS.sub, "") if comparable(result) else re.compile(verdicts).findall
        if not file.is_file():
            yield f"{name} is missing"
        elif compared(file.read_text("utf-8", errors="replace")) != compared(render(shown)):
            yield f"{name} is not what result.json gives"


def download(run_id: str, tracking_uri: str, folder: Path) -> Any:
    """Puts a run's result files in `folder`, and returns the run's tags and metrics."""
    from mlflow.exceptions import MlflowException

    if not re.fullmatch("[0-9a-f]{32}", run_id):
        raise InputError(f"expected a result folder, or an MLflow run id of 32 hexadecimal digits; found `{run_id}`")
    store = Store.connect(tracking_uri)
    with store.speaking():
        try:
            run = store.client.get_run(run_id)
        except MlflowException as error:
            if error.error_code != "RESOURCE_DOES_NOT_EXIST":
                raise
            raise InputError(f"the store holds no run {run_id}. Pass the --tracking-uri that the audit used") from None
        if (beside := artifacts.folder_of(store, run_id)) and beside.is_dir():  # wherever the store was at the time
            for name in _of_result(run_id, {file.name for file in beside.iterdir()}):
                shutil.copyfile(beside / name, folder / name)
        else:
            for name in _of_result(run_id, {file.path for file in store.client.list_artifacts(run_id)}):
                store.client.download_artifacts(run_id, name, str(folder))
    return run.data


def _of_result(run_id: str, names: set[str]) -> set[str]:
    if absent := set(FILES) - names:
        raise InputError(f"run {run_id} is not a complete audit: it has no {min(absent)}")
    return names.intersection(ALL_FILES)


def logged(result: Result, run_id: str, data: Any) -> Iterator[str]:
    if result.run_id != run_id:
        yield f"its files are those of run {result.run_id}"
    for tag, verdict in ({"riskcheck.verdict": None} | data.tags).items():
        if tag in ("verdict", "riskcheck.verdict") and verdict != result.verdict:
            yield f"its tag `{tag}` is {verdict}; result.json says {result.verdict}"
    for name, value in result.metrics.items():
        if name in data.metrics and value is not None and isfinite(value) and not same(data.metrics[name], value):
            yield f"its metric {name} is {data.metrics[name]}; result.json says {value}"
