"""The draws that a round is aimed by, and a quick look at the posterior that they surround."""

from typing import NamedTuple

import numpy as np

from sre_core.arrays import Array
from sre_core.priors.gaussian import Gaussian
from sre_core.sampling.target import Target
from sre_core.sampling.tempering import temper

_PARTICLES, _PARTICLES_EACH = 300, 8


class Wide(NamedTuple):
    z: Array
    """From prior × √r."""
    points: Array
    target: Target
    """The likeliest account's draws from that, with any coordinates of its error; and its posterior's density."""

    def glimpse(self, rng: np.random.Generator) -> Array:
        """A few hundred draws of the posterior. They start next to it, and so cost little."""
        count = max(_PARTICLES, _PARTICLES_EACH * self.points.shape[1])
        return temper(self.target, Gaussian.of(self.points), rng, count).z[:, : self.z.shape[1]]
