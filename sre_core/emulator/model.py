"""The distribution of a simulator's whole output x, at any inputs z:

    link(x) = μ(z) + S(z)·e,    e ~ Student-t(0, h(z)·LLᵀ + I)

μ is a Gaussian process. All the rest describes its errors on runs that it has not seen, so it holds both the
simulator's randomness and the emulator's ignorance. The diagonal S is each value's own noise. The factors L are what
moves many values together: process noise, and μ's own error.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln

from sre_core.arrays import Array, between_columns, log_student
from sre_core.emulator.channels import Channels
from sre_core.emulator.guide import Guided
from sre_core.emulator.link import Link
from sre_core.emulator.sizes import Sizes
from sre_core.files.codec import stored
from sre_core.regression.directions import AlongDirections
from sre_core.regression.gaussian_process import Regression
from sre_core.regression.ridge import Affine


class Moments(NamedTuple):
    mean: Array
    size: Array
    """μ and S, each (m, values)."""
    shared: Array
    """h, as (m, 1)."""


@stored("emulator")
@dataclass(frozen=True)
class Emulator:
    link: Link
    mean: Regression | AlongDirections | Guided
    axes: Affine
    """From what `mean` gives to μ."""
    sizes: Sizes
    factors: Array
    """L, with orthogonal columns."""
    degrees: float

    def __call__(self, z: Array) -> Moments:
        return Moments(self.axes(self.mean(z[:, : self.mean.inputs])), *self.sizes(z))

    def at(self, places: Array, rank: int, variance: float = 1.0) -> "Emulator":
        """Of some values, in order. A place may lie between two of one channel, and may come more than once.

        Errors beyond the first `rank` factors count as each value's own, and all get so many times their `variance`.
        """
        before, read = np.floor(places).astype(int), partial(between_columns, places=places)
        vectors, strengths, _ = np.linalg.svd(read(self.factors.T).T, full_matrices=False)
        rest = np.sqrt(1 + vectors[:, rank:] ** 2 @ strengths[rank:] ** 2)
        channel = self.sizes.channels.each(np.arange(len(self.sizes.channels.counts)))[before]
        sizes = replace(
            self.sizes,
            channels=Channels(np.bincount(channel, minlength=len(self.sizes.channels.counts))),
            axes=Affine(read(self.sizes.axes.weights), read(self.sizes.axes.bias) + np.log(rest * np.sqrt(variance))),
        )
        link = Link(self.link.knee[before], self.link.squared[before])
        axes = Affine(*map(read, vars(self.axes).values()))
        factors = (vectors * strengths)[:, :rank] / rest[:, None]
        return replace(self, link=link, axes=axes, sizes=sizes, factors=factors)

    def bind(self, x: Array) -> Callable[[Array, slice], Array]:
        """For outputs (g, values), the function from z (m, d) and some of those rows to log p(link(x) | z), (g, m)."""
        centre = self.axes.bias  # Squares are expanded below, and a large mean would cost their digits.
        every = self.link(x) - centre

        def log_density(z: Array, rows: slice) -> Array:
            u, (mean, size, shared) = every[rows], self(z)
            scaled, precision = (mean - centre) / size, 1 / size
            squares = (u * u) @ (precision * precision).T - 2 * u @ (scaled * precision).T + (scaled**2).sum(axis=1)
            along = np.tensordot(u[:, None] * self.factors.T, precision, (2, 1)).mT - scaled @ self.factors
            return log_factor_student(squares, along, self.factors, shared, self.degrees) - np.log(size).sum(axis=1)

        return log_density


def log_factor_student(squares: Array, along: Array, factors: Array, shared: Array, degrees: float) -> Array:
    """log t(e; 0, h·LLᵀ + I) by Woodbury's identity, from eᵀe (…, m), Lᵀe (…, m, r) and h (m, 1)."""
    inner, size = 1 + shared * (factors**2).sum(axis=0), len(factors)
    distances = np.maximum(squares - (along**2 * (shared / inner)).sum(axis=-1), 0)
    constant = gammaln((degrees + size) / 2) - gammaln(degrees / 2) - size / 2 * np.log(np.pi * degrees)
    return constant - np.log(inner).sum(axis=1) / 2 + log_student(distances, degrees, size)
