"""A study as a value, from a file or from Python."""
