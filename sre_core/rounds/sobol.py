"""Space-filling draws. Each is distributed as a random one would be, but together they leave smaller gaps."""

import warnings

import numpy as np
from scipy.special import ndtri
from scipy.stats import qmc

from sre_core.arrays import Array
from sre_core.priors.gaussian import Mixture


def uniforms(start: int, count: int, dimensions: int, rng: np.random.Generator) -> Array:
    """Points `start` onwards of a scrambled Sobol sequence, strictly inside the unit cube."""
    sequence = qmc.Sobol(dimensions, rng=rng)
    if start:
        sequence.fast_forward(start)
    # A budget is seldom a power of two, and any stretch of the sequence is still more even than chance.
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        return sequence.random(count) + 0.5 ** (sequence.bits + 1)


def spread_over(mixture: Mixture, count: int, rng: np.random.Generator) -> Array:
    """z for `count` runs. The last coordinate picks the component, so each gets its share."""
    points = uniforms(0, count, len(mixture.components[0].mean) + 1, rng)
    picks = np.searchsorted(mixture.weights.cumsum()[:-1], points[:, -1])
    drawn = np.stack([one.mean + ndtri(points[:, :-1]) @ one.root for one in mixture.components])
    return drawn[picks, np.arange(count)]
