"""Families of distributions, for inputs, priors, likelihoods and the parametric bootstrap."""
