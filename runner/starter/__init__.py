"""A first experiment file for a table."""
