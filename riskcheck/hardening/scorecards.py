"""optbinning's scorecard keeps a table of points beside its linear model, and the two must agree.

Each bin's points are  factor · weight · the bin's value + a constant of its variable.  The factor stays as it was, so
a total of points stands for the same odds as before, and a cut-off in points still holds.
"""

from typing import Any

import numpy as np
import pandas as pd

from riskcheck.models.objects import qualified
from riskcheck.models.readers.wrappers import Parts


def scorecard_in(thing: Any) -> Any:
    """None if there is none."""
    found = Parts.of(thing, None, until=lambda each: qualified(each) == "optbinning.Scorecard").last
    return found if qualified(found) == "optbinning.Scorecard" else None


class Scorecard:
    """The original's table."""

    def __init__(self, card: Any) -> None:
        table = card._df_scorecard
        names = card.binning_process_.get_support(names=True)
        self.variables = pd.Index(names).get_indexer(table["Variable"])
        self.values = np.concatenate([_bin_values(card, name) for name in names])
        self.weights = np.ravel(card.estimator_.coef_).copy()
        self.bias = np.ravel(card.estimator_.intercept_)[0]
        self.points = table["Points"].to_numpy(float, copy=True)
        self.base_points = float(card.intercept_)
        terms = np.column_stack([self.values * self.weights[self.variables], np.eye(len(names))[self.variables]])
        self.factor, *self.constants = np.linalg.lstsq(terms, self.points, rcond=None)[0]

    def as_weights(self, multiples: np.ndarray, base_points: float) -> tuple[np.ndarray, float]:
        """The linear model whose total is that of these multiples of each variable's points."""
        moved = (multiples - 1) @ self.constants + base_points - self.base_points
        return multiples * self.weights, self.bias + moved / self.factor

    def write(self, card: Any, weights: np.ndarray, bias: float) -> None:
        moves = self.values * (weights - self.weights)[self.variables] + (bias - self.bias) / len(weights)
        points = self.points + self.factor * moves
        base_points = self.base_points
        if card.intercept_based:  # each variable starts at zero
            least = pd.Series(points).groupby(self.variables).min().to_numpy()
            points = points - least[self.variables]
            base_points += least.sum()
        card.intercept_ = np.rint(base_points) if card.rounding else base_points
        card._df_scorecard["Points"] = np.rint(points) if card.rounding else points
        card._df_scorecard["Coefficient"] = weights[self.variables]


def _bin_values(card: Any, variable: str) -> np.ndarray:
    """What each bin gives the linear model. The last bins are for special codes and for gaps."""
    table = card._df_scorecard
    process = card.binning_process_
    values = table.loc[table["Variable"] == variable, "WoE" if "WoE" in table else "Mean"].to_numpy(float, copy=True)
    stated = (process.binning_transform_params or {}).get(variable, {})
    codes = process.get_binned_variable(variable).special_codes
    specials = len(codes) if isinstance(codes, dict) else 1
    for kind, bins in (("special", slice(-1 - specials, -1)), ("missing", slice(-1, None))):
        if (value := stated.get(f"metric_{kind}", getattr(card, f"_metric_{kind}"))) != "empirical":
            values[bins] = value
    return values
