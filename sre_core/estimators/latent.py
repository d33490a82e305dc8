"""An emulator of the simulator's own output x, before any noise is added:

    g(x) | z ~ N(μ(z), S(z)·(LLᵀ + I)·S(z))

μ is a Gaussian process. The covariance is that of its leave-one-out errors, so it holds both the simulator's randomness
and the emulator's ignorance. The diagonal S lets that grow where runs are sparse or wild.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from sre_core.arrays import Array
from sre_core.estimators.heads.curve import factorise
from sre_core.files.codec import stored
from sre_core.regression.gaussian_process import Regression, length_scales, regress
from sre_core.regression.ridge import Affine, principal

_AXES, _SIZE_AXES, _FACTORS = 48, 3, 12
_KNEES = (1e-4, 1e-2, 0.1, 1.0, 10.0, 1e3)
"""As multiples of a channel's typical value."""
_HIDDEN = 0.1
"""A run's summed squared error, in units of the noise's variance, that no data could show."""

Misses: TypeAlias = Callable[[Array], Array]
"""From predictions of x (runs, values) to their squared errors, in units of the declared noise's variance."""


@stored("link")
@dataclass(frozen=True)
class Link:
    """x = knee·sinh(u), or knee·sinh²(u) where x must not be negative; an entry for each value.

    Far above the knee u is a logarithm. Below it, u is x itself or its root, which suits counts and holds their zeros.
    """

    knee: Array
    squared: Array

    def __call__(self, x: Array) -> Array:
        x = x / self.knee
        return np.arcsinh(np.where(self.squared, np.sqrt(np.maximum(x, 0)), x))

    def inverse(self, u: Array) -> tuple[Array, Array]:
        """x, and dx/du."""
        s = np.sinh(u.clip(-100, 100))
        factor = self.knee * np.where(self.squared, s, 1)
        return factor * s, factor * (1 + self.squared) * np.sqrt(1 + s * s)


@stored("latent")
@dataclass(frozen=True)
class Latent:
    link: Link
    mean: Regression
    log_sizes: Regression
    axes: Affine
    size_axes: Affine
    """From what those two give, to μ and to log S."""
    largest: Array
    """Of log S. Its trend is steep at the edge of the runs, and followed beyond them it would excuse any misfit."""
    factors: Array

    def __call__(self, z: Array) -> tuple[Array, Array]:
        """μ and S, each (m, values), for whitened z."""
        return self.axes(self.mean(z)), np.exp(np.minimum(self.size_axes(self.log_sizes(z)), self.largest))


@dataclass(frozen=True)
class Recipe:
    """What is chosen once, and shared by the fits without each fold."""

    link: Link
    lengths: Array
    weights: Array
    """Of the runs: less for those that no smooth function fits."""
    units: Array
    """The typical error of each value."""
    members: Array
    """(channels, values)."""
    misses: Array
    """Per run, the sum of its left-out values' `Misses`."""


def recipe(z: Array, x: Array, members: Array, squared: Array, misses: Misses) -> Recipe:
    """Each channel's knee is the one under which the noise best hides the emulator's errors."""
    typical = members.T @ [
        np.median(sizes) if len(sizes := np.abs(x[:, own][x[:, own] != 0])) else 1 for own in members
    ]
    link, weights, units = Link(0.1 * typical, squared), np.ones(len(z)), np.ones(x.shape[1])
    lengths = _lengths(z, link(x), weights)

    def left_out(link: Link, units: Array) -> Array:
        return _regress(z, link(x) / units, lengths, weights, _AXES)[2] * units

    def missed(link: Link, errors: Array) -> Array:
        return misses(link.inverse(link(x) - errors)[0])

    def loss(link: Link) -> Array:
        return members @ np.log1p(missed(link, left_out(link, units))).mean(axis=0)

    best = np.argmin([loss(Link(knee * typical, squared)) for knee in _KNEES], axis=0)
    link = Link(typical * (members.T @ np.take(_KNEES, best)), squared)
    for _ in range(2):
        squares = (errors := left_out(link, units)) ** 2
        units = np.sqrt(weights @ squares / weights.sum())
        units = np.maximum(units, 0.05 * (members.T @ (members @ units / members.sum(axis=1))) + 1e-9)
        sizes = (squares / units**2).mean(axis=1)
        weights = 1 / (0.5 + 0.5 * sizes / (np.median(sizes) + 1e-300)).clip(max=1e6)
        # Where most runs crowd, the median error is next to nothing. One that the noise hides marks no freak.
        weights = np.maximum(weights, 1 / (1 + missed(link, errors).sum(axis=1) / _HIDDEN))
        lengths = _lengths(z, link(x) / units, weights)
    return Recipe(link, lengths, weights, units, members, missed(link, left_out(link, units)).sum(axis=1))


def emulate(z: Array, x: Array, how: Recipe, rows: Array) -> Latent:
    """From these rows of whitened z and x (runs, values)."""
    z, weights = z[rows], how.weights[rows]
    mean, axes, errors = _regress(z, how.link(x[rows]) / how.units, how.lengths, weights, _AXES)
    # The floor keeps an error that is small by chance from counting for much.
    logs = np.log(errors**2 + 0.1 * np.quantile(errors**2, 0.75, axis=0) + 1e-6) / 2
    log_sizes, size_axes, missed = _regress(z, logs, np.full(z.shape[1], 2 * np.sqrt(z.shape[1])), None, _SIZE_AXES)
    largest = np.quantile(logs - missed, 0.95, axis=0)
    standard = errors / np.exp(np.minimum(logs - missed, largest))
    sizes = (standard**2).mean(axis=1, keepdims=True)
    # A few freak runs must not set the covariance of all. The head's heavy tails are there for them.
    own, factors = factorise(standard / np.sqrt(np.maximum(sizes / (4 * np.median(sizes) + 1e-300), 1)), how.members)
    axes = Affine(axes.weights * how.units, axes.bias * how.units)
    shift = np.log(own * how.units)
    size_axes = Affine(size_axes.weights, size_axes.bias + shift)
    return Latent(how.link, mean, log_sizes, axes, size_axes, largest + shift, factors[:, -_FACTORS:])


def _lengths(z: Array, values: Array, weights: Array) -> Array:
    return length_scales(z, principal(values, weights, z.shape[1] + 3)[0], weights)


def _regress(
    z: Array, values: Array, lengths: Array, weights: Array | None, count: int
) -> tuple[Regression, Affine, Array]:
    """A regression of the leading components, the map back from them, and the values' leave-one-out errors."""
    components, axes = principal(values, weights, count)
    regression, missed = regress(z, components, lengths, weights)
    return regression, axes, values - axes(components - missed)
