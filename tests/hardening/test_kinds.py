"""What hardening promises, for each kind of model, as the model's own library sees the file that was written."""

import gzip
import io
import json
import pickle
import runpy
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import catboost
import joblib
import lightgbm
import mlflow
import numpy as np
import pytest
import skops.io
import statsmodels.api as sm
import torch
import xgboost
from sklearn import ensemble, linear_model
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.metrics import r2_score, roc_auc_score
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, KBinsDiscretizer, OneHotEncoder, StandardScaler

from riskcheck import InputError
from riskcheck.hardening.flavours import save_as_mlflow_model
from riskcheck.process.progress import Progress
from riskcheck.runner.refitting import Order, refit_model
from riskcheck.suite import load_suite
from tests.fixtures import applicants
from tests.fixtures.applicants import FRESH, INPUTS, REFERENCE
from tests.fixtures.releases import since

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

MAX_LOSS = 0.04
MIXED = [*INPUTS, "home", "phone"]
RISING = [0, 0, -1, 1, 0]  # risk falls with income and rises with debt
CHEAP_HOME = {"home": {"importance": 0.05}, "phone": {"optional": True, "importance": 0.05}}
BANDS = {"model": {"bands": ["low", 85, "middle", 100, "high"]}, "threat": {"goal": "lower"}, "label": "loss"}
GAIN = {"threat": {"goal": "lower", "gain": 1}, "label": "loss"}
GRADES = {"label": "grade", "threat": {"goal": "any"}}


@dataclass
class Kind:
    file: str
    make: Callable
    suite: dict = field(default_factory=dict)
    inputs: list = field(default_factory=lambda: INPUTS)
    monotone: bool = False
    categories: bool = False  # it takes them as pandas's

    @property
    def label(self):
        return self.suite.get("label", "bad")

    def rows(self, table):
        return table[self.inputs].astype({"home": "category"} if self.categories else {})

    def save(self):
        made = self.make()
        if hasattr(made, "fit"):
            made.fit(self.rows(REFERENCE), REFERENCE[self.label])
        FORMATS[Path(self.file).suffix][0](made, self.file)

    def load(self, folder):
        return FORMATS[Path(self.file).suffix][1](str(Path(folder, self.file)))

    def scores(self, model, table):
        rows = self.rows(table)
        if isinstance(model, torch.nn.Module):
            outputs = model(torch.tensor(rows.to_numpy("float32"))).detach()
            return (outputs if self.label == "loss" else outputs.softmax(dim=1)).numpy()
        if isinstance(model, xgboost.Booster):
            scores = model.inplace_predict(rows)
        elif self.label == "loss" or not hasattr(model, "predict_proba"):
            scores = np.asarray(model.predict(sm.add_constant(rows) if hasattr(model, "bse") else rows))
        else:
            scores = model.predict_proba(rows)
        scores = scores.reshape(len(rows), -1)
        return np.hstack([1 - scores, scores]) if scores.shape[1] == 1 and self.label != "loss" else scores

    def decisions(self, scores):
        if self.label == "loss":
            return np.digitize(scores[:, 0], [85, 100]) * ("model" in self.suite)
        return scores.argmax(axis=1)


def load_xgboost(path):
    assert Path(path).read_bytes().startswith(b'{"') == path.endswith(".json")
    booster = xgboost.Booster(model_file=path)
    assert "served_as" not in booster.attributes()
    return booster


def load_catboost(path):
    bare = catboost.CatBoost().load_model(path)
    return catboost.CatBoostClassifier().load_model(path) if len(bare.classes_) else bare


FORMATS = {
    **dict.fromkeys((".json", ".ubj"), (lambda model, path: model.save_model(path), load_xgboost)),
    ".txt": (lambda model, path: model.booster_.save_model(path), lambda path: lightgbm.Booster(model_file=path)),
    ".cbm": (lambda model, path: model.save_model(path), load_catboost),
    ".joblib": (joblib.dump, joblib.load),
    ".gz": (joblib.dump, lambda path: joblib.load(io.BytesIO(gzip.decompress(Path(path).read_bytes())))),
    ".pkl": (
        lambda model, path: Path(path).write_bytes(pickle.dumps(model)),
        lambda p: pickle.loads(Path(p).read_bytes()),
    ),
    ".skops": (skops.io.dump, lambda path: skops.io.load(path, trusted=skops.io.get_untrusted_types(file=path))),
    ".pt": (torch.save, lambda path: torch.load(path, weights_only=False)),
    ".pth": (lambda model, path: torch.jit.script(model).save(path), torch.jit.load),
    ".pt2": (lambda model, path: torch.export.save(exported(model), path), lambda p: torch.export.load(p).module()),
}


