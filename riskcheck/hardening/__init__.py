"""Refitting a model's own leaves or weights, so that fewer of its decisions can be reversed.

`refit` holds the method. It sees a model as an `Adjustable`, of which there is one for `trees`, one for `linear` models
and one for `networks`. It sees the threat as `probes`, and the decision as `boundaries`. `tuning` chooses its settings,
and `storage` writes the result in the original's format.
"""
