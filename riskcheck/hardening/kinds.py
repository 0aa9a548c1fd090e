"""Which way a model is hardened, or why it cannot be."""

from typing import TYPE_CHECKING, cast

import numpy as np

from riskcheck.hardening.adjustable import Adjustable, Unhardenable
from riskcheck.hardening.last_step import LastStep
from riskcheck.hardening.linear import Weights
from riskcheck.hardening.scope import is_network, why_not
from riskcheck.hardening.storage import Stored
from riskcheck.hardening.trees.leaves import Leaves
from riskcheck.models import Opaque, Victim
from riskcheck.models.estimator import Estimator
from riskcheck.models.preprocessing.trees import Trees

if TYPE_CHECKING:
    from riskcheck.models.networks.network import Network

CHECKED_ROWS = 2000
PARITY = 1e-3  # of the scores' size


def adjustable(victim: Victim, stored: Stored) -> Adjustable:
    try:
        found = _of_its_kind(victim, stored)
    except Opaque as reason:
        raise Unhardenable(str(reason)) from None
    rows = victim.audit[:CHECKED_ROWS]
    scores = victim.scores(rows)
    errors = np.abs(found.link.probabilities(found.sums(rows)(found.start)) - scores).max(axis=1)
    if np.quantile(errors, 0.99) > PARITY * np.abs(scores).max():  # a step of a calibration may fall either way
        raise Unhardenable(f"its scores do not follow from its {found.what}, as riskcheck reads them")
    if (victim.predict(rows, scores) != victim.decision.predict(scores)).mean() > 0.01 and victim.model.may_overrule:
        raise Unhardenable("its own `predict` does not follow from its scores. State its cut-off as `threshold`")
    found.write(found.start, stored.thing)
    return found


def _of_its_kind(victim: Victim, stored: Stored) -> Adjustable:
    if reason := why_not(victim.model):
        raise Unhardenable(reason)
    if is_network(victim.model):
        from riskcheck.hardening.networks import Connections

        known = np.concatenate([victim.reference, victim.audit])
        return Connections(victim, cast("Network", stored.model().network(victim.space, known)))
    model = cast(Estimator, victim.model)
    model.reader.require_readable()
    step = LastStep(victim, model)
    described = step.describe()
    if not isinstance(described, Trees):
        return Weights(step, described)

    def describe() -> Trees:
        return cast(Trees, LastStep(victim, cast(Estimator, stored.model())).describe())

    return Leaves(step, described, stored.thing, describe)
