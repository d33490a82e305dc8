"""Format 2's emulator of the output before declared noise: link(x) | z ~ N(μ(z), S(z)·(LLᵀ + I)·S(z))."""

from dataclasses import dataclass

import numpy as np

from sre_core.arrays import Array
from sre_core.emulator.link import Link
from sre_core.emulator.model import Moments
from sre_core.files.codec import stored
from sre_core.regression.gaussian_process import Regression
from sre_core.regression.ridge import Affine


@stored("latent")
@dataclass(frozen=True)
class Latent:
    """It stands in for an `Emulator` in the head of declared noise."""

    link: Link
    mean: Regression
    log_sizes: Regression
    axes: Affine
    size_axes: Affine
    """From what those two give, to μ and to log S."""
    largest: Array
    """Of log S."""
    factors: Array

    def __call__(self, z: Array) -> Moments:
        size = np.exp(np.minimum(self.size_axes(self.log_sizes(z)), self.largest))
        return Moments(self.axes(self.mean(z)), size, np.ones((len(z), 1)))
