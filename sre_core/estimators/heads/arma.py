"""A likelihood for a linear hidden state seen through noise: each channel is an ARMA(2, 2) process.

    x[t] = c(z) + a₁(z)·x[t−1] + a₂(z)·x[t−2] + s(z)·(e[t] + b₁(z)·e[t−1] + b₂(z)·e[t−2])

Such a series remembers all its past. A regression on lags needs many weak terms for what six coefficients say here.
"""

from dataclasses import dataclass

import numpy as np

from sre_core.arrays import Array
from sre_core.estimators.heads.base import CHUNK, HIDDEN_STATE_CHANNELS, EveryRun, Fitted, Scores, Seen, fitted
from sre_core.files.codec import stored
from sre_core.kernels.compiling import compiled
from sre_core.regression.coefficients import Coefficients, Polynomial, tolerated
from sre_core.regression.guards import tamed
from sre_core.series.values.scaling import Scaling

_FEWEST_STEPS, _MOST_STEPS = 25, 2000
"""A shorter series has too few steps for six coefficients. Of a longer one only the start is read, to save time."""
_ROUNDS = 20
"""Of Fisher scoring. The prior's variances move in each, so it takes more than Newton's usual few."""
_TERMS, _AUTOREGRESSIVE = 6, 4
"""log s, c, a₁ and a₂; and then b₁ and b₂."""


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


def _linearised(x: Array, beta: Array) -> tuple[Array, Array]:
    """Each run's Fisher information (n, 6, 6) and slope (n, 6), by finite differences."""
    step = 1e-6  # Far below the coefficients' errors, and far above rounding.
    errors, variances = base = innovations(x, beta)
    moved = [innovations(x, beta + step * unit) for unit in np.eye(_TERMS)]
    by_mean = np.array([one[0] - errors for one in moved]) / np.sqrt(variances)
    by_variance = np.array([one[1] / variances - 1 for one in moved]) / np.sqrt(2)
    both = np.concatenate([by_mean, by_variance], axis=1).transpose(2, 0, 1) / step
    # As in `_log_likelihood`.
    both[:, 1:] *= np.minimum(1, 3 / (errors**2 / variances).mean(axis=0).clip(1e-9))[:, None, None] ** 0.5
    return both @ both.mT, (np.array([_log_likelihood(*one) for one in moved]) - _log_likelihood(*base)).T / step


def _fit(x: Array, psi: Array, near: Array, used: Array) -> list[Array]:
    """W for each row of `used`, by Fisher scoring."""
    part, shares = Coefficients(psi, np.empty((len(x), _TERMS, 0)), 0), np.ones(len(x))

    def objective(weights: Array) -> float:
        return float(_log_likelihood(*innovations(x, psi @ weights.T)) @ shares) - part.penalty(weights)

    for turn in range(_ROUNDS + 1):
        part.moments, part.slopes = _linearised(x, psi @ part.weights.T)
        if turn == _ROUNDS:
            break
        if turn < 3:  # Started together, a and b can settle on roots that cancel.
            b = slice(_AUTOREGRESSIVE, None)
            part.moments[:, b], part.moments[:, :, b], part.slopes[:, b] = 0, 0, 0
        shares = tolerated(part.misfit(), near) if turn > 3 else shares  # Once b has had a round.
        part.advance(part.solve(shares, tunings=2), objective)
    return [part.solve(shares * one) for one in used]


def learn(runs: EveryRun) -> list[Fitted]:
    rows = tuple(np.flatnonzero(seen)[:_MOST_STEPS] for seen in runs.layout.mask.T)
    if min(map(len, rows)) < _FEWEST_STEPS or len(rows) > HIDDEN_STATE_CHANNELS:
        return []
    n = runs.enough(sum(map(len, rows)))
    psi, channels = runs.polynomial(runs.z[:n]), _channels(runs.scaling, runs.series[:n], rows)
    fits = np.array([_fit(x, psi, runs.near[:n], runs.used[:, :n]) for x in channels])
    return [fitted([Arma(runs.polynomial, runs.scaling, rows, weights) for weights in fits.swapaxes(0, 1)])]
