"""Simulators of ten kinds whose likelihoods are known, and how a posterior is scored against the exact one."""
