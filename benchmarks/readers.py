"""Each kind of model that is read exactly, beside the black-box search of the same model.

    python -m benchmarks.readers [--data FOLDER] [--rows N ...] [--only PATTERN] [--threat FORM ...]

FOLDER holds `default_credit_card.csv.gz` (Yeh and Lien, UCI); without it, a table with as many columns is made up.
Each budget is set so that about a third of the rows flip. Times are CPU time, with reading the model stated apart.
FORM is `inferred` (importances from the data, L2), `uniform` (equal importances, L2) or `tolerance` (5% of each value).
"""

import argparse
import re
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import statsmodels.api as sm
from catboost import CatBoostClassifier
from category_encoders import BinaryEncoder, CatBoostEncoder
from feature_engine.outliers import Winsorizer
from feature_engine.transformation import YeoJohnsonTransformer
from interpret.glassbox import ExplainableBoostingClassifier
from lightgbm import LGBMClassifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import StackingClassifier, VotingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from threadpoolctl import threadpool_limits
from xgboost import XGBClassifier

from benchmarks.hard_trees import flipping_a_third, table, timed
from riskcheck.models import Opaque
from riskcheck.problem import Problem
from riskcheck.runner.inputs import prepare

FORMS = ["inferred", "uniform", "tolerance"]
Fit = Callable[[pd.DataFrame, pd.Series], Any]


