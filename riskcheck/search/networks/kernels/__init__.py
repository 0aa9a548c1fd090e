"""The compiled inner loops of the search and of the proofs."""
