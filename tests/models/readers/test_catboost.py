"""CatBoost's models, held to their own predictions on every legal edit."""

import itertools
import json

import catboost
import joblib
import mlflow
import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, StandardScaler

from riskcheck.attacks.minimal import minimal
from riskcheck.errors import InputError
from riskcheck.models.base import Opaque
from riskcheck.models.readers.catboost import expansion, splits
from riskcheck.models.readers.catboost.export import exported
from riskcheck.problem.judge import judge
from riskcheck.testing.problems import brute_force
from tests.fixtures.audits import problem_for

RANDOM = np.random.default_rng(0)
ROWS = 600
NUMBERS = pd.DataFrame(
    {
        "job": RANDOM.integers(5, size=ROWS),
        "rate": RANDOM.integers(8, size=ROWS) / 10,
        "owner": RANDOM.integers(2, size=ROWS),
        "age": RANDOM.integers(6, size=ROWS),
        "town": RANDOM.integers(4, size=ROWS),
    }
)
PAIRED = (NUMBERS["job"] % 2 == NUMBERS["town"] % 2) ^ (NUMBERS["owner"] == 1)
RISK = 2 * PAIRED + 2 * ((NUMBERS["rate"] > 0.35) ^ (NUMBERS["job"] > 2)) + NUMBERS["age"] / 3 + RANDOM.random(ROWS)
TWO = 1 * (RISK > 3.6)
THREE = np.digitize(RISK, [2.6, 4.2])
CATEGORIES = ["job", "owner", "town"]
WORDS = NUMBERS.assign(**{name: NUMBERS[name].map(f"{name} é{{}}".format) for name in CATEGORIES})
ZEROS = NUMBERS.assign(job=NUMBERS["job"].map(dict(enumerate(["7", "07", "007", "70", "0"]))))
GAPS = NUMBERS.assign(rate=NUMBERS["rate"].mask((TWO == 1) & (RANDOM.random(ROWS) < 0.4)))
QUIET = {"verbose": 0, "thread_count": 1, "allow_writing_files": False}
SETTINGS = {"iterations": 25, "depth": 4, "learning_rate": 0.3, **QUIET}


def classifier(kind=catboost.CatBoostClassifier, **settings):
    return kind(**SETTINGS | settings)


def fitted(table=NUMBERS, labels=TWO, categories=None, **settings):
    return classifier(cat_features=categories, **settings).fit(table, labels)


def combining(table=WORDS, labels=TWO, **settings):
    """With counters on combinations of categories, even in a short run."""
    return fitted(table, labels, CATEGORIES, **{"max_ctr_complexity": 4, "model_size_reg": 0} | settings)


def changed(model, method, *arguments):
    getattr(model, method)(*arguments)
    return model


def piped(columns, **settings):
    return make_pipeline(columns, classifier(**settings)).fit(WORDS.assign(rate=GAPS["rate"]), TWO)


def encoded(encoder):
    numbers = make_pipeline(SimpleImputer(), StandardScaler())
    return make_column_transformer((encoder, CATEGORIES), (numbers, ["rate", "age"]))


class Objective:
    def calc_ders_range(self, sums, labels, weights):
        return [(labels[row] - 1 / (1 + np.exp(-sums[row])), -0.25) for row in range(len(sums))]


