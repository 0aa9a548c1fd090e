"""The part of hardening that logs nothing, done in this process or in the model's own environment."""

from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from riskcheck.data.sources import TableSource
from riskcheck.errors import InputError
from riskcheck.hardening import held_out, totals
from riskcheck.hardening.adjustable import Unhardenable
from riskcheck.hardening.comparison import compare
from riskcheck.hardening.examples import Examples
from riskcheck.hardening.flavours import save_as_mlflow_model
from riskcheck.hardening.kinds import adjustable
from riskcheck.hardening.quality import Labels
from riskcheck.hardening.refit import Refit, Settings
from riskcheck.hardening.shares import Shares
from riskcheck.hardening.storage import Stored, reopened
from riskcheck.hardening.trials import Examiner
from riskcheck.hardening.tuning import TRIALS, best_of, tune
from riskcheck.models import Victim
from riskcheck.problem.subject import Setup, Subject
from riskcheck.process.progress import Progress
from riskcheck.process.surroundings import mlflow_set_aside, one_blas_thread
from riskcheck.results.figures import share
from riskcheck.results.hardening import Refitting, Trial
from riskcheck.results.hardening_folders import require_room
from riskcheck.runner.decisions import apply_cut_offs
from riskcheck.runner.inputs import prepare
from riskcheck.runner.plan import make_plan
from riskcheck.suite import GateSpec, ModelSpec, Suite

KNOWN_ROWS = 2000  # of the reference, for reading each trial's model

_SEEN = "{share} of the %s rows are also in the reference. The loss must be measured on rows that the model never saw"
_SHARED = "{share} of the audit rows are also in `data.validation`. Keep them apart"


@dataclass(frozen=True)
class Order:
    suite: Suite
    model: Any  # live, or a URI that means the same from any folder
    given: dict[str, Any]  # what replaces the suite's tables and baseline
    max_loss: float
    out: Path
    staging: Path  # gets the model's files
    wrapped: Path | None  # gets the model as MLflow's, if that is wanted and it is not one
    tracking_uri: str
    workers: int
    stages: Progress


@dataclass(frozen=True)
class Refitted:
    facts: Refitting
    suites: dict[str, Suite]  # for the audits before and after
    judged: Any  # the audit rows that played no part, as a frame; None if that is all of them


def refit_model(order: Order) -> Refitted:
    with mlflow_set_aside(), one_blas_thread():
        try:
            return _refit_model(order)
        except Unhardenable as reason:
            raise order.suite.error("model", message=f"this model cannot be hardened: {reason}") from None


def _refit_model(order: Order) -> Refitted:
    stages = order.stages
    with stages.stage("loading"):
        given = {role: order.given[role] for role in ("audit", "reference", "baseline")}
        whole = prepare(order.suite, model=order.model, **given, tracking_uri=order.tracking_uri)
        make_plan(whole)  # whatever the audits would refuse is refused now
        Labels.of(whole, "audit")
        suite = _without_production(whole)
        validation, is_judged = _divide(order, suite, whole)
        validation = replace(validation, suite=_with_gates(validation.suite, totals.gates_for_other(whole, validation)))
        judged = None if is_judged.all() else held_out.part_of(whole.audit, is_judged)
        stored = Stored(validation.candidate, order.model, order.tracking_uri)
        require_room(order.out, stored.names)
        model = adjustable(validation.candidate.victim, stored)
    with stages.stage("probing"):
        examples = Examples.of(whole, is_judged, validation)
        shares = Shares(validation.candidate, examples.rows)
        refit = Refit(model, validation.candidate, examples, shares.rows)
    with stages.stage("tuning", TRIALS) as advance:
        examine = Examiner(validation, model, shares)
        original = examine(_as_it_is_now(stored, validation.candidate), {})
        found = [model.start]  # each trial's values

        def attempt(settings: Settings) -> Trial:
            found.append(values := refit(settings))
            model.write(values, stored.thing)
            trial = examine(_as_it_is_now(stored, validation.candidate), asdict(settings))
            figures = f"{share(trial.flip_rate)} flipped, {examine.labels.metric} {-trial.loss:+.4f}"
            stages.say(f"trial {len(found) - 1}: {figures}" + f"; {trial.fault}" * bool(trial.fault))
            advance(1)
            return trial

        trials = tune(original, attempt, order.max_loss, suite.seed)
    chosen = trials.index(best_of(trials, order.max_loss))
    with stages.stage("writing"):
        write = partial(model.write, found[chosen])
        stored.save(write, order.staging)
        if order.wrapped and not (order.staging / stored.names[0]).is_dir():
            write(stored.thing)
            save_as_mlflow_model(stored.thing, order.wrapped)
    with stages.stage("comparing"):
        rows = order.given["audit"] if judged is None else judged
        hardened = reopened(order.staging / stored.names[0], order.model)
        before, after = (_prepare(order, suite, each, rows) for each in (order.model, hardened))
        comparison = compare(before, after.candidate)
    facts = Refitting(
        **dict(comparison),
        refitted=model.what,
        reference_rows=refit.rows,
        validation_rows=len(validation.audit.frame),
        divided=judged is not None,
        flips_on_hybrids=len(examine.hybrids) > 0,
        max_loss=order.max_loss,
        trials=trials,
        chosen=chosen,
        files=stored.names,
    )
    gates = suite.gates if judged is None else totals.gates_for_part(whole, is_judged)
    return Refitted(facts, {"before": _with_gates(whole.suite, gates), "after": _with_gates(suite, gates)}, judged)


