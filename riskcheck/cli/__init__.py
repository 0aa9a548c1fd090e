"""The command line. Each command is a module of `riskcheck.cli.commands`, imported only when it runs."""

import argparse
import gc
import signal
import sys
from collections.abc import Callable, Sequence
from importlib import import_module
from pathlib import Path
from typing import NoReturn

from riskcheck.cli.commands import exit_status
from riskcheck.process import supervision
from riskcheck.text import without_credentials

_MODEL_COMMANDS = {"run", "check", "init", "verify", "demo", "harden"}
_STATUSES = "Exit status: 0 every gate passed; 1 a gate failed or was inconclusive; 2 bad input; 3 could not complete."


def program() -> int:
    """`main` in a process of its own, where collecting garbage among the libraries' objects would cost seconds."""
    gc.set_threshold(200_000)
    calls_a_model = not _MODEL_COMMANDS.isdisjoint(sys.argv[1:2])
    status = supervision.supervise(main) if calls_a_model and sys.platform == "linux" else main()
    gc.freeze()
    return status


def main(argv: Sequence[str] | None = None) -> int:
    options = vars(_parser().parse_args(argv))
    name = options.pop("command")
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="replace")  # type: ignore[union-attr]
    previous = signal.signal(signal.SIGTERM, supervision.interrupt)
    try:
        return exit_status(lambda: supervision.call(_command(name), **options))
    except KeyboardInterrupt:
        print(supervision.STOPPED, file=sys.stderr)
        return 3
    finally:
        signal.signal(signal.SIGTERM, previous)


def _command(name: str) -> Callable[..., int]:
    return getattr(import_module(f"riskcheck.cli.commands.{name}"), name)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        super().error(without_credentials(message))  # it quotes the arguments that it cannot place


def _local(text: str) -> Path:
    """As a path, `s3://bucket` would quietly become a local folder named `s3:`."""
    if "://" in text:
        raise argparse.ArgumentTypeError(f"expected a local path; found the URI {text}")
    return Path(text)


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="riskcheck",
        description="Finds the imperceptible edits that reverse a tabular model's decisions.",
        epilog=_STATUSES,
    )
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, job: str, *, tracked: bool = True) -> argparse.ArgumentParser:
        added = commands.add_parser(name, help=job, description=f"{job[0].upper()}{job[1:]}.", epilog=_STATUSES)
        if tracked:
            added.add_argument("--tracking-uri", metavar="URI", help="default: MLFLOW_TRACKING_URI, else ./mlruns")
        return added

    run = command("run", "audit models against suites")
    run.add_argument("suites", nargs="+", type=_local, metavar="SUITE")
    run.add_argument("--out", type=_local, metavar="DIR", help="where the result files go; DIR/NAME for several suites")
    run.add_argument("--workers", type=int, metavar="N", help="local cores to use; default: all")
    run.add_argument("--scheduler", metavar="ADDRESS", help="shard rows over this Dask cluster")

    init = command("init", "write a commented suite from a model and a table")
    init.add_argument("--model", required=True, metavar="URI")
    init.add_argument("--data", "--reference", dest="reference", required=True, metavar="TABLE")
    init.add_argument("--label", required=True, metavar="COLUMN")
    init.add_argument("--audit", metavar="TABLE", help="the rows to attack; default: the same table")
    init.add_argument(
        "--goal",
        metavar="CLASS",
        help="the class or band that an attacker wants, or for a score `higher` or `lower`; default: any",
    )
    init.add_argument("--bands", nargs="+", metavar="ITEM", help="names and cut-offs, as in: decline 620 approve")
    init.add_argument("--gain", metavar="AMOUNT", help="how far a score must move, such as 20 or 5%%")
    init.add_argument("--score", metavar="CLASS", help="for a classifier, the class whose probability is the score")
    init.add_argument(
        "--threat",
        choices=["tolerance", "importance"],
        default="importance",
        help="leave each field's tolerance for you to decide, or infer importances; default: importance",
    )
    init.add_argument("--classes", nargs="+", metavar="CLASS", help="in the model's output order, if it lacks names")
    init.add_argument("--inputs", nargs="+", metavar="COLUMN", help="in the model's input order, if it lacks names")
    init.add_argument("--trust-pickle", action="store_true", help="allow formats that can run code on loading")
    init.add_argument("--out", type=_local, default="suite.yaml", metavar="FILE", help="default: suite.yaml")

    check = command("check", "validate a suite, its data and its model without attacking")
    check.add_argument("suite", type=_local, metavar="SUITE")

    harden = command("harden", "refit a model so that fewer of its decisions can be reversed")
    harden.add_argument("suite", type=_local, metavar="SUITE")
    harden.add_argument(
        "--out", type=_local, required=True, metavar="DIR", help="for the model, both audits and a report"
    )
    harden.add_argument(
        "--max-loss", type=float, default=0.005, metavar="X", help="AUC or R² to give up; default: 0.005"
    )
    harden.add_argument("--register", metavar="NAME", help="add the model to MLflow's registry, under this name")
    harden.add_argument("--validation", metavar="TABLE", help="replaces the suite's `data.validation`")
    harden.add_argument("--workers", type=int, metavar="N", help="local cores to use; default: all")

    verify = command("verify", "replay an audit's evidence against the model")
    verify.add_argument("source", metavar="DIR_OR_RUN")
    verify.add_argument("--reference", metavar="TABLE", help="replaces the suite's reference table")
    verify.add_argument("--trust-pickle", action="store_true", help="let the stored suite's model run code on loading")

    upload = command("upload", "log a result folder to MLflow")
    upload.add_argument("folder", type=_local, metavar="DIR")

    demo = command("demo", "train and audit two models on German Credit, and harden one")
    demo.add_argument("--out", type=_local, default="riskcheck-demo", metavar="DIR", help="default: riskcheck-demo")

    ui = command("ui", "open MLflow on the store in use")
    ui.add_argument("--port", type=int, help="default: 5000, or a free one")

    command("schema", "print the suite's JSON Schema", tracked=False)

    for each in (run, check, harden, verify):
        each.add_argument("--model", metavar="URI", help="replaces the suite's model")
        each.add_argument("--audit", metavar="TABLE", help="replaces the suite's audit table")
        each.add_argument("--baseline", metavar="URI", help="replaces the suite's baseline")
    for each in (init, verify):
        each.add_argument(
            "--environment", metavar="FILE", help="the model's requirements; `auto` for an MLflow model's"
        )
    for each in (run, upload):
        each.add_argument("--tag-version", action="store_true", help="tag the registry version with the verdict")
    return parser
