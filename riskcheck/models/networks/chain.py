"""A plain stack of ReLU layers, differentiated by hand: on a small network, autograd costs as much as the sums."""

from collections.abc import Callable, Sequence

import numpy as np

from riskcheck.models.base import Opaque
from riskcheck.models.networks.activations import RELU
from riskcheck.models.networks.columns import Columns
from riskcheck.models.networks.layers import Layer

Backward = Callable[[np.ndarray], np.ndarray]  # from a weight for each logit to the gradient of their weighted sum


class Chain:
    """It takes encoded rows without gaps."""

    def __init__(self, columns: Columns, layers: Sequence[Layer], centre: np.ndarray, dtype: np.dtype) -> None:
        """Rows are measured from `centre`, or float32 would lose the changes to a large value."""
        if not all(curve.straight for curve in columns.curves):
            raise Opaque("its preprocessing is not linear")
        if any(layer.weights.keys() - {0} != {stage} for stage, layer in enumerate(layers, 1)):
            raise Opaque("its layers are not a plain stack")
        if any(layer.activation != RELU for layer in layers):
            raise Opaque("it has other activations than ReLU")
        matrices = [layer.weights[stage].T for stage, layer in enumerate(layers, 1)]
        biases = [layer.weights.get(0, np.zeros((len(layer), 1)))[:, 0] for layer in layers]
        slopes = columns.slopes.numpy() * (columns.sources.numpy() == np.arange(len(centre))[:, None])
        biases[0] = biases[0] + (columns.offsets.numpy() + centre @ slopes) @ matrices[0]
        matrices[0] = slopes @ matrices[0]
        self.centre = centre
        self.dtype = dtype
        self.biases = [bias.astype(dtype) for bias in biases]
        self.matrices = [matrix.astype(dtype, order="C") for matrix in matrices]

    def __call__(self, rows: np.ndarray) -> tuple[np.ndarray, Backward]:
        """The logits, and the way back from them."""
        values = (rows - self.centre).astype(self.dtype)
        active = []
        for matrix, bias in zip(self.matrices[:-1], self.biases, strict=False):
            values = values @ matrix
            values += bias
            active.append(values > 0)
            values *= active[-1]

        def backward(weights: np.ndarray) -> np.ndarray:
            gradient = weights.astype(self.dtype) @ self.matrices[-1].T
            for matrix, units in zip(self.matrices[-2::-1], reversed(active), strict=True):
                gradient *= units
                gradient = gradient @ matrix.T
            return gradient

        return (values @ self.matrices[-1] + self.biases[-1]).astype(float), backward
