"""Run folders, and the terminal."""
