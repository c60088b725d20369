"""Least squares on a model's curves: the engine under the fit and the bootstrap."""
