"""A linear regression for few runs and many features."""

import numpy as np

from sre_core.arrays import Array, spread
from sre_core.regression.ridge import Affine, principal

_LEADING = 3
"""Principal components of the targets that are fitted. Later ones are mostly noise, and would pick features by it."""
_RUNS_PER_FEATURE = 8
"""With fewer, the errors on the runs would be far smaller than those on new ones."""


def linear(x: Array, y: Array, weights: Array) -> Affine:
    """Weighted least squares on the columns of x that forward selection keeps, by BIC on y's leading components."""
    n, root = len(x), np.sqrt(weights / weights.mean())[:, None]
    components, axes = principal(y, weights, _LEADING)
    centre, scale = np.average(x, 0, weights), spread(x)
    design, target = root * (x - centre) / scale, root * components
    left, missed, picked = design, target, list[int]()
    floor = 1e-20 * (target**2).sum() + 1e-300
    while len(picked) < min(n // _RUNS_PER_FEATURE, x.shape[1]):
        sizes, errors = (left**2).sum(axis=0), (missed**2).sum(axis=0) + floor
        explained = (left.T @ missed) ** 2 / np.maximum(sizes, 1e-8 * n)[:, None]
        gains = -n * np.log(np.maximum(1 - explained / errors, 1e-20)).sum(axis=1) * (sizes > 1e-8 * n)
        if gains[best := int(gains.argmax())] < np.log(n) + 2 * missed.shape[1]:
            break
        unit = left[:, [best]] / np.sqrt(sizes[best])
        left, missed, picked = left - unit @ (unit.T @ left), missed - unit @ (unit.T @ missed), [*picked, best]
    slopes = np.zeros((x.shape[1], components.shape[1]))
    slopes[picked] = np.linalg.lstsq(design[:, picked], target)[0] / scale[picked, None]
    return Affine(slopes, -centre @ slopes).then(axes.weights, axes.bias)
