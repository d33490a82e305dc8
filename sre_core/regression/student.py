"""Student's t as a function of three unbounded outputs, chosen so that each can be fitted by itself.

With κ = 1/ν = 0.6·logistic(o₂), the location is o₀ and the scale is e^o₁ / (1 + κ). The Fisher information
of (o₀, o₁, o₂) is then diagonal (Cox and Reid, 1987). Stored estimators depend on this form.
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


def slope_and_information(y: Array, outputs: Sequence[Array], which: int) -> tuple[Array, Array]:
    """∂ log p / ∂ o and its variance, for one of the outputs."""
    error, precision, kappa = _standardised(y, outputs)
    pull = (1 + kappa) * error / (1 + kappa * error * error)
    if which == 0:
        return pull * precision, precision**2 * (1 + kappa) / (1 + 3 * kappa)
    if which == 1:
        return (pull * error - 1) * (outputs[1] >= log_scale(outputs[1])), np.broadcast_to(2 / (1 + 3 * kappa), y.shape)
    by_kappa = (
        (1 - pull * error) / (1 + kappa)
        + kappa * kappa / 8
        - 0.25
        + np.log1p(kappa * error * error) / (2 * kappa * kappa)
        - pull * error / (2 * kappa)
    )
    stretch = kappa * (1 - kappa / 0.6)
    return by_kappa * stretch, 1.5 * (stretch / (1 + kappa)) ** 2