NAMES = np.array(["low", "high", "middle"])
OPTIONAL = {"features": {"rate": {"optional": True}}}
WORDS_AND_GAPS = WORDS.assign(rate=GAPS["rate"])
ALL_COUNTERS = ["Borders:Prior=0.3", "Buckets", "BinarizedTargetMeanValue", "Counter"]
DIVIDED = ["Borders:TargetBorderCount=1", "Borders:TargetBorderCount=2"]
# name: the model, its table, and the suite's keys
VARIANTS = {
    "symmetric": (fitted, NUMBERS, {}),
    "depthwise": (lambda: fitted(grow_policy="Depthwise"), NUMBERS, {}),
    "lossguide": (lambda: fitted(labels=THREE, grow_policy="Lossguide"), NUMBERS, {}),
    "bare": (lambda: catboost.CatBoost(SETTINGS | {"loss_function": "Logloss"}).fit(WORDS, TWO, CATEGORIES), WORDS, {}),
    "class names": (lambda: fitted(labels=NAMES[TWO], class_names=["low", "high"]), NUMBERS, {"goal": "high"}),
    "Boolean classes": (lambda: fitted(labels=TWO == 1), NUMBERS, {"goal": True}),
    "three classes": (lambda: combining(labels=NAMES[THREE]), WORDS, {"goal": "middle"}),
    "two classes, two sums": (lambda: fitted(loss_function="MultiClass"), NUMBERS, {}),
    "one against all": (lambda: fitted(labels=THREE, loss_function="MultiClassOneVsAll"), NUMBERS, {}),
    "cross-entropy": (lambda: fitted(labels=0.1 + 0.8 * TWO, loss_function="CrossEntropy"), NUMBERS, {}),
    "custom objective": (lambda: fitted(loss_function=Objective(), eval_metric="Logloss", iterations=8), NUMBERS, {}),
    "scale and bias": (lambda: changed(fitted(), "set_scale_and_bias", -0.7, [0.4]), NUMBERS, {}),
    "three biases": (lambda: changed(fitted(labels=THREE), "set_scale_and_bias", 2, [0.4, 0, 1]), NUMBERS, {}),
    "threshold": (lambda: changed(fitted(), "set_probability_threshold", 0.2), NUMBERS, {}),
    "ignored threshold": (
        lambda: changed(fitted(loss_function="MultiClass"), "set_probability_threshold", 0.2),
        NUMBERS,
        {},
    ),
    "gaps least": (lambda: fitted(GAPS), GAPS, OPTIONAL),
    "gaps greatest": (lambda: combining(WORDS_AND_GAPS, nan_mode="Max"), WORDS_AND_GAPS, OPTIONAL),
    "gaps unseen": (lambda: fitted(nan_mode="Max"), GAPS, OPTIONAL),
    "float32": (fitted, NUMBERS.astype({"rate": "float32"}), {}),
    "ignored column": (lambda: combining(ignored_features=["rate", "owner"]), WORDS, {}),
    "one-hot": (lambda: fitted(WORDS, TWO, CATEGORIES, one_hot_max_size=9), WORDS, {}),
    "counters": (lambda: fitted(WORDS, TWO, CATEGORIES), WORDS, {}),
    "combinations": (combining, WORDS, {}),
    "every counter": (
        lambda: combining(WORDS, THREE, simple_ctr=ALL_COUNTERS, combinations_ctr=ALL_COUNTERS),
        WORDS,
        {},
    ),
    "depthwise combinations": (lambda: combining(grow_policy="Depthwise"), WORDS, {}),
    "lossguide combinations": (lambda: combining(grow_policy="Lossguide"), WORDS, {}),
    "integers": (lambda: combining(NUMBERS), NUMBERS, {}),
    "ordered integers": (lambda: combining(NUMBERS), NUMBERS, {"features": {"job": {"min": 0, "max": 6}}}),
    "Booleans": (lambda: combining(NUMBERS.astype({"owner": bool})), NUMBERS.astype({"owner": bool}), {}),
    "leading zeros": (lambda: combining(ZEROS), ZEROS, {}),
    "pandas categories": (combining, WORDS.astype(dict.fromkeys([*CATEGORIES, "age"], "category")), {}),
    "unseen levels": (lambda: combining(WORDS[NUMBERS["job"] < 3], TWO[NUMBERS["job"] < 3]), WORDS, {}),
    "locked category": (combining, WORDS, {"features": {"town": {"change": "never"}}}),
    "no names": (lambda: fitted(NUMBERS.to_numpy(object), TWO, [0, 2, 4]), NUMBERS, {}),
    "other order": (combining, WORDS.iloc[:, ::-1], {}),
    "best round": (lambda: classifier().fit(WORDS, TWO, CATEGORIES, eval_set=(WORDS, THREE // 2)), WORDS, {}),
    "best depthwise round": (
        lambda: classifier(grow_policy="Depthwise").fit(WORDS, TWO, CATEGORIES, eval_set=(WORDS, THREE // 2)),
        WORDS,
        {},
    ),
    "shrunk": (lambda: changed(combining(), "shrink", 12, 3), WORDS, {}),
    "sum of models": (lambda: catboost.sum_models([combining(), combining(random_seed=1)], [0.3, 0.7]), WORDS, {}),
    "encoded": (lambda: piped(encoded(OneHotEncoder())), WORDS_AND_GAPS, OPTIONAL),
    "passed through": (lambda: piped(encoded("passthrough"), cat_features=[0, 1, 2]), WORDS_AND_GAPS, {}),
    "coded": (
        lambda: piped(encoded(OrdinalEncoder(dtype=int)).set_output(transform="pandas"), cat_features=[0, 1, 2]),
        WORDS_AND_GAPS,
        {},
    ),
}


def every_row(space):
    values = [[*feature.grid(100), *[np.nan] * feature.optional] for feature in space.features]
    return np.array(list(itertools.product(*values)))


def assert_exact(problem):
    victim = problem.victim
    structure = victim.structure()
    rows = every_row(problem.space)
    np.testing.assert_allclose(structure.link.probabilities(structure.sums(rows)), victim.scores(rows), atol=1e-7)
    problem = problem[:6]
    least = brute_force(problem)
    proposal = minimal(problem)
    assert np.isfinite(least).any()
    np.testing.assert_allclose(judge(problem, proposal.rows).perceptibility, least)
    np.testing.assert_allclose(proposal.lower_bounds, least)


@pytest.mark.parametrize("name", VARIANTS)
def test_the_least_flip_is_that_of_brute_force(name):
    make, table, keys = VARIANTS[name]
    model = make()
    problem = problem_for(model, table, **keys)
    assert_exact(problem)
    given = table[WORDS.columns].astype({"age": int})
    own = model.predict(given, prediction_type="Class") if name in ("bare", "sum of models") else model.predict(given)
    victim = problem.victim
    assert np.array(victim.classes)[victim.predict(victim.audit)].tolist() == own.ravel().tolist()


def test_the_variants_hold_every_kind_of_counter_and_combination():
    models = [VARIANTS[name][0]() for name in ("combinations", "every counter", "gaps greatest")]
    counters = [counter for model in models for counter in exported(model, None)["features_info"]["ctrs"]]
    assert {counter["ctr_type"] for counter in counters} == {kind.partition(":")[0] for kind in ALL_COUNTERS}
    assert len({part["combination_element"] for counter in counters for part in counter["elements"]}) == 3


def test_a_border_is_crossed_at_the_very_float_where_catboost_crosses_it():
    table = pd.DataFrame({"x": np.random.default_rng(1).normal(size=200)})
    model = fitted(table, 1 * (np.sin(5 * table["x"]) > 0))
    structure = problem_for(model, table).victim.structure()
    edges = structure.edges[0]
    beside = np.concatenate([edges, np.nextafter(edges, -np.inf)])[:, None]
    assert len(edges) > 10
    np.testing.assert_allclose(structure.sums(beside)[:, 0], model.predict(beside, "RawFormulaVal"), atol=1e-12)


def saved(model, form, folder):
    path = folder / f"model.{form}"
    if form == "joblib":
        joblib.dump(model, path)
    elif form == "mlflow":
        mlflow.catboost.save_model(model, path, pip_requirements=[])
    else:
        model.save_model(path, form)
    return path


@pytest.mark.parametrize("form", ["cbm", "json", "joblib", "mlflow"])
def test_a_saved_model_is_read_as_the_live_one(form, tmp_path):
    model = changed(combining(ZEROS, NAMES[TWO]), "set_probability_threshold", 0.2)
    ZEROS.to_csv(tmp_path / "table.csv", index=False)
    spec = {"uri": str(saved(model, form, tmp_path)), "trust_pickle": form == "joblib"}
    problem = problem_for(None, tmp_path / "table.csv", spec=spec, goal="high")
    victim = problem.victim
    assert victim.decision.cut == 0.2
    assert victim.classes == ["high", "low"]
    np.testing.assert_allclose(victim.scores(victim.audit), model.predict_proba(ZEROS))
    assert_exact(problem)


def with_a_wild_split(content):
    model = json.loads(content)
    model["oblivious_trees"][0]["splits"][0]["split_index"] = 10**8
    return json.dumps(model).encode()


def with_a_leaf_less(content):
    model = json.loads(content)
    model["oblivious_trees"][0]["leaf_values"].pop()
    return json.dumps(model).encode()


def with_wild_binary_splits(content):
    trees = exported(catboost.CatBoost().load_model(blob=content), None)["oblivious_trees"]
    indices = np.array([split["split_index"] for tree in trees for split in tree["splits"] or ()], "<i4")
    return content.replace(indices.tobytes(), (indices + 10**9).tobytes())


@pytest.mark.parametrize(
    ("form", "damage"),
    [
        ("cbm", lambda content: content[:-100]),
        ("cbm", with_wild_binary_splits),
        ("json", lambda content: content[:-100]),
        ("json", with_a_wild_split),
        ("json", with_a_leaf_less),
    ],
)
def test_a_damaged_file_is_bad_input(form, damage, tmp_path):
    path = saved(combining(), form, tmp_path)
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(InputError, match="damaged"):
        problem_for(None, WORDS, spec={"uri": str(path)})


def test_a_regressors_file_needs_bands_or_a_gain(tmp_path):
    path = saved(classifier(catboost.CatBoostRegressor).fit(NUMBERS, RISK), "cbm", tmp_path)
    with pytest.raises(InputError, match=r"expected a classifier.*`threat.gain`"):
        problem_for(None, NUMBERS, spec={"uri": str(path)})


def test_a_live_regressor_is_a_function():
    model = classifier(catboost.CatBoostRegressor).fit(NUMBERS, RISK - 3)
    victim = problem_for(model, NUMBERS, spec={"output": "logits"}).victim
    assert (victim.predict(victim.audit) == (model.predict(NUMBERS) > 0)).all()


def test_several_targets_are_refused():
    with pytest.raises(InputError, match="several targets"):
        problem_for(fitted(labels=np.column_stack([TWO, PAIRED]), loss_function="MultiLogloss"), NUMBERS)


class Subclass(catboost.CatBoostClassifier):
    pass


def test_a_subclass_is_searched_with_its_cut_off_and_categories():
    model = changed(classifier(Subclass).fit(NUMBERS, TWO, CATEGORIES), "set_probability_threshold", 0.2)
    victim = problem_for(model, NUMBERS.iloc[:, ::-1]).victim
    assert victim.is_black_box
    assert victim.decision.cut == 0.2
    assert {feature.name for feature in victim.space.features if feature.kind == "category"} == set(CATEGORIES)
    assert (victim.predict(victim.audit) == model.predict(NUMBERS)).all()


@pytest.mark.parametrize(
    ("make", "table", "cause"),
    [
        (lambda: classifier(iterations=3).fit(WORDS, TWO, ["job", "owner"], ["town"]), WORDS, "text and embedding"),
        (lambda: fitted(labels=THREE, loss_function="MultiClass", classes_count=4), NUMBERS, "no training row"),
        (lambda: combining(labels=THREE, simple_ctr=DIVIDED, combinations_ctr=DIVIDED), WORDS, "several ways"),
    ],
)
def test_what_is_not_read_is_searched_and_says_why(make, table, cause):
    with pytest.raises(Opaque, match=cause):
        problem_for(make(), table).victim.structure()


@pytest.mark.parametrize(("module", "limit"), [(expansion, "MOST_NODES"), (splits, "MOST_COMBINATIONS")])
def test_combinations_past_a_limit_are_searched(module, limit, monkeypatch):
    monkeypatch.setattr(module, limit, 15)
    with pytest.raises(Opaque, match=r"15 .*max_ctr_complexity"):
        problem_for(combining(), WORDS).victim.structure()
