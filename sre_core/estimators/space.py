"""The coordinates that the default method's regressions work in."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri

from sre_core.arrays import Array
from sre_core.priors.gaussian import Gaussian
from sre_core.priors.prior import Prior


@dataclass(frozen=True)
class Space:
    """`coordinates`, whitened over the runs."""

    prior: Prior
    frame: Gaussian

    @classmethod
    def of(cls, z: Array, prior: Prior) -> "Space":
        return cls(prior, Gaussian.of(coordinates(z, prior)))

    def white(self, z: Array) -> Array:
        return self.frame.whiten(coordinates(z, self.prior))

    def z(self, white: Array) -> Array:
        """The inverse of `white`."""
        c = self.coordinates(white)
        return np.where(self.prior.bounded, ndtri(c.clip(1e-15, 1 - 1e-15)), c)

    def coordinates(self, white: Array) -> Array:
        return self.frame.mean + white @ self.frame.root


def coordinates(z: Array, prior: Prior) -> Array:
    """z, or Φ(z) for a parameter with two bounds.

    Such a parameter levels off as z grows, and so does the simulator. In Φ(z) it is smooth and free of
    long tails, where a regression would have to extrapolate.
    """
    return np.where(prior.bounded, ndtr(z), z)


def smooth_inputs(z: Array, prior: Prior) -> Array:
    """`coordinates`, but a discrete parameter's own value: in z, the output would be a staircase."""
    found = coordinates(z, prior)
    return np.where(prior.discrete, prior.from_normal(z), found) if any(prior.discrete) else found
