"""A Gaussian around a density's mode. With very many parameters, tempering from afar would take too many stages."""

from collections.abc import Callable

import numpy as np

from sre_core.arrays import Array
from sre_core.priors.gaussian import Gaussian

_PASSES, _NUDGE, _CALL = 3, 0.5, 4000
_LENGTHS = np.r_[0, 0.5 ** np.arange(6)]


def around_mode(target: Callable[[Array], Array], start: Gaussian) -> Gaussian:
    """By Newton's method, with differences over half an sd. It is at most twice as wide as `start`, pass by pass."""
    d, found = len(start.mean), start
    first, second = np.triu_indices(d, 1)
    for _ in range(_PASSES):
        steps, centre = _NUDGE * found.root, found.mean
        points = centre + np.r_[np.zeros((1, d)), steps, -steps, steps[first] + steps[second]]
        values = np.concatenate([target(part) for part in np.array_split(points, -(-len(points) // _CALL))])
        if not np.isfinite(values).all():  # At the edge of the runs, tempering must find its own way.
            break
        up, down, both = np.split(values[1:] - values[0], [d, 2 * d])
        bends = np.diag(-(up + down))
        bends[first, second] = bends[second, first] = up[first] + up[second] - both
        sizes, axes = np.linalg.eigh(bends / _NUDGE**2)
        covariance = (axes / np.maximum(np.abs(sizes), 0.25)) @ axes.T
        tried = centre + np.outer(_LENGTHS, (up - down) / (2 * _NUDGE) @ covariance @ found.root)
        found = Gaussian.with_covariance(tried[target(tried).argmax()], found.root @ covariance @ found.root)
    return found
