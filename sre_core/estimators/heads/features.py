"""A likelihood for a few kernel features s(x): s | z ~ Student-t₅(μ(z), Σ(z)).

μ is a Gaussian process, and Σ a local average of its leave-one-out residuals' outer products. It gets
sharp on few runs, where the classifier cannot, but it fails where output is bimodal.
"""

from dataclasses import dataclass, replace

import numpy as np
import scipy.linalg

from sre_core.arrays import Array, log_student, spread
from sre_core.estimators.heads.base import CrossValidation, Fitted, Scores, Seen, TrainingSet, fitted
from sre_core.files.codec import stored
from sre_core.regression.gaussian_process import Basis, Regression, length_scales, matern, regressor
from sre_core.regression.guards import decay
from sre_core.regression.ridge import Affine, eigen, ridge

_DEGREES = 5
"""Heavy tails, since features of a whole series are often far from Gaussian."""
_EXTRA = (0, 1, 3)
"""One score each from the first d, d + 1 and d + 3 features."""
_POOLING, _SHRINKAGE = 0.02, 0.1
"""They keep a covariance that few runs have set from being nearly singular."""


@stored("emulator head")
@dataclass(frozen=True)
class FeatureLikelihood:
    features: Affine
    mean: Regression
    residuals: Array
    width: float
    """The squared distance, in length scales, over which residuals are averaged."""
    degrees: float
    extra: tuple[int, ...]
    pooling: float
    shrinkage: float

    def bind(self, seen: Seen) -> Scores:
        features, products = self.features(seen.kernel), _products(self.residuals)

        def score(z: Array, rows: slice = slice(None)) -> Array:
            distances = self.mean.distances(z)
            errors = features[rows] - self.mean.output(matern(distances))[:, None]
            return self.log_densities(errors, distances, products)[:, :, np.add(self.extra, z.shape[1] - 1)].T

        return score

    def log_densities(self, errors: Array, distances: Array, products: Array) -> Array:
        """Σ is the local mean of `products`, pulled towards their global mean and then towards its own diagonal."""
        local = _local_mean(distances, self.width, products)
        pooled = (1 - self.pooling) * local + self.pooling * products.mean(axis=0)
        identity = np.eye(products.shape[1])
        covariance = pooled * (1 - self.shrinkage + self.shrinkage * identity) + 1e-8 * identity
        return _nested_densities(errors, covariance, self.degrees)


def learn(cv: CrossValidation) -> list[Fitted]:
    """The likelihood of those functions of z that K predicts best."""
    count = cv.z.shape[1] + _EXTRA[-1]

    def standard(runs: TrainingSet) -> tuple[Affine, Array]:
        """Exactly `count` standardised features: zeros make up for those that identical series lack."""
        features, values = _supervised(runs)
        select = np.eye(values.shape[1], count) / spread(values)[:, None]
        shift = -values.mean(axis=0) @ select
        return features.then(select, shift), values @ select + shift

    extracted = [standard(runs) for runs in cv.sets]
    lengths = length_scales(cv.z, extracted[0][1])
    return [fitted([fit_features(*found, runs.z, lengths) for found, runs in zip(extracted, cv.sets, strict=True)])]


def fit_features(
    features: Affine,
    values: Array,
    z: Array,
    lengths: Array,
    extra: tuple[int, ...] = _EXTRA,
    degrees: float = _DEGREES,
    shrinkage: float = _SHRINKAGE,
) -> FeatureLikelihood:
    """From the `values` that `features` gives on the runs at z."""
    mean, residuals = regressor(z, lengths)(values)
    model = FeatureLikelihood(features, mean, residuals[: len(mean.centres)], 1.0, degrees, extra, _POOLING, shrinkage)
    return _with_best_width(model, z)


def _supervised(runs: TrainingSet) -> tuple[Affine, Array]:
    """Regress basis functions of z on K; keep the directions with the most signal per unit of residual.

    Training runs get their leave-one-out values, which are distributed as a new run's would be.
    """
    n, d = runs.z.shape
    # Ten functions for each parameter, if there are two runs for each.
    psi = Basis.of(runs.z, min(10 * d, n // 2))(runs.z)
    psi -= psi.mean(axis=0)
    values, vectors = eigen(psi.T @ psi, floor=1e-3)
    targets = psi @ vectors * np.sqrt(n / (values + 0.01 * values[0]))  # Whitened, but the faintest are not blown up.
    predict, residuals = ridge(runs.spectrum, targets, shared=True)
    # Leaving a run out moves the mean away from it by y / (n − 1). Undo that, or with series that say
    # nothing, the features would be an exact function of z.
    predictions = targets - residuals * (n - 1) / n
    noise = residuals.T @ residuals / n + 1e-8 * np.eye(len(values))
    signal, directions = scipy.linalg.eigh(predictions.T @ predictions / n, noise)
    directions = directions[:, signal > 1e-12][:, ::-1]
    return predict.then(directions), predictions @ directions


def _products(residuals: Array) -> Array:
    return residuals[:, :, None] * residuals[:, None, :]


def _local_mean(distances: Array, width: float, products: Array) -> Array:
    """Gaussian-weighted means (m, k, k) of `products`."""
    exponents = (distances.min(axis=1, keepdims=True) - distances).astype(np.float32) / np.float32(2 * width)
    weights = decay(exponents).astype(float)
    return np.tensordot(weights, products, 1) / weights.sum(axis=1)[:, None, None]


def _nested_densities(errors: Array, covariance: Array, degrees: float) -> Array:
    """Log densities (m, g, k) of the first 1 … k coordinates of errors (m, g, k), up to constants.

    One Cholesky factor serves them all, since its leading blocks factor the marginals.
    """
    factor = np.linalg.cholesky(covariance)
    white = np.empty_like(errors)
    for i in range(errors.shape[2]):
        known = (white[:, :, :i] @ factor[:, i, :i, None])[:, :, 0]
        white[:, :, i] = (errors[:, :, i] - known) / factor[:, i, i, None]
    volume = np.log(np.diagonal(factor, axis1=1, axis2=2)).cumsum(axis=1)[:, None]
    dimensions = np.arange(1, errors.shape[2] + 1)
    return log_student((white**2).cumsum(axis=2) * degrees / (degrees - 2), degrees, dimensions) - volume


def _with_best_width(model: FeatureLikelihood, z: Array) -> FeatureLikelihood:
    """By the leave-one-out likelihood of the first runs."""
    distances = model.mean.distances(z[: min(200, len(model.residuals))])  # Enough to choose among eight.
    # From the nearest run alone to all alike.
    widths = max(float(np.median(distances)), 1e-9) * np.logspace(-2.5, 1, 8)
    np.fill_diagonal(distances, np.inf)
    errors, products = model.residuals[: len(distances), None], _products(model.residuals)
    candidates = (replace(model, width=width) for width in widths)
    return max(candidates, key=lambda one: one.log_densities(errors, distances, products)[:, 0, -1].sum())
