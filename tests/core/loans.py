"""A loan model whose answers are known: it refuses exactly those whose income is below 50."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import xgboost

SUITE = """\
name: loans
model: {uri: model.ubj, classes: [approved, refused]}
data: {reference: reference.csv, audit: audit.csv, label: status, id: loan}
features:
  income: {type: integer, min: 0, max: 99, scale: 100, importance: 1}
  debt: {scale: 100, importance: 1}
  region: {importance: 1}
threat: {goal: approved, budget: 0.05}
gates:
  - flip_rate <= 0.20
"""
INPUTS = ["income", "debt", "region"]


def table(rows=1000, seed=0):
    """Every income from 0 to 99 equally often, so a budget of 0.05 flips exactly a tenth of the refusals."""
    random = np.random.default_rng(seed)
    income = np.arange(rows) % 100
    return pd.DataFrame(
        {
            "loan": [f"L{seed}-{n:06}" for n in range(rows)],
            "income": income,
            "debt": random.integers(0, 10_000, rows) / 100,
            "region": pd.Categorical(random.choice(["EU", "NA", "None"], rows)),
            "status": np.where(income < 50, "refused", "approved"),
        }
    )


def model(cut=50):
    rows = table()
    stump = xgboost.XGBClassifier(
        n_estimators=1, max_depth=1, learning_rate=1, min_child_weight=0, enable_categorical=True
    )
    return stump.fit(rows[INPUTS], rows["income"] < cut)


def project(suite=SUITE, folder="."):
    """Writes the model, both tables and a suite, and returns the suite's path."""
    folder = Path(folder)
    folder.mkdir(exist_ok=True)
    model().save_model(folder / "model.ubj")
    table(seed=1).to_csv(folder / "reference.csv", index=False)
    table().to_csv(folder / "audit.csv", index=False)
    (folder / "suite.yaml").write_text(suite)
    return str(folder / "suite.yaml")


def start(*arguments, **options):
    command = [sys.executable, "-m", "riskcheck", *arguments]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options)
