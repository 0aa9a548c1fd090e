"""Laying out the demo in a folder, as a user's own project would be."""

import shutil
from pathlib import Path

import pandas as pd
import torch
import xgboost
from packaging.version import Version

from riskcheck.cli.demo.network import WEIGHTS, Network
from riskcheck.errors import InputError
from riskcheck.suite import load_suite

HERE = Path(__file__).parent
SUITES = ("german-xgboost.yaml", "german-network.yaml")
CREDIT = "german_credit.md"
WRITTEN = (*SUITES, "network.py", "reference.csv", "validation.csv", "audit.csv", "xgboost.ubj", WEIGHTS)
REFERENCE_ROWS = 400
AUDIT_ROWS = 400  # the rest are for validation


def lay_out(folder: Path) -> list[Path]:
    """Writes the tables and the trained models, and returns the suites. A suite that the user has edited is kept."""
    if Version(xgboost.__version__) < Version("3.1"):  # an earlier one keeps no names for its categories
        raise InputError(f"the demo needs XGBoost 3.1 or later; found {xgboost.__version__}")
    if not (folder / CREDIT).exists() and (taken := [name for name in WRITTEN if (folder / name).exists()]):
        raise InputError(f"{folder / taken[0]}: the demo needs this name. Choose another folder with --out")
    folder.mkdir(parents=True, exist_ok=True)
    for name in (CREDIT, *SUITES, "network.py"):
        if not (folder / name).exists():
            shutil.copyfile(HERE / name, folder / name)
    table = pd.read_csv(HERE / "german_credit.csv.gz").sample(frac=1, random_state=0)
    table = table.astype(dict.fromkeys(table.select_dtypes(exclude="number"), "category"))
    reference = table[:REFERENCE_ROWS]
    reference.to_csv(folder / "reference.csv", index=False)
    table[REFERENCE_ROWS:-AUDIT_ROWS].to_csv(folder / "validation.csv", index=False)
    table[-AUDIT_ROWS:].to_csv(folder / "audit.csv", index=False)
    rows = reference.drop(columns="risk")
    bad = reference["risk"] == "bad"
    trees = xgboost.XGBClassifier(n_estimators=120, max_depth=4, learning_rate=0.1, enable_categorical=True)
    trees.fit(rows, bad).save_model(folder / "xgboost.ubj")
    torch.save(_train_network(rows, bad).state_dict(), folder / WEIGHTS)
    return [folder / name for name in SUITES]


def _train_network(rows: pd.DataFrame, bad: pd.Series) -> Network:
    suite = load_suite(HERE / "german-network.yaml")
    indices = {
        name: pd.Categorical(rows[name], spec.levels).codes for name, spec in suite.features.items() if spec.levels
    }
    inputs = torch.tensor(rows.assign(**indices)[suite.model.columns].to_numpy("float32"))
    labels = torch.tensor(bad.to_numpy(int))
    with torch.random.fork_rng():
        torch.manual_seed(0)
        network = Network(inputs.mean(dim=0), inputs.std(dim=0))
    optimiser = torch.optim.Adam(network.parameters(), lr=0.01, weight_decay=0.02)
    for _ in range(150):
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy(network(inputs), labels).backward()
        optimiser.step()
    return network
