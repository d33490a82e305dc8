"""Posteriors that allow for model error: one for each account of the data, mixed by their evidences."""
