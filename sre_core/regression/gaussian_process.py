"""Smooth functions of the whitened parameters: basis functions and Gaussian-process regression."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from scipy.optimize import minimize

from sre_core.arrays import Array, squared_distances
from sre_core.files.codec import stored
from sre_core.regression.ridge import LANDMARKS, Affine, ridge, spectrum

MANY = 12
"""Beyond so many inputs, a few hundred runs cannot show how all of them act together."""
_CENTRES = 300
"""Runs that a basis is built on, or length scales are chosen on. Both cost the cube of their number."""
_WIDTH = 4
"""Twice the mean squared distance between whitened runs, per parameter, so that the basis is very smooth."""
_LANDMARKS_PER_PARAMETER = 150
"""A smooth function of few parameters needs few landmarks, and the sampler pays for each."""


@stored("basis")
@dataclass(frozen=True)
class Basis:
    """ψ(z): principal components of the kernel exp(−‖Δz‖² / (width·d))."""

    centres: Array
    components: Affine
    width: float

    @classmethod
    def of(cls, z: Array, count: int) -> "Basis":
        centres = z[:_CENTRES]
        return cls(centres, spectrum(_gaussian(centres, centres, _WIDTH)).components.first(count), _WIDTH)

    def __call__(self, z: Array) -> Array:
        return self.components(_gaussian(z, self.centres, self.width))


def _gaussian(a: Array, b: Array, width: float) -> Array:
    return np.exp(squared_distances(a, b) / (-width * a.shape[1]))


def matern(squared: Array) -> Array:
    """Matérn-5/2 of squared distances: (1 + s + s²/3)·e^−s with s = √5·distance."""
    s = np.sqrt(5 * squared)
    result = np.exp(-s)
    s += 1 + (5 / 3) * squared
    result *= s
    return result


@stored("regression")
@dataclass(frozen=True)
class Regression:
    """A Gaussian process's mean, with a Matérn-5/2 kernel and a length scale per parameter."""

    lengths: Array
    centres: Array
    """Landmarks, in units of the length scales."""
    output: Affine

    @property
    def inputs(self) -> int:
        return len(self.lengths)

    def distances(self, z: Array) -> Array:
        return squared_distances(z / self.lengths, self.centres)

    def __call__(self, z: Array) -> Array:
        return self.output(matern(self.distances(z)))


Regressor: TypeAlias = Callable[[Array], tuple[Regression, Array]]
"""From targets (n, k) to a fit of each column, and its leave-one-out residuals."""


def regressor(z: Array, lengths: Array | None = None, weights: Array | None = None) -> Regressor:
    """For runs at z, with noise variances ∝ 1 / `weights`. The costly decomposition is done once, here."""
    lengths = _long(z) if lengths is None else lengths
    centres = z[: min(LANDMARKS, _LANDMARKS_PER_PARAMETER * z.shape[1])] / lengths
    kernel = spectrum(matern(squared_distances(z / lengths, centres)), weights)

    def regress(targets: Array) -> tuple[Regression, Array]:
        output, residuals = ridge(kernel, targets)
        return Regression(lengths, centres, output), residuals

    return regress


def _long(z: Array) -> Array:
    """Length scales that know nothing of the targets: half as long again as the distance between two whitened runs.

    With many inputs the runs can fix little more than the slopes, so they are longer, and the fit nearly linear.
    """
    return np.full(d := z.shape[1], 2 * np.sqrt(d) * max(1, d / MANY))


def length_scales(z: Array, targets: Array, weights: Array | None = None) -> Array:
    """Length scales shared by all targets, by marginal likelihood; each target has its own noise and amplitude.

    With K_f = K + noise_f·diag(1 / weights) and the amplitude profiled out, it minimises
    Σ_f [n log(y_fᵀ K_f⁻¹ y_f) + log|K_f|] / 2.
    """
    # Fifty runs for each length scale, and for the noise; and with many, still enough for the slopes.
    used = max(min(_CENTRES, 50 + 50 * z.shape[1]), 3 * z.shape[1])
    z, targets = z[:used], targets[:used] - targets[:used].mean(axis=0)
    (n, d), k = z.shape, targets.shape[1]
    root = np.ones((n, 1)) if weights is None else np.sqrt(weights[:used, None])
    targets, roots = targets * root, root * root.T
    start = np.r_[np.log(_long(z)), np.full(k, -2.0)]
    if k == 0:
        return np.exp(start)

    def objective(logs: Array) -> tuple[float, Array]:
        scaled, noise = z / np.exp(logs[:d]), np.exp(logs[d:])
        squared = squared_distances(scaled, scaled)
        values, vectors = np.linalg.eigh(matern(squared) * roots)
        inverse = 1 / (values[:, None] + noise)
        loadings = vectors.T @ targets
        amplitude = (loadings**2 * inverse).mean(axis=0) + 1e-12
        solved = vectors @ (loadings * inverse) / np.sqrt(amplitude)
        s = np.sqrt(5 * squared)
        slope = ((vectors * inverse.sum(axis=1)) @ vectors.T - solved @ solved.T) * (5 / 3) * (1 + s) * np.exp(-s)
        slope *= roots
        by_length = slope.sum(axis=1) @ scaled**2 - ((slope @ scaled) * scaled).sum(axis=0)
        by_noise = noise * (inverse.sum(axis=0) - (solved**2).sum(axis=0)) / 2
        value = (n * np.log(amplitude).sum() - np.log(inverse).sum()) / 2
        return value / (n * k), np.r_[by_length, by_noise] / (n * k)

    # From about the runs' spacing to flat; and from no noise to nothing else.
    bounds = [(np.log(0.2), max(np.log(100), start[0] + 2))] * d + [(np.log(1e-6), np.log(100))] * k
    # The likelihood is flat near its top, and each call costs a decomposition.
    found = minimize(objective, start, jac=True, method="L-BFGS-B", bounds=bounds, options={"maxfun": 25, "ftol": 1e-4})
    return np.exp(found.x[:d])
