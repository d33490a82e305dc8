"""A likelihood for each group, from runs that were made for any."""
