"""How hard a posterior presses against the edge of the region that has runs."""

from collections.abc import Callable

import numpy as np

from sre_core.arrays import Array, squared_distances
from sre_core.priors.gaussian import Gaussian
from sre_core.priors.prior import log_normal

_DRAWS = 1000
_HALVINGS = 8


def pressing(z: Array, supports: Callable[[Array], Array], log_likelihood: Callable[[Array], Array]) -> float:
    """The share of draws that a step of half an sd would take out of the region, while the density holds up.

    A step between two modes, or off a curved ridge, also leaves the region, but where the posterior has long since
    died away. So each counts by min(1, density where it crosses the edge / density at the draw). Steps are also taken
    towards each draw's neighbours, and beyond, since only those stay on a ridge.
    """
    z, rng = z[:_DRAWS], np.random.default_rng(0)
    white = Gaussian.of(z).whiten(z)
    near = np.argsort(squared_distances(white, white), axis=1)[:, : max(2, len(z) // 4)]
    picks = near[np.arange(len(z))[:, None], rng.integers(near.shape[1], size=(len(z), 2))]
    kinds = 0.5 * (z - z.mean(axis=0))[rng.permutation(len(z))], z[picks[:, 0]] - z[picks[:, 1]]
    return max(_crossing(z, steps, supports, log_likelihood) for steps in kinds)


def _crossing(
    z: Array, steps: Array, supports: Callable[[Array], Array], log_likelihood: Callable[[Array], Array]
) -> float:
    if not (leaving := ~supports(z + steps)).any():
        return 0.0
    start, steps = z[leaving], steps[leaving]
    edge = start
    for _ in range(_HALVINGS):
        steps = steps / 2
        edge = edge + steps * supports(edge + steps)[:, None]
    gain = log_normal(edge) + log_likelihood(edge) - log_normal(start) - log_likelihood(start)
    return float(np.exp(np.minimum(gain, 0)).sum() / len(z))
