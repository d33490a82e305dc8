"""A Gaussian process for many inputs. They mostly act one at a time, or along a few directions of a linear fit.

    k(x, x′) = Matérn(‖(x − x′)·A‖) + x·x′ / d + w·s²·s′² / d

A holds those directions, each scaled by how far the targets move along it. s is x on the parameters' own axes, since
whitening mixes them, and the square of a mixture is no sum of squares.
"""

from dataclasses import dataclass

import numpy as np

from sre_core.arrays import Array, squared_distances
from sre_core.files.codec import stored
from sre_core.regression.gaussian_process import matern
from sre_core.regression.ridge import Affine, ridge, spectrum

_SQUARES = 0.005
"""w. The runs overrule it: ten times as much fits as well."""
_LENGTH = 5.0
"""In sds of the runs, over all the directions together."""


@stored("directions")
@dataclass(frozen=True)
class Directions:
    active: Array
    own: Array
    """A, and the matrix from x to s."""

    @classmethod
    def of(cls, x: Array, targets: Array, weights: Array, root: Array) -> "Directions":
        """For whitened x, and the `root` of the covariance that it was whitened by."""
        slopes = ridge(spectrum(x @ x.T / x.shape[1], weights), targets)[0].weights
        vectors, sizes, _ = np.linalg.svd(x.T @ slopes, full_matrices=False)
        return cls(vectors * sizes / (_LENGTH * np.linalg.norm(sizes) + 1e-300), root / np.linalg.norm(root, axis=0))

    def terms(self, x: Array) -> Array:
        return np.c_[x, np.sqrt(_SQUARES) * (x @ self.own) ** 2] / np.sqrt(x.shape[1])

    def regress(self, x: Array, targets: Array, weights: Array) -> tuple["AlongDirections", Array]:
        """A fit of each column, and its leave-one-out residuals."""
        centres, terms = x @ self.active, self.terms(x)
        output, left = ridge(spectrum(matern(squared_distances(centres, centres)) + terms @ terms.T, weights), targets)
        return AlongDirections(self, centres, output, terms.T @ output.weights), left


@stored("along directions")
@dataclass(frozen=True)
class AlongDirections:
    directions: Directions
    centres: Array
    output: Affine
    slopes: Array

    @property
    def inputs(self) -> int:
        return len(self.directions.active)

    def __call__(self, x: Array) -> Array:
        near = matern(squared_distances(x @ self.directions.active, self.centres))
        return self.output(near) + self.directions.terms(x) @ self.slopes
