"""A moving average: x[t] = e[t] + θ₁·e[t−1] + θ₂·e[t−2], with x[0] = 0 and x[1] = e[1] + θ₁·e[0]."""

import numpy as np
from scipy import stats

from sre_core.arrays import Array
from sre_core.models.model import Model, correlation
from sre_core.priors.prior import Prior

_POINTS = 51


def simulate(params: dict[str, float], rng: np.random.Generator) -> Array:
    x = np.convolve(rng.standard_normal(_POINTS), [1, params["theta1"], params["theta2"]])[:_POINTS]
    x[0] = 0
    return x[:, None]


def log_likelihood(series: Array, theta: Array) -> Array:
    """By the LDLᵀ factors of the banded covariance, a row at a time for all θ at once."""
    a, b = theta.T
    lag0, lag1, lag2 = 1 + a**2 + b**2, a + a * b, b
    # The last two innovations, their variances, and the factor that links them.
    error1, variance1, link = np.full(len(a), series[1, 0]), 1 + a**2, np.zeros(len(a))
    error2, variance2 = np.zeros(len(a)), np.full(len(a), np.inf)
    total = np.log(variance1) + error1**2 / variance1
    for x in series[2:, 0]:
        far = lag2 / variance2
        near = (lag1 - lag2 * link) / variance1
        variance = lag0 - near**2 * variance1 - far * lag2
        error = x - near * error1 - far * error2
        total += np.log(variance) + error**2 / variance
        error1, error2, variance1, variance2, link = error, error1, variance, variance1, near
    return -total / 2


def summary(series: Array) -> Array:
    """The variance, and the autocorrelations at lags 1 and 2."""
    x = series[:, 0]
    return np.array([x.var(), correlation(x[1:], x[:-1]), correlation(x[2:], x[:-2])])


# Uniform on the triangle (−2, 1), (0, −1), (2, 1).
prior = Prior({"theta1": lambda theta2: stats.uniform(-1 - theta2, 2 + 2 * theta2), "theta2": stats.triang(1, -1, 2)})
MODEL = Model(prior, simulate, np.arange(float(_POINTS)), ("x",), (0.6, 0.2), log_likelihood, summary)
