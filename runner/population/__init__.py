"""Models whose parameters vary between subjects: what all three methods share."""
