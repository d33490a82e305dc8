"""Comparing methods on shared simulations."""
