"""A likelihood for a linear hidden state seen through noise: each channel is an ARMA(2, 2) process.

x[t] = c(z) + a₁(z)·x[t−1] + a₂(z)·x[t−2] + s(z)·(e[t] + b₁(z)·e[t−1] + b₂(z)·e[t−2])
"""

from dataclasses import dataclass

import numpy as np

from sre_core.arrays import Array
from sre_core.estimators.heads.base import CHUNK, Scores, Seen
from sre_core.estimators.retired.polynomial import Polynomial
from sre_core.files.codec import stored
from sre_core.kernels.compiling import compiled
from sre_core.regression.guards import tamed
from sre_core.series.values.scaling import Scaling


@stored("arma head")
@dataclass(frozen=True)
class Arma:
    polynomial: Polynomial
    scaling: Scaling
    rows: tuple[Array, ...]
    """The times that count as each channel's steps."""
    weights: Array
    """W of (log s, c, a₁, a₂, b₁, b₂), as (channels, 6, K)."""

    def bind(self, seen: Seen) -> Scores:
        channels = _channels(self.scaling, seen.series, self.rows)

        def score(z: Array, rows: slice = slice(None)) -> Array:
            total, betas = np.zeros((len(channels[0][rows]), len(z))), self.polynomial(z) @ self.weights.mT
            for x, beta in zip(channels, betas, strict=True):
                size = CHUNK // x.shape[1]
                for i, j in np.ndindex(len(total), -(-len(z) // size)):
                    part = slice(j * size, (j + 1) * size)
                    total[i, part] += _log_likelihood(*innovations(x[rows][i : i + 1], beta[part]))
            return total[None]

        return score


def _channels(scaling: Scaling, series: Array, rows: tuple[Array, ...]) -> list[Array]:
    scaled = tamed(scaling(series))
    return [np.ascontiguousarray(scaled[:, own, c]) for c, own in enumerate(rows)]


@compiled(nogil=True, error_model="numpy")
def innovations(x: Array, beta: Array) -> tuple[Array, Array]:
    """Each step's error given those before, and its variance, as (steps, m); for m rows of β, and 1 or m series.

    By the LDLᵀ factors of the moving average's banded covariance, which is exact and stable for any b.
    """
    m, steps = len(beta), x.shape[1] - 1
    c, a1, a2, b1, b2 = np.ascontiguousarray(beta.T[1:])
    scale = np.exp(2 * np.minimum(np.maximum(beta[:, 0], -9), 9))  # As `log_scale`.
    lag0, lag1, lag2 = scale * (1 + b1 * b1 + b2 * b2), scale * (b1 + b1 * b2), scale * b2
    errors, variances, link = np.zeros((steps + 2, m)), np.full((steps + 2, m), np.inf), np.zeros(m)
    for t in range(steps):
        for j in range(m):
            own = j if len(x) > 1 else 0
            left = x[own, t + 1] - c[j] - a1[j] * x[own, t] - a2[j] * x[own, max(t - 1, 0)]
            shared = lag1[j] - lag2[j] * link[j]
            far, link[j] = lag2[j] / variances[t, j], shared / variances[t + 1, j]
            variances[t + 2, j] = lag0[j] - link[j] * shared - far * lag2[j]
            errors[t + 2, j] = left - link[j] * errors[t + 1, j] - far * errors[t, j]
    return errors[2:], variances[2:]


def _log_likelihood(errors: Array, variances: Array) -> Array:
    """A run whose mean square is above 3, where 1 is due, gets a variance of its own, so that it does not rule."""
    squares = (errors * errors / variances).mean(axis=0)
    squares = np.where(squares < 3, squares, 3 + 3 * np.log(np.maximum(squares, 3) / 3))
    return -(np.log(variances).sum(axis=0) + len(errors) * squares) / 2
