"""`riskcheck demo`: train two credit models on real data, audit both, and harden the first."""

import sys
from pathlib import Path

from riskcheck.cli.commands.harden import harden
from riskcheck.cli.commands.run import run
from riskcheck.cli.demo.training import lay_out

MAX_LOSS = 0.05  # 200 validation rows measure a loss only to within about 0.04


def demo(out: Path, tracking_uri: str | None) -> int:
    print("Training an XGBoost model and a network on German Credit (Hofmann, UCI, CC BY 4.0).", file=sys.stderr)
    suites = lay_out(out)
    status = run(suites, out / "results", tracking_uri=tracking_uri)
    if status > 1:
        return status
    if status:
        print("\nA failed gate is what the demo is for: `riskcheck run` would exit 1 here, and stop the release.")
    print("\nThis table is small, so the demo allows ten times the usual loss of AUC, and another split may not pass.")
    print(f"Now `riskcheck harden {suites[0]} --out {out / 'hardened'} --max-loss {MAX_LOSS}`:", flush=True)
    harden(suites[0], out=out / "hardened", max_loss=MAX_LOSS, tracking_uri=tracking_uri)
    print(f"\nThe suites, models and tables are in {out}. Edit a suite, and audit it again with `riskcheck run`.")
    return 0
