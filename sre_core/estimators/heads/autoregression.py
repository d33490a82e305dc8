"""A one-step likelihood, learnt from every step of every run.

    x[t] = β(z)ᵀ u[t] + noise,    u[t] = (1, time, the last four values, the other channels' last value)

β is linear in basis functions of z, so the fit is a ridge regression, and a series enters only through
Σ_t (u, x)(u, x)ᵀ. This sees what kernel features blur: the noise level and short-range dependence.
"""

from dataclasses import dataclass

import numpy as np

from sre_core.arrays import Array, spread
from sre_core.estimators.heads.base import CrossValidation, Head, TrainingSet
from sre_core.estimators.heads.noise import Noise, noise_basis
from sre_core.estimators.smoothing import Basis
from sre_core.estimators.training import Scorer
from sre_core.files.codec import stored
from sre_core.series.layout import Layout

_LAGS = 4
_PARTNERS = 2
_TERMS = 30


@stored("autoregression head")
@dataclass(frozen=True)
class Autoregression:
    layout: Layout
    partners: Array
    """For each channel, the other channels that help to predict it."""
    basis: Basis
    coefficients: Array
    """(channels, basis functions, regressors)."""
    noise: Noise
    lags: int

    def bind(self, series: Array, kernel: Array) -> Scorer:
        moments = [_moments(series, self.layout, c, others, self.lags) for c, others in enumerate(self.partners)]

        def score(z: Array) -> Array:
            psi = self.basis(z)
            total = np.zeros((len(series), len(z)))
            for c, (moment, coefficients) in enumerate(zip(moments, self.coefficients, strict=True)):
                squares = (
                    moment.reshape(len(series), -1)
                    @ _contrasts(_terms(psi[:, : len(coefficients) - 1]) @ coefficients).T
                )
                total += self.noise.log_likelihood(c, squares, psi)
            return total[None]

        return score


def learn(cv: CrossValidation) -> tuple[Head, Array]:
    layout, partners = cv.layout, _partners(cv.whole.series)

    def fit(runs: TrainingSet) -> Autoregression:
        basis = noise_basis(runs.z)
        psi = basis(runs.z)
        fits = [
            _solve(_moments(runs.series, layout, c, others, _LAGS), _terms(psi[:, :_TERMS]), layout.mask[:, c].sum())
            for c, others in enumerate(partners)
        ]
        coefficients, squares = (np.stack(part) for part in zip(*fits, strict=True))
        counts = np.maximum(layout.mask.sum(axis=0) - 1, 1)
        return Autoregression(layout, partners, basis, coefficients, Noise.of(psi, squares.T, counts), _LAGS)

    return cv.cross_fit(fit)


def _partners(series: Array) -> Array:
    """For each channel, the others whose level correlates most with its next change."""
    channels = series.shape[2]
    levels, changes = (part.reshape(-1, channels) for part in (series[:300, :-1], np.diff(series[:300], axis=1)))
    strength = np.abs(changes.T @ ((levels - levels.mean(axis=0)) / spread(levels)))
    np.fill_diagonal(strength, -1)
    return np.argsort(-strength, axis=1)[:, : min(_PARTNERS, channels - 1)]


def _moments(series: Array, layout: Layout, channel: int, others: Array, lags: int) -> Array:
    """mean_t v vᵀ for v = (u[t], x[t] − x[t−1]), as (n, p + 1, p + 1). Only observed points count as steps."""
    seen = np.flatnonzero(layout.mask[:, channel])
    steps = np.arange(1, len(seen)) if len(seen) > 1 else np.zeros(1, dtype=int)
    lagged = [seen[np.maximum(steps - lag, 0)] for lag in range(lags + 1)]
    now, *past = (series[:, rows, channel] for rows in lagged)
    progress = layout.progress()
    gaps = progress[lagged[0]] - progress[lagged[1]]
    # Zero on an even grid; elsewhere it lets a longer step drift further.
    stretch = np.log((gaps + 1e-12) / (gaps.mean() + 1e-12))
    regressors = [
        1.0,
        progress[lagged[0]] - 0.5,
        stretch,
        stretch * past[0],
        *past,
        *(series[:, lagged[1], c] for c in others),
    ]
    stacked = np.stack(np.broadcast_arrays(*regressors, now - past[0]), axis=2)
    return stacked.transpose(0, 2, 1) @ stacked / len(steps)


def _terms(psi: Array) -> Array:
    return np.c_[np.ones(len(psi)), psi]


def _contrasts(beta: Array) -> Array:
    """(−β, 1)(−β, 1)ᵀ, flattened: its inner product with a series' moments is the mean squared residual."""
    vectors = np.c_[-beta, np.ones(len(beta))]
    return (vectors[:, :, None] * vectors[:, None, :]).reshape(len(beta), -1)


def _solve(moments: Array, terms: Array, count: int) -> tuple[Array, Array]:
    """Coefficients (basis functions, regressors) and each run's mean squared residual.

    Runs are weighted by the inverse of their noise, and the ridge is chosen by generalised cross-validation.
    """
    (n, k), p = terms.shape, moments.shape[1] - 1
    flat = moments.reshape(n, -1)
    pairs = (terms[:, :, None] * terms[:, None, :]).reshape(n, -1)
    squares = moments[:, p, p]
    for _ in range(2):
        weights = 1 / (squares + 0.1 * squares.mean() + 1e-12)
        weights /= weights.mean()
        normal = (pairs.T @ (weights[:, None] * flat)).reshape(k, k, p + 1, p + 1).transpose(0, 2, 1, 3)
        values, vectors = np.linalg.eigh(normal[:, :p, :, :p].reshape(k * p, k * p))
        loadings = vectors.T @ normal[:, :p, 0, p].ravel()
        inverse = 1 / (np.maximum(values, 0) + np.logspace(-6, 2, 17)[:, None])
        error = normal[0, p, 0, p] - (loadings**2 * inverse * (2 - values * inverse)).sum(axis=1)
        optimism = np.maximum(1 - (values * inverse).sum(axis=1) / (n * max(count - 1, 1)), 1e-3) ** 2
        best = np.argmin(np.maximum(error, 1e-12) / optimism)
        coefficients = (vectors @ (loadings * inverse[best])).reshape(k, p)
        squares = np.maximum((flat * _contrasts(terms @ coefficients)).sum(axis=1), 0) / optimism[best]
    return coefficients, squares
