"""Many jobs of one experiment, with a summary."""
