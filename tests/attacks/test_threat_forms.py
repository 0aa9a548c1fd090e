"""The published attacks under tolerances, costs and `max_fields`."""

import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from riskcheck.attacks.cw import cw
from riskcheck.attacks.deepfool import deepfool
from riskcheck.attacks.fgsm import fgsm
from riskcheck.attacks.jsma import jsma
from riskcheck.attacks.lowprofool import lowprofool
from riskcheck.attacks.noise import noise
from riskcheck.problem.judge import judge
from riskcheck.testing.problems import brute_force
from tests.fixtures.audits import problem_for
from tests.fixtures.networks import linear
from tests.fixtures.threats import FORMS
from tests.search.networks.test_threats import random_problem

WEIGHTS = np.linspace(1, 3, 6)
NUMBER = {"type": "number", "step": 0, "min": 0, "max": 99}


def weighted_sum(features, **threat):
    table = pd.DataFrame(np.random.default_rng(0).uniform(2, 10, (8, 6))).add_prefix("x")
    problem = problem_for(linear([WEIGHTS / 10], [-12]), table, features=features, threat=threat)
    return problem, 120 - problem.rows @ WEIGHTS


@pytest.mark.parametrize("form", FORMS)
def test_every_edit_is_legal_and_many_flip(form):
    problems = [random_problem(form, seed) for seed in range(4)]
    problems = [replace(each, budget=1) if form == "importance" else each for each in problems]
    flippable = sum(np.isfinite(brute_force(problem)).sum() for problem in problems)
    for attack, share in {lowprofool: 0.5, deepfool: 0.5, cw: 0.5, jsma: 0.5, fgsm: 0.01, noise: 0.1}.items():
        found = 0
        for problem in problems:
            with warnings.catch_warnings(action="error", category=RuntimeWarning):
                rows = attack(problem).rows
            assert problem.space.legal(problem.rows, rows).all()
            found += judge(problem, rows).found.sum()
        assert found >= share * flippable, attack


@pytest.mark.parametrize("attack", [lowprofool, cw])
@pytest.mark.parametrize("fields", [2, 6])
def test_a_percentage_weighs_each_row_by_its_own_values(attack, fields):
    problem, needed = weighted_sum({"*": NUMBER | {"tolerance": "10%"}}, budget=1, max_fields=fields)
    least = needed / np.sort(0.1 * problem.rows * WEIGHTS)[:, -fields:].sum(axis=1)
    assert judge(problem, attack(problem).rows).perceptibility == pytest.approx(least, rel=0.12)


@pytest.mark.parametrize("attack", [lowprofool, cw])
def test_a_free_field_is_used_first(attack):
    problem, _ = weighted_sum({"x0": NUMBER | {"cost": 0}, "*": NUMBER | {"cost": {"per_unit": 1}}}, budget=6)
    assert (judge(problem, attack(problem).rows).perceptibility == 0).all()


@pytest.mark.parametrize("attack", [deepfool, fgsm, jsma])
def test_attacks_that_ignore_costs_keep_to_the_fields_that_gain_most(attack):
    problem, _ = weighted_sum({"*": NUMBER | {"scale": 50}}, max_fields=2)
    assert ((attack(problem).rows != problem.rows) == (WEIGHTS > 2.5)).all()


def test_an_edit_of_too_many_fields_is_projected_onto_its_largest_moves():
    problem, _ = weighted_sum({"*": NUMBER | {"scale": 50}}, max_fields=2)
    shifts = np.array([1, 5, 0, 2, 4, 3])
    assert problem.space.project(problem.rows, problem.rows + shifts) == pytest.approx(
        problem.rows + shifts * (shifts > 3)
    )
