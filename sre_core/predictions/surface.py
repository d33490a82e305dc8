"""Regressions for few runs and many features: a sparse linear one, and a Gaussian process that builds on it."""

from dataclasses import dataclass

import numpy as np

from sre_core.arrays import Array, spread
from sre_core.regression.gaussian_process import Regression, length_scales, regress
from sre_core.regression.ridge import Affine, principal

_AXES, _LEADING = 12, 3
"""Principal components of the targets: those that are fitted, and those that have a say in how."""


def linear(x: Array, y: Array, weights: Array) -> Affine:
    """Weighted least squares on the columns of x that forward selection keeps, by BIC on y's leading components."""
    n, root = len(x), np.sqrt(weights / weights.mean())[:, None]
    components, axes = principal(y, weights, _LEADING)
    centre, scale = np.average(x, 0, weights), spread(x)
    design, target = root * (x - centre) / scale, root * components
    left, missed, picked = design, target, list[int]()
    floor = 1e-20 * (target**2).sum() + 1e-300
    while len(picked) < min(n // 8, x.shape[1]):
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


@dataclass(frozen=True)
class Surface:
    """A Gaussian process on the main features, and on the linear fit, through which all the others can act."""

    inputs: Affine
    process: Regression
    axes: Affine

    @classmethod
    def of(cls, x: Array, main: int, y: Array, weights: Array) -> "Surface":
        """The first `main` columns of x are the main features."""
        components, axes = principal(y, weights, _AXES)
        chosen = np.c_[np.eye(x.shape[1], main), linear(x, components, weights).weights[:, 0]]
        chosen /= spread(x @ chosen)
        inputs = Affine(chosen, -(x @ chosen).mean(axis=0))
        lengths = length_scales(inputs(x), components[:, :_LEADING], weights)
        return cls(inputs, regress(inputs(x), components, lengths, weights)[0], axes)

    def __call__(self, x: Array) -> Array:
        return self.axes(self.process(self.inputs(x)))
