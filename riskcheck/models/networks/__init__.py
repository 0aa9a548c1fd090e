"""Differentiable models. Importing anything here imports torch."""