def _with_gates(suite: Suite, gates: list[GateSpec]) -> Suite:
    return suite.model_copy(update={"gates": gates})


def _as_it_is_now(stored: Stored, original: Subject) -> Victim:
    """Under the suite's decision. It shares nothing that was derived from the original."""
    old = original.victim
    victim = Victim(stored.model(), old.space, old.outputs, None, old.reference, old.audit)
    apply_cut_offs(original.suite, "model", original.spec, victim, original.scores)
    victim.reference = old.reference[:KNOWN_ROWS]
    return victim


def _prepare(order: Order, suite: Suite, model: Any, audit: TableSource) -> Setup:
    """Without the baseline, and without the cap on queries, which are the audits' concern."""
    alone = suite.model_copy(update={"baseline": None, "model": suite.model.model_copy(update={"max_queries": None})})
    return prepare(
        alone,
        model=model,
        audit=audit,
        reference=order.given["reference"],
        tracking_uri=order.tracking_uri,
        workers=order.workers,
    )


def _without_production(setup: Setup) -> Suite:
    """A new model cannot reproduce what the old one recorded. That column must still not be taken for an input."""
    suite = setup.suite
    changes: dict[str, Any] = {"data": suite.data.model_copy(update={"prediction": None})}
    if suite.data.prediction in setup.reference.frame:
        for key, subject in (("model", setup.candidate), ("baseline", setup.baseline)):
            if subject and not subject.spec.inputs:
                spec = getattr(suite, key) or ModelSpec()
                changes[key] = spec.model_copy(update={"inputs": subject.victim.model.inputs})
    return suite.model_copy(update=changes)


def _divide(order: Order, suite: Suite, whole: Setup) -> tuple[Setup, np.ndarray]:
    """All that the refit and the tuning may see; and a mask of the audit rows that are left to judge them."""
    victim = whole.candidate.victim
    source = order.given["validation"]
    if source is None and suite.data.validation:
        source = suite.folder / suite.data.validation
    held_out.require_apart(victim.audit, victim.reference, _SEEN % "audit")
    if source is None:
        mask = held_out.validation_rows(whole, share=0.5)
        if mask.all():
            raise InputError("the audit table cannot be divided, since it has one `data.group`. Name `data.validation`")
        return _prepare(order, suite, order.model, held_out.part_of(whole.audit, mask)), ~mask
    validation = _prepare(order, suite, order.model, source)
    rows = validation.candidate.victim.audit
    held_out.require_apart(rows, victim.reference, _SEEN % "validation")
    held_out.require_apart(victim.audit, rows, _SHARED)
    held_out.require_own_groups(validation, whole)
    kept = held_out.validation_rows(validation, share=1.0) & ~held_out.are_copies(rows, victim.audit)
    if not kept.any():
        raise InputError(_SHARED.format(share="All"))
    if not kept.all():
        validation = _prepare(order, suite, order.model, held_out.part_of(validation.audit, kept))
    return validation, np.ones(len(victim.audit), bool)
