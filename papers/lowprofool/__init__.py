"""The experiment of Ballet et al., "Imperceptible Adversarial Attacks on Tabular Data" (2019)."""
