"""The tables and threats on which hardening is measured."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

PERSONAL = ("SEX", "EDUCATION", "MARRIAGE", "AGE")
TERMS = ("loan_amnt", "term", "int_rate", "installment")


@dataclass(frozen=True)
class Setting:
    file: str
    label: str
    refused: Any  # the label of the rows that should be refused
    budget: float
    share: float  # of the rows that every model refuses
    locked: tuple[str, ...] = ()

    def tables(self, folder: Path, seed: int = 0) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Two thirds to train on and a third to audit: the complete numeric columns, and `label` as 0 or 1."""
        table = pd.read_csv(folder / self.file).drop(columns="ID", errors="ignore").drop_duplicates()
        if self.label == "failing":
            table = _cycles(table)
        labels = (table.pop(self.label) == self.refused).astype(int)
        table = table.select_dtypes("number").dropna(axis=1)
        table = table.loc[:, table.nunique() > 1].assign(label=labels)
        table = table.iloc[np.random.default_rng(seed).permutation(len(table))].reset_index(drop=True)
        return table[: 2 * len(table) // 3], table[2 * len(table) // 3 :].reset_index(drop=True)

    def suite(self, cut: float) -> dict[str, Any]:
        return {
            "name": "hardening",
            "model": {"classes": [0, 1], "threshold": {1: cut}},
            "data": {"label": "label"},
            "features": {name: {"change": "never"} for name in self.locked},
            "threat": {"goal": 0, "budget": self.budget},
            "gates": ["flip_rate <= 0.10"],
        }


def _cycles(table: pd.DataFrame) -> pd.DataFrame:
    """Each cycle's sensors, and whether its engine fails within 30 more."""
    left = table.groupby("unit")["cycle"].transform("max") - table["cycle"]
    return table.drop(columns=["unit", "cycle"]).assign(failing=left <= 30)


CARD = ("default_credit_card.csv.gz", "default.payment.next.month", 1)
SETTINGS = {
    "card": Setting(*CARD, 0.01, 0.15, PERSONAL),
    "card-narrow": Setting(*CARD, 0.002, 0.15, PERSONAL),
    "lending": Setting("lending_club_2007_2011.csv.gz", "loan_status", "Charged Off", 0.02, 0.15, TERMS),
    "phishing": Setting("url_phishing.csv.gz", "status", "phishing", 0.01, 0.5),
    "platooning": Setting("platooning.csv", "collision", 1, 0.01, 0.35),
    "engines": Setting("rul_windows_zscored.csv.gz", "RUL_binary", 1, 0.01, 0.5),
    # The method was settled without these two, and their settings were fixed before any model was fitted to them.
    "dns": Setting("dns_tunnel_p2p_zscored.csv.gz", "g", 1, 0.01, 0.5),
    "sensors": Setting("cmapss_fd001_train.csv.gz", "failing", True, 0.01, 0.15),
}
