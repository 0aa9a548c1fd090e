"""The exact search for tree ensembles: a compiled branch and bound over boxes of cells."""

from riskcheck.search.trees.solver import ROWS_A_CALL, tree_solver

__all__ = ["ROWS_A_CALL", "tree_solver"]
