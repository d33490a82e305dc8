"""Likelihood-to-evidence ratio estimators."""
