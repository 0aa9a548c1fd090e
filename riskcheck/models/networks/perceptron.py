"""scikit-learn's multi-layer perceptron as a network."""

from typing import Any

import numpy as np
import torch

from riskcheck.models.base import Opaque
from riskcheck.models.networks.calibration import Calibrated
from riskcheck.models.networks.columns import read_columns
from riskcheck.models.networks.network import Network
from riskcheck.models.preprocessing.column_map import Feed
from riskcheck.models.structure import Link
from riskcheck.space import Space

ACTIVATIONS = {
    "identity": torch.nn.Identity,
    "logistic": torch.nn.Sigmoid,
    "relu": torch.nn.ReLU,
    "tanh": torch.nn.Tanh,
}


def as_network(
    mlp: Any,
    preprocess: Any,
    raw: Feed,
    space: Space,
    known: np.ndarray,
    line: tuple[float, float] = (1, 0),
    link: Link | None = None,
) -> Network:
    """`line` is a slope and an intercept to apply to its output, and `link` a calibration of its log-odds."""
    if mlp.out_activation_ != "softmax" and mlp.n_outputs_ > 1:
        raise Opaque("it predicts several labels at once")
    layers: list[torch.nn.Module] = []
    *hidden, (weights, biases) = zip(mlp.coefs_, mlp.intercepts_, strict=True)
    slope, intercept = line
    stages = [*hidden, (weights * slope, biases * slope + intercept)]
    for weights, biases in stages:
        linear = torch.nn.utils.skip_init(torch.nn.Linear, *weights.shape, dtype=torch.float64)
        linear.load_state_dict({"weight": torch.tensor(weights.T), "bias": torch.tensor(biases)})
        layers += [linear.requires_grad_(False), ACTIVATIONS[mlp.activation]()]
    parts = read_columns(preprocess, raw, space, known), torch.nn.Sequential(*layers[:-1])
    return Calibrated(*parts, link) if link else Network(*parts)
