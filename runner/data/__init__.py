"""Tables as people save them, to clean columns."""
