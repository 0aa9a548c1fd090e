"""Every regressor that is read, held to its own predictions and to brute force."""

from pathlib import Path

import catboost
import cloudpickle
import lightgbm as lgb
import mlflow
import numpy as np
import pytest
import skops.io
import statsmodels.api as sm
import statsmodels.formula.api as smf
import xgboost as xgb
from sklearn import ensemble, linear_model
from sklearn import preprocessing as pre
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeRegressor

from riskcheck.errors import InputError
from riskcheck.testing.problems import brute_force
from tests.fixtures.answers import assert_matches_brute_force, solve
from tests.fixtures.scores import NUMBERS, pose, prices

TABLE, PRICES = prices()
X = TABLE[NUMBERS]


def boost(objective="reg:squarederror", **more):
    return xgb.XGBRegressor(n_estimators=12, max_depth=3, objective=objective, n_jobs=1, **more)


def light(objective="regression", **more):
    return lgb.LGBMRegressor(n_estimators=15, num_leaves=6, objective=objective, verbose=-1, n_jobs=1, **more)


def cat(loss="RMSE"):
    settings = {"verbose": False, "allow_writing_files": False, "thread_count": 1}
    return catboost.CatBoostRegressor(iterations=15, depth=3, learning_rate=0.2, loss_function=loss, **settings)


def target(regressor, transformer=None, **functions):
    return TransformedTargetRegressor(regressor, transformer=transformer, **functions)


def scaled(regressor):
    return make_pipeline(pre.StandardScaler(), regressor)


FITTED = {
    "xgboost": boost,
    "xgboost poisson": lambda: boost("count:poisson", base_score=PRICES.mean()),
    "xgboost gamma": lambda: boost("reg:gamma", base_score=PRICES.mean()),
    "xgboost tweedie": lambda: boost("reg:tweedie", base_score=PRICES.mean()),
    "xgboost absolute": lambda: boost("reg:absoluteerror"),
    "lightgbm": light,
    "lightgbm poisson": lambda: light("poisson"),
    "lightgbm gamma": lambda: light("gamma"),
    "lightgbm tweedie": lambda: light("tweedie"),
    "lightgbm root": lambda: light(reg_sqrt=True),
    "lightgbm forest": lambda: light(boosting_type="rf", subsample=0.7, subsample_freq=1),
    "catboost": cat,
    "catboost poisson": lambda: cat("Poisson"),
    "catboost tweedie": lambda: cat("Tweedie:variance_power=1.5"),
    "tree": lambda: DecisionTreeRegressor(max_depth=5),
    "forest": lambda: ensemble.RandomForestRegressor(6, max_depth=4, random_state=0),
    "boosting": lambda: ensemble.GradientBoostingRegressor(n_estimators=15),
    "histograms": lambda: ensemble.HistGradientBoostingRegressor(max_iter=12, max_depth=3),
    "histograms gamma": lambda: ensemble.HistGradientBoostingRegressor(loss="gamma", max_iter=12, max_depth=3),
    "least squares": linear_model.LinearRegression,
    "lasso": lambda: scaled(linear_model.LassoCV(cv=2)),
    "poisson": lambda: scaled(linear_model.PoissonRegressor()),
    "gamma": lambda: scaled(linear_model.GammaRegressor()),
    "tweedie": lambda: scaled(linear_model.TweedieRegressor(power=1.5)),
    "log target": lambda: target(boost(), func=np.log1p, inverse_func=np.expm1),
    "root target": lambda: target(linear_model.Ridge(), func=np.sqrt, inverse_func=np.square),
    "scaled target": lambda: scaled(target(boost(), pre.StandardScaler())),
    "box-cox target": lambda: target(scaled(linear_model.Ridge()), pre.PowerTransformer("box-cox")),
    "yeo-johnson target": lambda: target(light(), pre.PowerTransformer()),
    "quantile target": lambda: target(light(), pre.QuantileTransformer(n_quantiles=30)),
}


