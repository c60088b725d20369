"""From a file, a bundled name or a dict, plus overrides, to a validated experiment."""
