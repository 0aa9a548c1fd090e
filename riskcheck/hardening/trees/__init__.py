"""Tree ensembles. The splits stay as they are, and the leaves get new values."""
