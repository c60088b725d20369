"""Each method takes a problem and an executor, and returns plain-data findings."""
