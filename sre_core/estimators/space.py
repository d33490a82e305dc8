"""The coordinates that the default method's regressions work in."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import ndtr, ndtri

from sre_core.arrays import Array
from sre_core.priors.gaussian import Gaussian
from sre_core.priors.prior import Prior
from sre_core.regression.functions import Curves


@dataclass(frozen=True)
class Space:
    """`coordinates`, whitened over the runs."""

    prior: Prior
    frame: Gaussian
    snapped: bool = True

    @classmethod
    def of(cls, z: Array, prior: Prior) -> "Space":
        """Not snapped, so that a parameter with one value in all the runs still has a spread."""
        return cls(prior, Gaussian.of(coordinates(z, prior, snapped=False)))

    def white(self, z: Array) -> Array:
        return self.frame.whiten(coordinates(z, self.prior, self.snapped))

    def z(self, white: Array) -> Array:
        """The inverse of `white`."""
        c = self.coordinates(white)
        return np.where(self.prior.bounded, ndtri(c.clip(1e-15, 1 - 1e-15)), c)

    def coordinates(self, white: Array) -> Array:
        return self.frame.mean + white @ self.frame.root


def coordinates(z: Array, prior: Prior, snapped: bool = True) -> Array:
    """z, or Φ(z) for a parameter with two bounds.

    Such a parameter levels off as z grows, and so does the simulator. In Φ(z) it is smooth and free of
    long tails, where a regression would have to extrapolate. A discrete value has one place, or a smooth fit would
    blur it into its neighbours.
    """
    z = prior.snapped(z) if snapped else z
    return np.where(prior.bounded, ndtr(z), z)


def smooth_inputs(z: Array, prior: Prior) -> Array:
    """`coordinates`, but a discrete parameter's own value: in z, the output would be a staircase."""
    found = coordinates(z, prior, snapped=False)
    return np.where(prior.discrete, prior.from_normal(z), found) if any(prior.discrete) else found


def curves(prior: Prior) -> Curves:
    """z, each parameter's own value and its logarithm, where those are no straight lines in its coordinate.

    A simulator's rates and sizes are most often linear in one of them. The other parameters are at their medians.
    """
    grid, found = np.linspace(-4, 4, 257), list[Any]()
    for k, axis in enumerate(np.eye(len(prior))):
        c, theta = coordinates(z := np.outer(grid, axis), prior, False)[:, k], prior.from_normal(z)[:, k]
        lines = [c]
        for values in (theta, *([np.log(theta)] if theta.min() > 0 else []), grid):
            is_finite = np.abs(values).max() < 1e100 and np.ptp(values) > 0
            if is_finite and all(np.corrcoef(values, line)[0, 1] ** 2 < 1 - 1e-6 for line in lines):
                found.append((k, c, values))
                lines.append(values)
    owners, *tables = ([one[part] for one in found] for part in range(3))
    return Curves(np.array(owners, dtype=int), *(np.reshape(table, (-1, len(grid))) for table in tables))