def exported(network):
    return torch.export.export(network, (torch.zeros(3, 5),), dynamic_shapes=({0: torch.export.Dim("rows")},))


def network(label="bad"):
    torch.manual_seed(0)
    outputs = {"bad": 2, "grade": 3, "loss": 1}[label]
    made = torch.nn.Sequential(torch.nn.Linear(5, 12), torch.nn.ReLU(), torch.nn.Linear(12, outputs))
    rows, labels = torch.tensor(REFERENCE[INPUTS].to_numpy("float32")), torch.tensor(REFERENCE[label].to_numpy())
    made[2].bias.data += 90 * (label == "loss")
    optimiser = torch.optim.Adam(made.parameters(), 0.05)
    for _ in range(100):
        optimiser.zero_grad()
        found = made(rows)
        loss = (found[:, 0] - labels).square().mean() if label == "loss" else torch.nn.CrossEntropyLoss()(found, labels)
        loss.backward()
        optimiser.step()
    return made


def encoded(last):
    numbers = make_pipeline(SimpleImputer(), StandardScaler())
    return make_pipeline(make_column_transformer((OneHotEncoder(), ["home"]), (numbers, [*INPUTS, "phone"])), last)


def xgb(kind=xgboost.XGBClassifier, **options):
    return kind(n_estimators=30, max_depth=3, learning_rate=0.15, n_jobs=1, **options)


def lgbm(kind=lightgbm.LGBMClassifier, **options):
    return kind(n_estimators=30, num_leaves=8, learning_rate=0.15, n_jobs=1, verbose=-1, **options)


def cat(kind=catboost.CatBoostClassifier, **options):
    return kind(40, 0.15, 3, thread_count=1, verbose=False, allow_writing_files=False, **options)


def forest(kind=ensemble.RandomForestClassifier, **options):
    return kind(20, max_depth=5, max_features=2, min_samples_leaf=20, random_state=0, **options)


def logit():
    return sm.Logit(REFERENCE["bad"], sm.add_constant(REFERENCE[INPUTS])).fit(disp=False)


KINDS = {
    "xgboost": Kind("risk.json", lambda: xgb(monotone_constraints=tuple(RISING)), monotone=True),
    "xgboost, categories": Kind(
        "risk.ubj",
        lambda: xgb(enable_categorical=True),
        {"features": CHEAP_HOME | {"home": {"importance": 0.05, "levels": ["other", "own", "rent"]}}},
        MIXED,
        categories=True,
    ),
    "xgboost, grades": Kind("risk.ubj", xgb, GRADES),
    "xgboost, dart in a pipeline": Kind(
        "risk.joblib", lambda: encoded(xgb(booster="dart", rate_drop=0.05)), {"features": CHEAP_HOME}, MIXED
    ),
    "xgboost, bands": Kind("risk.ubj", lambda: xgb(xgboost.XGBRegressor), BANDS),
    "lightgbm": Kind(
        "risk.txt", lambda: lgbm(monotone_constraints=RISING, monotone_constraints_method="advanced"), monotone=True
    ),
    "lightgbm, categories": Kind("risk.pkl", lgbm, {"features": CHEAP_HOME}, MIXED, categories=True),
    "lightgbm, gain": Kind("risk.txt", lambda: lgbm(lightgbm.LGBMRegressor, objective="poisson"), GAIN),
    "catboost": Kind("risk.cbm", lambda: cat(monotone_constraints=RISING), monotone=True),
    "catboost, categories": Kind("risk.pkl", lambda: cat(cat_features=["home"]), {"features": CHEAP_HOME}, MIXED),
    "catboost, grades": Kind("risk.cbm", cat, GRADES | {"threat": {"goal": 0}}),
    "forest": Kind("risk.pkl.gz", lambda: forest(monotonic_cst=RISING), monotone=True),
    "forest, grades": Kind("risk.joblib", forest, GRADES),
    "forest, gain": Kind("risk.joblib", lambda: forest(ensemble.RandomForestRegressor), GAIN),
    "boosting": Kind("risk.skops", lambda: ensemble.GradientBoostingClassifier(n_estimators=30, random_state=0)),
    "histograms": Kind(
        "risk.joblib",
        lambda: ensemble.HistGradientBoostingClassifier(max_iter=30, max_depth=3, monotonic_cst=RISING),
        monotone=True,
    ),
    "calibrated": Kind("risk.joblib", lambda: CalibratedClassifierCV(xgb(), cv=2, ensemble=False)),
    "logistic": Kind("risk.skops", linear_model.LogisticRegression, monotone=True),
    "logistic in a pipeline": Kind(
        "risk.pkl", lambda: encoded(linear_model.LogisticRegression()), {"features": CHEAP_HOME}, MIXED, monotone=True
    ),
    "logistic, grades": Kind("risk.pkl", linear_model.LogisticRegression, GRADES),
    "binned": Kind(
        "risk.pkl", lambda: make_pipeline(KBinsDiscretizer(8, strategy="uniform"), linear_model.LogisticRegression())
    ),
    "ridge, bands": Kind("risk.pkl", linear_model.Ridge, BANDS, monotone=True),
    "statsmodels": Kind("risk.pkl", logit, monotone=True),
    "torch": Kind("risk.pt", network),
    "torchscript, grades": Kind("risk.pth", lambda: network("grade"), GRADES),
    "exported, gain": Kind("risk.pt2", lambda: network("loss"), GAIN),
    "perceptron": Kind(
        "risk.pkl",
        lambda: encoded(MLPClassifier(8, max_iter=40, learning_rate_init=0.01, random_state=0)),
        {"features": CHEAP_HOME},
        MIXED,
    ),
    "perceptron, scaled target": Kind(
        "risk.pkl",
        lambda: TransformedTargetRegressor(
            MLPRegressor(hidden_layer_sizes=8, learning_rate_init=0.01, random_state=0), transformer=StandardScaler()
        ),
        BANDS,
    ),
}


