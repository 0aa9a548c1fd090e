"""The exact search for tree ensembles: a compiled branch and bound over boxes of cells.

The problem is the optimal evasion of Kantchelian, Tygar and Joseph (2016), "Evasion and Hardening of Tree Ensemble
Classifiers", who give it to a solver of mixed-integer programs. Like Veritas (Devos, Meert and Davis, 2021, "Versatile
Verification of Tree Ensembles"), this search has a lower and an upper bound whenever it stops. Its bound is not taken
from either paper, and is derived in full in these modules.

Read `layout` for the words. The proof then runs through `cells`, `boxes`, `routes`, `rises`, `credits`, `knapsack`,
`bounds`, `branching` and `targets`. `strategy` shares out the work, and `splits` chooses where to branch. `picks`,
`greedy` and `survey` only look for flips. `blends` and `steps` extend the search to a blend of several models.
`pairs` is a quicker search for trees of one or two features.
"""

from riskcheck.search.trees.solver import ROWS_A_CALL, tree_solver
from riskcheck.search.trees.steps import stepped_solver

__all__ = ["ROWS_A_CALL", "stepped_solver", "tree_solver"]
