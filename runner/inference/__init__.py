"""From a fit to its errors, intervals, bands and verdicts."""
