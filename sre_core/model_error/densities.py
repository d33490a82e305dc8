"""One value's density, given a Gaussian belief about its η: if it is sound, and if it is an outlier.

These are the families of `series.values.noise`, compiled. `low` and `high` differ if the value is censored.
Log-normal values come as their logarithms.
"""

import math

import numpy as np

from sre_core.kernels.compiling import compiled

KINDS = ("normal", "lognormal", "poisson", "negative-binomial", "binomial")
_NORMAL, LOGNORMAL, _POISSON, _NEGATIVE_BINOMIAL, _BINOMIAL = range(5)
_NEWTON_STEPS = 3
_TINY = 1e-300


@compiled(error_model="numpy", inline="always")
def sound_value(
    kind: int, low: float, high: float, k: float, mean: float, variance: float, left: float
) -> tuple[float, ...]:
    """For η ~ N(mean, variance), p(y) = height·exp(log). Gives those two, log p's slope in the mean, and its bend.

    Only the share `left` of the noise's variance is independent. A count is then like one in a unit so much smaller.
    """
    if low == high and kind <= LOGNORMAL:
        error, bend = low - mean, 1 / (variance + left * k * k)
        return math.sqrt(bend / (2 * math.pi)), -bend * error**2 / 2, bend * error, bend
    if low == high:
        k, mean = (k / left, mean) if kind == _BINOMIAL else (k * left, mean - math.log(left))
        log, slope, bend = _count(kind, low / left, k, mean, variance)
        return 1 / left, log, slope, bend
    first, last = _edges(kind, low, high)
    start, end, noise = _eta(kind, first, k), _eta(kind, last, k), k * k
    if kind > LOGNORMAL:  # Its noise is taken as Gaussian, with the variance that it has at the bound.
        noise = 1 / (_cumulant(kind, last, k, end) if math.isfinite(end) else _cumulant(kind, first, k, start))[2]
    log, slope, bend = _interval(start - mean, end - mean, variance + noise)
    return 1.0, log, slope, bend


@compiled(error_model="numpy", inline="always")
def wild_value(kind: int, low: float, high: float, k: float, mean: float, unit: float) -> float:
    """p(y), if its own η is Cauchy."""
    if low == high and kind <= LOGNORMAL:
        return unit / (math.pi * (unit**2 + (low - mean) ** 2))
    first, last = _edges(kind, low, high)
    return (math.atan((_eta(kind, last, k) - mean) / unit) - math.atan((_eta(kind, first, k) - mean) / unit)) / math.pi


@compiled(error_model="numpy", inline="always")
def least_left(kind: int, noise: float) -> float:
    """The share of a count's noise that comes of being whole, and so cannot last."""
    return min(1.0, noise / 2) if kind > LOGNORMAL else 0.0


@compiled(error_model="numpy")
def _edges(kind: int, low: float, high: float) -> tuple[float, float]:
    return (np.ceil(low) - 0.5, np.floor(high) + 0.5) if kind > LOGNORMAL else (low, high)


@compiled(error_model="numpy")
def _eta(kind: int, y: float, k: float) -> float:
    if kind <= LOGNORMAL:
        return y
    if y <= 0 or (kind == _BINOMIAL and y >= k):
        return math.inf if y > 0 else -math.inf
    return math.log(y / (k - y) if kind == _BINOMIAL else y)


@compiled(error_model="numpy")
def _cumulant(kind: int, y: float, k: float, eta: float) -> tuple[float, float, float]:
    """A(η) and its two derivatives, where a count's log chance is y·η − A(η) and a constant."""
    m = math.exp(min(eta, 200.0))
    if kind == _POISSON:
        return m, m, m
    n, odds = (max(k, y), m) if kind == _BINOMIAL else (y + 1 / k, k * m)
    return n * math.log1p(odds), n * odds / (1 + odds), n * odds / (1 + odds) ** 2


@compiled(error_model="numpy")
def _count(kind: int, y: float, k: float, mean: float, variance: float) -> tuple[float, float, float]:
    """By Laplace's method. Newton's steps start at the datum, which is right if the belief is vague; if it is sharp,
    the first ends at its mean wherever it began."""
    constant = -math.lgamma(y + 1)
    if kind == _NEGATIVE_BINOMIAL:
        constant += math.lgamma(y + 1 / k) - math.lgamma(1 / k) + y * math.log(k)
    elif kind == _BINOMIAL:  # Finite even where y exceeds the size, so that a sampler is led back to where it does not.
        constant += math.lgamma(max(k, y) + 1) - math.lgamma(max(k - y, 0) + 1) - 50 * max(y - k, 0)
    eta, slope = _eta(kind, y + 0.3, max(k, y) + 0.6), 0.0
    for _ in range(_NEWTON_STEPS):
        _, expected, information = _cumulant(kind, y, k, eta)
        slope = (y - expected + information * (eta - mean)) / (1 + variance * information)
        eta = mean + variance * slope
    total, _, information = _cumulant(kind, y, k, eta)
    log = constant + y * eta - total - (variance * slope**2 + math.log1p(variance * information)) / 2
    return log, slope, information / (1 + variance * information)


@compiled(error_model="numpy")
def _interval(start: float, end: float, variance: float) -> tuple[float, float, float]:
    """For the chance that N(0, variance) lies between these."""
    sd = math.sqrt(variance)
    a, b = max(start / sd, -1e6), min(end / sd, 1e6)
    side = math.sqrt(0.5) if a + b > 0 else -math.sqrt(0.5)  # The smaller tails, which keep their digits.
    chance = abs(math.erfc(side * a) - math.erfc(side * b)) / 2 + _TINY
    at_a, at_b = math.exp(-a * a / 2) / chance, math.exp(-b * b / 2) / chance
    slope = (at_a - at_b) / math.sqrt(2 * math.pi * variance)
    return math.log(chance), slope, slope**2 + (b * at_b - a * at_a) / (math.sqrt(2 * math.pi) * variance)
