"""A network as matrices, with the most that its floating-point arithmetic can stray from them.

With x_s for the values of stage s as the network computed them, every `Layer` keeps this true:

    |computed value − Σ_s weights[s] @ x_s|  ≤  Σ_s errors[s] @ |x_s|.

An exact linear map M keeps it true with M @ weights and |M| @ errors, by the triangle inequality. `Layer.rounded`
accounts for the roundings, and `tracing` says how many each operation makes. An activation starts a new stage.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from riskcheck.models.networks.activations import RELU, Activation

# The proof needs this: float32's unit roundoff u. The extra 1% is left for the float64 that proofs are worked in.
ROUNDOFF = 1.01 * 2.0**-24


@dataclass(frozen=True)
class Layer:
    """Values computed from earlier stages: stage 0 is the number 1, stage 1 the input, the others activations."""

    weights: dict[int, np.ndarray]
    errors: dict[int, np.ndarray]
    activation: Activation = RELU  # which follows it, if it is one of a network's hidden layers

    @staticmethod
    def stage(index: int, width: int) -> "Layer":
        return Layer({index: np.eye(width)}, {index: np.zeros((width, width))})

    @staticmethod
    def constant(values: np.ndarray) -> "Layer":
        return Layer({0: values[:, None]}, {0: np.zeros((len(values), 1))})

    @staticmethod
    def stack(parts: Sequence["Layer"]) -> "Layer":
        total = sum(map(len, parts))
        start = 0
        stacked = Layer({}, {})
        for part in parts:
            for into, own in ((stacked.weights, part.weights), (stacked.errors, part.errors)):
                for stage, block in own.items():
                    into.setdefault(stage, np.zeros((total, block.shape[1])))[start : start + len(part)] = block
            start += len(part)
        return stacked

    def __len__(self) -> int:
        return len(next(iter(self.weights.values())))

    def __getitem__(self, which: np.ndarray) -> "Layer":
        return Layer({s: w[which] for s, w in self.weights.items()}, {s: e[which] for s, e in self.errors.items()})

    def __add__(self, other: "Layer") -> "Layer":
        both = Layer.stack([self, other])
        size = len(self)
        weights, errors = ({s: b[:size] + b[size:] for s, b in part.items()} for part in (both.weights, both.errors))
        return Layer(weights, errors)

    def scaled(self, factors: np.ndarray | float) -> "Layer":
        column = np.reshape(factors, (-1, 1))
        weights = {stage: column * block for stage, block in self.weights.items()}
        return Layer(weights, {stage: np.abs(column) * block for stage, block in self.errors.items()})

    def mapped(self, matrix: np.ndarray) -> "Layer":
        weights = {stage: matrix @ block for stage, block in self.weights.items()}
        return Layer(weights, {stage: np.abs(matrix) @ block for stage, block in self.errors.items()})

    def rounded(self, times: int) -> "Layer":
        """The same values, after n = `times` roundings.

        Each rounding multiplies a value by some 1 + δ with |δ| ≤ u. While n u < 1, a product of n such factors is
        within γ = n u / (1 − n u) of 1 (Higham, Accuracy and Stability of Numerical Algorithms, Lemma 3.1). The value
        is at most (|weights| + errors) @ |x| in size, so the errors grow by γ times that.

        In a sum of n products, no term is rounded more than n times, whatever the order of the additions. So this
        also covers a matrix product, if it is applied to the inputs. It does not cover overflow or underflow, which
        the verifier allows for by itself.
        """
        gamma = times * ROUNDOFF / (1 - times * ROUNDOFF)
        return Layer(self.weights, {s: e + gamma * (e + np.abs(self.weights[s])) for s, e in self.errors.items()})


def run_layers(layers: Sequence[Layer], columns: np.ndarray) -> np.ndarray:
    """The logits: every layer but the last is followed by its activation."""
    stages = [np.ones((len(columns), 1)), columns]
    for layer in layers:
        values = np.sum([stages[stage] @ block.T for stage, block in layer.weights.items()], axis=0)
        stages.append(layer.activation.function(values))
    return values
