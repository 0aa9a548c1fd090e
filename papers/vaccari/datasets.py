"""The paper's three data sets and Lending Club, each as a model, its training rows and rows that it has not seen."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from papers.training import train_network
from riskcheck.errors import InputError

TRAINING_SHARE = 0.3
WINDOW, WORN_LIFE = 40, 150  # cycles


def _dns(raw: pd.DataFrame) -> pd.DataFrame:
    return raw.drop(columns="g").assign(label=np.where(raw["g"], "tunnel", "ordinary"))


def _platooning(raw: pd.DataFrame) -> pd.DataFrame:
    return raw[["N", "F0", "PER", "d0", "v0"]].assign(label=np.where(raw["collision"], "collision", "clear"))


def _rul(raw: pd.DataFrame) -> pd.DataFrame:
    """Moving means, variances and skewnesses, keeping each window's engine so that no split parts its windows."""
    raw = raw.sort_values(["unit", "cycle"])
    engines, statistics = raw.groupby("unit"), {"m": "mean", "v": "var", "s": "skew"}
    windows = {
        name: engines[name[2:]].rolling(WINDOW).agg(statistics[name[0]]).droplevel(0)
        for name in ("s_os2", "m_Nc", "v_Nc", "v_phi", "m_htBleed", "s_htBleed", "m_W31")
    }
    worn = engines["cycle"].transform("max") - raw["cycle"] <= WORN_LIFE
    return raw[["unit"]].assign(**windows, label=np.where(worn, "worn", "healthy")).dropna()


def _lending(raw: pd.DataFrame) -> pd.DataFrame:
    numbers = (
        "loan_amnt term int_rate annual_inc dti delinq_2yrs inq_last_6mths mths_since_last_delinq "
        "mths_since_last_record open_acc revol_bal revol_util total_acc"
    )
    categories = raw[["emp_length", "home_ownership", "verification_status", "purpose"]].astype("category")
    label = np.where(raw["loan_status"] == "Charged Off", "default", "repaid")
    return raw[numbers.split()].join(categories).assign(label=label)


def _network(inputs: pd.DataFrame, labels: np.ndarray, seed: int) -> Any:
    return train_network(inputs.to_numpy(float), labels, hidden=(128, 64, 32), steps=3000, rate=2e-3, seed=seed)


def _trees(inputs: pd.DataFrame, labels: np.ndarray, seed: int) -> Any:
    from xgboost import XGBClassifier

    model = XGBClassifier(n_estimators=60, max_depth=4, learning_rate=0.1, enable_categorical=True, random_state=seed)
    return model.fit(inputs, labels)


@dataclass(frozen=True)
class Dataset:
    file: str  # without .csv or .csv.gz
    prepare: Callable[[pd.DataFrame], pd.DataFrame]
    positive: str  # the model's second class
    train: Callable[[pd.DataFrame, np.ndarray, int], Any] = _network

    def load(self, folder: Path) -> pd.DataFrame:
        """The distinct rows."""
        paths = [path for ending in (".csv", ".csv.gz") if (path := folder / f"{self.file}{ending}").is_file()]
        if not paths:
            raise InputError(f"{folder}: expected {self.file}.csv or {self.file}.csv.gz; found neither")
        try:
            table = self.prepare(pd.read_csv(paths[0]))
        except KeyError as error:
            raise InputError(f"{paths[0]}: a column is missing: {error}") from None
        return table.drop_duplicates(table.columns.drop("label"), ignore_index=True)

    def inputs(self, table: pd.DataFrame, seed: int) -> dict[str, Any]:
        """The `model`, `reference` and `audit` of an audit. An engine's rows all go one way."""
        units = table.get("unit", table.index.to_series())
        trains = units.isin(units.drop_duplicates().sample(frac=TRAINING_SHARE, random_state=seed))
        features = table[trains].drop(columns=["label", "unit"], errors="ignore")
        model = self.train(features, (table["label"][trains] == self.positive).to_numpy(int), seed)
        return {"model": model, "reference": table[trains], "audit": table[~trains]}


DATASETS = {
    "dns": Dataset("dns_tunnel_p2p_zscored", _dns, "tunnel"),
    "platooning": Dataset("platooning", _platooning, "collision"),
    "rul": Dataset("cmapss_fd001_train", _rul, "worn"),
    "lending": Dataset("lending_club_2007_2011", _lending, "default", _trees),
}
