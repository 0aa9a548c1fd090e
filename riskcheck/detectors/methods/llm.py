"""The Logic Learning Machine: rules for both classes, and a weighted vote among those that fire."""

import json
from typing import Any

import numpy as np

from riskcheck.detectors.examples import Examples
from riskcheck.detectors.methods.rule_learning import Rules, learn_rules
from riskcheck.detectors.scorers import Vote

MOST_ROWS = 10_000
ERROR_CAP = 0.05


def llm(examples: Examples) -> Vote:
    """A Logic Learning Machine, not a language model: if-then rules for edits and for real rows, which vote."""
    return vote(learn_rules(*examples.both(MOST_ROWS), ERROR_CAP))


def vote(rules: Rules, **told: Any) -> Vote:
    """Each class gets the share of its rules' weight that fires; the score is the edits' share less the other."""
    weights = []
    for own, sign in ((rules.edits, 1), (rules.legitimate, -1)):
        each = np.array([rule.covering * (1 - rule.error) for rule in own])
        weights.append(sign * each / each.sum())
    signed = np.concatenate(weights)
    return Vote(*rules.limits(rules.edits + rules.legitimate), signed > 0, findings(rules, **told), signed)


def findings(rules: Rules, **told: Any) -> str:
    rankings = {"edit": rules.ranking(rules.edits), "legitimate": rules.ranking(rules.legitimate)}
    return json.dumps({"rankings": rankings, **told})
