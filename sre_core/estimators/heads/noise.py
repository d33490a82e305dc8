"""The likelihood of a channel's residuals, when their size depends on z."""

from dataclasses import dataclass

import numpy as np
from scipy.special import gammaln

from sre_core.arrays import Array
from sre_core.estimators.smoothing import Basis
from sre_core.estimators.spectral import Affine, ridge, spectrum
from sre_core.files.codec import stored

_FLOOR = 1e-3
"""Added to mean squares, relative to their average, so that a run with no noise is not infinitely likely."""


@stored("noise")
@dataclass(frozen=True)
class Noise:
    """Per channel, `counts` residuals are multivariate Student-t with scale s(z):

    log p = −(count / 2)·log s² − ((count + ν) / 2)·log(1 + Σ residual² / (ν s²))

    Small ν allows for a variance that changes from run to run, and for the error in s itself.
    """

    log_variance: Affine
    """From ψ(z) to log s²."""
    counts: Array
    floors: Array
    degrees: Array

    @classmethod
    def of(cls, psi: Array, mean_squares: Array, counts: Array) -> "Noise":
        """Fit to each run's mean squared residual, (n, channels)."""
        floors = _FLOOR * mean_squares.mean(axis=0) + 1e-10
        targets = np.log(mean_squares + floors)
        landmarks = psi[:300]
        regression, residuals = ridge(spectrum(psi @ landmarks.T), targets)
        ratios, half = np.exp(residuals), counts / 2
        grid = np.geomspace(2, 50, 8)
        fits = [
            gammaln(half + v / 2)
            - gammaln(v / 2)
            - half * np.log(v)
            - (half + v / 2) * np.log1p(counts * ratios / v).mean(axis=0)
            for v in grid
        ]
        return cls(
            Affine(landmarks.T @ regression.weights, regression.bias), counts, floors, grid[np.argmax(fits, axis=0)]
        )

    def log_likelihood(self, channel: int, mean_squares: Array, psi: Array) -> Array:
        """(g, m), from the mean squared residuals (g, m) of g series under m values of z."""
        count, degrees = self.counts[channel], self.degrees[channel]
        log_variance = psi @ self.log_variance.weights[:, channel] + self.log_variance.bias[channel]
        ratio = (np.maximum(mean_squares, 0) + self.floors[channel]) * np.exp(-log_variance)
        return -count / 2 * log_variance - (count + degrees) / 2 * np.log1p(count * ratio / degrees)


def noise_basis(z: Array) -> Basis:
    return Basis.of(z, min(15 * z.shape[1], 60))
