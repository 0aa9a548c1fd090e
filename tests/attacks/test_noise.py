import numpy as np
import pandas as pd
import pytest

from riskcheck.attacks.noise import noise
from riskcheck.errors import InputError
from riskcheck.plugins import load_plugin
from riskcheck.problem.judge import judge
from riskcheck.search.blackbox.moves import Moves
from tests.fixtures.black_boxes import LOAN_FEATURES, box, loan_logit, loans


@pytest.mark.parametrize(("norm", "one_draw"), [(1, 1 / 4), (2, 1 / 3), ("inf", 1 / 2)])
@pytest.mark.parametrize("draws", [1, 3])
def test_the_rate_is_the_share_of_the_sphere_beyond_the_boundary(norm, one_draw, draws):
    table = pd.DataFrame(np.zeros((4000, 2)), columns=["a", "b"])
    features = {"*": {"type": "number", "step": 0, "min": -9, "max": 9, "scale": 1}}
    problem = box(lambda x: x.a - 0.5, table, features=features, norm=norm, budget=1)
    edits = judge(problem, noise(problem, draws).rows)
    assert edits.found.mean() == pytest.approx(1 - (1 - one_draw) ** draws, abs=0.025)
    assert edits.perceptibility[edits.found] == pytest.approx(1)


@pytest.mark.parametrize("norm", [1, 2, "inf"])
def test_random_edits_are_legal_keep_to_the_budget_and_reach_every_kind_of_feature(norm):
    problem = box(loan_logit, loans(), features=LOAN_FEATURES, norm=norm)
    moves = Moves(problem)
    edits = moves.scatter(np.full((50, 1), 0.6))
    assert problem.space.legal(moves.old, edits).all()
    assert moves.costs(edits).max() <= 0.6 + 1e-9
    assert moves.sizes(edits).any(axis=(0, 1)).tolist() == [feature.changeable for feature in problem.space.features]
    was_blank, is_blank = np.isnan(moves.old), np.isnan(edits)
    assert (was_blank & ~is_blank).any() and (is_blank & ~was_blank).any()


def test_draws_must_be_positive():
    with pytest.raises(InputError, match="`draws`"):
        load_plugin("attacks", "noise").validate({"draws": 0})
