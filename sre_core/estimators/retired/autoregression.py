"""A linear one-step likelihood: x[t] = β(z)ᵀ u[t] + noise.

u[t] holds 1, the time, the last values, and other channels' last value. A series enters only through Σ_t (u, x)(u, x)ᵀ.
"""

from dataclasses import dataclass

import numpy as np

from sre_core.arrays import Array
from sre_core.estimators.heads.base import Seen
from sre_core.estimators.retired.noise import Noise
from sre_core.estimators.training import Scorer
from sre_core.files.codec import stored
from sre_core.regression.gaussian_process import Basis
from sre_core.series.layout import Layout
from sre_core.series.values.scaling import Scaling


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
    scaling: Scaling

    def bind(self, seen: Seen) -> Scorer:
        series = self.scaling(seen.series)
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
