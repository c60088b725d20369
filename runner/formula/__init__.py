"""The formula language: parse once, then evaluate, differentiate and inspect the same tree."""
