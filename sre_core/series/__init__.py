"""Observed and simulated series: reading, aligning and scaling them."""
