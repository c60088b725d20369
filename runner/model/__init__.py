"""Equations bound to parameters and data."""
