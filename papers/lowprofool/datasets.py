"""The paper's four credit data sets, as numeric tables with a `label` of 0 or 1.

Amounts, counts, ordered categories and two-level flags are kept. Unordered categories are dropped.
"""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from riskcheck.errors import InputError

TEST_ROWS = 250
VALIDATION_ROWS = 50


def _ranks(column: pd.Series, levels: list[str]) -> pd.Series:
    return column.astype(str).map({level: rank for rank, level in enumerate(levels)})


def _german(raw: pd.DataFrame) -> pd.DataFrame:
    amounts = "duration credit_amount installment_commitment residence_since age existing_credits num_dependents"
    ordered = {
        "checking_status": ["<0", "0<=X<200", ">=200", "no checking"],
        "savings_status": ["<100", "100<=X<500", "500<=X<1000", ">=1000", "no known savings"],
        "employment": ["unemployed", "<1", "1<=X<4", "4<=X<7", ">=7"],
        "own_telephone": ["none", "yes"],
        "foreign_worker": ["yes", "no"],
    }
    ranks = {name: _ranks(raw[name], levels) for name, levels in ordered.items()}
    return raw[amounts.split()].assign(**ranks, label=_ranks(raw["class"], ["bad", "good"]))


def _australian(raw: pd.DataFrame) -> pd.DataFrame:
    return raw[[f"A{number}" for number in (1, 2, 3, 7, 8, 9, 10, 11, 13, 14)]].assign(label=raw["A15"])


def _default(raw: pd.DataFrame) -> pd.DataFrame:
    names = ["LIMIT_BAL", "SEX", "EDUCATION", "MARRIAGE", "AGE", "PAY_0", *(f"PAY_{month}" for month in range(2, 7))]
    names += [f"{kind}_AMT{month}" for kind in ("BILL", "PAY") for month in range(1, 7)]
    on_openml = {f"x{number}": name for number, name in enumerate(names, 1)} | {"y": "default.payment.next.month"}
    raw = raw.rename(columns=on_openml)
    return raw[names].drop(columns="MARRIAGE").assign(label=raw["default.payment.next.month"])


def _lending(raw: pd.DataFrame) -> pd.DataFrame:
    amounts = (
        "loan_amnt term int_rate installment annual_inc dti delinq_2yrs inq_last_6mths open_acc pub_rec revol_bal "
        "revol_util total_acc pub_rec_bankruptcies"
    )
    return raw[amounts.split()].assign(
        grade=_ranks(raw["grade"], list("ABCDEFG")),
        sub_grade=_ranks(raw["sub_grade"], [f"{grade}{part}" for grade in "ABCDEFG" for part in range(1, 6)]),
        emp_length=_ranks(
            raw["emp_length"], ["< 1 year", "1 year", *(f"{n} years" for n in range(2, 10)), "10+ years"]
        ),
        label=_ranks(raw["loan_status"], ["Charged Off", "Fully Paid"]),
    )


@dataclass(frozen=True)
class Dataset:
    file: str  # without .csv or .csv.gz
    openml: int | None
    numeric: Callable[[pd.DataFrame], pd.DataFrame]

    def load(self, folder: Path | None) -> pd.DataFrame:
        """The complete rows, from the folder or else from OpenML."""
        if folder:
            paths = [path for ending in (".csv", ".csv.gz") if (path := folder / f"{self.file}{ending}").is_file()]
            if not paths:
                raise InputError(f"{folder}: expected {self.file}.csv or {self.file}.csv.gz; found neither")
            raw = pd.read_csv(paths[0])
        elif self.openml:
            from sklearn.datasets import fetch_openml

            raw = fetch_openml(data_id=self.openml, as_frame=True).frame
        else:
            raise InputError(f"OpenML lacks this data set. Name a folder that holds {self.file}.csv with --data")
        try:
            return self.numeric(raw).astype(float).dropna()
        except (KeyError, ValueError) as error:
            raise InputError(f"{self.file}: a column is missing or is not numeric: {error}") from None


DATASETS = {
    "german": Dataset("credit_g", 31, _german),
    "default": Dataset("default_credit_card", 42477, _default),
    "australian": Dataset("australian", 40981, _australian),
    "lending": Dataset("lending_club_2007_2011", None, _lending),
}


def split(table: pd.DataFrame, seed: int) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
    """Training, validation and test rows, after the larger class is cut to the size of the smaller."""
    counts, held_out = table["label"].value_counts().reindex([0, 1], fill_value=0), TEST_ROWS + VALIDATION_ROWS
    if 2 * counts.min() <= held_out:
        raise InputError(f"expected over {held_out // 2} complete rows of each class; found {counts.tolist()}")
    balanced = table.groupby("label").sample(counts.min(), random_state=seed).sample(frac=1, random_state=seed)
    balanced = balanced.astype({"label": int}).reset_index(drop=True)
    return balanced[held_out:], balanced[TEST_ROWS:held_out], balanced[:TEST_ROWS]
