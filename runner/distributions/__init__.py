"""Families of distributions, for inputs, priors, likelihoods and the parametric bootstrap."""

# Importing a catalogue registers its families.
from runner.distributions import continuous, discrete

__all__ = ["continuous", "discrete"]
