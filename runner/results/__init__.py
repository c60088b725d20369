"""What a run found, and the folders that keep it."""