@pytest.fixture(autouse=True)
def hurried(monkeypatch):
    applicants.hurry(monkeypatch)


def refitted(suite, model, folder="new", label="bad", inputs=INPUTS):
    Path(folder).mkdir()
    given = applicants.tables(label, inputs) | {"validation": None, "baseline": None}
    order = Order(load_suite(suite), model, given, MAX_LOSS, Path("out"), Path(folder), None, "", 1, Progress())
    return refit_model(order).facts


def harden(kind, folder="new"):
    return refitted(applicants.suite(**kind.suite), str(Path(kind.file).absolute()), folder, kind.label, kind.inputs)


def flip_rates(facts):
    return facts.trials[0].flip_rate, facts.trials[facts.chosen].flip_rate


def size(model):
    """Every split or the shape of every weight, which hardening leaves alone."""
    for inner in ("regressor_", "calibrated_classifiers_", "booster_"):
        model = getattr(model, inner, model)
    model = model[0].estimator if isinstance(model, list) else model[-1] if hasattr(model, "steps") else model
    if isinstance(model, xgboost.Booster | xgboost.XGBModel):
        booster = model if isinstance(model, xgboost.Booster) else model.get_booster()
        return [[line for line in tree.splitlines() if "leaf" not in line] for tree in booster.get_dump()]
    if isinstance(model, lightgbm.Booster):
        return [line for line in model.model_to_string().splitlines() if line.startswith(("threshold", "num_leaves"))]
    if isinstance(model, catboost.CatBoost):
        return model.get_tree_leaf_counts().tolist()
    if isinstance(model, torch.nn.Module):
        return {name: each.shape for name, each in model.state_dict().items()}
    if hasattr(model, "estimators_"):
        return [each.tree_.threshold.tolist() for each in np.ravel(model.estimators_)]
    if hasattr(model, "_predictors"):
        return [tree.nodes["num_threshold"].tolist() for trees in model._predictors for tree in trees]
    return [np.shape(each) for name in ("coef_", "coefs_", "params") for each in getattr(model, name, ())]


