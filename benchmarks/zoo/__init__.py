"""Simulators with exact likelihoods, each put together from a seed."""
