"""`riskcheck harden`: write a drop-in replacement that fewer edits can fool, and audit it beside the original."""

from pathlib import Path
from typing import Any

from riskcheck.results.reports.hardening import print_hardening
from riskcheck.runner import harden as runner


def harden(suite: Path, **options: Any) -> int:
    hardening = runner.harden(suite, progress=True, **options)
    print_hardening(hardening)
    return 0 if hardening.passed else 1
