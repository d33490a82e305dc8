"""Limits that keep arithmetic finite and quick. They are part of what a stored estimator means, so they never change.

Elsewhere, a literal such as 1e-12 beside a divisor or inside a logarithm only keeps it from zero.
"""

import numpy as np

from sre_core.arrays import Array


def tamed(scaled: Array) -> Array:
    """Standardised values, cut off where their fourth powers still fit single precision."""
    return scaled.clip(-1e4, 1e4)


def log_scale(logs: Array) -> Array:
    """The log of an sd of such values, within their range and its inverse."""
    return logs.clip(-9, 9)


def decay(exponents: Array) -> Array:
    """e^x for x ≤ 0, stopped at what is negligible beside 1: subnormal numbers are many times slower."""
    return np.exp(np.maximum(exponents, -30))
