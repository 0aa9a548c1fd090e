"""A quicker exact search for trees that each read at most two features, as an explainable boosting machine's do.

Such trees are `tables`. The search is again a branch and bound over `boxes` of options. Its bound shares each table
out between its two features, by `messages`, and hands what results to the same knapsack as the trees' bound.
Any row that `branching` leaves unfinished goes on to the search of the trees.
"""

from riskcheck.search.trees.pairs.branching import search_tables
from riskcheck.search.trees.pairs.tables import Tables, tables_of

__all__ = ["Tables", "search_tables", "tables_of"]
