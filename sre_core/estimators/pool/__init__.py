"""The default method: several heads, weighed on held-out runs."""
