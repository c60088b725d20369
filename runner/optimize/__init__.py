"""Find the best parameters: search, Levenberg-Marquardt and variable projection."""