@pytest.mark.parametrize("name", KINDS)
def test_the_replacement_keeps_every_promise(name):
    kind = KINDS[name]
    kind.save()
    original = applicants.contents(kind.file)
    facts = harden(kind)
    assert applicants.contents(kind.file) == original
    assert [file.name for file in Path("new").iterdir()] == [kind.file]
    assert b"riskcheck" not in Path("new", kind.file).read_bytes()
    before, after = flip_rates(facts)
    assert after <= before / 2 and before > 0.05

    old, new = kind.load("."), kind.load("new")
    assert type(new).__name__ == type(old).__name__
    assert size(new) == size(old) != []
    old_scores, scores = kind.scores(old, FRESH), kind.scores(new, FRESH)
    shares = [np.bincount(kind.decisions(each), minlength=3) / len(FRESH) for each in (old_scores, scores)]
    assert shares[1] == pytest.approx(shares[0], abs=0.015)  # a point, and the noise of 5,000 validation rows
    labels = FRESH[kind.label].to_numpy()
    if kind.label == "loss":
        assert r2_score(labels, old_scores) - r2_score(labels, scores) < 1.3 * MAX_LOSS
        assert scores.mean() == pytest.approx(old_scores.mean(), abs=0.05 * labels.std())
    else:
        assert scores.min() >= 0 and scores.sum(axis=1) == pytest.approx(1, abs=1e-5)
        for own in range(scores.shape[1]):
            right = labels == own
            assert roc_auc_score(right, old_scores[:, own]) - roc_auc_score(right, scores[:, own]) < 1.3 * MAX_LOSS
            assert miscalibration(scores[:, own], right) < miscalibration(old_scores[:, own], right) + 0.025

    for name, direction in zip(INPUTS, RISING, strict=True):
        for step in (0.05, 0.5, 3) if direction and kind.monotone else ():
            moved = kind.scores(new, FRESH.assign(**{name: FRESH[name] + step}))
            assert (direction * (moved - scores)[:, -1]).min() >= -1e-7


def miscalibration(probabilities, right):
    deciles = np.array_split(np.argsort(probabilities, kind="stable"), 10)
    return np.mean([abs(probabilities[own].mean() - right[own].mean()) for own in deciles])


@pytest.mark.parametrize("name", ["xgboost", "lightgbm", "catboost", "forest", "logistic", "torch"])
def test_the_same_seed_gives_the_same_model(name):
    kind = KINDS[name]
    kind.save()
    assert harden(kind, "first") == harden(kind, "second")
    first, second = (kind.scores(kind.load(folder), FRESH) for folder in ("first", "second"))
    assert np.array_equal(first, second)


@pytest.mark.parametrize(
    ("features", "threat"),
    [
        ({name: {"tolerance": 0.4} for name in INPUTS[2:]}, {"budget": 1, "max_fields": 1}),
        ({name: {"tolerance": "60%"} for name in INPUTS[2:]}, {"budget": 1}),
        ({name: {"cost": {"per_unit": 10, "fixed": 2}} for name in INPUTS[2:]}, {"budget": 8}),
    ],
)
@pytest.mark.parametrize("name", ["xgboost", "logistic"])
def test_any_way_of_stating_a_threat_will_do(name, features, threat):
    kind = KINDS[name]
    kind.save()
    suite = applicants.suite(features=features, threat=threat)
    del suite["importance"]
    before, after = flip_rates(refitted(suite, kind.file))
    assert after <= before / 2 and before > 0.05


def test_derived_features_and_constraints_are_followed(monkeypatch):
    for name in ("REFERENCE", "AUDIT"):
        monkeypatch.setattr(applicants, name, getattr(applicants, name).eval("spare = income - debt"))
    inputs = [*INPUTS, "spare"]
    model = xgb().fit(applicants.REFERENCE[inputs], REFERENCE["bad"])
    suite = applicants.suite(features={"spare": {"derived": "income - debt"}}, constraints=["savings <= income + 1"])
    before, after = flip_rates(refitted(suite, model, inputs=inputs))
    assert after <= before / 2 and before > 0.05


def test_a_top_share_of_a_class_probability_is_hardened():
    model = xgb().fit(REFERENCE[INPUTS], REFERENCE["grade"])
    decision = {"score": 2, "bands": ["pass", "top 10%", "review"]}
    suite = applicants.suite(label="grade", model=decision, threat={"goal": "pass"})
    before, after = flip_rates(refitted(suite, model, label="grade"))
    assert after <= before / 2 and before > 0.05


@pytest.mark.parametrize("by_points", [False, True])
def test_a_scorecard_keeps_its_points_true_to_its_odds(by_points):
    from optbinning import BinningProcess, Scorecard

    scale = {"pdo": 20, "odds": 1, "scorecard_points": 600}
    card = Scorecard(
        BinningProcess(INPUTS, max_n_prebins=8), linear_model.LogisticRegression(), "pdo_odds", scale, True
    )
    card.fit(REFERENCE[INPUTS], REFERENCE["bad"])
    points = {"model": {"bands": ["decline", 600, "approve"]}, "threat": {"goal": "approve"}}
    before, after = flip_rates(refitted(applicants.suite(**points if by_points else {}), card))
    assert after <= before / 2 and before > 0.05
    new = pickle.loads(Path("new/model.pkl").read_bytes())
    rows = FRESH[INPUTS]
    assert new.score(rows) == pytest.approx(600 - 20 * new.decision_function(rows) / np.log(2))
    assert new.table().groupby("Variable")["Points"].min().tolist() == pytest.approx([0] * 5)


