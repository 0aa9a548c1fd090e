"""The exact solver for linear models and scorecards."""

from riskcheck.search.additive.solver import additive_solver

__all__ = ["additive_solver"]
