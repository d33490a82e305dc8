"""The likelihood of a channel's residuals, when their size depends on z."""

from dataclasses import dataclass

import numpy as np

from sre_core.arrays import Array, log_student
from sre_core.files.codec import stored
from sre_core.regression.ridge import Affine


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

    def log_likelihood(self, channel: int, mean_squares: Array, psi: Array) -> Array:
        """(g, m), from the mean squared residuals (g, m) of g series under m values of z."""
        count, degrees = self.counts[channel], self.degrees[channel]
        log_variance = psi @ self.log_variance.weights[:, channel] + self.log_variance.bias[channel]
        ratio = (np.maximum(mean_squares, 0) + self.floors[channel]) * np.exp(-log_variance)
        return -count / 2 * log_variance + log_student(count * ratio, degrees, count)
