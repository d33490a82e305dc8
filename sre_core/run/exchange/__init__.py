"""Runs that are made elsewhere."""