def assert_exact(model, table, expected, **spec):
    for form in ("middle band", "a fall"):
        problem = pose(model, table, form, spec)
        victim = cloudpickle.loads(cloudpickle.dumps(problem.victim))
        np.testing.assert_allclose(victim.scores(victim.reference)[:, 0], expected, rtol=1e-12)
        assert_matches_brute_force(problem)


@pytest.mark.parametrize("name", FITTED)
def test_a_regressor_is_exact(name):
    model = FITTED[name]().fit(X, PRICES)
    assert_exact(model, X, model.predict(X))


@pytest.mark.parametrize("size", [1e-8, 1e8])
@pytest.mark.parametrize("last", [linear_model.LinearRegression(), ensemble.GradientBoostingRegressor(n_estimators=9)])
def test_a_pipeline_is_exact_at_any_size_of_score(last, size):
    columns = make_column_transformer(
        (pre.FunctionTransformer(np.log1p), ["count", "amount"]),
        (SimpleImputer(), ["late"]),
        (pre.OneHotEncoder(), ["housing", "branch"]),
    )
    model = make_pipeline(columns, last).fit(TABLE, size * PRICES)
    assert_exact(model, TABLE, model.predict(TABLE))


@pytest.mark.filterwarnings("ignore:The InversePower link")
@pytest.mark.parametrize(
    "family",
    [None, sm.families.Poisson(), sm.families.Gamma(), sm.families.Tweedie(var_power=1.5)],
    ids=["ols", "poisson", "gamma", "tweedie"],
)
def test_statsmodels_is_exact(family):
    formula, table = "price ~ count + amount + C(branch)", X.assign(price=PRICES)
    model = (smf.glm(formula, table, family=family) if family else smf.ols(formula, table)).fit()
    assert_exact(model, X, model.predict(X))


@pytest.mark.filterwarnings("ignore")  # of the fit
@pytest.mark.parametrize("kind", [sm.NegativeBinomial, sm.NegativeBinomialP, sm.GeneralizedPoisson])
def test_a_count_model_with_a_dispersion_gets_its_constant(kind):
    model = kind(np.random.default_rng(0).negative_binomial(5, 5 / (5 + PRICES / 100)), sm.add_constant(X)).fit(disp=0)
    assert_exact(model, X, model.predict(sm.add_constant(X)))


def test_a_statsmodels_model_that_is_not_read_is_never_asked_without_its_constant():
    model = sm.TruncatedLFPoisson((PRICES / 50).round(), sm.add_constant(X)).fit(disp=0)
    with pytest.raises(InputError, match="expects the column `const`"):
        pose(model, X, "a fall")


@pytest.mark.parametrize(
    "fit",
    [
        lambda labels: cat().fit(X, labels),
        lambda labels: smf.ols("label ~ count + amount", X.assign(label=labels)).fit(),
        lambda _: ensemble.IsolationForest(n_estimators=2).fit(X),
    ],
    ids=["catboost", "statsmodels", "isolation forest"],
)
def test_a_regressors_amounts_are_not_taken_for_logits(fit):
    with pytest.raises(InputError, match="To audit a regressor, state its `bands`"):
        pose(fit(1 * (PRICES > 500)), X, ({}, {"goal": 1}))


@pytest.mark.filterwarnings("ignore:Perfect separation")
def test_an_inverse_link_is_followed_across_its_pole():
    near = X[X["count"] < 2]
    with pytest.warns(match="InversePower"):
        model = sm.GLM(1 / (2.3 - near["count"] + near["amount"] / 7), sm.add_constant(near), sm.families.Gamma()).fit()
    problem = pose(model, near, ({"bands": ["refund", 0, "charge"]}, {"goal": "refund"}))
    assert_matches_brute_force(problem)


def test_an_explainable_boosting_regressor_is_exact():
    glassbox = pytest.importorskip("interpret.glassbox")
    settings = {"outer_bags": 1, "max_rounds": 30, "smoothing_rounds": 0, "interactions": 0, "n_jobs": 1}
    model = glassbox.ExplainableBoostingRegressor(objective="gamma_deviance", **settings).fit(X, PRICES)
    assert_exact(model, X, model.predict(X))


