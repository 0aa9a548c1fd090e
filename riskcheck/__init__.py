"""A robustness gate for tabular models."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from riskcheck.errors import AuditError, InputError

if TYPE_CHECKING:
    from riskcheck.results.folders import load_result
    from riskcheck.results.review import Result
    from riskcheck.runner.audit import audit
    from riskcheck.runner.harden import harden

__all__ = ["AuditError", "InputError", "Result", "audit", "harden", "load_result"]

# Set before the libraries load: nothing but the tracking server may touch the network.
os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
os.environ.setdefault("MLFLOW_DISABLE_AGENT_HINT", "1")
os.environ.setdefault("GX_ANALYTICS_ENABLED", "false")

_HOMES = {
    "audit": "runner.audit",
    "harden": "runner.harden",
    "load_result": "results.folders",
    "Result": "results.review",
}


def __getattr__(name: str) -> Any:
    """Loads the audit on first use, so that `riskcheck --help` and other pytest runs stay quick."""
    if name not in _HOMES:
        raise AttributeError(f"module 'riskcheck' has no attribute {name!r}")
    return getattr(import_module(f"riskcheck.{_HOMES[name]}"), name)
