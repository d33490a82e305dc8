"""Priors, as maps to and from a standard normal vector."""
