"""Heads that are no longer fitted. Stored estimators hold them, so they still score."""

from sre_core.estimators.retired import autoregression, trajectory

__all__ = ["autoregression", "trajectory"]
