"""`pytest --riskcheck suites/` makes each gate a test.

Every pytest run imports this module, so the rest of riskcheck is imported only once a suite is met.
"""

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from riskcheck.cli.commands import complaint
from riskcheck.errors import InputError

if TYPE_CHECKING:
    from riskcheck.results.result import Result

_FOUND = pytest.StashKey[bool]()
_PARENTS = pytest.StashKey[set[Path]]()


def pytest_addoption(parser: pytest.Parser) -> None:
    about = "audit each YAML file under the given paths as a riskcheck suite, with one test for each gate"
    parser.getgroup("riskcheck").addoption("--riskcheck", action="store_true", help=about)


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> "SuiteFile | None":
    if not parent.config.getoption("riskcheck") or file_path.suffix.lower() not in (".yaml", ".yml"):
        return None
    if not parent.session.isinitpath(file_path) and _is_generated(file_path):
        return None
    parent.config.stash[_FOUND] = True
    return SuiteFile.from_parent(parent, path=file_path)


def _is_generated(file: Path) -> bool:
    """Whether it belongs to a result or an MLflow model. Any other file beside those may be a suite, and must run."""
    from riskcheck.results.folders import holds_result

    if file.name == "suite.yaml":
        return file.with_name("result.json").exists() and holds_result(file.parent)
    return file.name in ("conda.yaml", "python_env.yaml") and file.with_name("MLmodel").exists()


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    """A file that is only part of the suites that extend it is no test. Other tests must not pass for suites."""
    parents = config.stash.get(_PARENTS, set())
    items[:] = [item for item in items if item.name != "suite" or item.path.resolve() not in parents]
    if config.getoption("riskcheck") and _FOUND not in config.stash:
        raise pytest.UsageError("--riskcheck found no suite: expected a .yaml or .yml file under the given paths")


class SuiteFile(pytest.File):
    def collect(self) -> Iterator["GateTest"]:
        from riskcheck.results.reports.wording import one_line
        from riskcheck.suite import load_suite

        try:
            suite = load_suite(self.path)
            names = [one_line(gate.name) for gate in suite.gates]
            self.config.stash.setdefault(_PARENTS, set()).update(file.resolve() for file in suite.parents)
        except InputError:  # reported by its one test, as an error here would stop the other suites
            names = ["suite"]
        for index, name in enumerate(names):
            yield GateTest.from_parent(
                self, name=name if name not in names[:index] else f"{name} #{index + 1}", at=index
            )

    @cached_property
    def outcome(self) -> "Result | str":
        """The suite's one audit, or why there is none. A traceback could show row values."""
        from riskcheck.runner.audit import audit

        try:
            return audit(self.path)
        except (Exception, SystemExit) as error:
            return complaint(error)


class GateTest(pytest.Item):
    parent: SuiteFile

    def __init__(self, *, at: int, **options: Any) -> None:
        super().__init__(**options)
        self.at = at

    def setup(self) -> None:
        """What fails here is an error, and not a failure."""
        from riskcheck.results.reports import junit, wording

        if isinstance(result := self.parent.outcome, str):
            pytest.fail(result, pytrace=False)
        gate = result.gates[self.at]
        self.user_properties.append(("run_id", result.run_id))
        self.outcome = junit.outcome(gate)
        self.lines = [*wording.gate_lines(gate), *wording.context(result), f"MLflow run {result.run_id}"]
        if self.outcome == "error":
            pytest.fail("\n".join(self.lines), pytrace=False)

    def runtest(self) -> None:
        if self.outcome == "skipped":
            pytest.xfail(self.lines[0])
        if self.outcome:
            pytest.fail("\n".join(self.lines), pytrace=False)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, f"{self.path.name}: {self.name}"
