"""Factor analysis: errors as a few that are shared, and one of each value's own."""

import numpy as np

from sre_core.arrays import Array
from sre_core.emulator.channels import Channels

_FACTORS = 20
"""At most. Declared noise pays for the square of their number."""
_SWEEPS = 8
"""The factors and the own variances are found in turn, so many times."""
_FLOOR = 1e-3
"""A value's own variance is at least this share of its channel's whole. The factors of n runs miss some of the next."""


def factorise(errors: Array, channels: Channels) -> tuple[Array, Array]:
    """For errors (n, D) of about unit size: each value's own sd, and orthogonal factors (D, r) in those units.

    A factor counts if its variance stands out from the Marchenko–Pastur law of pure noise. A value's own variance is
    pulled towards its channel's, as far as chance explains their differences.
    """
    n, size = errors.shape
    total, ratio = (errors**2).mean(axis=0), size / n
    floor = _FLOOR * channels.level(total) + 1e-10
    own, edge = total + floor, 1.05 * (1 + np.sqrt(ratio)) ** 2  # The law's edge, and a margin for its scatter.
    for _ in range(_SWEEPS):
        units = np.sqrt(own)
        values, vectors = _leading(errors / (units * np.sqrt(n)), edge, min(_FACTORS, size // 2, n // 4))
        logs = np.log(np.maximum(total - own * (vectors**2 @ (values - 1)), 0) / (1 - len(values) / n) + floor)
        # By chance alone, the log of a variance from n errors with somewhat heavy tails varies by 2.5 / n.
        apart = logs - channels.level(logs)
        own = np.exp(logs - apart * np.minimum(1, 2.5 / n / (channels.level(apart**2) + 1e-12)))
    # Such eigenvalues overshoot, by ratio·λ / (λ − 1).
    spikes = (values - ratio - 1 + np.sqrt((values - ratio - 1) ** 2 - 4 * ratio)) / 2
    return units, vectors * np.sqrt(spikes)


def _leading(matrix: Array, least: float, most: int) -> tuple[Array, Array]:
    """The largest eigenvalues of MᵀM above `least`, and their vectors; from MMᵀ if that is smaller."""
    wide = matrix.shape[1] > len(matrix)
    values, vectors = np.linalg.eigh(matrix @ matrix.T if wide else matrix.T @ matrix)
    keep = np.flatnonzero(values > least)[::-1][:most]
    return values[keep], matrix.T @ vectors[:, keep] / np.sqrt(values[keep]) if wide else vectors[:, keep]