def test_a_score_is_not_squeezed_to_defeat_a_gain():
    """With labels of two values the loss is one of AUC, which does not see the scale."""
    points = linear_model.Ridge().fit(REFERENCE[INPUTS], 600 - 100 * REFERENCE["bad"])
    facts = refitted(applicants.suite(threat={"goal": "higher", "gain": 2}) | {"features": {}}, points)
    assert any(trial.loss < MAX_LOSS and "scale" in trial.fault for trial in facts.trials)
    new = pickle.loads(Path("new/model.pkl").read_bytes())
    assert new.predict(FRESH[INPUTS]).std() > 0.85 * points.predict(FRESH[INPUTS]).std()


def test_a_few_validation_rows_keep_the_share_refused(monkeypatch):
    model = xgb().fit(REFERENCE[INPUTS], REFERENCE["bad"])
    monkeypatch.setattr(applicants, "AUDIT", applicants.AUDIT[:400])
    assert refitted(applicants.suite(), model).chosen
    new = pickle.loads(Path("new/model.pkl").read_bytes())
    assert new.predict(FRESH[INPUTS]).mean() == pytest.approx(model.predict(FRESH[INPUTS]).mean(), abs=0.01)


def test_a_network_that_is_monotone_by_its_signs_stays_so():
    torch.manual_seed(0)
    made = torch.nn.Sequential(torch.nn.Linear(5, 8), torch.nn.ReLU(), torch.nn.Linear(8, 1))
    made[0].weight.data = -made[0].weight.data.abs()
    made[2].weight.data.abs_()
    made[2].bias.data -= 1
    assert refitted(applicants.suite(model={"output": "logits"}), made).chosen
    new = pickle.loads(Path("new/model.pkl").read_bytes())
    assert new[0].weight.max() <= 0 <= new[2].weight.min()


def test_catboost_keeps_its_json():
    fitted(cat()).save_model("risk.json", format="json")
    assert refitted(applicants.suite(), "risk.json").chosen
    old, new = (catboost.CatBoostClassifier().load_model(path, "json") for path in ("risk.json", "new/risk.json"))
    assert size(new) == size(old) and 0 < (new.predict(FRESH[INPUTS]) != old.predict(FRESH[INPUTS])).mean() < 0.15


def test_a_factory_gets_a_factory_that_stands_alone():
    torch.save(network().state_dict(), "weights.pt")
    Path("net.py").write_text(
        "import torch\n"
        "class Net(torch.nn.Sequential):\n"
        "    pass\n"
        "def load():\n"
        "    net = Net(torch.nn.Linear(5, 12), torch.nn.ReLU(), torch.nn.Linear(12, 2))\n"
        "    net.load_state_dict(torch.load('weights.pt'))\n"
        "    return net\n"
    )
    facts = refitted(applicants.suite(), "python:net.py:load")
    assert facts.files == ["net.py", "net.pkl"] and facts.chosen
    new = runpy.run_path("new/net.py")["load"]()
    Path("net.py").unlink()
    Path("weights.pt").unlink()
    code = "import sys; sys.modules['riskcheck'] = None; import net; print(net.load()[2].bias.tolist())"
    assert json.loads(subprocess.check_output([sys.executable, "-c", code], cwd="new")) == new[2].bias.tolist()


def test_a_pickled_booster_keeps_its_settings():
    model = fitted(xgb(monotone_constraints=tuple(RISING)))
    assert refitted(applicants.suite(), model).chosen
    old, new = (each.get_booster() for each in (model, pickle.loads(Path("new/model.pkl").read_bytes())))
    assert new.save_config() == old.copy().save_config() and "(0,0,-1,1,0)" in new.save_config()


