"""Cheap models with exact likelihoods, of two standard normal parameters a and b.

Each is a pair: `run(a, b, rng)` gives a series, and `likelihood(series, a, b)` its log density for arrays of a and b.
"""

import numpy as np
from scipy import special, stats


def _normal(error, sd):
    return -np.log(sd) - (error / sd) ** 2 / 2


def chaos():
    def mean(x, a):
        return 4 + a - 6 * np.log1p(np.exp(x)) + x

    def run(a, b, rng):
        x = [0.0]
        for shock in rng.normal(0, 0.15 * np.exp(b / 2), 50):
            x.append(mean(x[-1], a) + shock)
        return np.exp(x)

    def likelihood(series, a, b):
        x = np.log(series)[:, None]
        return _normal(x[1:] - mean(x[:-1], a), 0.15 * np.exp(b / 2)).sum(axis=0)

    return run, likelihood


def volatility():
    def sd(x, a, b):
        return np.sqrt(np.exp(a / 2) + 0.8 * special.ndtr(b) * x**2)

    def run(a, b, rng):
        x = [0.0]
        for shock in rng.normal(size=150):
            x.append(sd(x[-1], a, b) * shock)
        return np.array(x)

    return run, lambda x, a, b: _normal(x[1:, None], sd(x[:-1, None], a, b)).sum(axis=0)


def moving_average():
    def weights(a, b):
        return 1.2 + 0.2 * np.tanh(a), 0.7 + 0.2 * np.tanh(b)

    def run(a, b, rng):
        return np.convolve(rng.normal(size=200), [1, *weights(a, b)])[:200]

    def likelihood(x, a, b):
        (first, second), last, before, total = weights(a, b), 0, 0, 0
        for value in x:
            last, before = value - first * last - second * before, last
            total = total - last**2 / 2
        return total

    return run, likelihood


def regimes():
    def run(a, b, rng):
        wild = np.cumsum(rng.uniform(size=200) < special.expit(b - 2.5)) % 2
        return rng.normal(0, np.exp(a / 3) * (1 + 3 * wild))

    def likelihood(x, a, b):
        wild, total, switch = 0, 0, special.expit(b - 2.5)
        for value in x:
            wild = switch + wild * (1 - 2 * switch)
            both = np.array([1 - wild, wild]) * np.exp(_normal(value, np.exp(a / 3) * np.array([[1], [4]])))
            wild, total = both[1] / both.sum(axis=0), total + np.log(both.sum(axis=0))
        return total

    return run, likelihood


def pulses():
    """Two of them, whose times the parameters set, in noise."""

    def mean(a, b):
        return sum(np.exp(-(np.subtract.outer(np.arange(60.0), at) ** 2) / 18) for at in (18 + 4 * a, 42 + 4 * b))

    return (
        lambda a, b, rng: rng.normal(mean(a, b), 0.4),
        lambda x, a, b: _normal(x[:, None] - mean(a, b), 0.4).sum(axis=0),
    )


def mirrored():
    """A bump that points up or down, by chance."""

    def mean(a, b):
        return np.exp(a / 4) * np.exp(-((np.subtract.outer(np.linspace(-3, 3, 12), b / 2)) ** 2) / 2)

    def likelihood(x, a, b):
        return np.logaddexp(*(_normal(sign * x[:, None] - mean(a, b), 0.25).sum(axis=0) for sign in (-1, 1)))

    return lambda a, b, rng: rng.normal(rng.choice([-1, 1]) * mean(a, b), 0.25), likelihood


def showers():
    """Zero on dry days, and skewed on wet ones."""

    def run(a, b, rng):
        return (rng.uniform(size=40) < special.expit(a)) * rng.exponential(np.exp(b / 2), 40)

    def likelihood(x, a, b):
        wet = np.count_nonzero(x)
        return stats.binom.logpmf(wet, len(x), special.expit(a)) - wet * b / 2 - x.sum() * np.exp(-b / 2)

    return run, likelihood


MODELS = {model.__name__: model() for model in (chaos, volatility, moving_average, regimes, pulses, mirrored, showers)}
