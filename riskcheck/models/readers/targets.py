"""What a `TransformedTargetRegressor` does to its regressor's answer. Only steps known to be monotone are read."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy.special import exp10, expit, inv_boxcox

from riskcheck.models.base import Opaque
from riskcheck.models.objects import qualified
from riskcheck.models.structure import Link

SCALERS = tuple(f"sklearn.{name}Scaler" for name in ("Standard", "MinMax", "MaxAbs", "Robust"))
MONOTONE = (None, np.exp, np.expm1, np.exp2, np.sinh, np.negative, exp10, expit)
LARGEST = 1e30  # a transformer refuses infinity
POWER_ROUNDINGS = 256  # an allowance, in the regressor's own precision, for writing a power's inverse out


def undone(link: Link, transformers: list[Any], dtype: type) -> Link:
    """`link`, followed by the inverse of the transformer, if there is one. The regressor answers in `dtype`."""
    if not transformers:
        return link
    transformer = _only(transformers)
    name = qualified(transformer)
    is_function = name == "sklearn.FunctionTransformer" and not transformer.inv_kw_args
    if name == "sklearn.PowerTransformer":
        error = link.error + POWER_ROUNDINGS * float(np.finfo(dtype).eps)
        return replace(link, probabilities=partial(_unpowered, transformer, link), error=error, grain=0.0)
    if is_function and transformer.inverse_func is np.square:  # a regressor's own link changes sign only at 0
        return replace(link, probabilities=partial(_inverted, transformer, link, dtype), turns=(0.0,))
    if name in (*SCALERS, "sklearn.QuantileTransformer") or (is_function and transformer.inverse_func in MONOTONE):
        return replace(link, probabilities=partial(_inverted, transformer, link, dtype))
    raise Opaque("the inverse of its target's transformation is not known to be monotone")


def line(transformers: list[Any]) -> tuple[float, float]:
    """The slope and the intercept of the inverse."""
    if not transformers:
        return 1.0, 0.0
    if qualified(transformer := _only(transformers)) not in SCALERS:
        raise Opaque("its target's transformation is not a straight line")
    at_zero, at_one = transformer.inverse_transform(np.array([[0.0], [1.0]]))[:, 0]
    return at_one - at_zero, at_zero


def _only(transformers: list[Any]) -> Any:
    if len(transformers) > 1:
        raise Opaque("it transforms its target more than once")
    return transformers[0]


def _inverted(transformer: Any, link: Link, dtype: type, sums: np.ndarray) -> np.ndarray:
    answers = np.nan_to_num(link.probabilities(sums)).clip(-LARGEST, LARGEST).astype(dtype)
    inverse = getattr(transformer, "inverse_func", None) or transformer.inverse_transform
    return np.asarray(inverse(answers.reshape(-1, 1)), float).reshape(sums.shape)


def _unpowered(transformer: Any, link: Link, sums: np.ndarray) -> np.ndarray:
    """Beyond its range the transformer gives NaN. Here that is an infinity, which keeps the link monotone."""
    values = link.probabilities(sums).astype(float)
    if transformer.standardize:
        values = values * transformer._scaler.scale_ + transformer._scaler.mean_
    power = transformer.lambdas_[0]

    def inverse(values: np.ndarray, power: float) -> np.ndarray:
        return np.where(values * power > -1, inv_boxcox(values, power), 0.0 if power > 0 else np.inf)

    if transformer.method == "box-cox":
        return inverse(values, power)
    return np.where(values >= 0, inverse(values, power) - 1, 1 - inverse(-values, 2 - power))
