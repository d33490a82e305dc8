"""Kernel principal components, and ridge regression on them with leave-one-out errors in closed form."""

from dataclasses import dataclass

import numpy as np

from sre_core.arrays import Array
from sre_core.files.codec import stored

LANDMARKS = 1000
"""Past this many runs, kernels are evaluated against this many only, so cost grows linearly."""

_PENALTIES = np.logspace(-6, 3, 19)
"""Noise over signal: from a deterministic output to pure noise, in steps of √10."""


@stored("affine")
@dataclass(frozen=True)
class Affine:
    """x → x·weights + bias."""

    weights: Array
    bias: Array

    def __call__(self, x: Array) -> Array:
        return x @ self.weights + self.bias

    def then(self, matrix: Array, shift: Array | float = 0.0) -> "Affine":
        return Affine(self.weights @ matrix, self.bias @ matrix + shift)

    def first(self, count: int) -> "Affine":
        return Affine(self.weights[:, :count], self.bias[:count])


@dataclass(frozen=True)
class Spectrum:
    """A centred Gram matrix as U diag(values) Uᵀ, largest first.

    `components` takes kernel rows against the landmarks to principal components, which on the training
    rows are U·√values / √weights.
    """

    vectors: Array
    values: Array
    components: Affine
    weights: Array


def eigen(matrix: Array, floor: float = 1e-10) -> tuple[Array, Array]:
    """Eigenvalues above `floor` (relative to the largest, or to 1 if that is more), and their vectors."""
    values, vectors = np.linalg.eigh(matrix)
    keep = np.flatnonzero(values > floor * values.max(initial=1.0))[::-1]
    return values[keep], vectors[:, keep]


def is_definite(gram: Array) -> bool:
    """Whether its negative eigenvalues are under 1% of its trace, as a solver's grid may leave them."""
    values = np.linalg.eigvalsh(gram)
    return bool(-values[values < 0].sum() <= 0.01 * values.sum())


def principal(values: Array, weights: Array | None, count: int) -> tuple[Array, Affine]:
    """The leading components of rows, and the map from them back to the values."""
    weights = np.ones(len(values)) if weights is None else weights
    centre = np.average(values, axis=0, weights=weights)
    axes = np.linalg.svd((values - centre) * np.sqrt(weights)[:, None], full_matrices=False)[2][:count]
    return (values - centre) @ axes.T, Affine(axes, centre)


def spectrum(gram: Array, weights: Array | None = None) -> Spectrum:
    """Decompose k(all n points, the first m of them): exactly if m = n, else by Nyström's approximation."""
    n, m = gram.shape
    weights = np.ones(n) if weights is None else weights
    shares, root = weights / weights.sum(), np.sqrt(weights)[:, None]
    offset = shares @ gram
    centred = gram - offset
    if n == m:
        values, vectors = eigen((centred - (centred @ shares)[:, None]) * root * root.T)
        projection = (root * vectors - np.outer(shares, root.T @ vectors)) / np.sqrt(values)
    else:
        values, vectors = eigen(gram[:m])
        whitening = vectors / np.sqrt(values)
        features = root * centred @ whitening
        values, rotation = eigen(features.T @ features)
        vectors, projection = features @ (rotation / np.sqrt(values)), whitening @ rotation
    return Spectrum(vectors, values, Affine(projection, -offset @ projection), weights)


def ridge(spectrum: Spectrum, targets: Array, shared: bool = False) -> tuple[Affine, Array]:
    """Kernel ridge regression: the map from kernel rows to `targets` (n, k), and leave-one-out residuals.

    e_i = (y_i − ŷ_i) / (1 − H_ii). Each target gets the penalty with the greatest marginal likelihood;
    if `shared`, all get the one with the least squared error.
    """
    vectors, values = spectrum.vectors, spectrum.values
    shares, root = spectrum.weights / spectrum.weights.sum(), np.sqrt(spectrum.weights)[:, None]
    mean = shares @ targets
    centred = root * (targets - mean)
    loadings = vectors.T @ centred
    shrinkage = values[:, None] / (values[:, None] + _PENALTIES)
    slack = np.maximum(1 - shares[:, None] - vectors**2 @ shrinkage, 1e-12)

    def left_out(best: Array) -> Array:
        return (centred - vectors @ (shrinkage[:, best] * loadings)) / slack[:, best]

    if shared:
        best = min(
            (np.full(targets.shape[1], k) for k in range(len(_PENALTIES))), key=lambda k: (left_out(k) ** 2).sum()
        )
    else:
        rest = np.maximum((centred**2).sum(axis=0) - (loadings**2).sum(axis=0), 0)
        deviance = (len(targets) - 1) * np.log((1 - shrinkage).T @ loadings**2 + rest + 1e-300)
        deviance += np.log1p(values[:, None] / _PENALTIES).sum(axis=0)[:, None]
        deviance[-1] -= 4  # Among many targets that are only noise, some would seem not to be.
        best = deviance.argmin(axis=0)
    coefficients = shrinkage[:, best] * loadings / np.sqrt(values)[:, None]
    return spectrum.components.then(coefficients, mean), left_out(best) / root
