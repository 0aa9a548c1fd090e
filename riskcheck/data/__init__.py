"""The tables, and the checks on them."""
