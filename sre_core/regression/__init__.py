"""Regressions for a few hundred runs. They know nothing of simulators."""
