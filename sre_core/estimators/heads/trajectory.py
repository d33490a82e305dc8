"""A likelihood for the whole series: x = μ(z) + correlated noise, whose size in each channel depends on z.

μ is a Gaussian process. This is the natural model of a differential equation seen through measurement
noise, and it is how parameters that only set a noise level get learnt.
"""

from dataclasses import dataclass

import numpy as np
from sklearn.covariance import ledoit_wolf

from sre_core.arrays import Array, spread, squared_distances
from sre_core.estimators.heads.base import CrossValidation, Head, TrainingSet
from sre_core.estimators.heads.noise import Noise, noise_basis
from sre_core.estimators.smoothing import Basis, Regression, length_scales, regress
from sre_core.estimators.spectral import Affine, eigen
from sre_core.estimators.training import Scorer
from sre_core.files.codec import stored
from sre_core.series.scaling import coarsen

_POINTS = 32
_VALUES = 128


@stored("trajectory head")
@dataclass(frozen=True)
class Trajectory:
    mask: Array
    mean: Regression
    """From z to the whitened series."""
    whitening: Array
    channels: Array
    """The channel of each whitened value; −1 for those that never vary."""
    basis: Basis
    noise: Noise
    points: int
    values: int
    """A series is averaged down to at most `points` per channel, and `values` in all."""

    def bind(self, series: Array, kernel: Array) -> Scorer:
        white = _values(series, self.mask, self.points, self.values)[0] @ self.whitening

        def score(z: Array) -> Array:
            mean, psi = self.mean(z), self.basis(z)
            total = np.zeros((len(series), len(z)))
            for c in np.unique(self.channels[self.channels >= 0]):
                own = self.channels == c
                total += self.noise.log_likelihood(c, squared_distances(white[:, own], mean[:, own]) / own.sum(), psi)
            return total[None]

        return score


def learn(cv: CrossValidation) -> tuple[Head, Array]:
    mask, whole = cv.layout.mask, cv.whole
    values, _ = _values(whole.series, mask, _POINTS, _VALUES)
    lengths = length_scales(whole.z, (values @ _axes(values))[:, : whole.z.shape[1] + 3])

    def fit(runs: TrainingSet) -> Trajectory:
        values, channels = _values(runs.series, mask, _POINTS, _VALUES)
        varies = np.ptp(values, axis=0) > 1e-9
        # On principal axes, signal and noise fall apart, and each gets the smoothing that suits it.
        axes = _axes(values)
        mean, residuals = regress(runs.z, values @ axes, lengths)
        residuals = residuals @ axes.T
        whitening = _whitening(residuals * varies)
        squares = (residuals @ whitening) ** 2
        channels = np.where(varies, channels, -1)
        members = channels[:, None] == np.arange(mask.shape[1])
        counts = np.maximum(members.sum(axis=0), 1)
        basis = noise_basis(runs.z)
        noise = Noise.of(basis(runs.z), squares @ members / counts, counts)
        output: Affine = mean.output.then(axes.T @ whitening)
        mean = Regression(lengths, mean.centres, output)
        return Trajectory(mask, mean, whitening, channels, basis, noise, _POINTS, _VALUES)

    return cv.cross_fit(fit)


def _values(series: Array, mask: Array, points: int, values: int) -> tuple[Array, Array]:
    """The observed cells as one vector per series, averaged down if there are many, and each one's channel."""
    points = min(points, values // mask.shape[1])
    parts = [coarsen(series[:, seen, c, None], points)[:, :, 0] for c, seen in enumerate(mask.T)]
    return np.concatenate(parts, axis=1), np.repeat(np.arange(len(parts)), [part.shape[1] for part in parts])


def _axes(values: Array) -> Array:
    centred = values - values.mean(axis=0)
    return np.linalg.eigh(centred.T @ centred)[1][:, ::-1]


def _whitening(residuals: Array) -> Array:
    """The symmetric inverse root of the shrunk covariance, which keeps each value close to its own channel."""
    sd = spread(residuals)
    sd = np.maximum(sd, 0.01 * np.median(sd))
    standard = residuals / sd
    # Equal norms, so that a few wild runs do not set the correlations.
    standard /= np.sqrt((standard**2).mean(axis=1, keepdims=True)) + 1e-12
    values, vectors = eigen(ledoit_wolf(standard, assume_centered=True)[0] + 1e-3 * np.eye(len(sd)))
    return (vectors / np.sqrt(values)) @ vectors.T / sd[:, None]
