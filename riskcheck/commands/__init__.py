"""One module for each command, holding a function of the same name that returns its exit status."""

import os
import sys
from collections.abc import Callable

from riskcheck.errors import AuditError, InputError, printable, without_credentials


def exit_status(work: Callable[[], int]) -> int:
    """Turns any failure into a message and a status, never a traceback, unless RISKCHECK_DEBUG is set."""
    try:
        return work()
    except (Exception, SystemExit) as error:  # a model that calls exit(0) must not look like a pass
        if os.environ.get("RISKCHECK_DEBUG"):
            raise
        bad_input = isinstance(error, InputError)
        cause = str(error) if bad_input or isinstance(error, AuditError) else f"{type(error).__name__}: {error}"
        heading = "bad input" if bad_input else "could not complete"
        print(f"riskcheck: {heading}: {printable(without_credentials(cause))}", file=sys.stderr)
        return 2 if bad_input else 3