def log_loss(truth: np.ndarray, raw: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    chance = 1 / (1 + np.exp(-raw))
    return chance - truth, chance * (1 - chance)


def catboost(**keys: Any) -> CatBoostClassifier:
    return CatBoostClassifier(1000, depth=6, random_seed=0, verbose=0, allow_writing_files=False, **keys)


def behind(*steps: Any) -> Fit:
    return make_pipeline(*steps, LGBMClassifier(verbose=-1, n_jobs=1)).fit


def three_formulas(x: pd.DataFrame) -> pd.DataFrame:
    paid = np.log1p(x["PAY_AMT1"] + x["PAY_AMT2"] + x["PAY_AMT3"])
    return x.assign(used=x["BILL_AMT1"] / x["LIMIT_BAL"], owed=x["BILL_AMT2"] - x["PAY_AMT1"], paid=paid)


def other_formulas(x: pd.DataFrame) -> pd.DataFrame:
    shares = {
        "spare": (x["LIMIT_BAL"] - x["BILL_AMT3"]) / x["LIMIT_BAL"],
        "kept": x["PAY_AMT4"] / (x["PAY_AMT5"] + 100),
    }
    return x.assign(**shares, growth=x["BILL_AMT4"] - x["BILL_AMT6"], weight=x["AGE"] * x["PAY_AMT6"])


BOOSTER = LGBMClassifier(verbose=-1, n_jobs=1)
LINEAR = make_pipeline(StandardScaler(), LogisticRegression())
RATIO = FunctionTransformer(lambda x: x.assign(used=x["BILL_AMT1"] / x["LIMIT_BAL"]))
STACK = StackingClassifier([("l", BOOSTER), ("p", LINEAR)], cv=2)
CATEGORIES = ["SEX", "EDUCATION", "MARRIAGE"]
PAYMENTS = [f"PAY_AMT{month}" for month in range(1, 7)]
KINDS: dict[str, Fit] = {
    "CatBoost": catboost().fit,
    "explainable boosting machine": ExplainableBoostingClassifier().fit,
    "statsmodels probit": lambda x, y: sm.Probit(y, sm.add_constant(x)).fit(disp=0),
    "LightGBM, custom objective": LGBMClassifier(objective=log_loss, verbose=-1, n_jobs=1).fit,
    "calibrated XGBoost, five folds": CalibratedClassifierCV(XGBClassifier(n_jobs=1)).fit,
    "calibrated logistic regression": CalibratedClassifierCV(LINEAR).fit,
    "a vote of two boosters": VotingClassifier([("x", XGBClassifier(n_jobs=1)), ("l", BOOSTER)], voting="soft").fit,
    "a stack, booster and linear": STACK.fit,
}
# These name columns of the real table.
WITH_DATA: dict[str, Fit] = {
    "CatBoost, 3 categories": catboost(cat_features=CATEGORIES).fit,
    "feature-engine, LightGBM": behind(
        Winsorizer("quantiles", "both", 0.01, variables=["BILL_AMT1"]), YeoJohnsonTransformer(PAYMENTS)
    ),
    "category_encoders, LightGBM": behind(CatBoostEncoder(cols=["EDUCATION"]), BinaryEncoder(cols=["MARRIAGE"])),
    "a ratio, LightGBM": behind(RATIO),
    "three formulas, LightGBM": behind(FunctionTransformer(three_formulas)),
    "four other formulas, XGBoost": make_pipeline(FunctionTransformer(other_formulas), XGBClassifier(n_jobs=1)).fit,
    "a ratio, calibrated logistic regression": CalibratedClassifierCV(make_pipeline(RATIO, LINEAR)).fit,
    "a ratio, a stack": make_pipeline(RATIO, STACK).fit,
}


def pose(model: Any, reference: pd.DataFrame, audit: pd.DataFrame, rows: int, form: str, **spec: str) -> Problem:
    threat = {"goal": 0, "budget": 1 if form == "tolerance" else 0.01}
    data = {"label": "label", "max_rows": rows}
    suite = {"name": "readers", "model": spec, "data": data, "threat": threat, "gates": ["flip_rate <= 0.1"]}
    if form == "uniform":
        suite["importance"] = "uniform"
    if form == "tolerance":
        tolerance = {"tolerance": {"percent": 5, "at_least": 1}}
        suite["features"] = {"*": tolerance} | {name: {"change": "never"} for name in CATEGORIES}
    return prepare(suite, model=model, audit=audit, reference=reference).candidate.problem


def compare(model: Any, reference: pd.DataFrame, audit: pd.DataFrame, rows: int, form: str) -> dict[str, float]:
    spec = {"output": "logits"} if callable(getattr(model, "objective", None)) else {}
    exact = pose(model, reference, audit, rows, form, **spec)
    start = time.process_time()
    assert not exact.victim.is_black_box
    reading = time.process_time() - start
    exact = flipping_a_third(exact)
    budget = exact.budget
    found, bounds, spent = timed(exact)
    # The black box makes the very same calls to the model.
    hidden = replace(exact.victim, _derived={})
    hidden.structure = hidden.lifted = hidden.network = _opaque  # type: ignore[method-assign]
    searched, _, spent_searching = timed(replace(exact, victim=hidden))
    return {
        "reading, s": reading,
        "exact, ms a row": spent,
        "black box, ms a row": spent_searching,
        "times faster": spent_searching / spent,
        "reading included": spent_searching / (spent + 1000 * reading / len(exact)),
        "decided": np.mean((found <= budget) | (bounds > budget)),
        "optimal and proved": np.mean(bounds >= found * (1 - 1e-4)),
        "flipped": np.mean(found <= budget),
        "flipped by the black box": np.mean(searched <= budget),
    }


def _opaque() -> Any:
    raise Opaque("it is hidden")


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", type=Path, metavar="FOLDER")
    parser.add_argument("--rows", type=int, nargs="+", default=[64], metavar="N")
    parser.add_argument("--only", default="", metavar="PATTERN", help="the kinds whose names match")
    parser.add_argument("--threat", nargs="+", default=FORMS, choices=FORMS, metavar="FORM")
    options = parser.parse_args(argv)
    frame = table(options.data, "default_credit_card", 30_000, 23)
    reference = frame.sample(frac=0.8, random_state=0)
    audit = frame.drop(reference.index)
    results = {}
    kinds = KINDS | (WITH_DATA if options.data else {})
    for name in (name for name in kinds if re.search(options.only, name)):
        model = kinds[name](reference.drop(columns="label"), reference["label"])
        with threadpool_limits(1):
            for rows, form in product(options.rows, options.threat):
                results[name, rows, form] = compare(model, reference, audit, rows, form)
    print(pd.DataFrame(results).T.to_string(float_format="{:.3g}".format))


if __name__ == "__main__":
    main()