@pytest.mark.parametrize("rounding", [False, True])
def test_the_points_of_an_optbinning_scorecard_are_exact(rounding):
    optbinning = pytest.importorskip("optbinning")
    scaling = {"scaling_method": "pdo_odds", "scaling_method_params": {"pdo": 20, "odds": 1, "scorecard_points": 600}}
    binning = optbinning.BinningProcess(list(TABLE), max_n_prebins=5)
    model = optbinning.Scorecard(binning, linear_model.LogisticRegression(), rounding=rounding, **scaling)
    points = model.fit(TABLE, (PRICES > 500).astype(int)).score(TABLE)
    assert_exact(model, TABLE, points)
    if rounding:  # the first row lies on the cut-off
        assert_matches_brute_force(pose(model, TABLE, ({"bands": ["no", points[0], "yes"]}, {"goal": "any"})))


@pytest.mark.parametrize("features", [1.0, 2])
def test_an_isolation_forest_is_exact_on_its_anomaly_score(features):
    model = ensemble.IsolationForest(n_estimators=10, max_features=features, random_state=0).fit(X)
    assert_exact(model, X, -model.score_samples(X))


def test_an_isolation_forest_with_classes_still_gives_its_labels():
    model = ensemble.IsolationForest(n_estimators=10, random_state=0).fit(X)
    victim = pose(model, X, ({"classes": [-1, 1]}, {"goal": "any"})).victim
    assert (np.array([-1, 1])[victim.predict(victim.reference)] == model.predict(X)).all()


@pytest.mark.parametrize(
    ("name", "file", "save"),
    [
        ("xgboost gamma", "model.ubj", lambda model, file: model.save_model(file)),
        ("lightgbm tweedie", "model.txt", lambda model, file: model.booster_.save_model(file)),
        ("catboost poisson", "model.cbm", lambda model, file: model.save_model(file)),
        *((name, "model.skops", skops.io.dump) for name in ("histograms gamma", "boosting", "poisson", "log target")),
        ("catboost tweedie", "model", lambda model, file: mlflow.catboost.save_model(model, file, pip_requirements=[])),
        ("xgboost", "model", lambda model, file: mlflow.xgboost.save_model(model, file, pip_requirements=[])),
    ],
)
def test_a_saved_regressor_needs_no_trust_and_is_exact(name, file, save):
    model = FITTED[name]().fit(X, PRICES)
    save(model, file)
    assert_exact(str(Path(file)), X, model.predict(X))


@pytest.mark.parametrize(
    "model",
    [KNeighborsRegressor(), target(linear_model.Ridge(), func=np.log10, inverse_func=lambda power: 10**power)],
    ids=["neighbours", "own inverse"],
)
def test_any_other_regressor_is_searched_and_never_proved(model):
    problem = pose(model.fit(X, PRICES), X, "a fall")
    edits, proposal = solve(problem)
    assert proposal.lower_bounds is None
    np.testing.assert_allclose(edits.perceptibility, brute_force(problem), rtol=1e-6)


def test_an_onnx_regressor_gives_its_score():
    skl2onnx = pytest.importorskip("skl2onnx")
    model = linear_model.LinearRegression().fit(X.to_numpy(), PRICES)
    Path("model.onnx").write_bytes(skl2onnx.to_onnx(model, X.to_numpy(np.float32)).SerializeToString())
    victim = pose("model.onnx", X, "a fall").victim
    np.testing.assert_allclose(victim.scores(victim.reference)[:, 0], model.predict(X.to_numpy()), rtol=1e-5)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (linear_model.LogisticRegression().fit(X, PRICES > 500), "name that class as `score`"),
        (xgb.XGBClassifier(n_estimators=2).fit(X, PRICES > 500).get_booster(), "name that class as `score`"),
        (linear_model.Ridge().fit(X, np.column_stack([PRICES, PRICES])), "expected one score for each"),
    ],
)
def test_a_model_that_gives_no_single_score_is_refused(model, message):
    with pytest.raises(InputError, match=message):
        pose(model, X, "a fall")
