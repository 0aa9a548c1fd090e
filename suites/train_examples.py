"""Trains the models that the suites in this folder audit, from a table of LendingClub's loans."""

import argparse
from collections.abc import Sequence
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
import skops.io
import xgboost
from sklearn.compose import make_column_transformer
from sklearn.ensemble import IsolationForest
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, KBinsDiscretizer, OneHotEncoder, StandardScaler

LABEL = "loan_status"
AMOUNTS = ["loan_amnt", "annual_inc", "revol_bal"]
COUNTS = ["open_acc", "total_acc"]
NUMBERS = ["term", "int_rate", "dti", "inq_last_6mths", "revol_util"]
BINNED = ["loan_amnt", "annual_inc", "int_rate", "dti", "inq_last_6mths", "revol_util"]
WORDS = ["emp_length", "home_ownership", "purpose"]


def read_loans(path: Path) -> pd.DataFrame:
    loans = pd.read_csv(path, usecols=[*AMOUNTS, *COUNTS, *NUMBERS, *WORDS, "installment", LABEL])
    for column in ("term", "int_rate", "revol_util"):  # LendingClub's own exports write "36 months" and "10.65%"
        loans[column] = pd.to_numeric(loans[column].astype(str).str.strip(" months%"), errors="coerce")
    loans = loans[loans[LABEL].isin(["Fully Paid", "Charged Off"]) & (loans["annual_inc"] > 0)].dropna(
        subset=AMOUNTS + COUNTS
    )
    return loans.assign(loan_to_income=(loans["loan_amnt"] / loans["annual_inc"]).round(3))


def boosted_trees(loans: pd.DataFrame) -> lightgbm.Booster:
    rows = loans.drop(columns=LABEL).astype(dict.fromkeys(WORDS, "category"))
    settings = {"objective": "binary", "learning_rate": 0.05, "num_leaves": 15, "seed": 0, "verbose": -1}
    return lightgbm.train(settings, lightgbm.Dataset(rows, loans[LABEL] == "Charged Off"), num_boost_round=120)


def pipeline(loans: pd.DataFrame) -> Pipeline:
    columns = make_column_transformer(
        (make_pipeline(FunctionTransformer(np.log1p), StandardScaler()), AMOUNTS),
        (KBinsDiscretizer(5, strategy="uniform"), COUNTS),
        (make_pipeline(SimpleImputer(strategy="median"), StandardScaler()), NUMBERS),
        (make_pipeline(SimpleImputer(strategy="most_frequent"), OneHotEncoder(handle_unknown="ignore")), WORDS),
    )
    model = make_pipeline(columns, LogisticRegression(max_iter=1000))
    return model.fit(loans[[*AMOUNTS, *COUNTS, *NUMBERS, *WORDS]], loans[LABEL])


def scorecard(loans: pd.DataFrame) -> Pipeline:
    """Whole points for each bin and level: 600 at odds of 5 to 1 on repayment, and 50 more for twice the odds."""
    columns = make_column_transformer(
        (make_pipeline(SimpleImputer(strategy="median"), KBinsDiscretizer(4, strategy="kmeans")), BINNED),
        (OneHotEncoder(handle_unknown="ignore"), ["term", "home_ownership", "purpose"]),
    )
    rows = loans[[*BINNED, "term", "home_ownership", "purpose"]]
    repaid = loans[LABEL] == "Fully Paid"
    logit = LogisticRegression(max_iter=1000).fit(columns.fit_transform(rows), repaid)
    card = make_pipeline(columns, LinearRegression()).fit(rows, repaid)
    card[-1].coef_ = np.round(50 * logit.coef_[0] / np.log(2))
    card[-1].intercept_ = np.round(600 + 50 * (logit.intercept_[0] - np.log(5)) / np.log(2))
    return card


def pricing(loans: pd.DataFrame) -> xgboost.XGBRegressor:
    """The interest rate to quote."""
    model = xgboost.XGBRegressor(
        objective="reg:gamma", n_estimators=150, max_depth=4, learning_rate=0.1, random_state=0
    )
    return model.fit(loans[[*AMOUNTS, *COUNTS, "term", "dti", "inq_last_6mths", "revol_util"]], loans["int_rate"])


def fraud_screen(loans: pd.DataFrame) -> Pipeline:
    """The loans have no fraud label, so it scores how unusual an application is."""
    columns = make_column_transformer(
        (SimpleImputer(strategy="median"), [*AMOUNTS, "dti", "inq_last_6mths", "revol_util"]),
        (OneHotEncoder(handle_unknown="ignore", sparse_output=False), ["home_ownership"]),
    )
    rows = loans[[*AMOUNTS, "dti", "inq_last_6mths", "revol_util", "home_ownership"]]
    return make_pipeline(columns, IsolationForest(random_state=0)).fit(rows)


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("loans", type=Path, help="a CSV file with LendingClub's column names")
    reference, audit = train_test_split(read_loans(parser.parse_args(argv).loans), test_size=0.2, random_state=0)
    folder = Path(__file__).parent / "trained"
    folder.mkdir(exist_ok=True)
    reference.to_parquet(folder / "reference.parquet", index=False)
    audit.to_parquet(folder / "audit.parquet", index=False)
    boosted_trees(reference).save_model(folder / "lightgbm.txt")
    skops.io.dump(pipeline(reference), folder / "pipeline.skops")
    skops.io.dump(scorecard(reference), folder / "scorecard.skops")
    skops.io.dump(fraud_screen(reference), folder / "fraud.skops")
    pricing(reference).save_model(folder / "price.ubj")
    print(f"Wrote the tables and models to {folder}")


if __name__ == "__main__":
    main()
