"""Trains the three audits that the published figures are measured on, from public data.

    python -m benchmarks.inputs OUT [--data FOLDER]

It writes `OUT/NAME/suite.yaml` for `default-trees`, `default-network` and `german-network`. FOLDER holds
`default_credit_card.csv.gz` (Yeh and Lien, UCI) and `credit_g.csv` (Hofmann, UCI); without it, they come from OpenML.
"""

import argparse
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from ruamel.yaml import YAML

from benchmarks.hard_trees import boosted
from papers.lowprofool.datasets import DATASETS, split
from papers.training import train_network

PERSONAL = {name: {"change": "never"} for name in ("SEX", "EDUCATION", "AGE")}
NETWORK = {"uri": "model.pt", "output": "logits", "classes": [0, 1], "trust_pickle": True}


def write(folder: Path, reference: pd.DataFrame, audit: pd.DataFrame, **keys: Any) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    reference.to_parquet(folder / "reference.parquet", index=False)
    audit.to_parquet(folder / "audit.parquet", index=False)
    data = {"reference": "reference.parquet", "audit": "audit.parquet", "label": "label", "max_rows": keys.pop("rows")}
    YAML().dump({"name": folder.name, "data": data, **keys, "gates": ["flip_rate <= 0.10"]}, folder / "suite.yaml")
    return folder


def default_audits(out: Path, data: Path | None) -> None:
    table = DATASETS["default"].load(data).astype(int)
    reference = table.sample(frac=0.8, random_state=0)
    tables = reference, table.drop(reference.index)
    inputs, labels = reference.drop(columns="label"), reference["label"]
    keys = {"model": {"uri": "model.ubj"}, "features": PERSONAL, "threat": {"goal": 0, "budget": 0.002}}
    boosted(300, 6).fit(inputs, labels).save_model(
        write(out / "default-trees", *tables, rows=100, **keys) / "model.ubj"
    )
    keys |= {"model": NETWORK, "threat": {"goal": 0, "budget": 0.01}}
    network = train_network(inputs.to_numpy(), labels.to_numpy(), hidden=[64] * 2, steps=5000)
    torch.save(network, write(out / "default-network", *tables, rows=250, **keys) / "model.pt")


def german_audit(out: Path, data: Path | None) -> None:
    """The setting of Ballet et al. (2019), in which every feature is continuous."""
    training, _, test = split(DATASETS["german"].load(data), seed=0)
    inputs = training.drop(columns="label").to_numpy()
    network = train_network(inputs, training["label"].to_numpy(), hidden=[100] * 5, steps=1200, rate=1e-4)
    threat = {"goal": "any", "budget": 0.01, "scale": "range"}
    keys = {"model": NETWORK, "features": {"*": {"type": "number", "step": 0}}, "threat": threat}
    torch.save(network, write(out / "german-network", training, test, rows=250, **keys) / "model.pt")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("out", type=Path)
    parser.add_argument("--data", type=Path, metavar="FOLDER")
    options = parser.parse_args()
    default_audits(options.out, options.data)
    german_audit(options.out, options.data)
