"""Steps from libraries that riskcheck does not depend on; each test runs where its library is installed."""

import pytest
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline

from tests.models.loans import loans, solve
from tests.models.test_kinds import assert_exact, behind, fitted, forest, logit, whole


@pytest.mark.parametrize("name", ["WOE", "Target", "Ordinal", "OneHot"])
def test_category_encoders(name):
    encoder = getattr(pytest.importorskip("category_encoders"), f"{name}Encoder")(cols=["housing", "branch"])
    assert_exact(fitted(make_pipeline(encoder, SimpleImputer(), logit()), whole))


def test_a_continuous_column_passes_an_encoder_untried():
    encoder = pytest.importorskip("category_encoders").WOEEncoder(cols=["housing"])
    model = make_pipeline(encoder, SimpleImputer(), logit())
    edits, proposal = solve(fitted(model, whole, features={"amount": {"step": 0}}))
    assert proposal.lower_bounds == pytest.approx(edits.perceptibility, rel=1e-4)


def test_a_pipeline_that_resamples():
    pipeline, sampling = pytest.importorskip("imblearn.pipeline"), pytest.importorskip("imblearn.over_sampling")
    assert_exact(fitted(pipeline.make_pipeline(behind(None)[0], sampling.SMOTE(random_state=0), forest()), whole))


@pytest.mark.parametrize("scorecard", [False, True])
def test_optimal_binning(scorecard):
    optbinning = pytest.importorskip("optbinning")
    names = list(loans()[0])
    binning = optbinning.BinningProcess(names, categorical_variables=["housing", "branch"], special_codes=[3])
    assert_exact(
        fitted(optbinning.Scorecard(binning, logit()) if scorecard else make_pipeline(binning, logit()), whole)
    )
