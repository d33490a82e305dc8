"""Posterior draws from a log density, or by rejection."""