def test_a_live_model_is_not_touched():
    model = xgb().fit(REFERENCE[INPUTS], REFERENCE["bad"])
    before = model.get_booster().save_raw()
    assert refitted(applicants.suite(), model).chosen
    assert model.get_booster().save_raw() == before


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (KNeighborsClassifier, "can be refitted. This was read as: KNeighbors"),
        (lambda: CalibratedClassifierCV(linear_model.LogisticRegression(), cv=2), "blends several models"),
        (lambda: xgb(booster="gblinear"), "linear booster"),
    ],
)
def test_what_cannot_be_hardened_is_refused_with_the_reason(make, reason):
    with pytest.raises(InputError, match=f"cannot be hardened: .*{reason}"):
        refitted(applicants.suite(), make().fit(REFERENCE[INPUTS], REFERENCE["bad"]))


def served(folder):
    rows = FRESH[INPUTS][:2000].astype("float32")
    return np.asarray(mlflow.pyfunc.load_model(folder).predict(rows), float).reshape(len(rows), -1)


@pytest.mark.parametrize("name", ["xgboost", "lightgbm", "catboost", "logistic", "torch"])
def test_each_mlflow_flavour_serves_the_new_values(name):
    """A model is wrapped as for the registry, and that folder is then hardened as an MLflow model."""
    made = KINDS[name].make()
    save_as_mlflow_model(made.fit(REFERENCE[INPUTS], REFERENCE["bad"]) if name != "torch" else made, Path("saved"))
    original = applicants.contents("saved")
    facts = refitted(applicants.suite(), str(Path("saved").absolute()))
    assert facts.chosen and applicants.contents("saved") == original
    old, new = served("saved"), served("new/saved")
    assert new.shape == old.shape and 0 < np.abs(new - old).mean() < 0.5 * old.std()


def early_stopped():
    held = [(FRESH[INPUTS][:500], FRESH["bad"][:500])]
    model = xgboost.XGBClassifier(max_depth=3, early_stopping_rounds=3, n_jobs=1)
    return model.fit(REFERENCE[INPUTS], REFERENCE["bad"], eval_set=held, verbose=False)


def skorch_network():
    from skorch import NeuralNetClassifier

    net = NeuralNetClassifier(network(), criterion=torch.nn.CrossEntropyLoss, max_epochs=0, verbose=0)
    return net.fit(REFERENCE[INPUTS].to_numpy("float32"), REFERENCE["bad"].to_numpy())


def fitted(model, label="bad"):
    return model.fit(REFERENCE[INPUTS], REFERENCE[label])


@pytest.mark.parametrize(
    ("make", "suite"),
    [
        (early_stopped, {}),
        (skorch_network, {}),
        (lambda: fitted(ensemble.RandomForestClassifier(10, random_state=0)), {}),
        (lambda: fitted(lgbm(boosting_type="rf", subsample=0.5, subsample_freq=1)), {}),
        (lambda: fitted(cat(grow_policy="Lossguide")), {}),
        (lambda: fitted(FixedThresholdClassifier(linear_model.RidgeClassifier(), threshold=-0.2)), {}),
        pytest.param(
            lambda: fitted(xgb(multi_strategy="multi_output_tree"), "grade"), GRADES, marks=since("xgboost", "3.2")
        ),
        (lambda: fitted(xgb(), "grade"), {"label": "grade", "model": {"threshold": {2: 0.3}}}),
    ],
)
def test_variants_are_hardened_too(make, suite):
    before, after = flip_rates(refitted(applicants.suite(**suite), make(), label=suite.get("label", "bad")))
    assert after <= before / 2 and before > 0.04


def with_headroom(rows):
    return rows.assign(headroom=np.log(rows["limit"] - rows["age"]))


@pytest.mark.filterwarnings("ignore:invalid value:RuntimeWarning", "ignore:divide by zero:RuntimeWarning")
def test_a_model_that_fails_on_made_up_rows_does_without_them(monkeypatch):
    for name, count in (("REFERENCE", 2000), ("AUDIT", 1600)):
        table = getattr(applicants, name)[:count]
        monkeypatch.setattr(applicants, name, table.eval("limit = age + 0.01 + abs(bureau) / 10"))
    inputs = [*INPUTS, "limit"]
    model = make_pipeline(FunctionTransformer(with_headroom), linear_model.LogisticRegression())
    model.fit(applicants.REFERENCE[inputs], REFERENCE["bad"])
    facts = refitted(applicants.suite(features={"limit": {"change": "never"}}), model, inputs=inputs)
    before, after = flip_rates(facts)
    assert after <= before / 2 and before > 0.05 and not facts.flips_on_hybrids
    assert facts.unshuffled == ["age", "limit"] and sum(field.after for field in facts.influence) == pytest.approx(1)
