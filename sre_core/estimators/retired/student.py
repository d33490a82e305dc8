"""Student's t as a function of three unbounded outputs.

With κ = 1/ν = 0.6·logistic(o₂), the location is o₀ and the scale is e^o₁ / (1 + κ).
"""

from collections.abc import Sequence

import numpy as np

from sre_core.arrays import Array, log_student
from sre_core.regression.guards import log_scale


def _standardised(y: Array, outputs: Sequence[Array]) -> tuple[Array, Array, Array]:
    """The error in units of the scale, 1 / scale, and κ."""
    location, size, tail = outputs
    kappa = 0.6 / (1 + np.exp(-tail.clip(-6, 6)))  # ν from 1.7 to 670.
    precision = (1 + kappa) * np.exp(-log_scale(size))
    return (y - location) * precision, precision, kappa


def log_density(y: Array, outputs: Sequence[Array]) -> Array:
    """Up to a constant. The ratio of gamma functions is replaced by its series, −κ/4 + κ³/24."""
    error, precision, kappa = _standardised(y, outputs)
    return np.log(precision) + kappa * (kappa * kappa / 24 - 0.25) + log_student(error * error, 1 / kappa)


def surprise(y: Array, outputs: Sequence[Array]) -> Array:
    """The error that a standard Gaussian would find as unlikely, relative to no error."""
    error, _, kappa = _standardised(y, outputs)
    return np.sign(error) * np.sqrt(-2 * log_student(error * error, 1 / kappa))
