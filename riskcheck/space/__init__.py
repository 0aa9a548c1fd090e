"""The feature space: the only place that knows which edits are legal and what they cost."""

from riskcheck.space.constraints.expressions import TOLERANCE
from riskcheck.space.cost import max_cost
from riskcheck.space.feature import Feature
from riskcheck.space.space import Space

__all__ = ["TOLERANCE", "Feature", "Space", "max_cost"]
