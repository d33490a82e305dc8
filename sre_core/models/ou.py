"""An Ornstein–Uhlenbeck process: x′ = x + 0.2·θ₁·(exp θ₂ − x) + 0.1·e, from x = 10."""

import numpy as np
from scipy import stats

from sre_core.arrays import Array
from sre_core.models.model import Model
from sre_core.priors.prior import Prior

_STEPS, _STEP, _NOISE = 50, 0.2, 0.1


def simulate(params: dict[str, float], rng: np.random.Generator) -> Array:
    rate, level = _STEP * params["theta1"], float(np.exp(params["theta2"]))
    x = [10.0]
    for shock in (_NOISE * rng.standard_normal(_STEPS)).tolist():
        x.append(x[-1] + rate * (level - x[-1]) + shock)
    return np.array(x)[:, None]


def log_likelihood(series: Array, theta: Array) -> Array:
    x = series[:, 0]
    shocks = np.diff(x) - _STEP * theta[:, :1] * (np.exp(theta[:, 1:]) - x[:-1])
    return -0.5 * ((shocks / _NOISE) ** 2).sum(axis=1)


def summary(series: Array) -> Array:
    """The mean, and the slope and intercept of x[t] on x[t−1]."""
    x = series[:, 0]
    return np.r_[x.mean(), np.polyfit(x[:-1], x[1:], 1)]


prior = Prior({"theta1": stats.uniform(0, 1), "theta2": stats.uniform(-2, 4)})
MODEL = Model(prior, simulate, _STEP * np.arange(_STEPS + 1), ("x",), (0.5, 1.0), log_likelihood, summary)
